import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fastcm
import oracles
from support import binary, multiclass, seeds, standard_error

Z = stats.norm.ppf(0.975)


@given(seeds, st.sampled_from([None, 1]), st.sampled_from([0.8, 0.95]))
def test_delong_and_wilson_match_their_oracles(seed, digits, confidence):
    y, p = binary(150, seed, digits)
    r = fastcm.evaluate(label=y, score=p, ci=True, confidence=confidence)
    [area], [[variance]] = oracles.delong(y, p)
    assert (r["roc_auc"], standard_error(r, "roc_auc")) == pytest.approx((area, np.sqrt(variance)), abs=1e-10)
    assert np.ptp(r.ci["roc_auc"]) == pytest.approx(
        np.ptp(stats.norm.interval(confidence, area, np.sqrt(variance))), rel=0.1
    )
    tp, fp, fn, tn = (r[cell] for cell in ("tp", "fp", "fn", "tn"))
    for name, hits, rows in (
        ("precision", tp, tp + fp),
        ("fpr", fp, fp + tn),
        ("accuracy", tp + tn, 150),
        ("jaccard", tp, tp + fp + fn),
    ):
        assert r.ci[name] == pytest.approx(stats.binomtest(hits, rows).proportion_ci(confidence, "wilson"), abs=1e-12)


def samples(task):
    y, p = binary(3000)
    classes, shares = multiclass(3000, 3)
    return {
        "binary": {"label": y, "score": p, "beta": 2, "max_fpr": 0.3},
        "multiclass": {"label": classes, "score": shares, "top_k": 2, "beta": 2},
        "multilabel": {"label": np.eye(3)[classes], "score": shares, "task": "multilabel"},
    }[task]


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_weights_are_sampling_weights(task):
    def intervals(weight):
        return np.array(list(fastcm.evaluate(**samples(task), weight=weight, ci=True).ci.values()))

    w = np.random.default_rng(0).exponential(size=3000)
    assert intervals(np.ones(3000)) == pytest.approx(intervals(None), abs=1e-12)
    assert intervals(1000 * w) == pytest.approx(intervals(w), abs=1e-12)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_every_interval_is_as_wide_as_the_bootstrap_says(task):
    rng, sample = np.random.default_rng(1), samples(task)
    w = rng.choice([1.0, 3.0], 3000)
    r = fastcm.evaluate(**sample, weight=w, ci=True)
    resampled = [fastcm.evaluate(**sample, weight=w * rng.poisson(size=3000)).metrics for _ in range(200)]
    assert set(r.metrics) - set(r.ci) <= {"tp", "fp", "fn", "tn", "ks", "eer", "ece"}
    for name, ends in r.ci.items():
        ratio = np.ptp(ends) / (2 * Z * np.std([metrics[name] for metrics in resampled]))
        # How a row's classes go together is known only roughly.
        is_rough = task == "multilabel" or name.startswith(("roc_auc_", "average_precision_"))
        assert 0.85 < ratio < (1.4 if is_rough else 1.2), name


@settings(max_examples=150)
@given(seeds, st.integers(1, 12), st.booleans())
def test_few_rows_give_a_real_interval_or_a_reason(seed, rows, weighted):
    y, p = binary(rows, seed, digits=1)
    r = fastcm.evaluate(
        label=y, score=p, weight=p + 0.1 if weighted else None, ci=True, at="top=0.5", max_fpr=0.5, beta=2
    )
    for part in (r, *r.operating_points):
        for name, (lower, upper) in part.ci.items():
            assert lower <= part[name] <= upper, name
            assert upper - lower > 1e-15, name
            assert lower >= (-1 if name in ("mcc", "kappa", "youden_j", "gini") else 0), name
            assert upper <= 1 or name in (
                "lr_plus",
                "lr_minus",
                "log_loss",
                "normalized_entropy",
                "calibration_ratio",
                "lift",
            )
        assert {*part.ci, *part.no_ci, *part.undefined, "tp", "fp", "fn", "tn"} == set(part.metrics)


def test_average_precision_is_covered_when_few_heavy_negatives_are_kept():
    rng, covered = np.random.default_rng(0), 0
    negatives, positives = np.sort(rng.normal(size=1_000_000)), np.sort(rng.normal(2, size=20_000))
    tp = np.arange(len(positives), 0, -1)
    population = np.mean(tp / (tp + len(negatives) - negatives.searchsorted(positives)))
    for _ in range(300):
        y = np.repeat([0, 1], rng.poisson(400, 2))
        lower, upper = fastcm.evaluate(label=y, score=rng.normal(2 * y), weight=50 - 49 * y, ci=True).ci[
            "average_precision"
        ]
        covered += lower <= population <= upper
    assert 0.92 <= covered / 300 <= 0.99


def test_a_perfect_ranking_gets_no_interval_of_zero_width():
    r = fastcm.evaluate(label=[0, 0, 0, 1, 1, 1], score=[0.1, 0.2, 0.3, 0.7, 0.8, 0.9], ci=True)
    assert {"average_precision", "f1", "mcc"} <= set(r.no_ci) and r.ci["roc_auc"][0] < 0.65
    assert r.ci["recall"] == pytest.approx([3 / (3 + Z**2), 1])


def test_an_interval_also_covers_what_the_bins_leave_open():
    y, p = binary(3000)
    exact, coarse = (fastcm.evaluate(label=y, score=p, ci=True, bins=bins) for bins in (None, 8))
    assert coarse.ci["roc_auc"][0] < min(exact.ci["roc_auc"][0], coarse.bounds["roc_auc"][0])
    assert coarse.ci["roc_auc"][1] > max(exact.ci["roc_auc"][1], coarse.bounds["roc_auc"][1])
