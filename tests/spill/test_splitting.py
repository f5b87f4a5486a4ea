"""A spill is cut into pieces that fit, from the highest values down, and equal rows stay together."""

from contextlib import closing

import numpy as np
import pytest

from fastcm.passes.spill.partitions import Spill, SpillWriter
from fastcm.passes.spill.splitter import Splitter, pieces

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("memory", [0, np.inf])
def test_pieces_fall_and_only_equal_rows_make_a_long_one(memory):
    rng = np.random.default_rng(0)
    first = np.where(rng.random(5000) < 0.5, 40, rng.integers(200, size=5000))
    columns = {"first": first, "second": np.where(rng.random(5000) < 0.5, 3, rng.integers(50, size=5000))}
    with closing(Spill({name: values.dtype for name, values in columns.items()}, 1, 700, memory, "--group")) as spill:
        (writer := SpillWriter(spill)).add(np.zeros(5000, int), columns)
        writer.flush()
        [whole] = pieces(spill, 100)
        read = (piece.read() for piece in Splitter(100, lambda: None).split(whole, list(columns)))
        found = [sorted(zip(*part.values(), strict=True), reverse=True) for part in read]
    assert [row for part in found for row in part] == sorted(zip(*columns.values(), strict=True), reverse=True)
    assert sum(len(set(part)) for part in found) == len(set(zip(*columns.values(), strict=True)))
    assert [set(part) for part in found if len(part) > 100] == [{(40, 3)}]
