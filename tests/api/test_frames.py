"""A frame whose columns are named after the classes is matched by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import fastcm

rng = np.random.default_rng(0)
NAMES = np.array(["ant", "bee", "cat"])
Y = rng.integers(3, size=120)
P = (rng.dirichlet(np.ones(3), 120) + 0.3 * np.eye(3)[Y]) / 1.3
ACCURACY = metrics.accuracy_score(Y, P.argmax(axis=1))
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])


def columns(values, names, order):
    return {str(names[at]): values[:, at] for at in order}


@frames
@pytest.mark.parametrize("names", [NAMES, np.arange(3), np.array([10, 20, 30])])
def test_scores_are_matched_by_name(frame, names):
    result = fastcm.evaluate(label=names[Y], score=frame(columns(P, names, [2, 0, 1])))
    assert result["accuracy"] == pytest.approx(ACCURACY)
    assert result["log_loss"] == pytest.approx(metrics.log_loss(Y, P))


@frames
def test_each_update_may_have_its_own_order(frame):
    evaluator = fastcm.Evaluator()
    for rows, order in (slice(60), [2, 0, 1]), (slice(60, None), [1, 2, 0]):
        evaluator.update(label=NAMES[Y[rows]], score=frame(columns(P[rows], NAMES, order)))
    assert evaluator.result()["log_loss"] == pytest.approx(metrics.log_loss(Y, P))


def test_results_of_frames_in_different_orders_merge():
    parts = [fastcm.evaluate(label=NAMES[Y], score=columns(P, NAMES, order)) for order in ([2, 0, 1], [1, 2, 0])]
    assert fastcm.merge(parts)["accuracy"] == pytest.approx(ACCURACY)


def test_declared_classes_are_matched_too():
    result = fastcm.evaluate(label=NAMES[Y], score=columns(P, NAMES, [2, 0, 1]), classes=["bee", "ant", "cat"])
    assert result["accuracy"] == pytest.approx(ACCURACY)


def test_other_names_count_by_position():
    result = fastcm.evaluate(label=Y, score=pd.DataFrame(P, columns=["z", "y", "x"]))
    assert result["accuracy"] == pytest.approx(ACCURACY)


@frames
def test_two_columns_give_the_positive_class_its_own(frame):
    truth, score = Y == 1, P[:, 1]
    result = fastcm.evaluate(label=truth.astype(int), score=frame({"1": score, "0": 1 - score}))
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, score))


@frames
def test_multilabel_scores_follow_the_names_of_the_labels(frame):
    truth = (P + rng.normal(0, 0.2, P.shape) > 0.4).astype(int)
    result = fastcm.evaluate(label=frame(columns(truth, NAMES, [0, 1, 2])), score=frame(columns(P, NAMES, [2, 0, 1])))
    assert result["roc_auc_macro"] == pytest.approx(metrics.roc_auc_score(truth, P))


def test_compare_matches_both_models():
    truth, old, new = (Y == 1).astype(int), P[:, 0], P[:, 1]
    result = fastcm.compare(label=truth, baseline={"0": 1 - old, "1": old}, candidate={"1": new, "0": 1 - new})
    expected = metrics.roc_auc_score(truth, new) - metrics.roc_auc_score(truth, old)
    assert result.delta["roc_auc"]["value"] == pytest.approx(expected)
