"""A multiclass task takes one-hot labels."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import fastcm

rng = np.random.default_rng(0)
Y = rng.integers(3, size=90)
HOT = np.eye(3, dtype=int)[Y]
P = (rng.dirichlet(np.ones(3), 90) + 0.3 * HOT) / 1.3
GUESS = P.argmax(axis=1)


def assert_right(result):
    assert result.task == "multiclass"
    assert result["f1_macro"] == pytest.approx(metrics.f1_score(Y, GUESS, average="macro"))


@pytest.mark.parametrize("kind", [int, float, bool])
@pytest.mark.parametrize("model", [{"score": P}, {"pred": GUESS}, {"pred": np.eye(3)[GUESS]}])
def test_arrays(kind, model):
    assert_right(fastcm.evaluate(label=HOT.astype(kind), task="multiclass", **model))


def test_a_list_column(tmp_path):
    pq.write_table(pa.table({"label": HOT.tolist(), "score": P.tolist()}), tmp_path / "rows.parquet")
    assert_right(fastcm.evaluate(tmp_path / "rows.parquet", task="multiclass"))


def test_a_column_for_each_class(tmp_path):
    frame = pd.concat([pd.DataFrame(HOT, columns=list("abc")), pd.DataFrame(P, columns=list("pqr"))], axis=1)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert_right(fastcm.evaluate(tmp_path / "rows.csv", label=list("abc"), score=list("pqr"), task="multiclass"))


def test_updates_and_merges_mix_with_class_numbers():
    evaluator = fastcm.Evaluator(task="multiclass")
    evaluator.update(label=HOT[:30], score=P[:30])
    evaluator.update(label=HOT[30:60], score=P[30:60])
    assert_right(evaluator.merge(fastcm.evaluate(label=Y[60:], score=P[60:])).result())


@pytest.mark.parametrize("row", [[1, 1, 0], [0, 0, 0], [0.9, 0.05, 0.05]])
def test_a_row_that_is_not_one_hot_is_named(row):
    labels = HOT.astype(float)
    labels[41] = row
    with pytest.raises(fastcm.InputError, match=r"row 42\b.*not one-hot"):
        fastcm.evaluate(pa.table({"label": labels.tolist(), "score": P.tolist()}), task="multiclass")


def test_arrays_of_tokens_stay_tokens():
    result = fastcm.evaluate(label=Y.reshape(30, 3), pred=GUESS.reshape(30, 3), task="multiclass")
    assert result.rows["evaluated"] == 90
    assert_right(result)
