"""Reading the bins: on many threads, and in long sums."""

import math

import numpy as np
import pytest

import fastcm
from fastcm.formulas import ranking
from fastcm.statistics import units
from support import binary

pytestmark = pytest.mark.kernels


def test_threads_change_no_bit(monkeypatch):
    label, score = binary(3000)
    # One slice has only dropped rows, and so no bins.
    keys = np.where(np.arange(3000) < 5, 99, np.arange(3000) % 7)
    score = np.where(keys == 99, np.nan, score)
    call = {"by": {"k": keys}, "drop_missing": True, "ci": True, "at": "max-f1", "max_fpr": 0.1, "slice_bins": 64}
    expected = fastcm.evaluate(label=label, score=score, bins=128, threads=1, **call).to_dict()
    monkeypatch.setattr(units, "_BINS_A_THREAD", 8)
    for threads in (2, 5, 40):
        assert fastcm.evaluate(label=label, score=score, bins=128, threads=threads, **call).to_dict() == expected


def test_the_rounding_of_a_long_sum_stays_far_within_the_bounds_slack():
    scores, ones = np.arange(2.0**20), np.ones(2**20)
    bins = np.column_stack([scores, scores, 2 * ones, ones]).T
    found = ranking.shares(bins, np.array([0, 2**20]), None)
    assert found["average_precision"][:, 0] == pytest.approx([1 / 3] * 3, abs=1e-14)


def test_the_least_average_precision_of_light_and_heavy_bins():
    """With negatives first, it is the integral of (a + x) / (a + b + n + x) over each bin's positives."""
    rng = np.random.default_rng(0)
    (negatives, positives), scores = rng.lognormal(0, 2, (2, 2000)), np.arange(2000.0)
    bins = np.column_stack([scores, scores + 0.5, negatives, positives]).T
    a, b, areas = 0.0, 0.0, []
    for n, p in zip(negatives[::-1], positives[::-1], strict=True):
        areas.append(p - (b + n) * math.log1p(p / (a + b + n)))
        a, b = a + p, b + n
    lower = ranking.shares(bins, np.array([0, 2000]), None)["average_precision"][1, 0]
    assert lower == pytest.approx(math.fsum(areas) / a, abs=1e-14)
