"""Bins in ascending order, with the mass that lies above and below each."""

from functools import cached_property

import numpy as np

from fastcm.formulas.counts import Counts
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES


def _from_top(mass: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return, one longer than `mass`, the sums from each bin upward and then the mass above them all."""
    sums = np.empty((*mass.shape[:-1], mass.shape[-1] + 1))
    sums[..., :-1], sums[..., -1:] = mass, above
    np.cumsum(sums[..., ::-1], axis=-1, out=sums[..., ::-1])
    return sums


class CumulativeBins:
    """Whole histograms, or a stretch of each.

    `bins` has the shape (fields, histograms, bins); a bin with no mass is padding. For a stretch, `above` and `below`
    hold the mass fields' sums over the rest, in the shape (fields - 2, histograms, 1).
    """

    def __init__(self, bins: np.ndarray, above: np.ndarray | None = None, below: np.ndarray | None = None) -> None:
        self.low, self.high = bins[LOW], bins[HIGH]
        self.negatives, self.positives = bins[NEGATIVES], bins[POSITIVES]
        self.weighted = len(bins) > 4
        # The sums of w², which without weights are the counts.
        self.negatives2, self.positives2 = bins[-2], bins[-1]
        nothing = np.zeros((len(bins) - 2, bins.shape[1], 1))
        self.above = nothing if above is None else above
        self.below = nothing if below is None else below
        fp, tp = _from_top(self.negatives, self.above[0]), _from_top(self.positives, self.above[1])
        # With a bin's lowest score as the threshold, and with the next bin's.
        self.fp, self.fp_above = fp[:, :-1], fp[:, 1:]
        self.tp, self.tp_above = tp[:, :-1], tp[:, 1:]
        self.all_negatives, self.all_positives = fp[:, :1] + self.below[0], tp[:, :1] + self.below[1]

    @cached_property
    def counts(self) -> Counts:
        """The confusion matrix at each bin's lowest score."""
        if not self.weighted:
            return Counts(self.tp, self.fp, self.all_positives - self.tp, self.all_negatives - self.fp)
        tn, fn = (
            _from_top(mass[:, ::-1], below)[:, :0:-1]
            for mass, below in zip((self.negatives, self.positives), self.below, strict=False)
        )
        return Counts(self.tp, self.fp, fn, tn)

    def squares_at(self, chosen: np.ndarray) -> Counts:
        """The sums of w² in the confusion matrix at one bin of each histogram."""
        flagged = np.arange(self.low.shape[-1]) >= chosen[:, None]
        tp, fp, fn, tn = (
            np.where(side, mass, 0).sum(axis=-1) + outside[field, :, 0]
            for side, outside in ((flagged, self.above), (~flagged, self.below))
            for mass, field in ((self.positives2, -1), (self.negatives2, -2))
        )
        return Counts(tp, fp, fn, tn)
