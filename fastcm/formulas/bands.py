"""Bands of about equal rows: for gains and calibration. Each ends at a bin's edge, so its counts are exact."""

from collections.abc import Collection

import numpy as np

from fastcm.formulas.counts import ratio
from fastcm.formulas.estimate import Block, Estimate
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES, are_thresholds
from fastcm.formulas.intervals import proportion_noise
from fastcm.formulas.probability import sigmoid
from fastcm.kernels.band_sums import sum_bands
from fastcm.kernels.jit import frozen


def _bands(bins: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The last bin of each band, and its sums."""
    ends, sums = np.empty(most, np.int64), np.empty((6, most))
    count = sum_bands(frozen(bins.T), ends, sums)
    return ends[:count], sums[:, :count]


def calibration_bands(bins: np.ndarray, most: int, logits: bool) -> Block:
    """Each band's `rows`, `mean_score` and `rate`, from the lowest score up."""
    bins = np.concatenate([sigmoid(bins[:NEGATIVES]), bins[NEGATIVES:]]) if logits else bins
    low, high, misses, hits, misses2, hits2 = _bands(bins, most)[1]
    mass = misses + hits
    return {
        "rows": Estimate(mass),
        "mean_score": Estimate((low + high) / 2 / mass, np.array([low, high]) / mass),
        "rate": Estimate(hits / mass, noise=proportion_noise(hits, misses, hits2, misses2)),
    }


def gains(bins: np.ndarray, most: int, score_types: Collection[str]) -> dict[str, np.ndarray]:
    """Return the columns for one histogram, from the most positive score down."""
    low, negatives, positives = bins[[LOW, NEGATIVES, POSITIVES], ::-1]
    if not len(low):
        return {}
    rows = negatives + positives
    ends = _bands(bins[:, ::-1], most)[0]
    usable = np.flatnonzero(np.append(are_thresholds(low[:-1], bins[HIGH, -2::-1][: len(low) - 1], score_types), True))
    ends = np.unique(usable[usable.searchsorted(ends)])
    rows, positives = (np.add.reduceat(mass, np.append(0, ends[:-1] + 1)) for mass in (rows, positives))
    with np.errstate(invalid="ignore"):
        share, recall = (ratio(sums, sums[-1]) for sums in (rows.cumsum(), positives.cumsum()))
    bands = {"threshold": low[ends], "rows": rows, "positives": positives, "rate": positives / rows}
    return bands | {"share": share, "recall": recall, "lift": recall / share}
