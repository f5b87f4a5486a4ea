import json
import os
import signal
import socket
import subprocess
import sys

import pytest

import fastcm
from engines.clusters import require
from engines.samples import COARSE, assert_agree, wait_for, with_value, write_parts
from fastcm.api.evaluation import run_evaluation
from fastcm.options.table import parse_options

pytestmark = pytest.mark.xdist_group("clusters")


@pytest.fixture
def dd():
    require("dask", "pandas")
    import dask.dataframe

    return dask.dataframe


@pytest.fixture
def many_tasks(table, tmp_path, monkeypatch):
    """A folder that makes a tree of three levels."""
    monkeypatch.setattr("fastcm.sources.files._FILES_PER_SPLIT", 1)
    monkeypatch.setattr("fastcm.engines.task_backend.MOST_SPLITS", 1)
    return write_parts(table, tmp_path, 80)


def command(*arguments, **environment):
    line = [sys.executable, "-m", "fastcm", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)


def test_one_state_reaches_the_client_and_nothing_stays_behind(client, many_tasks, table, monkeypatch):
    from fastcm.engines.serialization import PartMerger

    arrived, add = [], PartMerger.add
    monkeypatch.setattr(PartMerger, "add", lambda total, part: add(total, arrived.append(part) or part))
    assert_agree(fastcm.evaluate(many_tasks, executor=client, **COARSE), fastcm.evaluate(table, **COARSE))
    assert len(arrived) == 1
    wait_for(lambda: not any(client.has_what().values()))


def test_the_command_takes_a_scheduler(client, folder):
    run = command("eval", folder, "--scheduler", client.scheduler.address, "--require", "roc_auc>=0.99", "--json")
    assert run.returncode == 1, run.stderr
    assert json.loads(run.stdout)["metrics"]["roc_auc"] == fastcm.evaluate(folder)["roc_auc"]


def test_an_unreachable_scheduler(folder):
    require("distributed")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        run = command("eval", folder, "--scheduler", address, DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="300ms")
        for secret in (address.replace("//", "//me:hunter2@"), f"{address}?token=hunter2"):
            with pytest.raises(fastcm.InputError, match="no user, password or query") as caught:
                fastcm.evaluate(folder, scheduler=secret)
            assert "hunter2" not in str(caught.value)
    assert run.returncode == 2
    assert run.stderr.startswith(f"Error: Cannot reach a Dask scheduler at {address}")
    assert "Traceback" not in run.stderr


def test_a_closed_client(client, folder):
    closed = type(client)(client.scheduler.address, set_as_default=False)
    closed.close()
    with pytest.raises(fastcm.InputError, match="client is closed"):
        fastcm.evaluate(folder, executor=closed)


def test_workers_without_fastcm(client, folder):
    client.run(lambda: sys.modules.update(fastcm=None, put_aside=__import__("fastcm")))
    try:
        with pytest.raises(fastcm.InputError, match=r"cannot import fastcm .* on every worker"):
            fastcm.evaluate(folder, executor=client)
    finally:
        client.run(lambda: sys.modules.update(fastcm=sys.modules.pop("put_aside")))


def test_a_frame_runs_on_its_own_scheduler_with_its_index_and_empty_partitions(dd, table):
    pandas = table.select(["label", "score", "country"]).to_pandas()
    frame = dd.from_pandas(pandas.set_index("country"), npartitions=10, sort=False)
    result = fastcm.evaluate(frame[frame.index != "FR"], threads=2, **COARSE)
    assert_agree(result, fastcm.evaluate(pandas[pandas.country != "FR"], **COARSE))


def test_a_frame_reads_only_the_columns_in_use(dd, table):
    asked = set()

    def read(start, columns=None):
        asked.update(columns or table.column_names)
        return table.slice(start, 6_000).select(columns or table.column_names).to_pandas()

    frame = dd.from_map(read, [0, 6_000], meta=table.slice(0, 0).to_pandas())
    assert_agree(fastcm.evaluate(frame), fastcm.evaluate(table))
    assert asked == {"label", "score"}


def test_bad_input_in_a_frame(dd, table, client, pool):
    frame = dd.from_pandas(with_value(table, "score", 6_002, None).select([0, 1]).to_pandas(), npartitions=4)
    for executor in (None, client):
        with pytest.raises(fastcm.InputError, match=r"^partition 2 of the Dask frame, column 'score', row 3 is null"):
            fastcm.evaluate(frame, executor=executor)
    with pytest.raises(fastcm.InputError, match="Did you mean 'score'"):
        fastcm.evaluate(frame, score="scor")
    with pytest.raises(fastcm.InputError, match="runs on Dask"):
        fastcm.evaluate(frame, executor=pool)


def test_a_killed_worker_changes_nothing(client, many_tasks, table):
    processes, killed, read = client.run(os.getpid), [], []

    def kill_half_way(rows, share):
        read.append(rows)
        if share >= 0.5 and not killed:
            # The one with the most results, so that finished tasks must run again.
            holder, keys = max(client.has_what().items(), key=lambda item: len(item[1]))
            assert keys
            os.kill(processes[holder], signal.SIGKILL)
            killed.append(holder)

    result = fastcm.Result(run_evaluation(many_tasks, parse_options({"executor": client, **COARSE}), kill_half_way))
    assert_agree(result, fastcm.evaluate(table, **COARSE))
    assert sum(read) == len(table)
    wait_for(lambda: len(workers := client.nthreads()) == 2 and killed[0] not in workers)


def test_the_first_fault_in_a_frame_is_reported(dd, table, client):
    rows = table.select([0, 1]).to_pandas()
    rows.loc[2_999:, "score"] = None
    for options in ({"threads": 1}, {"threads": 8}, {"executor": client}):
        with pytest.raises(fastcm.InputError, match=r"^partition 2 of the Dask frame, column 'score', row 1,000 "):
            fastcm.evaluate(dd.from_pandas(rows, npartitions=12), **options)
