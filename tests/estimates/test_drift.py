import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from scipy.stats import ks_2samp

import fastcm
from support import awkward_scores, binary, multiclass, seeds, sigmoid

pytestmark = pytest.mark.kernels
Y, P = binary(2000)
K = {"k": np.arange(2000) % 3}


def psi(old, new):
    cuts = np.quantile(old, np.arange(1, 10) / 10)
    # A tie that holds two cuts is a band of its own.
    cuts = np.sort(np.where(np.diff(cuts, prepend=np.nan) == 0, np.nextafter(cuts, np.inf), cuts))
    before, now = (np.maximum(np.bincount(np.digitize(x, cuts), minlength=10) / len(x), 1e-4) for x in (old, new))
    return ((now - before) * np.log(now / before)).sum()


def unlabelled(score, **options):
    return fastcm.evaluate(score=score, no_label=True, **options)


SHAPES = {
    "plain": sigmoid,
    "rare": lambda z: sigmoid(z - 7).astype(np.float32),
    "logits": lambda z: 3 * z,
    "rounded": lambda z: sigmoid(z).round(2),
    "cold start": lambda z: np.where(np.arange(len(z)) % 7, sigmoid(z), 0.37),
}


@pytest.mark.parametrize("shift", [0, 0.1, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_drift_is_that_of_the_raw_scores(shape, shift):
    rng, k = np.random.default_rng(0), np.arange(90_000) % 3
    old, new = (SHAPES[shape](rng.normal(size=len(k)) + by) for by in (0, shift))
    r = unlabelled(new, by={"k": k}, against=unlabelled(old, by={"k": k}))
    for part, rows in [(r, ...), *((part, k == part.by["k"]) for part in r.slices)]:
        assert part.drift["psi"] == pytest.approx(psi(old[rows], new[rows]), rel=0.02, abs=1e-4)
        low, high = part.drift["bounds"]["ks"]
        assert (
            low - 1e-12
            <= ks_2samp(old[rows].astype(float), new[rows].astype(float), method="asymp").statistic
            <= high + 1e-12
        )


@given(seeds)
@settings(max_examples=25)
def test_the_bounds_of_ks_hold_for_any_scores_bins_and_weights(seed):
    rng = np.random.default_rng(seed)
    (old, new), weight = (awkward_scores(rng, Y[:300]).astype(float) for _ in range(2)), rng.integers(1, 4, 300)
    baseline = fastcm.evaluate(label=Y[:300], score=old, bins=rng.choice([4, 64, 4096]))
    drift = unlabelled(new, weight=weight, bins=rng.choice([4, 64, 4096]), against=baseline).drift
    low, high = drift["bounds"]["ks"]
    assert low - 1e-12 <= ks_2samp(old, np.repeat(new, weight), method="asymp").statistic <= high + 1e-12
    assert low <= drift["ks"] <= high
    assert drift["psi"] >= 0


def test_scores_without_labels(tmp_path):
    r = fastcm.evaluate(pa.table({"score": P, **K}), no_label=True, by="k", ci=True, threshold=0.3)
    assert r.metrics == pytest.approx({"selection_rate": (P >= 0.3).mean(), "mean_score": P.mean()})
    assert r.slices[1]["mean_score"] == pytest.approx(P[1::3].mean())
    labelled = fastcm.evaluate(label=Y, score=P, ci=True, threshold=0.3)
    assert r.ci["selection_rate"] == labelled.ci["selection_rate"]
    assert r.ci["mean_score"] == pytest.approx(labelled.ci["mean_score"])
    assert (r.warnings, r.confusion_matrix, "bounds" in r.to_dict()) == ([], None, False)
    r.save(tmp_path / "early.fcm")
    assert fastcm.load(tmp_path / "early.fcm").to_dict() == r.to_dict()
    assert "Scores without labels" in repr(r)
    assert "roc_auc" not in repr(r)

    ev = fastcm.Evaluator(no_label=True, threshold=0.3, drop_missing=True)
    for part in (P[:700], np.append(P[700:], np.nan)):
        ev.update(score=part)
    assert ev.result().metrics == pytest.approx(r.metrics)


def test_states_with_and_without_labels_are_baselines_but_do_not_merge():
    late, early = {"label": np.where(Y, "yes", "no"), "score": P, "positive": "yes"}, unlabelled(P**2, by=K)
    r = fastcm.evaluate(**late, by=K, against=early)
    assert set(r.delta) == {"selection_rate", "mean_score"}
    assert r["drift.ks"] == pytest.approx(unlabelled(P**2, against=r).drift["ks"])
    assert r.warnings == []
    assert pickle.loads(pickle.dumps(r)).to_dict() == r.to_dict()
    with pytest.raises(fastcm.InputError, match="no_label=True"):
        fastcm.merge([early, fastcm.evaluate(label=Y, score=P, by=K)])
    with pytest.raises(fastcm.InputError, match="does not have"):
        fastcm.evaluate(**late, against=early, require="delta.roc_auc>=0")


def test_drift_in_gates_tables_and_plots(tmp_path):
    moved = np.where(K["k"] == 1, P / 2, P)
    r = unlabelled(moved, by=K, against=unlabelled(P, by=K), ci=True, require_each=["drift.psi<0.1", "drift.ks<0.1"])
    assert [check["verdict"] for check in r.checks] == ["pass", "fail", "pass"] * 2
    rows = {(row["slice"], row["metric"]): row["value"] for row in r.table().to_pylist()}
    assert rows["1", "drift.psi"] == r.slice(k=1).drift["psi"] == r.flat()["k/1/drift.psi"]
    whole, worst = r.plot().axes
    assert (worst.get_title("left"), len(whole.lines)) == ("Scores where k=1", 2)
    r.report(tmp_path / "r.html")
    assert "Scores, now and before" in (tmp_path / "r.html").read_text()


def test_drift_is_undefined_where_it_cannot_be_told():
    r = unlabelled(P, by=K, against=unlabelled(P, by={"k": K["k"] % 2}))
    assert r.to_dict()["slices"][2]["drift"]["psi"] is None
    assert r.slices[2].drift["undefined"]["ks"] == "the baseline has no such slice"
    assert np.isnan(unlabelled(P, logits=True, against=r).drift["psi"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"no_label": True, "label": "y"}, "label="),
        ({"no_label": True, "at": "max-f1"}, "at= needs labels"),
        ({"no_label": True, "threshold": "max-f1"}, "needs labels"),
        ({"no_label": True, "metrics": "f1"}, "needs labels"),
        ({"no_label": True, "flatten": True}, "flatten=True needs labels"),
        ({"no_label": True, "exact": True}, "exact=True needs labels"),
        ({"no_label": True, "group": "user"}, "group= needs labels"),
        ({"no_label": True, "require": "roc_auc>0"}, "needs labels"),
        ({"require": "drift.psi<1"}, "against="),
        ({"require": "delta.drift.psi<1"}, "no delta"),
    ],
)
def test_refusals_before_the_scan(options, words):
    with pytest.raises(fastcm.InputError, match=words):
        fastcm.evaluate("no such file", **options)


