import numpy as np
import pytest
from scipy import stats

import fastcm
from support import binary, multiclass


def bands_of(outcome, score, count):
    order = np.argsort(score).reshape(count, -1)
    return score[order].mean(axis=1), outcome[order].mean(axis=1)


@pytest.mark.parametrize("logits", [False, True])
def test_the_bands_have_equal_rows(logits):
    y, p = binary(2000)
    result = fastcm.evaluate(label=y, score=np.log(p / (1 - p)) if logits else p, logits=logits, calibration=5)
    scores, rates = bands_of(y, p, 5)
    for band, score, rate in zip(result.calibration_table, scores, rates, strict=True):
        assert (band["rows"], band["mean_score"], band["rate"]) == pytest.approx((400, score, rate))
        assert band["ci"] == pytest.approx(stats.binomtest(round(400 * rate), 400).proportion_ci(method="wilson"))
    assert result["ece_adaptive"] == pytest.approx(np.abs(scores - rates).mean())


def test_a_multiclass_task_has_those_of_the_top_score(tmp_path):
    y, p = multiclass(600)
    fastcm.evaluate(label=y, score=p, by={"k": np.arange(600) % 2}).save(tmp_path / "a.fcm")
    result = fastcm.load(tmp_path / "a.fcm", calibration=3)
    for part, kept in ((result, ...), (result.slices[1], slice(1, None, 2))):
        scores, rates = bands_of((p.argmax(axis=1) == y)[kept], p.max(axis=1)[kept], 3)
        assert [band["rate"] for band in part.calibration_table] == pytest.approx(rates)
        assert part["ece_adaptive"] == pytest.approx(np.abs(scores - rates).mean())


def test_the_bounds_enclose_the_error_of_the_same_bands():
    y, p = binary(20_000)
    result = fastcm.evaluate(label=y, score=p, calibration=4, bins=64)
    ends = np.cumsum([band["rows"] for band in result.calibration_table])[:-1]
    exact = sum(abs((y[rows] - p[rows]).sum()) for rows in np.split(np.argsort(p), ends)) / len(y)
    assert result.bounds["ece_adaptive"][0] <= exact <= result.bounds["ece_adaptive"][1]


def test_a_rare_events_miscalibration_shows():
    rng = np.random.default_rng(0)
    truth = np.exp(rng.normal(-6, 0.6, 1_000_000))
    result = fastcm.evaluate(
        label=rng.random(len(truth)) < truth, score=truth**2 * truth.mean() / (truth**2).mean(), calibration=10
    )
    assert result["ece_adaptive"] > 5 * result["ece"] and result.findings[0]["kind"] == "miscalibrated"


def test_scores_that_are_no_probabilities_have_no_bands():
    result = fastcm.evaluate(label=[0, 1, 1], score=[-1.0, 0.5, 2.0], calibration=2)
    assert result.calibration_table == [] and "outside [0, 1]" in result.undefined["ece_adaptive"]
