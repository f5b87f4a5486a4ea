"""Intervals and paired tests by group: against slow derivatives, and in simulations where users differ strongly."""

import numpy as np
import pytest
from sklearn import metrics

import fastcm
from groups.users import clicks, each_group, rows_of
from support import assert_same, sigmoid, standard_error

DATA = clicks(500, 60, seed=1)
BY_ROW = {
    "roc_auc": lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w),
    "average_precision": lambda y, p, w: metrics.average_precision_score(y, p, sample_weight=w),
    "log_loss": lambda y, p, w: np.average(-np.log(np.where(y, p, 1 - p)), weights=w),
    "brier": lambda y, p, w: np.average((p - y) ** 2, weights=w),
    "accuracy": lambda y, p, w: np.average((p >= 0.5) == y, weights=w),
    "f1": lambda y, p, w: 2 * w @ (y * (p >= 0.5)) / (w @ y + w @ (p >= 0.5)),
}


def influences(data, function, score="score", weighted=False):
    """The derivative of a metric by the weight of each whole group."""
    y, p, w = data["label"], data[score], data["weight"] if weighted else np.ones(len(data["label"]))
    steps = [1e-6 * w * (data["user"] == user) for user in np.unique(data["user"])]
    return np.array([function(y, p, w + step) - function(y, p, w - step) for step in steps]) / 2e-6


def of_mean(values, mass):
    return mass * (values - values @ mass / mass.sum()) / mass.sum()


def sandwich(influence):
    return np.sqrt(len(influence) * influence.var(ddof=1))


@pytest.mark.kernels
@pytest.mark.parametrize("weighted", [False, True])
def test_errors_are_sandwiches(weighted):
    options = {"weight": "weight"} if weighted else {"top_k": 3}
    whole = fastcm.evaluate(DATA, group="user", by="device", ci=True, max_fpr=0.31, at="recall>=0.6", **options)
    more = {
        "partial_auc": lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w, max_fpr=0.31),
        "calibration_ratio": lambda y, p, w: w @ p / (w @ y),
    }
    desk = next(part for part in whole.slices if part.by == {"device": "desk"})
    for result, data in ((whole, DATA), (desk, rows_of(DATA, DATA["device"] == "desk"))):
        for name, function in (BY_ROW | more).items():
            assert standard_error(result, name) == pytest.approx(
                sandwich(influences(data, function, "score", weighted)), 1e-4
            )
        for name, each in each_group(data, () if weighted else [3], weighted).items():
            assert standard_error(result, name) == pytest.approx(sandwich(of_mean(*each)), 1e-9), name
        [point] = result.operating_points
        recall = influences(data, lambda y, p, w, at=point.threshold: w @ (y * (p >= at)) / (w @ y), "score", weighted)
        assert standard_error(point, "recall") == pytest.approx(sandwich(recall), 1e-4)


@pytest.mark.kernels
@pytest.mark.parametrize("weighted", [False, True])
def test_paired_errors_are_sandwiches(weighted):
    options = {"weight": "weight"} if weighted else {"top_k": 3}
    found = fastcm.compare(DATA, baseline="score", candidate="new", group="user", **options)
    old, new = (
        {name: influences(DATA, function, score, weighted) for name, function in BY_ROW.items()}
        | {name: of_mean(*each) for name, each in each_group(DATA, () if weighted else [3], weighted, score).items()}
        for score in ("score", "new")
    )
    for name in old:
        delta, error = found.delta[name], sandwich(new[name] - old[name])
        assert standard_error(found, name, of_delta=True) == pytest.approx(error, abs=1e-6), name
        # Student's quantile, for between four groups and all.
        assert 2 < np.ptp(delta["ci"]) / 2 / error < 3.3, name
    assert "few_groups" in [warning["code"] for warning in found.warnings]


def test_shares_of_an_amount():
    found = fastcm.evaluate(DATA, group="user", amount="weight", ci=True)
    expected = fastcm.evaluate(DATA, group="user", weight="weight", ci=True)
    for name in ("recall", "precision"):
        assert found.ci[f"amount_{name}"] == pytest.approx(expected.ci[name], 1e-12)
    (evaluator := fastcm.Evaluator(group="user", amount="weight", ci=True)).update(DATA)
    assert_same(evaluator.result().ci, found.ci, exact=False)


