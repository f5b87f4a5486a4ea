import numpy as np
import pytest

import fastcm
from support import binary, multiclass

Y, P = binary(2000)
K = np.where(np.arange(2000) < 30, "tiny", np.where(np.arange(2000) % 2, "odd", "even"))
PLAIN = fastcm.evaluate(label=Y, score=P, by={"k": K}, ci=True)


def verdicts(**options):
    return [check["verdict"] for check in fastcm.evaluate(**{"label": Y, "score": P, "by": {"k": K}} | options).checks]


def test_each_operator_at_and_beside_the_limit():
    recall = PLAIN["recall"]
    rules = [f"recall>={recall}", f"sensitivity > {recall}", f"tpr<={recall}", f"recall<{recall}", "recall<1"]
    assert verdicts(require=rules) == ["pass", "fail", "pass", "fail", "pass"]


def test_a_limit_within_the_bounds_is_undecided():
    lower, upper = fastcm.evaluate(label=Y, score=P, bins=16).bounds["roc_auc"]
    rules = [f"roc_auc>={limit}" for limit in (lower, PLAIN["roc_auc"], upper + 1e-9)]
    assert verdicts(require=rules, bins=16) == ["pass", "undecided", "fail"]


def test_with_ci_the_whole_interval_must_agree():
    lower, upper = PLAIN.ci["f1"]
    rules = [f"f1>={limit}" for limit in (lower, lower + 1e-6, upper + 1e-6)]
    assert verdicts(require=rules) == ["pass", "pass", "fail"]
    assert verdicts(require=[*rules, "rows>=2000", "ece<1"], ci=True) == [
        "pass",
        "undecided",
        "fail",
        "pass",
        "undecided",
    ]


def test_a_failed_slice_is_named_with_its_value_and_shortfall():
    worst = min(PLAIN.slices[:2], key=lambda part: part["accuracy"])
    r = fastcm.evaluate(
        label=Y, score=P, by={"k": K}, require_each=f"accuracy>={worst['accuracy'] + 0.0001}", min_rows=31
    )
    assert [check["by"]["k"] for check in r.checks] == ["even", "odd"]
    [failed] = [check for check in r.checks if check["verdict"] == "fail"]
    assert (failed["by"], failed["value"]) == (worst.by, worst["accuracy"])
    assert f"k={worst.by['k']}" in failed["message"]
    assert "0.0001 below" in failed["message"]


def test_nothing_to_judge_is_undecided():
    assert verdicts(require_each="accuracy>0", min_rows=5000) == ["undecided"]
    assert verdicts(require=["precision>0", "recall[precision>=1]>0"], label=0 * Y, threshold=2) == ["undecided"] * 2


def test_rules_at_an_operating_point():
    recall = fastcm.evaluate(label=Y, score=P, at="fpr<=0.1").operating_points[0]["recall"]
    assert verdicts(require=[f"recall[fpr<=0.1]>={recall}", f"recall[fpr<=0.1]>{recall}", "lift[top=0.1]>1"]) == [
        "pass",
        "fail",
        "pass",
    ]


def test_a_half_written_dump_fails():
    holed = {"score": np.where(K == "tiny", np.nan, P), "drop_missing": True}
    assert verdicts(require=["rows>=1971", "dropped_share<=0.015", "dropped_share<0.015"], **holed) == [
        "fail",
        "pass",
        "fail",
    ]
    assert verdicts(require_each="dropped_share<0.5", **holed) == ["pass", "pass", "fail"]


def test_deltas_against_a_saved_state(tmp_path):
    old = fastcm.evaluate(label=Y[30:], score=P[30:] ** 2 + P[:-30] / 2, by={"k": K[30:]}, bins=64)
    old.save(tmp_path / "old.fcm")
    options = {"by": {"k": K}, "against": tmp_path / "old.fcm"}
    r = fastcm.evaluate(label=Y, score=P, **options)
    assert r.delta["recall"] == {"value": r["recall"] - old["recall"]}
    assert r.delta["roc_auc"]["bounds"] == [r["roc_auc"] - end for end in old.bounds["roc_auc"][::-1]]
    assert r.slices[1].delta["f1"]["value"] == r.slices[1]["f1"] - old.slices[1]["f1"]
    assert verdicts(require=["delta.roc_auc>=0", "delta.rows>30", "delta.recall[fpr<=0.1]>0"], **options) == [
        "pass",
        "fail",
        "pass",
    ]
    assert verdicts(require_each="delta.roc_auc>=0", **options) == ["pass", "pass", "undecided"]


def test_unpaired_intervals_add_the_two_variances():
    r = fastcm.evaluate(
        label=Y, score=P, by={"k": K}, ci=True, against=PLAIN, require=["delta.roc_auc>=-0.005", "delta.roc_auc>=-0.1"]
    )
    assert np.ptp(r.delta["roc_auc"]["ci"]) == pytest.approx(np.sqrt(2) * np.ptp(PLAIN.ci["roc_auc"]))
    assert r.delta["roc_auc"]["p_value"] == 1
    assert [check["verdict"] for check in r.checks] == ["undecided", "pass"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"require": "roc_ac>=0.9"}, "Did you mean 'roc_auc'"),
        ({"require": "roc_auc"}, "Quote it"),
        ({"require": "roc_auc=>0.9"}, "not a rule"),
        ({"require": "roc_auc>=high"}, "number"),
        ({"require": "roc_auc[max-f1]>0"}, "threshold"),
        ({"require": "recall[fpr<0.1]>0"}, "operating point"),
        ({"require": "fbeta>0"}, "--beta"),
        ({"require": "lift>1"}, "top="),
        ({"require": "top_3_accuracy>0"}, "--top-k"),
        ({"require": "delta.f1>0"}, "--against"),
        ({"require_each": "f1>0"}, "--by"),
        ({"require": "roc_auc>0", "pred": "p"}, "--score"),
    ],
)
def test_a_bad_rule_is_refused_before_the_source_is_opened(options, words):
    with pytest.raises(fastcm.InputError, match=words):
        fastcm.evaluate("no such file", **options)


def test_a_rule_or_a_baseline_for_another_task_is_refused():
    y, p = multiclass()
    with pytest.raises(fastcm.InputError, match="roc_auc_macro"):
        fastcm.evaluate(label=y, score=p, require="roc_auc>0.5")
    with pytest.raises(fastcm.InputError, match="task"):
        fastcm.evaluate(label=y, score=p, against=PLAIN)
    assert verdicts(label=y, score=p, by=None, require=["roc_auc_macro>0.5", "log_loss<0"]) == ["pass", "fail"]
