"""Every engine joins and searches as threads do."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastcm
from engines.samples import write_parts
from joins.dumps import apart, dumps
from support import assert_same, sigmoid

CALLS = [
    {"drop_missing": True, "by": "shop", "score": "late.new", "where": "weight>0", "group": "user"},
    {"absent_label": 0, "by": "country", "search": "shop,weight"},
]


@pytest.fixture(params=["spark", "client", "dask"])
def engine(request):
    """What makes a frame, and the keywords that run it."""
    if request.param == "spark":
        spark = request.getfixturevalue("spark")
        return lambda frame: spark.createDataFrame(pa.table(frame)), {}
    dd = pytest.importorskip("dask.dataframe")
    options = {"executor": request.getfixturevalue("client")} if request.param == "client" else {}
    return lambda frame: dd.from_pandas(frame, npartitions=3), options


def test_frames_are_joined_by_their_engine(engine):
    (make, run), (scores, labels) = engine, dumps(key="large")
    for options in CALLS:
        ours = apart(fastcm.evaluate(make(scores), join={"late": make(labels)}, on="id", **options, **run))
        assert_same(list(ours), list(apart(fastcm.evaluate(scores, join={"late": labels}, on="id", **options))), False)


def test_frames_that_cannot_be_joined(engine):
    (make, run), (scores, labels) = engine, dumps(key="text")
    for message, join in {
        f"stands twice in .*'{labels['id'][0]}'": make(labels.iloc[[0, 1, 0]].reset_index(drop=True)),
        "No key": make(labels.assign(id=labels["id"].str.upper())),
        "Cast one": make(labels.assign(id=np.arange(len(labels)))),
        "read every source": labels,
    }.items():
        with pytest.raises(fastcm.InputError, match=message):
            fastcm.evaluate(make(scores), join=join, on="id", drop_missing=True, **run)


def assert_dask_joins_as_threads(scores, labels, **options):
    dd = pytest.importorskip("dask.dataframe")
    ours, theirs = (dd.from_pandas(frame, npartitions=3, sort=False) for frame in (scores, labels))
    options |= {"on": "id", "drop_missing": True}
    expected = apart(fastcm.evaluate(scores, join={"late": labels}, **options))
    assert_same(list(apart(fastcm.evaluate(ours, join={"late": theirs}, **options))), list(expected), False)


@pytest.mark.parametrize("options", [{"by": "user"}, {"group": "user"}, {"where": f"user!={2**60}"}])
def test_unsigned_ids_keep_their_digits_beside_rows_with_no_match(options):
    scores, labels = (frame.dropna(subset="id").astype({"id": "u8"}) for frame in dumps(key="large"))
    assert_dask_joins_as_threads(scores, labels.astype({"user": "u8"}), **options)


def test_dask_frames_with_numbered_columns_and_a_key_that_is_also_the_index():
    scores, labels = (frame.dropna(subset="id") for frame in dumps())
    scores = scores.rename(columns={"score": 0}).set_index("id", drop=False)
    assert_dask_joins_as_threads(scores, labels.rename(columns={"label": 1}), score="0", label="late.1")


# The shuffle of a Dask cluster cannot move a struct.
@pytest.mark.parametrize("engine", ["spark", "dask"], indirect=True)
def test_an_absent_label_is_not_ignored_inside_a_struct(engine):
    (make, run), scores = engine, pd.DataFrame({"id": [1, 2, 3], "score": [0.9, 0.1, 0.8]})
    labels = pa.table({"id": [1, 2], "truth": [{"y": 1}, {"y": 0}]}).to_pandas(types_mapper=pd.ArrowDtype)
    call = {"join": make(labels), "on": "id", "label": "truth.y", "absent_label": 0, "drop_missing": True} | run
    assert fastcm.evaluate(make(scores[:2]), **call)["accuracy"] == 1
    with pytest.raises(fastcm.InputError, match=r"'truth\.y' is a part of one"):
        fastcm.evaluate(make(scores), **call)


def test_an_executor_counts_the_joined_rows(executor):
    scores, labels = dumps()
    call = {"join": {"late": labels}, "on": "id", **CALLS[0]}
    assert_same(fastcm.evaluate(scores, executor=executor, **call), fastcm.evaluate(scores, **call), exact=False)


@pytest.mark.parametrize("options", [{}, {"group": "user"}])
def test_an_executor_searches(executor, options, tmp_path):
    rng = np.random.default_rng(0)
    label, age, shop = rng.random(8000) < 0.4, rng.uniform(0, 80, 8000), rng.choice(["a", "b"], 8000)
    score = sigmoid(rng.normal(size=8000) - 1 + 2 * label * ((age < 60) | (shop == "a")))
    table = pa.table({"label": label, "score": score, "age": age, "shop": shop, "user": rng.integers(200, size=8000)})
    found = fastcm.evaluate(
        write_parts(table, tmp_path, 3), search="age,shop", executor=executor, **options
    ).weak_slices
    assert [own["where"] for own in found] == [["age>=60", "shop=b"]]
    assert_same(found, fastcm.evaluate(table, search="age,shop", **options).weak_slices, exact=False)
