"""Data, comparisons and a way to run the command, for all tests."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)
_FLOAT_SUMS = ("log_loss", "brier", "normalized_entropy", "ece", "calibration_ratio", "mean_score", "f1_samples")


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def binary(rows=400, seed=0, digits=None, dtype=np.float64):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < 0.35).astype(np.int8)
    p = sigmoid(rng.normal(size=rows) + 1.3 * y - 0.8)
    return y, (p if digits is None else p.round(digits)).astype(dtype)


def multiclass(rows=300, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    odds = np.exp(rng.normal(size=(rows, classes)) + 1.5 * np.eye(classes)[y])
    return y, odds / odds.sum(axis=1, keepdims=True)


def awkward_scores(rng, y):
    """Scores of a random shape: tied, crowded, huge, tiny, signed or infinite."""
    z = rng.normal(size=len(y)) + rng.uniform(-1, 3) * y
    shapes = [
        sigmoid(z),
        sigmoid(z).round(1),
        sigmoid(3 * z + 15),
        sigmoid(z - 12).astype(np.float32),
        (5 * z).astype(np.float32),
        0.5 + 1e-9 * z,
        np.exp(np.clip(60 * z, -700, 700)),
        np.where(rng.random(len(y)) < 0.5, 0.25, sigmoid(z)),
        np.where(rng.random(len(y)) < 0.4, rng.choice([-np.inf, np.inf, -0.0, 0.0, 0.5, 1.0, 5e-324], len(y)), z),
    ]
    return shapes[rng.integers(len(shapes))]


def of_a_class(metrics):
    """A binary task has a mean over its two classes, which one class against the rest has not."""
    return {name: value for name, value in metrics.items() if name != "jaccard_macro"}


def assert_metrics(result, expected, tolerance=1e-11):
    assert {name: result[name] for name in expected} == pytest.approx(
        expected, rel=tolerance, abs=tolerance, nan_ok=True
    )


def assert_same(ours, theirs, exact=True, path=""):
    """Compare two results' JSON: bit for bit if `exact`, apart from intervals and metrics from float sums."""
    if hasattr(ours, "to_dict"):
        ours, theirs = ours.to_dict(), theirs.to_dict()
    if isinstance(ours, dict):
        assert list(ours) == list(theirs), path
        for key in ours:
            assert_same(ours[key], theirs[key], exact and key not in (*_FLOAT_SUMS, "ci", "p_value"), f"{path}/{key}")
    elif isinstance(ours, list):
        assert len(ours) == len(theirs), path
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, exact, f"{path}/{at}")
    elif exact or not isinstance(ours, float):
        assert ours == theirs, path
    else:
        assert ours == pytest.approx(theirs, rel=1e-12, abs=1e-12), path


def python(*arguments, env=None, timeout=300, **options):
    command, env = [sys.executable, *map(str, arguments)], os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=timeout, **options)


def command(*arguments, **options):
    run = python("-m", "fastcm", *arguments, **options)
    assert "Traceback" not in run.stderr, run.stderr
    return run


def standard_error(result, name, of_delta=False):
    """That which an interval is made from, for tests against slow derivatives."""
    part = result._outcome.main
    return (part.deltas if of_delta else part.block)[name].noise.error[part.items[0]]


def assert_paired(comparison, name, delta, error, rows, tolerance=1e-10):
    """Student's interval and test, on so many rows of the scarcest kind."""
    from scipy import stats

    found = comparison.delta[name]
    assert found["value"] == pytest.approx(delta, abs=1e-12)
    assert standard_error(comparison, name, of_delta=True) == pytest.approx(error, abs=tolerance)
    assert np.ptp(found["ci"]) == pytest.approx(np.ptp(stats.t.interval(0.95, rows - 1, delta, error)), rel=0.02)
