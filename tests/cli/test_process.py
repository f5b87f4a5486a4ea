"""An exit status keeps its meaning, whatever happens to the streams, the working folder or the process."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

import fastcm
from support import python


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.csv").write_text("label,score\n1,2.9\n0,0.2\n")
    # A score above 1 gets a warning, so every merge writes to standard error.
    result = fastcm.evaluate("p.csv")
    assert result.warnings
    result.save("s.fcm")


def shell(line):
    line = line.replace("fastcm", shlex.join([sys.executable, "-m", "fastcm"]))
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
@pytest.mark.parametrize(
    ("call", "status"),
    [("eval p.csv", 0), ("merge s.fcm --require 'tp>1'", 1), ("merge absent.fcm", 2), ("eval --nonsense", 2)],
)
def test_trouble_with_standard_error_changes_no_status(call, status, redirection):
    run = shell(f"fastcm {call} {redirection}")
    assert run.returncode == status
    assert "Warning" not in run.stdout
    assert "Error" not in run.stdout


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("call", ["--help", "--version", "metrics", "inspect p.csv", "merge s.fcm --require 'tp>1'"])
def test_output_that_cannot_be_written_is_status_2(call, redirection):
    run = shell(f"fastcm {call} {redirection}")
    assert run.returncode == 2
    assert run.stderr.startswith("Error: Cannot write to standard output")


@pytest.mark.parametrize(("call", "status"), [("--help", 0), ("metrics", 0), ("merge s.fcm --require tp>1", 1)])
def test_a_reader_that_has_gone_changes_no_status(call, status):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([sys.executable, "-m", "fastcm", *call.split()], stdout=writer, stderr=writer)
    os.close(writer)
    assert run.returncode == status


def test_a_closed_standard_input_is_bad_input():
    assert shell("fastcm eval - <&-").returncode == 2


@pytest.mark.parametrize(("call", "status"), [("--help", 0), ("metrics", 0), ("merge s.fcm", 2), ("eval p.csv", 2)])
def test_a_deleted_working_folder(call, status):
    run = shell(f"mkdir gone; cd gone; rmdir ../gone; fastcm {call}")
    assert run.returncode == status
    assert ("working folder" in run.stderr) == bool(status)


def merge_after(preparation, *arguments, **options):
    program = f"import os, signal, sys\n{preparation}\nfrom fastcm.cli import main\nmain()"
    return python("-c", program, "merge", "s.fcm", *arguments, **options)


@pytest.mark.parametrize("error", ["EOFError", "ZeroDivisionError", "BrokenPipeError(32, 'lost')", "SystemExit(1)"])
def test_a_fault_is_status_70_with_its_traceback(error):
    run = merge_after(f"import fastcm.api.saved_results as m\ndef fail(*_): raise {error}\nm.run_merge = fail")
    assert run.returncode == 70
    assert "in fail" in run.stderr
    assert "Interrupted" not in run.stderr


@pytest.mark.parametrize("library", ["click", "numpy"])
def test_a_library_that_cannot_be_imported_is_status_70(library):
    run = merge_after(f"sys.modules[{library!r}] = None")
    assert run.returncode == 70
    assert "ModuleNotFoundError" in run.stderr


SIGNALLED_WHILE_WRITING = """
import fastcm.outputs.table_file as table_file
def write_table(*_):
    assert sum(name.endswith(".tmp") for name in os.listdir()) == {drafts}
    signal.raise_signal({signal})
table_file.write_table = write_table
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_drafts(number, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = merge_after(
        SIGNALLED_WHILE_WRITING.format(signal=int(number), drafts=2),
        *("--beta", 2, "--markdown", "s.md", "--table", "t.csv"),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert run.returncode == 128 + number
    assert "Traceback" not in run.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


SIGNALLED_AS_A_DRAFT_OPENS = """
import builtins
def open_then_signal(path, *arguments, open=open, **options):
    file = open(path, *arguments, **options)
    if str(path).endswith(".tmp"):
        signal.raise_signal(signal.SIGTERM)
    return file
builtins.open = open_then_signal
"""


def test_a_signal_just_as_a_draft_is_created():
    assert merge_after(SIGNALLED_AS_A_DRAFT_OPENS, "--table", "t.csv").returncode == 143
    assert sorted(os.listdir()) == ["p.csv", "s.fcm"]


def test_a_hangup_that_nohup_ignores_stays_ignored():
    run = merge_after(
        SIGNALLED_WHILE_WRITING.format(signal=int(signal.SIGHUP), drafts=3),
        *("--markdown", "s.md", "--save", "new.fcm", "--table", "t.csv"),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    assert run.returncode == 0
    assert fastcm.load("new.fcm")["tp"] == 1


@pytest.mark.parametrize("stalled", [False, True])
def test_ctrl_c_ends_an_endless_run_and_leaves_nothing(tmp_path, stalled):
    arguments = [sys.executable, "-m", "fastcm", "eval", "-", "--save", tmp_path / "new.fcm"]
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
    assert sorted(os.listdir(tmp_path)) == ["p.csv", "s.fcm"]
