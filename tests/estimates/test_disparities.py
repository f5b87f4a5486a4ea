import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import precision_score, roc_auc_score

import fastcm
from support import binary

(Y, P), RNG = binary(900, digits=2), np.random.default_rng(3)
SEX, AGE, WEIGHT = RNG.choice(["f", "m"], 900), RNG.integers(3, size=900), RNG.uniform(0.2, 2, 900)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_against_fairlearn(weight):
    by = {"sex": SEX, ("sex", "age"): (SEX, AGE)}
    result = fastcm.evaluate(label=Y, score=P, weight=weight, by=by)
    assert result.to_dict()["disparities"] == result.disparities
    assert [entry["by"] for entry in result.disparities] == [["sex"], ["sex", "age"]]
    for entry, groups in zip(result.disparities, (SEX, np.column_stack([SEX, AGE])), strict=True):
        for kind, theirs in (("gap", "difference"), ("ratio", "ratio")):
            for name, stem in (
                ("selection_rate", "demographic_parity"),
                ("equalized_odds",) * 2,
                ("recall", "equal_opportunity"),
            ):
                function = getattr(fairlearn, f"{stem}_{theirs}")
                expected = function(Y, P >= 0.5, sensitive_features=groups, sample_weight=weight)
                assert entry[kind][name] == pytest.approx(expected)
            for name, metric, pred in (("roc_auc", roc_auc_score, P), ("precision", precision_score, P >= 0.5)):
                frame = fairlearn.MetricFrame(
                    metrics=metric,
                    y_true=Y,
                    y_pred=pred,
                    sensitive_features=groups,
                    sample_params={"sample_weight": weight},
                )
                assert entry[kind][name] == pytest.approx(getattr(frame, theirs)())


def flagging(rates, rows, rng=None, **options):
    """Slices that flag exactly, or with `rng` at random, these shares of their rows."""
    key, draws = np.repeat(np.arange(len(rates)), rows), np.concatenate([np.arange(n) / n for n in rows])
    flagged = (rng.random(len(key)) if rng else draws) < np.array(rates)[key]
    return fastcm.evaluate(label=np.arange(len(key)) % 2, pred=flagged, by={"key": key}, **options)


def test_small_slices_are_left_out_and_one_slice_has_no_gap():
    rates, rows, rule = [0.5, 0.45, 0.1], [200, 100, 10], "ratio.selection_rate>=0.8"
    checks = [flagging(rates, rows, require=rule, min_rows=fewest).checks[0] for fewest in (1, 100, 101)]
    assert [check["verdict"] for check in checks] == ["fail", "pass", "undecided"]
    assert (checks[1]["by"], checks[1]["value"]) == (["key"], pytest.approx(0.9))
    assert "ratio.selection_rate across key is undefined: fewer than two slices" in checks[2]["message"]


@pytest.mark.parametrize("rule", ["ratio.selection_rate>=0.8", "gap.selection_rate<=0.1", "gap.equalized_odds<=0.1"])
def test_a_gate_allows_for_noise(rule):
    def verdict(low, rows):
        return flagging([0.5, low], [rows, rows], require=rule, ci=True).checks[0]["verdict"]

    assert [verdict(0.3, 40), verdict(0.3, 4000), verdict(0.48, 40), verdict(0.48, 8000)] == [
        "undecided",
        "fail",
        "undecided",
        "pass",
    ]
    assert verdict(0, 400) == "fail"


@pytest.mark.parametrize(("rates", "gap", "ratio"), [([0.3] * 20, 0, 1), ([0.2, 0.3, 0.4], 0.2, 0.5)])
def test_the_intervals_cover_the_truth(rates, gap, ratio):
    rng, rules, misses = np.random.default_rng(0), ["gap.selection_rate<=1", "ratio.selection_rate>=0"], np.zeros(2)
    for _ in range(60):
        checks = flagging(rates, [150] * len(rates), rng, require=rules, ci=True).checks
        misses += [
            not check["ci"][0] <= truth <= check["ci"][1] for check, truth in zip(checks, (gap, ratio), strict=True)
        ]
    assert misses.max() <= 5


def test_the_bounds_hold_the_exact_gap():
    options = {"label": Y, "score": P, "by": {"age": AGE}, "require": ["gap.roc_auc<=1", "ratio.roc_auc>=0"]}
    for binned, exact in zip(
        fastcm.evaluate(**options, slice_bins=16).checks, fastcm.evaluate(**options).checks, strict=True
    ):
        assert binned["bounds"][0] <= exact["value"] <= binned["bounds"][1] > binned["bounds"][0]


def test_a_named_gap_is_in_the_table_and_on_the_terminal():
    result = flagging([0.5, 0.25], [40, 40], metrics="recall,ratio.selection_rate")
    assert result.disparities == [
        {"by": ["key"], "gap": {"recall": 0.25}, "ratio": {"recall": 0.5, "selection_rate": 0.5}}
    ]
    last = result.table().to_pylist()[-1]
    assert (last["by"], last["metric"], last["value"]) == ("key", "ratio.selection_rate", 0.5)
    assert "Gaps between slices" in repr(result)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"require": "gap.recall<=0.1"}, "needs by="),
        ({"require_each": "gap.recall<=0.1", "by": "sex"}, "give it to require="),
        ({"require": "equalized_odds<=0.1", "by": "sex"}, "gap.equalized_odds"),
    ],
)
def test_refusals_come_before_the_scan(options, said):
    with pytest.raises(fastcm.InputError, match=said):
        fastcm.evaluate("absent.parquet", **options)
