"""Self-scaling histograms of scores.

A score's bin is its region and its float64 bits, shifted right; in (0.5, 1] the bits are those of 1 - score. Each
histogram takes the smallest shift at which its occupied bins fit its budget. Coarser bins nest in finer ones, so the
result depends on the scores alone, and not on their order or on how they were split and merged.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from fastcm.float_types import all_rounded, rounded

LOW, HIGH, NEGATIVES, POSITIVES = range(4)


class Histograms(NamedTuple):
    """Many histograms, end to end. The bins of each ascend."""

    # One column a bin: lowest score, highest score, negatives, positives; with weights also their two sums of w².
    # It is in Fortran order, so that the kernels find each bin's fields together.
    bins: np.ndarray
    offsets: np.ndarray
    shifts: np.ndarray

    def of(self, unit: int) -> np.ndarray:
        return self.bins[:, self.offsets[unit] : self.offsets[unit + 1]]


def are_thresholds(low: np.ndarray, high_below: np.ndarray, score_types: Collection[str]) -> np.ndarray:
    """Mark the bins whose lowest score, passed as a threshold, flags no row of the bin below.

    With files of several float types it may: the threshold 0.7 flags float32 0.7, which is less than float64 0.7.
    """
    if len(score_types) < 2:
        return np.ones(low.shape, bool)
    lowest = np.min([all_rounded(low, stored) for stored in score_types], axis=0)
    return (lowest >= low) | (lowest > high_below)


def pinned_scores(pins: Sequence[float]) -> np.ndarray:
    """Return the pins as each float type holds them, since the parts of one dump may differ in type."""
    scores = {rounded(pin, kind) + 0.0 for pin in pins for kind in ("float16", "float32", "float64")}
    return np.array(sorted(scores), np.float64)
