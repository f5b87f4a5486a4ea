"""A gate passes only what it checked."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcm
from fastcm.cli.commands import fastcm as commands
from support import awkward_scores, binary, command, seeds

Y, P = binary(6000)
SHOP = np.minimum(np.arange(6000) // 4, 5)  # five shops of four rows, and a large one


def written(path, label=Y, score=P, shop=SHOP):
    pq.write_table(pa.table({"label": label, "score": score, "shop": shop}), path)
    return path


def status(*words):
    return commands.main(list(map(str, words)), standalone_mode=False)


def verdicts(*source, **keywords):
    return [check["verdict"] for check in fastcm.evaluate(*source, **keywords).checks]


@pytest.mark.parametrize(
    ("night", "rule", "expected"),
    [
        ({}, "--require=delta.roc_auc>=0", 0),
        ({}, "--require-each=delta.roc_auc>=0", 0),
        ({"label": 0 * Y}, "--require=delta.roc_auc>=-1%", 3),
        ({"label": Y * (SHOP < 5)}, "--require-each=roc_auc>=0", 3),
        ({"label": Y * (SHOP == 5)}, "--require-each=roc_auc>=0.6", 0),
        ({"shop": np.where(SHOP == 5, 6, SHOP)}, "--require-each=roc_auc>=0", 3),
        ({"score": np.where(SHOP == 0, np.nan, P)}, "--require-each=roc_auc>=0", 3),
        ({"score": P**8}, "--require=delta.ece<=0.01", 1),
        ({"score": P / 10}, "--require=f1>=0.1", 1),
        ({"score": P + 1}, "--require-each=log_loss<=9", 3),
    ],
)
def test_undecided_pass_forgives_noise_alone(tmp_path, night, rule, expected):
    fastcm.evaluate(written(tmp_path / "1.parquet"), by="shop").save(tmp_path / "1.fcm")
    call = ["eval", written(tmp_path / "2.parquet", **night), "--by=shop", "--against", tmp_path / "1.fcm", rule]
    assert status(*call, "--drop-missing", "--ci", "--undecided=pass") == expected


def test_wide_bounds_are_not_forgiven(tmp_path):
    call = ["eval", written(tmp_path / "1.parquet"), "--bins=4", "--ci", "--undecided=pass", "--require"]
    assert status(*call, f"roc_auc>={fastcm.evaluate(label=Y, score=P)['roc_auc'] + 0.04}") == 3


def test_a_gap_needs_every_slice():
    shop = np.arange(6000) % 3
    rows = {"label": Y, "by": {"shop": shop}, "drop_missing": True}
    rules = ["ratio.precision>=0.8", "gap.precision<=0.2", "gap.precision<=0"]
    assert verdicts(**rows, score=P, require=rules) == ["pass", "pass", "fail"]
    for broken in (P / 3, np.nan):
        assert verdicts(**rows, score=np.where(shop, P, broken), require=rules) == ["undecided", "undecided", "fail"]


@pytest.mark.parametrize(
    ("setting", "moved", "kept"),
    [
        ({"threshold": 0.3}, "recall", "roc_auc"),
        ({"pred": P > 0.3}, "tp", "log_loss"),
        ({"calibration_bins": 50}, "ece", "brier"),
        ({"weight": P}, "roc_auc", "rows"),
        ({"threshold": 0.3}, "fpr", "recall[fpr<=0.1]"),
    ],
)
def test_a_delta_that_a_setting_moves_is_undefined(setting, moved, kept):
    old = fastcm.evaluate(label=Y, score=P, **setting)
    r = fastcm.evaluate(label=Y, score=P, against=old, require=[f"delta.{name}>=-1" for name in (moved, kept)])
    assert [check["verdict"] for check in r.checks] == ["undecided", "pass"]
    assert next(iter(setting)).replace("_", "-") in r.checks[0]["message"]
    assert np.isnan(fastcm.trend([old, r]).steps[1].delta[moved]["value"])


def test_logits_and_probabilities_are_one_setting():
    old = fastcm.evaluate(label=Y, score=np.log(P / (1 - P)), logits=True)
    delta = fastcm.evaluate(label=Y, score=P, against=old).delta
    assert (delta["f1"]["value"], delta["log_loss"]["value"]) == pytest.approx((0, 0), abs=1e-12)


def test_totals_are_set_against_the_mean_of_a_week():
    week = [fastcm.evaluate(label=Y, score=P, amount=P) for _ in range(7)]
    names = ["fp", "rows", "fn_amount", "tp[top=700]", "cost[cost=1:2]"]
    evaluator = fastcm.Evaluator(against=week, require=[f"delta.{name}>=0" for name in names])
    evaluator.update(label=Y, score=P, amount=P)
    for each in (evaluator, pickle.loads(pickle.dumps(evaluator))):
        assert [check["value"] for check in each.result().checks] == pytest.approx([0] * 5, abs=1e-9)


def test_a_run_is_not_its_own_baseline(tmp_path):
    paths = [written(tmp_path / "1.parquet"), written(tmp_path / "2.parquet", score=P[::-1])]
    good, bad = map(fastcm.evaluate, paths)
    r = fastcm.evaluate(paths[1], against=[good, bad])
    assert r.delta["roc_auc"]["value"] == bad["roc_auc"] - good["roc_auc"]
    assert fastcm.merge([bad], against=[good, bad]).delta == r.delta
    assert verdicts(paths[1], against=bad, require=["delta.roc_auc>=0", "drift.psi<1"]) == ["undecided"] * 2


POINTS = ["fpr<=0.2", "precision>=0.55", "recall>=0.7", "max-f1", "max-mcc", "max-youden", "cost=1:3", "threshold=0.3"]


@given(seeds, st.sampled_from(POINTS), st.booleans(), st.integers(4, 40))
def test_the_bounds_at_an_operating_point_hold_the_exact_value(seed, point, weighted, bins):
    rng = np.random.default_rng(seed)
    rows = {"label": Y[:500], "score": awkward_scores(rng, Y[:500]), "weight": rng.random(500) if weighted else None}
    names = ["recall", "precision", "fpr", "f1", "mcc", "tn", "lr_plus", "kappa"]
    [exact] = fastcm.evaluate(**rows, at=point).operating_points
    checks = fastcm.evaluate(**rows, bins=bins, require=[f"{name}[{point}]>=0" for name in names]).checks
    for name, check in zip(names, checks, strict=True):
        if "bounds" in check and not np.isnan(exact[name]):
            assert check["bounds"][0] - 1e-9 <= exact[name] <= check["bounds"][1] + 1e-9, name


def test_a_gate_at_an_operating_point_is_settled():
    y, p = binary(100_000)
    rows = {"label": y, "score": p, "by": {"k": np.arange(100_000) % 2}}
    exact = fastcm.evaluate(**rows, at="fpr<=0.1", exact=True).slices[0].operating_points[0]["recall"]
    rules = [f"recall[fpr<=0.1]>={exact}", f"recall[fpr<=0.1]>{exact}"]
    assert verdicts(**rows, require_each=rules)[::2] == ["pass", "fail"]
    assert "undecided" in verdicts(**rows, require_each=rules, one_pass=True)[::2]


@pytest.mark.parametrize("exact", [False, True])
def test_a_tie_that_overruns_a_queue(exact):
    rows = {"label": np.arange(10_000) < 200, "score": np.where(np.arange(10_000) < 2000, 1.0, 0.1), "exact": exact}
    r = fastcm.evaluate(
        **rows, require=[f"recall[top={top}]>={least}" for top, least in ((100, 0.9), (100, 0.04), (2000, 1))]
    )
    assert [check["verdict"] for check in r.checks] == ["fail", "undecided", "pass"]
    assert (r.checks[1]["value"], r.checks[1]["bounds"], r.checks[1]["cause"]) == (pytest.approx(0.05), [0, 0.5], "tie")


@pytest.mark.parametrize("ci", [False, True])
def test_a_rate_finer_than_the_negatives_can_show(ci):
    rules = ["recall[fpr<=0.000001]>=0.5", "recall[fpr<=0.1]>=0.5"]
    r = fastcm.evaluate(label=Y, score=(Y + P) / 2, ci=ci, require=rules)
    assert [check["verdict"] for check in r.checks] == ["undecided", "pass"]
    assert (r.checks[0]["cause"], r.checks[0]["forgivable"]) == ("negatives", False)


@pytest.mark.parametrize("rows", [{"score": 300 + 500 * P}, {"score": -P}, {"score": 1 - P / 3, "direction": "lower"}])
def test_the_default_threshold_means_nothing_on_another_scale(rows, tmp_path):
    fastcm.evaluate(label=Y, amount=P, by={"shop": SHOP}, at="max-f1", **rows).save(tmp_path / "a.fcm")
    r = fastcm.load(tmp_path / "a.fcm", require="fpr<=1")
    for name in ("tp", "fpr", "accuracy", "miou", "fn_amount"):
        assert np.isnan(r[name]) and np.isnan(r.slices[-1][name])
    assert "--threshold" in r.undefined["fpr"] and "--threshold" in repr(r) and r.checks[0]["verdict"] == "undecided"
    assert r.confusion_matrix is None and r.operating_points[0]["f1"] > 0 and r["prevalence"] == Y.mean()
    r.report(tmp_path / "r.html")
    assert fastcm.evaluate(label=Y, **rows, threshold=0.5)["fpr"] in (0, 1)


def test_probabilities_on_one_side_keep_their_counts():
    assert fastcm.evaluate(label=Y, score=P / 3)["recall"] == 0
    assert fastcm.evaluate(label=Y, score=np.ones(6000))["fpr"] == 1


@pytest.mark.parametrize(
    "rule", ["fpr<=5", "roc_auc>=90", "mcc>-2", "delta.f1>=-5", "ratio.recall>=80", "gap.f1<2", "rows>=-1", "tp>5%"]
)
def test_a_limit_outside_the_range_is_refused(rule):
    with pytest.raises(fastcm.InputError, match=r"checks nothing|no share"):
        fastcm.evaluate("absent.parquet", require=rule)


def test_a_limit_in_percent():
    assert fastcm.evaluate(label=Y, score=P, require="fpr<=7%").checks[0]["limit"] == 0.07


@pytest.mark.parametrize("fault", [["absent.parquet"], ["1.parquet", "--no-such-flag"], ["1.parquet", "--by", "nope"]])
def test_an_error_replaces_last_nights_verdict(tmp_path, fault):
    fastcm.evaluate(written(tmp_path / "1.parquet"), require="f1>0").junit(tmp_path / "j.xml")
    assert command("eval", *fault, "--junit=j.xml", cwd=tmp_path).returncode == 2
    assert ElementTree.parse(tmp_path / "j.xml").find(".//error").get("message")


def test_an_error_replaces_no_other_file(tmp_path):
    content = written(tmp_path / "rows").read_bytes()
    assert command("eval", "rows", "--junit", "rows", cwd=tmp_path).returncode == 2
    assert (tmp_path / "rows").read_bytes() == content
