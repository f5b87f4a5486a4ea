"""One histogram, read as counts at each of its thresholds."""

import numpy as np

from fastcm.formulas.counts import Counts
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import POSITIVES


class ThresholdCounts:
    """Thresholds ascend. Each is the lowest score of a bin, so the counts there are exact."""

    def __init__(self, bins: np.ndarray) -> None:
        self.thresholds, self.highest, self.negatives, self.positives = bins[: POSITIVES + 1]
        self.histogram, self.rows = bins, self.negatives + self.positives
        self.counts = Counts(*(cell[0] for cell in CumulativeBins(bins[:, None]).counts))
        self._rows_below = self.counts.fn + self.counts.tn

    def counts_at(self, places: np.ndarray) -> Counts:
        return Counts(*(cell[places] for cell in self.counts))

    def spread_out(self, most: int) -> np.ndarray:
        """Pick at most `most` bins, evenly along a path that dwells on the positives and on the tails."""
        if len(self.rows) <= most:
            return np.arange(len(self.rows))
        flagged, cleared = np.log(self.counts.tp + self.counts.fp), np.log(np.cumsum(self.rows))
        tails = _shares(flagged[0] - flagged) + _shares(cleared - cleared[0]) / 3
        path = _shares(self._rows_below) + _shares(self.counts.fn) + tails
        places = np.searchsorted(path, np.linspace(0, path[-1], most - 1))
        return np.union1d(np.minimum(places, len(path) - 1), [len(path) - 1])

    def quantile(self, weights: np.ndarray, share: float) -> float:
        """Return the score below which a share of the weights lies, of the finite scores. NaN if there are none."""
        ends = self.highest if share > 0.5 else self.thresholds
        kept = np.isfinite(ends) & (weights > 0)
        if not kept.any():
            return np.nan
        reached = np.cumsum(weights[kept])
        return float(ends[kept][np.searchsorted(reached, share * reached[-1])])

    def shares_between(self, weights: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Share out the weights among the steps between edges. The first and last steps take what lies beyond."""
        scores = np.clip(np.column_stack([self.thresholds, self.highest]).ravel(), -1e300, 1e300)
        reached = np.append(0, np.repeat(np.cumsum(weights), 2)[:-1]) / weights.sum()
        # A score on an edge belongs to the step above it.
        inner = np.interp(np.nextafter(edges[1:-1], -np.inf), scores, reached, left=0, right=1)
        return np.diff(inner, prepend=0, append=1)


def _shares(ascending: np.ndarray) -> np.ndarray:
    return ascending / (ascending[-1] or 1)
