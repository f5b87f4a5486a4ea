import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fastcm
import oracles
from support import assert_paired, assert_same, awkward_scores, binary, seeds, sigmoid

pytestmark = pytest.mark.kernels


def models(rows=300, seed=0, digits=3):
    y, p = binary(rows, seed)
    other = sigmoid(np.log(p / (1 - p)) + np.random.default_rng(seed + 1).normal(0.3 * y, 0.7))
    return {"label": y, "baseline": p.round(digits), "candidate": other.round(digits)}


def assert_test(comparison, name, delta, error, rows):
    assert_paired(comparison, name, delta, error, rows)
    assert comparison.delta[name]["p_value"] == pytest.approx(2 * stats.t.sf(abs(delta) / error, rows - 1), abs=1e-4)


@settings(max_examples=25)
@given(seeds, st.sampled_from([1, 6]), st.booleans())
def test_paired_tests_match_their_oracles(seed, digits, logits):
    y, old, new = (data := models(200, seed, digits)).values()
    c = fastcm.compare(**data, logits=logits, threshold=0.5, accept="probabilities_as_logits")
    areas, covariance = oracles.delong(y, old, new)
    assert_test(
        c, "roc_auc", areas[1] - areas[0], np.sqrt(np.array([-1, 1]) @ covariance @ [-1, 1]), min(np.bincount(y))
    )

    shares = sigmoid(np.array([old, new])) if logits else np.array([old, new])
    losses = {"brier": (shares - y) ** 2, "log_loss": -np.log(np.clip(np.where(y, shares, 1 - shares), 2**-52, 1))}
    for name, (of_old, of_new) in losses.items():
        assert_test(c, name, np.mean(of_new - of_old), stats.sem(of_new - of_old), 200)

    gain = ((new >= 0.5) == y).astype(int) - ((old >= 0.5) == y)
    assert c.only_right == {"baseline": np.sum(gain < 0), "candidate": np.sum(gain > 0)}
    assert c.delta["accuracy"]["p_value"] == pytest.approx(stats.binomtest(np.sum(gain > 0), np.sum(gain != 0)).pvalue)
    # Each of the four ways to disagree gets three quarters of a row more.
    assert_paired(c, "accuracy", gain.mean(), np.hypot(stats.sem(gain, ddof=0), np.sqrt(3) / 200), 200, 1e-4)
    assert_same(
        c.candidate, fastcm.evaluate(label=y, score=new, logits=logits, threshold=0.5, accept="probabilities_as_logits")
    )


def test_every_paired_interval_is_as_wide_as_the_bootstrap_says():
    rng, data = np.random.default_rng(2), models(3000)
    w = rng.choice([1.0, 4.0], 3000)
    resampled = [fastcm.compare(**data, weight=w * rng.poisson(size=3000)).delta for _ in range(200)]
    found = {name: delta["ci"] for name, delta in fastcm.compare(**data, weight=w).delta.items() if "ci" in delta}
    assert {"roc_auc", "average_precision", "f1", "mcc", "precision", "log_loss"} <= set(found)
    for name, ends in found.items():
        assert 0.85 < np.ptp(ends) / (3.92 * np.std([deltas[name]["value"] for deltas in resampled])) < 1.2, name


@given(seeds, st.sampled_from([5, 40, None]), st.booleans())
def test_identical_models_do_not_differ(seed, bins, pinned):
    y, _ = binary(300, seed)
    score = awkward_scores(np.random.default_rng(seed), y)
    c = fastcm.compare(label=y, baseline=score, candidate=score, bins=bins, pin=0.25 if pinned else None)
    for name in {"roc_auc", "accuracy", "log_loss", "brier"} - set(c.baseline.undefined):
        assert (c.delta[name]["value"], c.delta[name]["p_value"]) == (0, 1)
        assert c.delta[name]["ci"][0] < 0 < c.delta[name]["ci"][1]


@given(seeds, st.sampled_from([30, 400]))
def test_the_whole_and_a_slice_of_all_rows_agree_on_coarse_bins(seed, bins):
    # The whole is looked up through windows, and a slice through the hash.
    rng, (y, _) = np.random.default_rng(seed), binary(3000, seed)
    scores = {side: awkward_scores(rng, y) for side in ("baseline", "candidate")}
    c = fastcm.compare(label=y, **scores, by={"all": 0 * y}, bins=bins, slice_bins=bins)
    assert_same(c.to_dict()["delta"], c.to_dict()["slices"][0]["delta"], exact=False)


def test_slices_streams_weights_and_missing_rows():
    data, k = models(40_000), np.arange(40_000) % 3
    whole = fastcm.compare(**data, by={"k": k})
    alone = fastcm.compare(**{role: values[k == 2] for role, values in data.items()})
    assert_same(whole.slices[2].delta, alone.delta, exact=False)
    scaled = fastcm.compare(**data, weight=np.full(len(k), 1000))
    assert_same(
        *({name: c.delta[name] for name in ("roc_auc", "accuracy", "brier")} for c in (scaled, whole)), exact=False
    )

    holes = {"label": [0, 1], "baseline": [None, 0.3], "candidate": [0.4, np.nan], "k": [0, 0]}
    chunks = [{name: values[at::7] for name, values in (data | {"k": k}).items()} for at in range(7)]
    streamed = fastcm.compare(
        iter([*chunks, holes]), baseline="baseline", candidate="candidate", by="k", drop_missing=True
    )
    assert streamed.baseline.rows["dropped"] == streamed.candidate.rows["dropped"] == 2
    assert_same([streamed.delta, streamed.slices[1].delta], [whole.delta, whole.slices[1].delta], exact=False)


def test_gates_use_the_paired_interval_only_with_ci():
    data = models()
    delta = fastcm.compare(**data).delta["roc_auc"]
    rules = [f"delta.roc_auc>={limit}" for limit in (delta["ci"][0], delta["value"] - 1e-9, delta["ci"][1] + 1e-9)]
    for ci, expected in ((False, ["pass", "pass", "fail"]), (True, ["pass", "undecided", "fail"])):
        assert [check["verdict"] for check in fastcm.compare(**data, require=rules, ci=ci).checks] == expected
    c = fastcm.compare(**data, require="f1>0")
    assert c.checks[0]["value"] == c.candidate["f1"]


def test_the_table_has_both_sides_and_their_difference():
    c = fastcm.compare(**models())
    rows = {row["metric"]: row for row in c.table().to_pylist()}
    assert rows["candidate.f1"]["value"] - rows["baseline.f1"]["value"] == rows["delta.f1"]["value"]
    assert rows["delta.roc_auc"]["ci_lower"] == c.delta["roc_auc"]["ci"][0]
    assert set(c.curve()["class"].to_pylist()) == {"baseline", "candidate"}
