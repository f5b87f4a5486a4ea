"""A cache that is empty, damaged or read-only, and a compiler that is switched off."""

import errno
import json
import os
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastcm
from fastcm.kernels import compile_listeners
from fastcm.kernels.native import cache, targets
from support import command, python

KERNEL = "from fastcm.kernels.jit import kernel\n\n@kernel\ndef scaled(x):\n    return x * {}\n"


def forget_sources():
    cache.hash_of_sources.cache_clear()
    cache._source.cache_clear()


@pytest.fixture
def run_afresh(tmp_path, monkeypatch):
    """Import a kernel as a new process would. Give its values for two signatures, and how many were compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "scaling.py").write_text(KERNEL.format(3))
    compiled = []

    def run(name="scaling.py"):
        forget_sources()
        compiled.clear()
        scaled = runpy.run_path(str(tmp_path / name))["scaled"]
        return scaled(2), scaled(0.5), len(compiled)

    compile_listeners.append(compiled.append)
    yield run
    compile_listeners.remove(compiled.append)
    forget_sources()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:300] + bytes([content[300] ^ 1]) + content[301:],
    ],
    ids=["empty", "cut", "zeroed", "one bit of the machine code"],
)
def test_a_damaged_cache_is_compiled_again_and_repaired(run_afresh, tmp_path, damage):
    assert run_afresh() == (6, 1.5, 2)
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(damage(file.read_bytes()))
    assert run_afresh() == (6, 1.5, 2)
    assert run_afresh() == (6, 1.5, 0)


def test_a_changed_kernel_is_compiled_again(run_afresh, tmp_path):
    run_afresh()
    (tmp_path / "scaling.py").write_text(KERNEL.format(10))
    assert run_afresh() == (20, 5, 2)


@pytest.mark.parametrize("changed", ["kernels/crc.py", "kernels/raw_bytes.py", "tasks.py"])
def test_a_kernel_is_compiled_again_when_a_file_that_it_imports_changes(run_afresh, tmp_path, monkeypatch, changed):
    package = shutil.copytree(cache.ROOT / "fastcm", tmp_path / "fastcm", ignore=lambda *_: ["__pycache__"])
    monkeypatch.setattr(cache, "ROOT", tmp_path)
    imports = "from fastcm.kernels.crc import crc32\nfrom fastcm.tasks import Task\n"
    (tmp_path / "scaling.py").write_text(imports + KERNEL.format(3))
    assert run_afresh()[2] == 2
    (package / "kernels/tally.py").write_text("")
    assert run_afresh()[2] == 0
    with (package / changed).open("a") as file:
        file.write("\n")
    assert run_afresh()[2] == 2
    assert len(list((tmp_path / "cache").rglob("*.nbc"))) == 2


def test_a_file_that_is_only_moved_is_not_compiled_again(run_afresh, tmp_path):
    run_afresh()
    os.utime((tmp_path / "scaling.py").rename(tmp_path / "moved.py"), (0, 0))
    assert run_afresh("moved.py") == (6, 1.5, 0)


def test_a_cache_that_is_shared_with_another_processor(run_afresh, monkeypatch):
    run_afresh()
    monkeypatch.setattr(targets, "host", lambda: "another")
    assert run_afresh() == (6, 1.5, 2)


def test_a_full_disk(run_afresh, monkeypatch):
    def write_half(path, content, write=Path.write_bytes):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", write_half)
        assert run_afresh() == (6, 1.5, 2)
    assert [run_afresh(), run_afresh()] == [(6, 1.5, 2), (6, 1.5, 0)]


OUT_OF_BOUNDS = """
import numpy
from fastcm.kernels.partition import count_partitions
count_partitions(numpy.array([3]), numpy.zeros(4, int)[:2])
"""


def test_a_warm_cache_does_not_turn_bounds_checks_off():
    runs = [python("-c", OUT_OF_BOUNDS, env={"NUMBA_BOUNDSCHECK": checked}) for checked in "0110"]
    assert [run.returncode for run in runs] == [0, 1, 1, 0]
    assert all("IndexError: index is out of bounds" in run.stderr for run in runs[1:3])


def test_the_command_says_why_it_needs_the_compiler(small):
    run = command("eval", small, env={"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": os.devnull})
    assert run.returncode == 2
    assert run.stderr.startswith("Error: NUMBA_DISABLE_JIT is set")


WITHOUT_THE_COMPILER = """
import numpy, pytest, fastcm, fastcm.metrics
y, p = numpy.arange(200_000) % 2, numpy.linspace(0, 1, 200_000)
evaluator = fastcm.Evaluator()
for call in (
    lambda: fastcm.evaluate(label=y, score=p),
    lambda: (evaluator.update(label=y, score=p), evaluator.result()),
    lambda: fastcm.compare(label=y, baseline=p, candidate=p),
    lambda: fastcm.metrics.roc_auc_score(y, p),
):
    with pytest.raises(fastcm.InputError, match="^NUMBA_DISABLE_JIT is set"):
        call()
"""


def test_the_functions_say_why_they_need_the_compiler():
    run = python("-c", WITHOUT_THE_COMPILER, env={"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": os.devnull})
    assert run.returncode == 0, run.stderr


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.csv").write_text("label,score\n0,0.1\n1,0.8\n0,0.4\n1,0.35\n")
    return tmp_path / "small.csv"


def test_two_first_runs_compile_together_and_say_so(small, tmp_path):
    def run(_):
        return command("eval", small, "--json", env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")})

    with ThreadPoolExecutor(2) as pool:
        first = list(pool.map(run, range(2)))
    later = run(0)
    assert [json.loads(each.stdout)["metrics"]["roc_auc"] for each in (*first, later)] == [0.75] * 3
    assert any("Compiling" in each.stderr for each in first)
    assert later.stderr == ""
    imports = python(
        "-X", "importtime", "-m", "fastcm", "eval", small, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    )
    assert "numpy" in imports.stderr
    assert "numba" not in imports.stderr


def test_an_install_with_nowhere_to_write(small, tmp_path):
    # A file where each cache folder would go stops root too.
    package = shutil.copytree(
        Path(fastcm.__file__).parent, tmp_path / "site" / "fastcm", ignore=lambda *_: ["__pycache__"]
    )
    (package / "kernels" / "__pycache__").touch()
    nowhere = {"HOME": str(small), "XDG_CACHE_HOME": str(small), "NUMBA_CACHE_DIR": ""}
    run = command("eval", small, "--json", env=nowhere, cwd=package.parent)
    assert json.loads(run.stdout)["metrics"]["roc_auc"] == 0.75
