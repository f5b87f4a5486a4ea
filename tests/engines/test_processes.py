"""On many cores the command shares a long scan among forked processes, and ends as it would on threads."""

import json
import os
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest

import fastcm
from engines.samples import with_value
from support import assert_same

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there does the command fork")

# The command, with a process for every two splits. Each says that it has started, and then does as it is told.
COMMAND = """
import os, sys, time
from fastcm.cli import main
from fastcm.engines import processes, threads

processes._SPLITS_A_PROCESS = 2
os.register_at_fork(after_in_child=lambda: (os.write(2, b"forked %d\\n" % os.getpid()), {in_child}))
{before}
main()
"""


def started(*arguments, in_child=None, before=""):
    code = COMMAND.format(in_child=in_child, before=before)
    command = [sys.executable, "-W", "ignore", "-c", code, *map(str, arguments), "--threads", "9", "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def written(table, folder):
    for number, start in enumerate(range(0, len(table), 1000)):
        pq.write_table(table.slice(start, 1000), folder / f"{number:02}.parquet")
    return folder


@pytest.mark.parametrize(
    ("arguments", "options", "forks"),
    [
        ("--by country --worst 3", {"by": "country", "worst": 3}, 3),
        # Their rows must stay in one process.
        ("--exact", {"exact": True}, 3),
        ("--group country", {"group": "country"}, 0),
    ],
)
def test_processes_give_what_threads_give(table, tmp_path, arguments, options, forks):
    process = started("eval", written(table, tmp_path), *arguments.split())
    output, errors = process.communicate()
    assert (process.returncode, errors.count("forked")) == (0, forks)
    assert_same(json.loads(output), json.loads(json.dumps(fastcm.evaluate(str(tmp_path), **options).to_dict())))


@pytest.mark.parametrize(
    ("trouble", "forks"),
    [
        ({"in_child": "os.kill(os.getpid(), 9)"}, 3),
        ({"before": "os.fork = lambda: open('')"}, 0),
        ({"before": "threads._WORKERS_BYTES = 1"}, 0),
    ],
    ids=["killed", "no fork", "large workers"],
)
def test_threads_do_what_processes_cannot(table, tmp_path, trouble, forks):
    output, errors = started("eval", written(table, tmp_path), **trouble).communicate()
    assert json.loads(output)["rows"]["evaluated"] == len(table) and errors.count("forked") <= forks


def test_the_first_fault_wins(table, tmp_path):
    faulty = with_value(with_value(table, "score", 2999, None), "score", 3000, None)
    process = started("eval", written(faulty, tmp_path))
    _, errors = process.communicate()
    assert process.returncode == 2 and "forked" in errors and errors.count("Error:") == 1
    assert "02.parquet, column 'score', row 1,000 " in errors


def test_a_signal_ends_the_processes_too(table, tmp_path):
    with started("eval", written(table, tmp_path), in_child="time.sleep(60)") as process:
        lines = (line.split() for line in process.stderr if line.startswith("forked"))
        children = [int(next(lines)[1]) for _ in range(3)]
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 128 + signal.SIGTERM
    assert not any(os.path.exists(f"/proc/{child}") for child in children)
