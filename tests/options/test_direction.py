import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fastcm
from support import assert_metrics, binary, multiclass

(Y, P), KEY = binary(900), np.arange(900) % 3
CREDIT, WEIGHT = (850 - 500 * P).round().astype(np.int16), 1 + np.arange(900) % 4


@pytest.mark.parametrize("more", [{}, {"weight": WEIGHT}, {"exact": True, "bins": 8, "slice_bins": 8}])
def test_a_lower_score_is_more_positive(more):
    result = fastcm.evaluate(
        label=Y,
        score=CREDIT,
        direction="lower",
        threshold=650,
        by={"key": KEY},
        at=["threshold=600.5", "top=100"],
        **more,
    )
    for part, rows in [(result, KEY >= 0), *((part, part.by["key"] == KEY) for part in result.slices)]:
        y, score, w = Y[rows], CREDIT[rows], more.get("weight", np.ones(900))[rows]
        ranking = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
        assert_metrics(part, {name: metric(y, -score, sample_weight=w) for name, metric in ranking.items()})
        fixed, queue = part.operating_points
        assert (part.threshold, fixed.threshold) == (650, score[score <= 600.5].max())
        assert w[score < queue.threshold].sum() < 100 <= w[score <= queue.threshold].sum()
        for each in (part, fixed, queue):
            assert_metrics(
                each, {"tp": (w * y)[score <= each.threshold].sum(), "tn": (w * (1 - y))[score > each.threshold].sum()}
            )
    assert "--direction lower" in result.undefined["log_loss"] and result.warnings == []


def test_every_output_shows_the_scores_as_given(tmp_path):
    result = fastcm.evaluate(label=Y, score=CREDIT, direction="lower", threshold=650, gains=3, pin=700)
    assert result.curve()["threshold"].to_pylist() == np.unique(CREDIT).tolist()
    assert result.gains[0]["threshold"] < result.gains[-1]["threshold"] == CREDIT.max()
    result.save(tmp_path / "a.fcm")
    assert fastcm.load(tmp_path / "a.fcm", threshold=650, pin=700).to_dict() == result.to_dict()
    assert sum(300 < low < high < 900 for low, high in (axes.get_xlim() for axes in result.plot().axes)) == 2
    other = fastcm.evaluate(label=Y, score=CREDIT, threshold=650)
    with pytest.raises(fastcm.InputError, match="direction= is 'lower' in one"):
        fastcm.merge([result, other])
    with pytest.raises(fastcm.InputError, match="its direction= is 'higher'"):
        fastcm.load(tmp_path / "a.fcm", against=other)


def test_probabilities_of_the_other_class_give_no_log_loss():
    assert np.isnan(fastcm.evaluate(label=Y, score=1 - P, direction="lower")["log_loss"])


def test_distances_to_each_class():
    y, p = multiclass()
    near, high = (
        fastcm.evaluate(label=y, score=1 - p, direction="lower", top_k=2),
        fastcm.evaluate(label=y, score=p, top_k=2),
    )
    assert_metrics(near, {name: high[name] for name in ("accuracy", "top_2_accuracy", "roc_auc_macro")})
    assert np.isnan(near["log_loss"])


def test_a_queue_longer_than_the_data_takes_all_of_it():
    assert fastcm.evaluate(label=Y, score=P, at="top=1000").operating_points[0]["selection_rate"] == 1