def test_only_binary_tasks_drift():
    y, p = multiclass()
    with pytest.raises(fastcm.InputError, match="binary"):
        unlabelled(p)
    with pytest.raises(fastcm.InputError, match="binary"):
        fastcm.evaluate(label=y, score=p, against=fastcm.evaluate(label=y, score=p), require="drift.ks<1")
    with pytest.raises(fastcm.InputError, match="earlier state"):
        fastcm.compare(label=Y, baseline=P, candidate=P, require="drift.ks<1")


def test_a_tie_that_fills_most_deciles_is_a_band_of_its_own():
    old, new = (np.where(np.arange(2000) < zeros, 0, P) for zeros in (1840, 1000))
    expected = 0.42 * np.log(0.92 / 0.5) + 0.42 * np.log(0.5 / 0.08)
    assert unlabelled(new, against=unlabelled(old)).drift["psi"] == pytest.approx(expected)


@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f2"), ("f2", "f4")])
def test_the_same_scores_in_two_widths_have_not_drifted(types):
    old, new = (P.round(1).astype(kind) for kind in types)
    drift = unlabelled(new, against=unlabelled(old)).drift
    assert (drift["psi"], drift["ks"]) == (0, 0)


def test_with_intervals_a_gate_allows_for_the_noise_of_small_slices():
    rng, k = np.random.default_rng(0), {"k": np.arange(10_000) % 100}
    old, new = (sigmoid(rng.normal(shift * (k["k"] == 7), size=10_000)) for shift in (0, 1.5))
    r = unlabelled(new, by=k, against=unlabelled(old, by=k), ci=True, require_each=["drift.psi<0.1", "drift.ks<0.1"])
    assert [check["by"]["k"] for check in r.checks if check["verdict"] == "fail"] == [7, 7]
