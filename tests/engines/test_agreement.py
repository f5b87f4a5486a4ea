"""Every engine gives what threads give."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from engines.clusters import require
from engines.samples import COARSE, TASKS, assert_agree
from s3_server import running

pytestmark = pytest.mark.xdist_group("clusters")


@pytest.fixture(params=["pool", "client", "dask frame", "spark"])
def engine(request, folder, table):
    """The source and the keywords that put a run on that engine."""
    if request.param == "spark":
        return request.getfixturevalue("spark").read.parquet(str(folder)), {}
    if request.param == "dask frame":
        client = request.getfixturevalue("client")
        import dask.dataframe

        return dask.dataframe.read_parquet(folder, dtype_backend="pyarrow"), {"executor": client}
    return folder, {"executor": request.getfixturevalue(request.param)}


def test_threads_a_process_pool_dask_spark_and_s3_agree(folder, table, pool, client, spark):
    require("moto", "flask")
    expected = fastcm.evaluate(folder, **COARSE)
    assert expected["tp"] == np.sum((table["label"].to_numpy() == 1) & (table["score"].to_numpy() >= 0.5))
    assert len(expected.slices) == 4
    assert expected.bounds["roc_auc"][0] < expected.bounds["roc_auc"][1]
    assert_agree(fastcm.evaluate(spark.read.parquet(str(folder)).repartition(11), **COARSE), expected)
    with running() as s3:
        bucket = s3.new_bucket()
        for path in folder.iterdir():
            with s3.filesystem().open_output_stream(f"{bucket}/{path.name}") as stream:
                stream.write(path.read_bytes())
        for executor in (None, pool, client):
            assert_agree(fastcm.evaluate(folder, executor=executor, **COARSE), expected)
            assert_agree(fastcm.evaluate(s3.uri(bucket), executor=executor, **COARSE), expected)


@pytest.mark.parametrize("task", TASKS)
def test_every_task_with_intervals_gates_and_a_saved_state(engine, task, folder, tmp_path):
    source, where = engine
    expected = fastcm.evaluate(folder, ci=True, **TASKS[task])
    result = fastcm.evaluate(source, ci=True, **TASKS[task], **where)
    assert_agree(result, expected, weighted=task == "weighted")
    assert result.ci
    if task == "binary":
        assert {check["verdict"] for check in result.to_dict()["checks"]} == {"pass", "fail"}
    for name, each in {"ours": result, "theirs": expected}.items():
        each.save(tmp_path / f"{name}.fcm")
    assert_agree(fastcm.load(tmp_path / "ours.fcm"), fastcm.load(tmp_path / "theirs.fcm"), weighted=task == "weighted")


def test_a_decision(engine, folder):
    source, where = engine
    options = {"threshold": "fpr<=0.05", "amount": "weight", "gains": 5, "worst": 20, "keep": ["country", "other"]}
    expected, result = (
        fastcm.evaluate(folder, **options, **COARSE),
        fastcm.evaluate(source, **options, **COARSE, **where),
    )
    assert (result.threshold, result.gains) == (expected.threshold, expected.gains)
    assert result.metrics == pytest.approx(expected.metrics, rel=1e-12)
    # A frame's rows are named by their partitions.
    unplaced = {"file": None, "row": None} if source is not folder else {}
    assert [row | unplaced for row in result.worst_rows] == [row | unplaced for row in expected.worst_rows]
    assert len(result.worst_rows) == 40


def test_compare(engine, folder):
    source, where = engine
    options = {"baseline": "other", "candidate": "score", "by": "country", "require": "delta.roc_auc>0"}
    comparison = fastcm.compare(source, **options, **where)
    assert_agree(comparison, fastcm.compare(folder, **options))
    assert comparison.to_dict()["checks"][0]["verdict"] == "pass"


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": "other", "candidate": ["score", "other"]},
        {"label": "tags", "baseline": "vector", "candidate": "rival"},
        {"label": "country", "baseline": "guess", "candidate": ["country", "guess"], "predictions": True},
    ],
    ids=["binary", "multilabel", "hard predictions"],
)
def test_compare_takes_any_task_to_other_processes(pool, folder, options):
    assert_agree(
        fastcm.compare(folder, **options, **COARSE, executor=pool), fastcm.compare(folder, **options, **COARSE)
    )


def test_a_leaderboard_of_multiclass_models(engine, folder):
    source, where = engine
    options = {"label": "class", "baseline": "vector", "candidate": ["rival", "vector"], "top_k": 2} | COARSE
    assert_agree(fastcm.compare(source, **options, **where), fastcm.compare(folder, **options))


def test_another_version_on_the_workers_is_refused(engine, monkeypatch):
    source, where = engine
    for module in ("serialization", "task_backend"):
        monkeypatch.setattr(f"fastcm.engines.{module}.VERSION", "9.9")
    with pytest.raises(fastcm.InputError, match=f"has fastcm {fastcm.__version__}, .* Install fastcm==9.9"):
        fastcm.evaluate(source, **where)


def test_no_rows(engine):
    source, where = engine
    with pytest.raises(fastcm.InputError, match=r"no rows to evaluate .* 12,000 were filtered out"):
        fastcm.evaluate(source, where="country=XX", **where)


def test_one_large_file_is_spread_by_its_row_groups(executor, tmp_path):
    from fastcm.api.evaluation import run_evaluation
    from fastcm.options.table import parse_options

    rng = np.random.default_rng(0)
    rows = 2**20
    large = pa.table({"label": rng.integers(0, 2, 2 * rows, np.int8), "score": rng.random(2 * rows, np.float32)})
    pq.write_table(large, path := tmp_path / "large.parquet", row_group_size=rows)
    steps = []
    result = fastcm.Result(
        run_evaluation(path, parse_options({"executor": executor}), lambda *step: steps.append(step))
    )
    assert steps == [(0, 0), (rows, 0.5), (rows, 1)]
    assert_agree(result, fastcm.evaluate(large))


def test_exact_is_refused(engine):
    source, where = engine
    with pytest.raises(fastcm.InputError, match=r"exact=True .* cannot run on (an executor|Dask|Spark)"):
        fastcm.evaluate(source, exact=True, **where)
