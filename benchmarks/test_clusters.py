"""Past one machine: Dask beside threads, Spark beside its own evaluator, and a billion rows in flat memory."""

import json
import os
import pickle
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastcm
from engines.clusters import dask_client, spark_session
from engines.samples import assert_agree
from fastcm.engines.serialization import FAN_IN, merge_parts, scan_splits
from fastcm.options.table import parse_options
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources import open_source
from harness import FASTCM, MILLION, best_time, peak_memory, sized, write_dump


def linked(part, folder, copies):
    folder.mkdir()
    for number in range(copies):
        os.link(part, folder / f"part-{number:05}.parquet")
    return folder


def columns_of(path):
    table = pq.read_table(path)
    return table["label"].to_numpy() == 1, table["score"].to_numpy()


def test_dask_beside_threads(contest, dump):
    path, rows = dump(200)
    with dask_client() as client:
        result = contest.ours(lambda: fastcm.evaluate(path, executor=client), rows)
    assert_agree(result, contest.relative_to("two threads", lambda: fastcm.evaluate(path, threads=2), at_most=1.5))
    assert result.rows["evaluated"] == rows
    contest.record("rows a second on each worker", rows / contest.seconds / 2)
    contest.record("bytes a row", path.stat().st_size / rows)


def test_dask_tasks_a_second(contest, scratch, monkeypatch):
    """With almost no rows in a task, this bounds what the client and the scheduler spend on one."""
    monkeypatch.setattr("fastcm.sources.files._FILES_PER_SPLIT", 1)
    monkeypatch.setattr("fastcm.engines.task_backend.MOST_SPLITS", 1)
    tasks = sized(1_000, tiny=10)
    folder = linked(write_dump(scratch / "part.parquet", 100), scratch / "parts", tasks)
    with dask_client() as client:
        assert contest.ours(lambda: fastcm.evaluate(folder, executor=client), rounds=2).rows["read"] == 100 * tasks
    contest.record("tasks a second", tasks / contest.seconds)


@pytest.mark.parametrize("slices", [0, 100])
def test_what_a_task_sends(contest, scratch, slices):
    def columns(label, score):
        return {"label": label, "score": score, "key": np.arange(len(label), dtype=np.int32) % max(slices, 1)}

    path = write_dump(scratch / "task.parquet", rows := sized(32 * MILLION), columns)
    counting = ScanPass(parse_options({"by": "key"} if slices else {}), {})
    work, splits = pickle.dumps(counting), open_source(path, counting.request).splits
    *_, part = contest.ours(lambda: scan_splits(splits, work), rows, rounds=3)
    seconds, (*_, merged) = best_time(lambda: merge_parts(work, [part] * FAN_IN), 3)
    assert pickle.loads(merged).states[0].rows[0, 0] == FAN_IN * rows
    contest.record("MB a state", len(part) / 1e6, better="lower")
    contest.record(f"seconds to merge {FAN_IN} states", seconds)


def test_planning(contest, scratch, dump):
    """The client lists the files and reads every large file's footer before the first task starts."""
    (part, rows), copies = dump(20), sized(1_000, tiny=10)
    folder, request = linked(part, scratch / "parts", copies), ScanPass(parse_options({}), {}).request
    assert len(contest.ours(lambda: open_source(folder, request), copies * rows, rounds=3).files) == copies
    contest.record("files a second", copies / contest.seconds)
    code = "import sys, fastcm.engines.jobs as j; j.open_source(sys.argv[1], j.Request(()))"
    one, every = (peak_memory([FASTCM[0], "-c", code, source])[0] for source in (part, folder))
    contest.record("MiB for each billion rows", (every - one) * 1e9 / (copies * rows))


def test_spark_beside_its_evaluator(contest, dump):
    from sklearn.metrics import roc_auc_score

    path, rows = dump(10)
    exact = roc_auc_score(*columns_of(path))
    with spark_session({"spark.driver.memory": "4g"}) as spark:
        from pyspark.ml.evaluation import BinaryClassificationEvaluator

        # Its evaluator takes only doubles, so both sides get them.
        frame = spark.read.parquet(str(path)).selectExpr("double(label) AS label", "double(score) AS score")
        result = contest.ours(lambda: fastcm.evaluate(frame), rows, rounds=3)
        evaluator = BinaryClassificationEvaluator(rawPredictionCol="score")
        seconds, theirs = best_time(lambda: evaluator.evaluate(frame), 1)
    contest.record("seconds", contest.seconds)
    contest.record("seconds of BinaryClassificationEvaluator", seconds)
    contest.record("speed-up over BinaryClassificationEvaluator", seconds / contest.seconds, better="higher")
    contest.record("AUC error", abs(result["roc_auc"] - exact))
    contest.record("AUC error of BinaryClassificationEvaluator", abs(theirs - exact))
    low, high = result.bounds["roc_auc"]
    assert low - 1e-12 <= exact <= high + 1e-12
    assert theirs == pytest.approx(exact, abs=1e-3)


def test_a_billion_rows(contest, scratch):
    rows = sized(20 * MILLION)
    if shutil.disk_usage(scratch).free < 10 * rows:
        pytest.fail(f"{scratch} needs {10 * rows / 1e6:,.0f} MB free")
    part = write_dump(scratch / "part.parquet", rows)
    positive, score = columns_of(part)
    called = score >= 0.5
    cells = {"tp": positive & called, "fp": ~positive & called, "fn": positive & ~called, "tn": ~positive & ~called}
    # A first run compiles, which takes memory of its own.
    peak_memory([*FASTCM, "eval", part])

    def evaluated(folder, copies):
        peak, output = peak_memory([*FASTCM, "eval", folder, "--json"])
        return peak, json.loads(output), copies

    smaller = evaluated(linked(part, scratch / "100M", 5), 5)
    folder = linked(part, scratch / "1B", 50)
    larger = contest.ours(lambda: evaluated(folder, 50), 50 * rows, rounds=1, warm=False)
    for peak, result, copies in (smaller, larger):
        assert result["rows"]["evaluated"] == copies * rows
        assert {name: result["metrics"][name] for name in cells} == {
            name: copies * np.count_nonzero(mask) for name, mask in cells.items()
        }
        contest.record(f"peak MiB on {copies * rows:,} rows", peak)
    contest.record("memory over that of a tenth of the rows", larger[0] / smaller[0], at_most=1.2, better="lower")
