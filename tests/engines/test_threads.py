"""Threads report the first fault in the data, whichever finds its own first, and bear forks and concurrent calls."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import fastcm
from engines.samples import with_value
from fastcm.engines.threads import run_on_threads
from fastcm.kernels.thread_pool import cpu_quota, usable_cores
from support import assert_same, binary, python

V1 = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n0::/"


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


@pytest.mark.parametrize(("expected_bytes", "workers"), [(2**40, 2), (2**28, 4), (0, 8)])
def test_large_workers_are_few(expected_bytes, workers):
    meeting, seen = threading.Barrier(workers, timeout=30), []

    def add(batch):
        if batch.mark == "meet":
            meeting.wait()
        seen.append(batch)

    worker = SimpleNamespace(add=add, finish=lambda: 1, expected_bytes=expected_bytes)
    splits = [split(""), *(split("meet") for _ in range(8))]
    assert run_on_threads(SimpleNamespace(start=lambda: worker, merge=sum), splits, 8) == workers
    assert len(seen) == 9


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 2.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000"}, 0.5),
        # A container sees its own group as the root.
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "400000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 4),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, groups, files, quota):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == quota
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.setattr("fastcm.kernels.thread_pool.cpu_quota", lambda: quota)
    assert usable_cores() == {2.5: 3, 0.5: 1, 4: 4, math.inf: 32}[quota]
