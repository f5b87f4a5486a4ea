import math
import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import fastcm
from fastcm.float_types import _FOREIGN, epsilon, rounded
from support import binary, multiclass

BFLOAT = ml_dtypes.bfloat16
# In bfloat16, 0.7 is 0.69921875.
LABELS, SCORES = np.array([1, 0, 1, 0]), np.array([0.7, 0.1, 0.7, 0.6953125]).astype(BFLOAT)
PAIRS = np.column_stack([1 - SCORES, SCORES]).astype(BFLOAT)


@pytest.mark.parametrize("name", _FOREIGN)
def test_rounding_is_that_of_ml_dtypes(name):
    kind, rng = getattr(ml_dtypes, name), np.random.default_rng(0)
    values = np.r_[rng.normal(size=300) * 10.0 ** rng.integers(-7, 1, 300), np.arange(0, 4, 2**-8), 1e-39]
    assert [rounded(value, name) for value in values] == values.astype(np.float32).astype(kind).astype(float).tolist()
    assert epsilon(name) == float(ml_dtypes.finfo(kind).eps)
    assert rounded(math.inf, name) == math.inf


@pytest.mark.parametrize(
    "scores",
    [
        *(SCORES, list(SCORES), pd.Series(SCORES), pd.Series(list(SCORES), dtype=object)),
        *(PAIRS, list(PAIRS), pd.Series(list(PAIRS)), {0: PAIRS[:, 0], 1: PAIRS[:, 1]}),
    ],
)
def test_a_score_meets_the_threshold_that_it_was_rounded_from(scores):
    result = fastcm.evaluate(label=LABELS, score=scores, threshold=0.7, at="threshold=0.7", exact=True)
    assert result["accuracy"] == result.operating_points[0]["accuracy"] == 1


@pytest.mark.parametrize("kind", [BFLOAT, "f2", "f4"])
def test_conditions_and_cuts_are_rounded_as_a_threshold_is(kind):
    table = {"label": LABELS, "score": np.array([0.7, 0.1, 0.7, 0.6]).astype(kind)}
    for where in ("score>=0.7", "score=0.7", "score<0.7"):
        assert fastcm.evaluate(table, where=where).rows["evaluated"] == 2
    slices = fastcm.evaluate(table, by="score:0.7").to_dict()["slices"]
    assert [each["rows"]["evaluated"] for each in slices] == [2, 2]


def test_the_type_survives_every_way_in(tmp_path):
    evaluator = fastcm.Evaluator(threshold=0.7)
    for _ in range(3):
        evaluator.update(label=LABELS, score=SCORES)
    pickle.loads(pickle.dumps(evaluator)).result().save(path := tmp_path / "s.fcm")
    assert fastcm.load(path, at="threshold=0.7").operating_points[0]["accuracy"] == 1
    table = {"label": LABELS, "score": PAIRS, "user": [1, 1, 2, 2]}
    assert fastcm.evaluate(table, score="score[1]", threshold=0.7, group="user", ci=True)["accuracy"] == 1
    gaps = {"label": [*LABELS, 0], "score": [*PAIRS, None]}
    assert fastcm.evaluate(gaps, threshold=0.7, drop_missing=True)["accuracy"] == 1
    assert fastcm.evaluate(label=np.c_[LABELS, LABELS], score=np.c_[SCORES, SCORES], threshold=0.7)["f1_micro"] == 1
    compared = fastcm.compare(label=LABELS, baseline=SCORES.astype("f4"), candidate=SCORES, threshold=0.7)
    assert (compared.baseline["recall"], compared.candidate["recall"]) == (0, 1)


def test_updates_of_two_types_each_round_their_own_way():
    evaluator = fastcm.Evaluator(threshold=0.7)
    for scores in [SCORES.astype("f4"), SCORES] * 3:
        evaluator.update(label=LABELS, score=scores)
    assert evaluator.result()["recall"] == 0.5


def test_the_values_are_those_of_the_same_numbers_as_floats():
    y, p = binary(dtype=BFLOAT)
    assert fastcm.evaluate(label=y, score=p).metrics == fastcm.evaluate(label=y, score=p.astype("f4")).metrics


def test_rows_may_miss_1_by_their_rounding_alone():
    def codes(scores):
        return [warning["code"] for warning in fastcm.evaluate(label=y, score=scores).warnings]

    y, p = multiclass()
    assert "rows_not_normalised" not in codes(p.astype(BFLOAT))
    assert "rows_not_normalised" in codes((0.9 * p).astype(BFLOAT))


@pytest.mark.parametrize("by", [None, "k"])
@pytest.mark.parametrize("kind", ["f2", "f4"])
def test_scores_on_the_edges_of_calibration_bins(kind, by):
    rng = np.random.default_rng(0)
    score = rng.integers(11, size=5000) / 10
    rows = {
        "label": rng.random(5000) < score + np.where(np.round(score * 10) % 2, 0.08, -0.08),
        "k": np.arange(5000) % 2,
    }
    wide, narrow = (fastcm.evaluate(rows | {"score": score.astype(each)}, by=by)["ece"] for each in ("f8", kind))
    assert narrow == pytest.approx(wide, abs=float(np.finfo(kind).eps))


@pytest.mark.parametrize("exact", [False, True])
def test_a_picked_threshold_means_the_same_in_files_of_two_widths(exact):
    rng = np.random.default_rng(0)
    parts = [{"label": rng.random(400) < 0.4, "score": (rng.integers(1, 30, 400) / 30).astype(kind)} for kind in "fd"]
    options = {"exact": exact, "bins": 8 if exact else None}
    r = fastcm.evaluate(parts, at=[f"fpr<={limit / 20}" for limit in range(2, 19)], gains=12, **options)
    for point in r.operating_points:
        assert fastcm.evaluate(parts, threshold=point.threshold).confusion_matrix == point.confusion_matrix
    for band in r.gains:
        assert fastcm.evaluate(parts, threshold=band["threshold"])["recall"] == band["recall"]
