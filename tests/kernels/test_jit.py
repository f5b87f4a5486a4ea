"""A cache that is empty, damaged or read-only, and a compiler that is switched off."""

import importlib.util
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest

import fastcm
from fastcm.kernels import jit
from support import command, python

KERNEL = "from fastcm.kernels.jit import kernel\n\n@kernel\ndef scaled(x):\n    return x * {}\n"


@pytest.fixture
def run_afresh(tmp_path, monkeypatch):
    """Import a kernel as a new process would. Give its values for two signatures, and how many were compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", None)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "scaling.py").write_text(KERNEL.format(3))

    def run():
        spec = importlib.util.spec_from_file_location("scaling", tmp_path / "scaling.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "scaling", module)
        spec.loader.exec_module(module)
        return module.scaled(2), module.scaled(0.5), module.scaled.stats.cache_misses.total()

    return run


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


def test_a_kernel_is_compiled_again_when_a_file_of_its_helpers_changes(run_afresh, tmp_path, monkeypatch):
    (tmp_path / "scaling.py").write_text("from fastcm.kernels.crc import crc32\n" + KERNEL.format(3))
    jit._imported.cache_clear()
    assert [run_afresh()[2], run_afresh()[2]] == [2, 0]
    stamp = jit._file_stamp
    monkeypatch.setattr(jit, "_file_stamp", lambda module: b"" if module.endswith("raw_bytes") else stamp(module))
    assert run_afresh()[2] == 2


def test_the_command_says_why_it_needs_the_compiler(small):
    run = command("eval", small, env={"NUMBA_DISABLE_JIT": "1"})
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
    run = python("-c", WITHOUT_THE_COMPILER, env={"NUMBA_DISABLE_JIT": "1"})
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


def test_an_install_with_nowhere_to_write(small, tmp_path):
    # A file where each cache folder would go stops root too.
    package = shutil.copytree(
        Path(fastcm.__file__).parent, tmp_path / "site" / "fastcm", ignore=lambda *_: ["__pycache__"]
    )
    (package / "kernels" / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(small))
    run = command("eval", small, "--json", env=nowhere, cwd=package.parent)
    assert json.loads(run.stdout)["metrics"]["roc_auc"] == 0.75
