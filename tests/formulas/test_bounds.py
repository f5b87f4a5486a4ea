import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcm
import oracles
from support import assert_metrics, awkward_scores, binary, seeds, sigmoid

pytestmark = pytest.mark.kernels


def bins_from(curve):
    fp, tp = (np.diff(curve[name].to_numpy(), prepend=0) for name in ("fp", "tp"))
    return list(zip(curve["threshold"].to_pylist(), fp.tolist(), tp.tolist(), strict=True))[::-1]


@settings(max_examples=250)
@given(seeds, st.integers(4, 80), st.sampled_from([None, 0.5, 8]), st.booleans())
def test_bounds_hold_at_any_bins_with_any_weights(seed, bins, spread, pinned):
    rng = np.random.default_rng(seed)
    y = np.append(rng.random(rng.integers(2, 400)) < rng.uniform(0.02, 0.9), [True, False])
    score = awkward_scores(rng, y)
    w = None if spread is None else rng.lognormal(0, spread, len(y))
    pins = [0.25, score[0]] if pinned else None
    r = fastcm.evaluate(label=y, score=score, weight=w, bins=bins, max_fpr=0.2, pin=pins)
    for name, exact in oracles.ranking_metrics(y, score, w, 0.2).items():
        lower, upper = r.bounds[name]
        assert lower - 1e-13 <= exact <= upper + 1e-13, name
        assert (-1 if name == "gini" else 0) <= lower <= r[name] <= upper <= 1, name


@given(seeds, st.integers(4, 200))
def test_the_bins_are_those_of_the_definition(seed, bins):
    rng = np.random.default_rng(seed)
    y = rng.random(600) < 0.4
    score = awkward_scores(rng, y)
    assert bins_from(fastcm.evaluate(label=y, score=score, bins=bins).curve()) == oracles.bins_of(y, score, bins)


@settings(max_examples=20)
@given(seeds, st.sampled_from([4, 9, 150, 1200]))
def test_the_bins_are_those_of_the_definition_past_the_first_windows(seed, bins):
    rng = np.random.default_rng(seed)
    y = rng.random(3000) < 0.4
    score, repeats = awkward_scores(rng, y), 40
    # The second half has scores that the windows were not planned for.
    rows = np.concatenate([rng.permutation(np.tile(half, repeats)) for half in np.split(np.arange(3000), 2)])
    r = fastcm.evaluate(label=y[rows], score=score[rows], bins=bins, threads=1)
    assert bins_from(r.curve()) == [(low, a * repeats, b * repeats) for low, a, b in oracles.bins_of(y, score, bins)]


@pytest.mark.parametrize("order", ["random", "sorted", "drifting"])
@pytest.mark.parametrize("seed", range(6))
def test_every_curve_point_of_a_long_scan_is_exact(order, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(700_000) < 0.2
    score = awkward_scores(rng, y)
    w = rng.integers(1, 4, len(y)) if seed % 2 else None
    if order != "random":
        moved = np.argsort(score if order == "sorted" else np.argsort(np.argsort(score)) + rng.normal(0, 1e5, len(y)))
        y, score = y[moved], score[moved]
    curve = fastcm.evaluate(label=y, score=score, weight=w, bins=3000, threads=1).curve()
    ascending = np.argsort(score)
    first = np.searchsorted(score[ascending].astype(np.float64), curve["threshold"].to_numpy())
    for name, side in (("tp", y), ("fp", ~y)):
        mass = (side * (1 if w is None else w))[ascending]
        assert np.array_equal(curve[name].to_numpy(), np.cumsum(mass[::-1])[::-1][first])
    assert first[-1] == 0


SHAPES = {
    "calibrated": lambda z: sigmoid(z - 1.5).astype("f4"),
    "rare": lambda z: sigmoid(0.8 * z - 9).astype("f4"),
    "just under 1": lambda z: sigmoid(3 * z + 20),
    "logits": lambda z: (4 * z - 2).astype("f4"),
    "narrow": lambda z: 0.5 + 1e-4 * z,
    "far from 0": lambda z: 1e6 + z,
    "long tail": lambda z: np.exp(8 * z),
}


@pytest.fixture(scope="module")
def many():
    rng = np.random.default_rng(5)
    y = rng.random(400_000) < 0.3
    return y, rng.normal(size=len(y)) + 1.2 * y


@pytest.mark.parametrize("shape", SHAPES)
def test_the_defaults_are_close_on_any_shape(many, shape):
    y, score = many[0], SHAPES[shape](many[1])
    r, exact = fastcm.evaluate(label=y, score=score), oracles.ranking_metrics(y, score)
    assert r["roc_auc"] == pytest.approx(exact["roc_auc"], abs=2e-6)
    assert r["average_precision"] == pytest.approx(exact["average_precision"], abs=1e-4)
    assert np.ptp(r.bounds["roc_auc"]) < 2e-4


def test_a_heavy_tie_warns_until_it_is_pinned(many):
    y, z = many
    score = np.where(np.arange(len(y)) % 5 < 2, 0.3, sigmoid(z - 1.5)).astype("f4")
    [warning] = fastcm.evaluate(label=y, score=score, threshold=0.4, bins=20_000).warnings
    assert warning["code"] == "wide_bounds"
    assert "--pin" in warning["message"]
    assert "--exact" in warning["message"]
    pinned = fastcm.evaluate(label=y, score=score, threshold=0.4, bins=20_000, pin=0.3)
    assert np.ptp(pinned.bounds["roc_auc"]) < 2e-4
    assert pinned.warnings == []


def test_as_many_distinct_scores_as_bins_are_exact():
    y, _ = binary(300_000)
    rng = np.random.default_rng(0)
    score = rng.random(65_536)[rng.permutation(len(y)) % 65_536]
    r = fastcm.evaluate(label=y, score=score)
    assert_metrics(r, oracles.ranking_metrics(y, score), 1e-12)
    assert all(lower == upper for lower, upper in r.bounds.values())


def test_counts_go_past_what_float32_holds():
    y, p = binary(2**20, dtype=np.float32)
    p[np.arange(len(p)) % 16 > 0], y[:] = 0.25, 0
    curve = fastcm.evaluate([{"label": y, "score": p}] * 19, threads=1, bins=1000).curve()
    assert curve["fp"][-1].as_py() == 19 * 2**20
