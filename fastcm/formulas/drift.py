"""How far the scores have moved from a baseline's. It takes no labels."""

from math import inf
from typing import Any

import numpy as np

from fastcm.formulas.catalog import declare
from fastcm.formulas.histograms import Histograms

PSI, KS = "drift.psi", "drift.ks"
_LEAST_SHARE = 1e-4
_ALIKE: dict[str, Any] = {"better": "lower", "needs": "against", "interval": None, "undefined": "one side has no rows"}

declare(
    PSI,
    "drift",
    formula="the population stability index: Σ over the baseline's deciles of (share - baseline's share) × "
    "ln(share / baseline's share), with each cut at the nearest edge that both sides' bins share, and shares of at "
    "least 0.0001",
    prefer="To notice a change in the inputs before the labels arrive. By custom, 0.1 is notable and 0.25 large.",
    misleads="Noise alone adds about 9 × (1 / rows + 1 / the baseline's rows), and scores can drift with no harm done.",
    range=(0, inf),
    **_ALIKE,
)
declare(
    KS,
    "drift",
    formula="the largest gap between the two distributions of scores: the two-sample Kolmogorov-Smirnov statistic",
    prefer="For a measure of drift that depends on no choice of bands.",
    misleads="It hardly sees the tails, where the threshold of a rare event lies.",
    **_ALIKE,
)


def score_drift(old: Histograms, new: Histograms, places: np.ndarray, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return psi and the bounds of ks for each unit of `new`, against the unit of `old` at its place, or -1.

    `weighted` describes `old`.
    """
    from fastcm.kernels.drift import BANDS, compare_scores
    from fastcm.kernels.jit import frozen

    gaps, reached = np.full((len(places), 2), np.nan), np.full((len(places), 2, BANDS), np.nan)
    before, now = ((frozen(side.bins.T), frozen(side.offsets)) for side in (old, new))
    compare_scores(*before, *now, frozen(places), 0.0 if weighted else 1.0, gaps, reached)
    expected, found = np.maximum(np.diff(reached, prepend=0), _LEAST_SHARE).swapaxes(0, 1)
    return ((found - expected) * np.log(found / expected)).sum(axis=1), gaps.T
