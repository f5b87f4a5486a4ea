"""The ways that a process can be run: cold, read-only, forked, from threads, interrupted."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastcm
from support import assert_same, binary, command, python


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


@pytest.mark.parametrize("stalled", [False, True])
def test_ctrl_c_ends_an_endless_run_and_leaves_nothing(tmp_path, stalled):
    arguments = [sys.executable, "-m", "fastcm", "eval", "-", "--save", tmp_path / "s.fcm"]
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0, **default) as process:
        rows = b"1,0.5\n0,0.25\n" * 5000
        try:
            for block in [b"label,score\n", *[rows] * 300]:
                process.stdin.write(block)
            process.send_signal(signal.SIGINT)
            while not stalled and process.poll() is None:
                process.stdin.write(rows)
        except BrokenPipeError:
            pass
        assert process.wait(60) == 130
        assert b"Traceback" not in process.stderr.read()
    assert not os.listdir(tmp_path)
