"""An Evaluator holds the rows of its groups, within its memory."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from groups.users import clicks, rows_of
from support import assert_same

DATA = clicks()
OPTIONS = {"group": "user", "by": "device", "top_k": 3, "ci": True, "at": "max-f1"}


def update(evaluator, kept):
    own = rows_of(DATA, kept)
    evaluator.update(label=own["label"], score=own["score"], group=own["user"], by={"device": own["device"]})


def test_a_groups_rows_join_across_updates_pickles_and_merges(tmp_path):
    one, other = fastcm.Evaluator(**OPTIONS), fastcm.Evaluator(**OPTIONS)
    for start in range(0, 500, 50):
        update(one, slice(start, start + 50))
    assert_same(one.result(), fastcm.evaluate(rows_of(DATA, slice(500)), **OPTIONS))
    one = pickle.loads(pickle.dumps(one))
    one.update(rows_of(DATA, slice(500, 800)))
    pq.write_table(pa.table(rows_of(DATA, slice(800, 1200))), tmp_path / "more.parquet")
    other.update(tmp_path / "more.parquet")
    update(other, slice(1200, None))
    assert_same(one.merge(other).result(), fastcm.evaluate(DATA, **OPTIONS))


def test_a_result_adds_its_groups_apart():
    halves = [fastcm.evaluate(rows_of(DATA, kept), **OPTIONS) for kept in (slice(700), slice(700, None))]
    evaluator = fastcm.Evaluator(**OPTIONS, accept="groups_not_joined").merge(halves[0])
    assert evaluator.result().metrics == halves[0].metrics
    update(evaluator, slice(700, None))
    found, expected = pickle.loads(pickle.dumps(evaluator)).result(), fastcm.merge(halves, accept="groups_not_joined")
    assert (found["gauc"], found["groups"]) == (expected["gauc"], expected["groups"])
    assert "groups_not_joined" in [warning["code"] for warning in found.warnings]


def test_rows_past_the_memory_are_refused_and_the_rest_are_kept(tmp_path):
    data, evaluator = clicks(15_000), fastcm.Evaluator(group="user", memory="1MB")
    evaluator.update(data)
    before = evaluator.result()
    pq.write_table(pa.table(data), tmp_path / "more.parquet")
    for add in (
        lambda: evaluator.update(data),
        lambda: evaluator.update(label=data["label"], score=data["score"], group=data["user"]),
        lambda: evaluator.update(tmp_path / "more.parquet"),
        lambda: evaluator.merge(pickle.loads(pickle.dumps(evaluator)), allow_overlap=True),
    ):
        with pytest.raises(fastcm.InputError, match=r"memory of 1MB has room for 23,809\. It has 15,000"):
            add()
    assert_same(evaluator.result(), before)


def test_each_update_needs_its_groups():
    evaluator, arrays = fastcm.Evaluator(group="user"), {"label": DATA["label"], "score": DATA["score"]}
    with pytest.raises(fastcm.InputError, match="each update needs group= too"):
        evaluator.update(**arrays)
    evaluator = fastcm.Evaluator()
    evaluator.update(**arrays, group=(users := np.copy(DATA["user"])))
    users[:] = 0
    assert evaluator.result()["gauc"] == fastcm.evaluate(DATA, group="user")["gauc"]
    with pytest.raises(fastcm.InputError, match="group= is"):
        evaluator.update(**arrays)


def test_merge_takes_evaluators_and_joins_their_groups():
    evaluators = [fastcm.Evaluator(**OPTIONS) for _ in range(3)]
    update(evaluators[1], slice(700))
    update(evaluators[2], slice(700, None))
    merged = fastcm.merge(evaluators)
    assert merged.metrics == pytest.approx(fastcm.evaluate(DATA, **OPTIONS).metrics, rel=1e-12)
    assert evaluators[1].result().rows["evaluated"] == 700
