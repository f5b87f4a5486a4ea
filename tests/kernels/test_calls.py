"""What passes between Python and machine code. Each part of Numba that `native` leans on is reached here."""

import math
import multiprocessing
import pickle
import sys
import threading
import time
import tracemalloc

import llvmlite.binding as llvm
import numpy as np
import pytest

from fastcm.kernels.jit import borrowing_kernel, brief_kernel, frozen, helper, kernel, summing_kernel
from fastcm.kernels.native import cache, loader, targets
from fastcm.kernels.native import kernel as loading
from fastcm.kernels.native.signatures import classes_of, signature_of

LARGE = np.zeros(2**20)


@kernel
def same(value):
    return value


@kernel
def weighted(values):
    total = 0.0
    for at, value in enumerate(values.flat):
        total += (at + 1) * value
    return total


@kernel
def fill(out, value):
    out[:] = value


@kernel
def halves(count):
    if count == 0:
        return None
    return np.ones(count).sum() / 2, math.ldexp(1.0, math.frexp(float(count))[1])


@kernel
def reshaped(values):
    return weighted(values.reshape(-1, 2)[:, 1])


@borrowing_kernel
def allocating(count):
    return len(np.empty(count))


@kernel
def looked_up(at):
    return LARGE[at]


@kernel
def appended(value):
    return len([value] * value)


@kernel
def released(flags):
    return _wait(flags, 1_000_000)


@brief_kernel
def kept(flags):
    return _wait(flags, 2000)


@helper
def _wait(flags, rounds):
    """Set the first flag, and return the second. Allocating takes time, and makes each round read the flag anew."""
    flags[0] = 1
    while rounds and np.ones(100_000).sum() and not flags[1]:
        rounds -= 1
    return flags[1]


@helper
def _lost(x):
    return (x + 1e30) - 1e30


@summing_kernel
def loose(x):
    return _lost(x)


@kernel
def strict(x):
    return _lost(x)


def test_numbers_and_tuples_keep_their_values():
    nested = (1, (2.5, None), (True, False))
    narrow = np.int8(-3), np.uint8(200), np.float32(0.1), np.uint64(2**64 - 1), np.True_
    for value in 7, np.int64(-7), -(2**63), 0.1, True, None, nested, narrow, (1, 2), (1, 2, 3), (1.0, 2.0), 7:
        assert same(value) == value
    assert list(map(type, same(narrow))) == [int, int, float, int, bool]
    with pytest.raises(OverflowError):
        same(2**63)


def test_each_kind_of_array_gets_its_own_code():
    matrix = np.arange(12.0).reshape(3, 4)
    arrays = [matrix, frozen(matrix), matrix.astype("i8"), matrix.astype("f4"), matrix.T, matrix[:, ::-2], matrix[0]]
    for array in [*arrays, *arrays, pickle.loads(pickle.dumps(matrix)), matrix[:0], matrix[:1].T]:
        assert weighted(array) == (np.arange(1, array.size + 1) * array.ravel()).sum()
    assert set(weighted.loaded) == {(signature_of(array),) for array in arrays}
    assert len(weighted.loaded) == len(arrays)


@pytest.mark.parametrize(
    "wrong",
    [np.ones(3, ">f8"), np.ones(3, "f2"), np.ones(3, "M8[s]"), np.ones(3, object), np.ma.ones(3), [1.0], "text"],
    ids=["big-endian", "float16", "times", "objects", "masked", "list", "text"],
)
def test_what_no_kernel_can_read_is_refused(wrong):
    assert weighted(np.ones(3)) == 6
    with pytest.raises(TypeError, match="A kernel cannot take"):
        weighted(wrong)


def test_a_read_only_array_is_never_written():
    out = np.zeros(3)
    fill(out, 1.0)
    with pytest.raises(Exception, match=r"(?i)readonly array"):
        fill(frozen(out), 2.0)
    with pytest.raises(TypeError, match="arguments"):
        fill(out)
    assert out.tolist() == [1, 1, 1]


def test_an_error_in_a_kernel_is_raised():
    with pytest.raises(ValueError, match="negative dimensions"):
        halves(-1)
    with pytest.raises(MemoryError):
        halves(2**59)


def test_calls_leave_no_memory_and_no_references_behind():
    values = np.ones(3)
    assert (halves(0), halves(1000), weighted(values)) == (None, (500, 1024), 6)
    references = sys.getrefcount(values), sys.getrefcount(values.dtype)
    tracemalloc.start()
    for _ in range(1000):
        halves(1000), weighted(values)
    left, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 8000 < most
    assert (sys.getrefcount(values), sys.getrefcount(values.dtype)) == references


def test_a_kernel_reshapes_only_what_lies_in_order():
    values = np.arange(12.0).reshape(3, 4)
    for array in values, values[:0], values[0][:, None]:
        assert reshaped(array) == np.arange(1, array.size // 2 + 1) @ array.reshape(-1, 2)[:, 1]
    with pytest.raises(NotImplementedError, match="incompatible shape"):
        reshaped(values.T)


@pytest.mark.parametrize(
    ("function", "reason"),
    [(allocating, "Only accept returning"), (looked_up, "holds an address"), (appended, "add a stand-in")],
)
def test_a_kernel_that_could_not_run_is_not_compiled(function, reason):
    with pytest.raises(Exception, match=reason):
        function(1)


def test_a_helper_follows_the_kernel_that_calls_it_whichever_came_first():
    assert (loose(1.0), strict(1.0)) == (1, 0)


@pytest.mark.parametrize(("function", "other_threads_run"), [(released, True), (kept, False)])
def test_the_gil(function, other_threads_run):
    def answer():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    flags = np.zeros(2, np.int64)
    threading.Thread(target=answer, daemon=True).start()
    assert function(flags) == other_threads_run


def test_a_kernel_is_pickled_by_name():
    from fastcm.kernels.row_sums import renumber

    assert pickle.loads(pickle.dumps(renumber)) is renumber


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_of_a_fork_runs_and_loads_kernels_though_a_thread_was_loading():
    def hold():
        with loading._loading:
            held.set()
            forked.wait()

    same(1)
    held, forked = threading.Event(), threading.Event()
    threading.Thread(target=hold).start()
    held.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(same(1) + same(np.int16(4))))
    child.start()
    forked.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 5


def test_llvm_links_the_same_code_as_on_other_systems():
    halves(4)
    method = loader.link_with_llvm(cache.read(halves.key(("i8",), targets.host())))
    entry = loader.entry(method, tuple(classes_of((4,))), lambda _: "passed on")
    assert (entry(4), entry(4.0)) == ((2, 8), "passed on")


@pytest.mark.parametrize(
    ("lacking", "level"), [("avx512f", "x86-64-v3"), ("bmi2", "x86-64-v2"), ("avx", "x86-64-v2"), ("popcnt", "generic")]
)
def test_a_level_needs_every_one_of_its_instructions(monkeypatch, lacking, level):
    names = "avx avx2 avx512f bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
    monkeypatch.setattr(np, "show_config", lambda mode: {})
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: {name: name != lacking for name in names.split()})
    monkeypatch.setattr(targets, "_processor", targets._processor.__wrapped__)
    assert targets.level.__wrapped__() == level


def test_numpy_and_llvm_find_the_same_level(monkeypatch):
    level = targets.level()
    monkeypatch.setattr(np, "show_config", lambda mode: {})
    assert targets.level.__wrapped__() == level
