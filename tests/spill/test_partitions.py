"""Rows come back from a spill as they went in, wherever they were kept."""

import errno
import os
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import inf

import numpy as np
import pytest

from fastcm import InputError
from fastcm.passes.spill.partitions import Spill, SpillWriter, select

pytestmark = pytest.mark.kernels

TYPES = {"key": np.dtype(np.uint64), "score": np.dtype(np.float32), "label": np.dtype(bool)}
PARTITIONS = 9


def rows(count):
    """The first and the last partition stay empty."""
    rng = np.random.default_rng(count)
    columns = {"key": np.arange(count, dtype=np.uint64), "score": rng.random(count, np.float32)}
    return rng.integers(1, PARTITIONS - 1, count), columns | {"label": rng.random(count) < 0.3}


def write(spill, numbers, columns, batch_rows):
    writer = SpillWriter(spill)
    for start in range(0, len(numbers), batch_rows):
        batch = slice(start, start + batch_rows)
        writer.add(numbers[batch], select(columns, batch))
    writer.flush()


@pytest.mark.parametrize("memory", [0, 10_000, inf], ids=["file", "both", "memory"])
@pytest.mark.parametrize(("count", "batch_rows"), [(0, 1), (1, 1), (3000, 7), (3001, 1000)])
def test_each_partition_has_its_rows(memory, count, batch_rows):
    numbers, columns = rows(count)
    shares = [slice(at, None, 3) for at in range(3)]
    with closing(Spill(TYPES, PARTITIONS, 100, memory, "--exact")) as spill, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda share: write(spill, numbers[share], select(columns, share), batch_rows), shares))
        assert spill.sizes.tolist() == np.bincount(numbers, minlength=PARTITIONS).tolist()
        for number, found in enumerate(pool.map(spill.read, range(PARTITIONS))):
            assert {name: values.dtype for name, values in found.items()} == TYPES
            np.testing.assert_equal(select(found, found["key"].argsort()), select(columns, numbers == number))
            assert all(0 < len(chunk["key"]) <= 100 for chunk in spill.chunks(number))


def test_rows_past_the_memory_are_not_held():
    numbers, columns = rows(200_000)
    with closing(Spill(TYPES, PARTITIONS, 1000, 500_000, "--exact")) as spill:
        # The first chunk loads the kernels.
        write(spill, *rows(1), 1)
        tracemalloc.start()
        try:
            write(spill, numbers, columns, 5000)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert 450_000 < peak < 650_000


def test_a_full_disk_names_the_option(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(InputError, match=r"--group could not keep its rows.*No space left.*leave --group out"):
        write(Spill(TYPES, PARTITIONS, 100, 0, "--group"), *rows(10), 10)


def test_a_closed_spill_refuses_late_threads():
    """A thread can outlive an interrupted run."""
    spill = Spill(TYPES, PARTITIONS, 100, 0, "--exact")
    spill.close()
    with pytest.raises(ValueError, match="closed"):
        write(spill, *rows(10), 10)
    with pytest.raises(ValueError, match="closed"):
        spill.read(1)
