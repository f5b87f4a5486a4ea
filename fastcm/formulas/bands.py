"""Bands of about equal rows: for gains and calibration. Each ends at a bin's edge, so its counts are exact."""

from collections.abc import Collection

import numpy as np

from fastcm.formulas.counts import ratio
from fastcm.formulas.estimate import Block, Estimate
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES, are_thresholds
from fastcm.formulas.intervals import proportion_noise
from fastcm.formulas.probability import sigmoid


def _ends(rows: np.ndarray, most: int) -> np.ndarray:
    """The last bin of each band, whose edge is the nearest to its share."""
    reached = rows.cumsum()
    halfway = reached[:-1] + rows[1:] / 2
    return np.union1d(halfway.searchsorted(reached[-1] * np.arange(1, most) / most, "right"), [len(rows) - 1])


def calibration_bands(bins: np.ndarray, most: int, logits: bool) -> Block:
    """Each band's `rows`, `mean_score` and `rate`, from the lowest score up."""
    rows = bins[NEGATIVES] + bins[POSITIVES]
    starts = np.append(0, _ends(rows, most)[:-1] + 1) if len(rows) else np.arange(0)
    scores = sigmoid(bins[:NEGATIVES]) if logits else bins[:NEGATIVES]
    mass, low, high, misses, hits, misses2, hits2 = (
        np.add.reduceat(each, starts) for each in (rows, *(scores * rows), *bins[NEGATIVES : POSITIVES + 1], *bins[-2:])
    )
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
    ends = _ends(rows, most)
    usable = np.flatnonzero(np.append(are_thresholds(low[:-1], bins[HIGH, -2::-1][: len(low) - 1], score_types), True))
    ends = np.unique(usable[usable.searchsorted(ends)])
    rows, positives = (np.add.reduceat(mass, np.append(0, ends[:-1] + 1)) for mass in (rows, positives))
    with np.errstate(invalid="ignore"):
        share, recall = (ratio(sums, sums[-1]) for sums in (rows.cumsum(), positives.cumsum()))
    bands = {"threshold": low[ends], "rows": rows, "positives": positives, "rate": positives / rows}
    return bands | {"share": share, "recall": recall, "lift": recall / share}
