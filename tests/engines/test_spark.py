import signal
import threading

import pytest

import fastcm
from engines.samples import assert_agree, wait_for, with_value

pytestmark = pytest.mark.xdist_group("clusters")


def test_dense_and_sparse_vectors_and_awkward_names(spark):
    from pyspark.ml.linalg import Vectors

    rows = [
        (1, Vectors.dense(0.25, 0.75), ("a",)),
        (0, Vectors.sparse(2, {0: 1.0}), ("a",)),
        (1, Vectors.sparse(2, {1: 1.0}), ("b",)),
        (0, Vectors.dense(0.125, 0.875), (None,)),
    ]
    frame = spark.createDataFrame(rows, ["the `truth`", "model.v2", "meta"])
    result = fastcm.evaluate(frame, label="the `truth`", score="model.v2", by="meta._1")
    plain = {"label": [1, 0, 1, 0], "score": [0.75, 0.0, 1.0, 0.875], "meta._1": ["a", "a", "b", None]}
    assert_agree(result, fastcm.evaluate(plain, by="meta._1"))
    assert result["roc_auc"] == 0.75


@pytest.mark.parametrize("name", ["lr_binary", "lr_multiclass"])
def test_a_models_output_gives_what_its_files_give(spark, public_data, name):
    path = public_data / "spark" / name
    result = fastcm.evaluate(spark.read.parquet(str(path)), score="probability")
    assert_agree(result, fastcm.evaluate(path, score="probability"))


def test_other_columns_are_never_computed_and_partitions_may_be_empty(spark):
    frame = spark.range(0, 3, 1, 5).selectExpr("id % 2 AS label", "id / 4 AS score", "raise_error('read') AS trap")
    assert_agree(fastcm.evaluate(frame), fastcm.evaluate(label=[0, 1, 0], score=[0, 0.25, 0.5]))
    with pytest.raises(fastcm.InputError, match="no rows to evaluate in the Spark frame"):
        fastcm.evaluate(frame.limit(0))


def test_bad_input_names_the_partition_and_the_row(spark, table):
    frame = spark.createDataFrame(with_value(table, "score", 6_002, None).select([0, 1])).coalesce(1)
    with pytest.raises(fastcm.InputError, match=r"^partition 0 of the Spark frame, column 'score', row 6,003 is null"):
        fastcm.evaluate(frame)


def test_refusals(spark, pool):
    frame = spark.range(4).selectExpr("id % 2 AS label", "id AS score")
    with pytest.raises(fastcm.InputError, match="Did you mean 'score'"):
        fastcm.evaluate(frame, score="scor")
    with pytest.raises(fastcm.InputError, match="its own session"):
        fastcm.evaluate(frame, executor=pool)
    with pytest.raises(fastcm.InputError, match="streaming"):
        fastcm.evaluate(spark.readStream.format("rate").load())


@pytest.mark.parametrize("clean_up_fails", [False, True])
def test_ctrl_c_cancels_the_job(spark, monkeypatch, clean_up_fails):
    from pyspark.traceback_utils import SCCallSiteSync

    leave = SCCallSiteSync.__exit__

    def leave_and_fail(self, kind, *rest):
        leave(self, kind, *rest)
        if kind is KeyboardInterrupt:
            raise ConnectionError("Answer from Java side is empty")

    if clean_up_fails:
        monkeypatch.setattr(SCCallSiteSync, "__exit__", leave_and_fail)
    endless = spark.range(0, 10**15, 1, 2).selectExpr("id % 2 AS label", "0.5D AS score")
    jobs = spark.sparkContext.statusTracker().getActiveJobsIds
    wait_for(lambda: not jobs())

    def interrupt():
        wait_for(jobs)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # PySpark's own handler would cancel every job, but notebooks replace it.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            fastcm.evaluate(endless)
        wait_for(lambda: not jobs())
    finally:
        signal.signal(signal.SIGINT, earlier)
        spark.sparkContext.cancelAllJobs()


def test_the_first_fault_is_reported_though_another_is_found_sooner(spark):
    score = "IF(id IN (199999, 200000, 400000), NULL, 0.5D) AS score"
    with pytest.raises(fastcm.InputError, match=r"^partition 0 of the Spark frame, column 'score', row 200,000 "):
        fastcm.evaluate(spark.range(0, 600_000, 1, 3).selectExpr("id % 2 AS label", score))
