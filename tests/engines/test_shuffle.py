"""The rows of a group meet on every engine, and give what they give on threads."""

import pyarrow as pa
import pytest

import fastcm
from engines.samples import write_parts
from groups.users import clicks
from support import assert_same

pytestmark = pytest.mark.xdist_group("clusters")

DATA = clicks(30_000, 500)
DATA["user"][::2] = 0
TABLE = pa.table(DATA | {"user": DATA["user"].astype(str)})
# So little memory makes several tasks, and the large group spills.
OPTIONS = {"group": "user", "by": "device", "top_k": 3, "ci": True, "memory": "1MB"}


@pytest.fixture(scope="module")
def expected():
    return fastcm.evaluate(TABLE, **OPTIONS)


def test_files_on_an_executor_and_on_dask(executor, expected, tmp_path):
    assert_same(fastcm.evaluate(write_parts(TABLE, tmp_path, 6), executor=executor, **OPTIONS), expected)


def test_a_dask_frame(client, expected):
    import dask.dataframe as dd

    frame = dd.from_pandas(TABLE.to_pandas(), npartitions=3)
    assert_same(fastcm.evaluate(frame, executor=client, **OPTIONS), expected)
    assert_same(fastcm.evaluate(frame, **OPTIONS), expected)


def test_a_table_that_only_this_process_has(client, expected):
    assert_same(fastcm.evaluate(TABLE, executor=client, **OPTIONS), expected)


def test_a_spark_frame(spark, expected):
    assert_same(fastcm.evaluate(spark.createDataFrame(TABLE).repartition(3), **OPTIONS), expected)