def test_each_entry_of_a_leaderboard_is_its_own_comparison():
    data = clicks(20_000, 300, digits=5)
    data["user"][::2], data["same"] = 0, data["score"]
    options = {"baseline": "score", "group": "user", "by": "device", "top_k": 2, "require": "delta.gauc_macro>0"}
    board = fastcm.compare(data, candidate=["new", "same"], memory="1MB", **options).to_dict()
    for entry in board["candidates"]:
        alone = fastcm.compare(data, candidate=entry["name"], **options).to_dict()
        assert_same(entry["candidate"], alone["candidate"])
        for ours, theirs in zip([entry, *entry["slices"]], [alone, *alone["slices"]], strict=True):
            assert ours["delta"]["gauc_macro"].pop("p_holm") >= theirs["delta"]["gauc_macro"]["p_value"] * (1 - 1e-9)
            for name in ("gauc", "ndcg_at_2", "roc_auc", "log_loss"):
                ours["delta"][name].pop("p_holm", None)
                assert ours["delta"][name].pop("p_value", 2) == pytest.approx(theirs["delta"][name].pop("p_value", 2))
                assert_same(ours["delta"][name], theirs["delta"][name])
    assert [check["verdict"] for check in board["checks"]] == ["pass", "fail"]


def test_repeating_each_groups_rows_does_not_narrow_an_interval():
    once, often = (
        fastcm.evaluate(rows_of(DATA, np.arange(500 * times) % 500), group="user", ci=True) for times in (1, 9)
    )
    assert set(once.ci) == {*fastcm.evaluate(DATA, ci=True).ci, "gauc", "gauc_macro", "mrr", "map"}
    # The values of mrr and map depend on the places that the copies take.
    assert_same(*({**own.ci, "mrr": None, "map": None} for own in (once, often)), exact=False)


def test_what_has_no_interval_says_why(tmp_path):
    one = fastcm.evaluate(DATA | {"user": np.zeros(500, int)}, group="user", ci=True, require="accuracy>0.1")
    assert not one.ci and "too few groups" in one.no_ci["gauc"] and "groups" not in one.no_ci
    assert one.checks[0]["verdict"] == "undecided" and "too few groups" in one.checks[0]["message"]
    fastcm.evaluate(DATA, group="user").save(tmp_path / "state.fcm")
    later = fastcm.load(tmp_path / "state.fcm", ci=True, at="max-f1", max_fpr=0.1)
    assert later.ci["roc_auc"] == fastcm.evaluate(DATA, group="user", ci=True).ci["roc_auc"]
    for reason in (later.no_ci["partial_auc"], later.operating_points[0].no_ci["recall"]):
        assert "has no sums by group" in reason


def different_users(users, rng):
    """About 20 rows each. Users differ in how often they click, and in how well each of two equal models knows them."""
    user = np.repeat(np.arange(users), rng.integers(2, 39, users))
    appeal, keenness = rng.normal(size=len(user)), rng.normal(-1, 1.5, users)[user]
    label = rng.random(len(user)) < sigmoid(keenness + appeal)
    score, rival = (
        sigmoid(rng.normal(keenness, 0.3) + rng.normal(size=users)[user] + rng.normal(0.7, 0.7, users)[user] * appeal)
        for _ in range(2)
    )
    return {"label": label, "score": score, "rival": rival, "user": user}


def test_intervals_cover_and_equal_models_are_seldom_told_apart():
    """Each of 600 samples of 150 users is a slice. All of them together give the truth, to a 24th of an error."""
    data = different_users(600 * 150, np.random.default_rng(0))
    data["sample"] = data["user"] // 150
    by_group, by_row = (
        fastcm.compare(data, baseline="score", candidate="rival", by="sample", ci=True, slice_bins=256, group=group)
        for group in ("user", None)
    )

    def rates(found, name):
        truth = by_group.baseline[name]
        covered = [part.baseline.ci[name][0] <= truth <= part.baseline.ci[name][1] for part in found.slices]
        return np.mean(covered), np.mean([part.delta[name]["p_value"] < 0.05 for part in found.slices])

    for name in ("roc_auc", "accuracy", "log_loss", "gauc"):
        covered, rejected = rates(by_group, name)
        assert 0.92 <= covered <= 0.98 and 0.03 <= rejected <= 0.07, name
        if name != "gauc":
            covered, rejected = rates(by_row, name)
            assert covered < 0.8 and rejected > 0.15, name
