import pickle
import re
from statistics import NormalDist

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
        "pass",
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
    assert np.ptp(r.delta["roc_auc"]["ci"]) == pytest.approx(np.sqrt(2) * np.ptp(PLAIN.ci["roc_auc"]), rel=0.01)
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
        ({"require": "fbeta>0"}, "beta="),
        ({"require": "lift>1"}, "top="),
        ({"require": "top_3_accuracy>0"}, "top_k="),
        ({"require": "delta.f1>0"}, "against="),
        ({"require_each": "f1>0"}, "by="),
        ({"require": "roc_auc>0", "pred": "p"}, "score="),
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


def test_a_relative_limit_is_a_share_of_the_baseline():
    options = {"label": Y[200:], "score": P[200:], "by": {"k": K[200:]}, "against": PLAIN}
    assert verdicts(require=["delta.rows>=-10%", "delta.rows>-10%", "delta.rows<=-9.9%"], **options) == [
        "pass",
        "fail",
        "pass",
    ]
    r = fastcm.evaluate(require_each="delta.log_loss<=2.5%", min_rows=31, **options)
    limits = [part["log_loss"] * 0.025 for part in PLAIN.slices[:2]]
    assert [check["limit"] for check in r.checks] == pytest.approx(limits)


@pytest.mark.parametrize("rows", [30, 400])
def test_a_relative_limit_on_a_vanished_slice_is_a_share_of_its_rows(rows):
    old = fastcm.evaluate(label=Y, score=P, by={"k": np.arange(len(Y)) < rows})
    options = {"label": Y[rows:], "score": P[rows:], "by": {"k": np.zeros(len(Y) - rows, bool)}, "against": old}
    found = verdicts(require_each=["delta.rows>=-50%", "delta.rows>=-100%"], **options)
    assert found == ["pass", "fail", "pass", "undecided"]


def test_a_relative_limit_on_a_negative_baseline_goes_by_its_size():
    old = fastcm.evaluate(label=Y, score=1 - P)
    change = 100 * (PLAIN["mcc"] - old["mcc"]) / -old["mcc"]
    assert verdicts(against=old, require=[f"delta.mcc>={change + by}%" for by in (-1, 1)]) == ["pass", "fail"]


def test_several_baselines_are_merged(tmp_path):
    paths = [tmp_path / f"{day}.fcm" for day in range(3)]
    for day, path in enumerate(paths):
        fastcm.evaluate(label=Y[day::3], score=P[day::3], by={"k": K[day::3]}).save(path)
    for against in (paths, str(tmp_path / "*.fcm"), tmp_path.glob("*.fcm"), [fastcm.load(paths[0]), *paths[1:]]):
        r = fastcm.evaluate(label=Y, score=P, by={"k": K}, against=against)
        for part in (r, *r.slices):
            assert (part.delta["roc_auc"]["value"], part.delta["tp"]["value"]) == pytest.approx((0, part["tp"] * 2 / 3))
    with pytest.raises(fastcm.InputError, match=r"against= merges its states.*overlap"):
        verdicts(against=[paths[0], paths[0]])


@pytest.mark.parametrize("data", [(Y, P), multiclass(2000)])
def test_simultaneous_intervals_are_bonferronis(data):
    def run(**options):
        columns = {"label": data[0], "score": data[1], "by": {"k": K}}
        return fastcm.evaluate(**columns, ci=True, at="max-f1", against=fastcm.evaluate(**columns), **options)

    def intervals(part):
        return part.ci, part.delta["accuracy"], [each.ci for each in (*part.classes, *part.operating_points)]

    joint, plain, strict = run(simultaneous=True, min_rows=31), run(), run(confidence=0.975)
    assert intervals(joint) == intervals(plain)
    assert intervals(joint.slices[0]) == intervals(strict.slices[0]) != intervals(plain.slices[0])
    assert pickle.loads(pickle.dumps(joint)).to_dict() == joint.to_dict()


def test_paired_intervals_can_be_simultaneous():
    options = {"label": Y, "baseline": P, "candidate": (P + P[::-1]) / 2, "by": {"k": K}, "ci": True}
    joint = fastcm.compare(**options, simultaneous=True)
    assert joint.delta == fastcm.compare(**options).delta
    assert joint.slices[0].delta == fastcm.compare(**options, confidence=1 - 0.05 / 3).slices[0].delta
    with pytest.raises(fastcm.InputError, match="needs ci=True"):
        verdicts(simultaneous=True)


def test_a_gate_on_200_slices_is_quiet_until_one_drops():
    rng = np.random.default_rng(0)
    k = np.repeat(np.arange(200), [20_000, *np.geomspace(10, 1500, 199).astype(int)])
    lead, dropped = (np.sqrt(2) * NormalDist().inv_cdf(auc) for auc in (0.8, 0.75))

    def night(lead, **options):
        y = rng.random(len(k)) < 0.2
        return fastcm.evaluate(label=y, score=(rng.normal(size=len(k)) + lead * y).round(2), by={"k": k}, **options)

    def alarms(lead):
        options = {"ci": True, "simultaneous": True, "undecided": "pass", "require_each": "delta.roc_auc>=0"}
        nights.append(night(lead, against=nights[-7:], **options))
        return [check["by"]["k"] for check in nights[-1].checks if check["verdict"] == "fail"]

    nights = [night(lead)]
    assert sum(bool(alarms(lead)) for _ in range(20)) <= 1
    assert alarms(np.where(k == 0, dropped, lead)) == [0]


def test_failed_checks_are_listed_worst_first_and_the_rest_in_a_line():
    k = np.arange(2000) % 20
    r = fastcm.evaluate(label=Y, score=P, by={"k": k}, require_each=["accuracy>=0.7", "fpr<=0.25"])
    failed = [check for check in r.checks if check["verdict"] == "fail"]
    failed.sort(key=lambda check: -abs(check["value"] - check["limit"]))
    text = repr(r).partition("40 checks: ")[2]
    assert text.startswith(f"{len(failed)} failed, {40 - len(failed)} passed.")
    assert re.findall(r"FAIL +\w+ for k=(\d+)", text) == [str(check["by"]["k"]) for check in failed[:4]]
    assert "PASS" not in text
    assert repr(fastcm.evaluate(label=Y, score=P, by={"k": k}, require_each="rows>0")).count("PASS") == 1
