"""Whole commands, as installed from a wheel, against the whole processes of DuckDB and of pandas with scikit-learn."""

import json
import sys

import pytest

import fastcm
import peers
from gil import held_share
from harness import FASTCM, best_time, new_machine, sized

# The rows are only counted, which spares DuckDB the import of NumPy.
DUCKDB = """
import duckdb, sys
duckdb.execute(f"create table counts as {sys.argv[1]}")
print(duckdb.execute("select sum(positives) from counts").fetchone()[0])
"""
SCRIPT = """
import pandas, sys
from sklearn import metrics

def report(rows):
    label, score = rows["label"], rows["score"]
    metrics.average_precision_score(label, score), metrics.confusion_matrix(label, score >= 0.5)
    metrics.log_loss(label, score, labels=[0, 1]), metrics.brier_score_loss(label, score)
    return metrics.roc_auc_score(label, score)

folder, *keys = sys.argv[1:]
rows = pandas.read_parquet(folder, columns=["label", "score", *keys])
for _, part in rows.groupby(keys) if keys else ():
    report(part)
print(report(rows))
"""
# As the command runs on 32 cores. It prints the calling thread's CPU seconds, and the processes.
FORKING = """
import os, sys, time
import fastcm, fastcm.engines, fastcm.engines.processes

fastcm.engines.may_fork, forks = True, []
fastcm.engines.processes._SPLITS_A_PROCESS = int(sys.argv[1])
folder, *keys = sys.argv[2:]
fastcm.evaluate(os.path.join(folder, "part-00000.parquet"), by=keys).to_dict()
os.register_at_fork(before=lambda: forks.append(1))
start = time.thread_time()
fastcm.evaluate(folder, by=keys, threads=32).to_dict()
print(time.thread_time() - start, len(forks))
"""
KEYS = pytest.mark.parametrize("keys", [[], ["country"]], ids=["whole", "by country"])


@pytest.fixture
def run(site, scratch):
    return new_machine(site, scratch / "home")


@KEYS
@pytest.mark.parametrize("millions", [20, 100])
def test_command(contest, run, layout, millions, keys):
    folder, rows = layout("spark", millions=millions)
    command = [*FASTCM, "eval", folder, "--json", *(f"--by={key}" for key in keys)]
    ours = json.loads(contest.ours(lambda: run(*command), rows))["metrics"]
    contest.record("seconds", contest.seconds)
    query = sys.executable, "-c", DUCKDB, peers.duckdb_query(folder, keys)
    positives = contest.faster_than("DuckDB's process", lambda: run(*query), 1.5 if millions == 100 else None, rounds=5)
    assert int(positives.split()[-1]) == ours["tp"] + ours["fn"]
    # At 100M rows it needs minutes and many gigabytes.
    if millions == 20:
        script = sys.executable, "-c", SCRIPT, folder, *keys
        auc = contest.faster_than("pandas and scikit-learn", lambda: run(*script), rounds=1)
        assert float(auc) == pytest.approx(ours["roc_auc"], abs=1e-5)


def test_nightly_options(contest, run, layout, scratch):
    folder, rows = layout("spark")
    plain = *FASTCM, "eval", folder, "--by", "country"
    more = "--weight", "weight", "--ci", "--save", "today.fcm", "--report", "report.html"
    contest.ours(lambda: run(*plain, *more), rows)
    contest.relative_to("the same without", lambda: run(*plain), at_most=1.6)
    assert fastcm.load(scratch / "today.fcm").to_dict()["rows"]["evaluated"] == rows


@KEYS
@pytest.mark.skipif(sys.platform != "linux", reason="only there does the command fork")
def test_serial_share_on_32_threads(contest, run, layout, keys):
    """What the calling thread does, and what one of the processes does under its GIL, over one thread's time."""
    from fastcm.engines.processes import _SPLITS_A_PROCESS

    folder, rows = layout("spark", millions=100)
    script = sys.executable, "-c", FORKING, str(sized(_SPLITS_A_PROCESS, 1)), folder, *keys
    serial, processes = map(float, contest.ours(lambda: run(*script), rows, rounds=1).split())
    total, _ = best_time(alone := lambda: fastcm.evaluate(folder, by=keys, threads=1).to_dict(), rounds=2)
    held = held_share(alone, rounds=1)
    contest.record("processes", processes)
    contest.record("share of serial work", serial / total + held / processes, at_most=0.05, better="lower")
