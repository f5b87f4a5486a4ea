"""How far the scores have moved from a baseline's. It takes no labels."""

from collections.abc import Collection
from math import inf
from typing import Any

import numpy as np

from fastcm.formulas.catalog import FAMILIES, Family, declare
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.formulas.histograms import Histograms

FAMILIES["drift"] = Family(("binary", "scores"))

PSI, KS = "drift.psi", "drift.ks"
_NO_ROWS = "one side has no rows"
_LEAST_SHARE = 1e-4
_ALIKE: dict[str, Any] = {
    "better": "lower",
    "needs": ("--against",),
    "needs_labels": False,
    "interval": None,
    "undefined": _NO_ROWS,
}

declare(
    PSI,
    "drift",
    formula="the population stability index: Σ over the baseline's deciles of (share - baseline's share) × "
    "ln(share / baseline's share), with each cut at the nearest edge that both sides' bins share, and shares of at "
    "least 0.0001",
    prefer="To notice a change in the inputs before the labels arrive. By custom, 0.1 is notable and 0.25 large.",
    misleads="Noise alone adds about 9 × (1 / rows + 1 / the baseline's rows), and scores can drift with no harm done.",
    range=(0, inf),
    is_main=True,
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


@np.errstate(all="ignore")
def score_drift(
    old: Histograms, new: Histograms, places: np.ndarray, rows: np.ndarray, types: Collection[str], z: np.ndarray | None
) -> Block:
    """Of each unit of `new`, against the unit of `old` at its place, or -1. `rows` has both sides' effective rows."""
    from fastcm.kernels.drift import BANDS, compare_scores
    from fastcm.kernels.jit import frozen

    gaps, reached = np.full((len(places), 2), np.nan), np.full((len(places), 2, BANDS), np.nan)
    before, now = ((frozen(side.bins.T), frozen(side.offsets)) for side in (old, new))
    compare_scores(*before, *now, frozen(places), float(len(old.bins) == 4), gaps, reached)
    expected, found = np.maximum(np.diff(reached, prepend=0), _LEAST_SHARE).swapaxes(0, 1)
    psi, noise = ((found - expected) * np.log(found / expected)).sum(axis=1), Noise(np.sqrt((1 / rows).sum(axis=0)))
    return {
        PSI: Estimate(psi, None, noise, usual_reason=_NO_ROWS),
        KS: Estimate(gaps.mean(axis=1), gaps.T, noise, usual_reason=_NO_ROWS, open_by=np.full(len(psi), "bins")),
    }
