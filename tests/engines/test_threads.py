"""Threads report the first fault in the data, whichever finds its own first, and bear forks and concurrent calls."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import fastcm
from engines.samples import with_value
from fastcm.engines.threads import run_on_threads
from support import assert_same, binary, python


class Refusing:
    """A pass that refuses marked batches. It holds up the first fault for a while, until a later one is found."""

    def __init__(self):
        self.later_found = threading.Event()

    def start(self):
        return self

    def add(self, batch):
        if batch.mark == "first":
            self.later_found.wait(0.2)
        elif batch.mark:
            self.later_found.set()
        if batch.mark:
            raise fastcm.InputError(batch.mark)

    def finish(self):
        raise fastcm.InputError("at the end")

    def merge(self, parts):
        pytest.fail("no part should be merged")


def split(*marks):
    def batches():
        for number, mark in enumerate(marks):
            if mark == "unreadable":
                raise fastcm.InputError(mark)
            yield SimpleNamespace(mark=mark, origin_rows=1, offset=number)

    return SimpleNamespace(batches=batches)


def broken_stream():
    yield split("", "first")
    raise fastcm.InputError("the stream broke")


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
@pytest.mark.parametrize(
    "splits",
    [
        lambda: [split("", "", "first"), split("later")],
        lambda: [split(""), split("", "first", "later"), split("unreadable")],
        lambda: [split("", "first", "unreadable")],
        broken_stream,
    ],
)
def test_the_first_fault_wins(splits, threads):
    with pytest.raises(fastcm.InputError, match=r"^first$"):
        run_on_threads(Refusing(), splits(), threads)


def test_a_thread_with_no_split_left_helps_with_a_long_one():
    meeting, seen = threading.Barrier(2, timeout=30), []

    def add(batch):
        # Only two threads in the one split can both come here.
        if batch.mark == "long":
            meeting.wait()
        seen.append((batch.mark, batch.offset))

    work = SimpleNamespace(start=lambda: SimpleNamespace(add=add, finish=lambda: 1), merge=sum)
    assert run_on_threads(work, [split("long", "long"), split("short")], 2) == 2
    assert sorted(seen) == [("long", 0), ("long", 1), ("short", 0)]


def test_a_late_row_of_the_first_file_comes_before_the_second_file(table, tmp_path):
    for name, row in {"a": 11_999, "b": 0}.items():
        pq.write_table(with_value(table, "score", row, None), tmp_path / f"{name}.parquet", row_group_size=1000)
    for threads in (1, 2, 5, 64):
        with pytest.raises(fastcm.InputError, match=r"a\.parquet, column 'score', row 12,000 "):
            fastcm.evaluate(tmp_path, threads=threads)


def test_calls_from_several_threads():
    samples = [binary(200_000, seed, dtype="f4") for seed in range(4)]

    def run(sample):
        return fastcm.evaluate(label=sample[0], score=sample[1])

    with ThreadPoolExecutor(4) as pool:
        for together, sample in zip(pool.map(run, samples), samples, strict=True):
            assert_same(together, run(sample))


FORKED = """
import multiprocessing, numpy, fastcm
def run(_):
    return fastcm.evaluate(label=numpy.arange(300_000) % 2, score=numpy.linspace(0, 1, 300_000))["tp"]
first = run(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(first, *pool.map(run, range(2)))
"""


def test_after_a_fork():
    assert python("-c", FORKED).stdout.split() == ["75000"] * 3
