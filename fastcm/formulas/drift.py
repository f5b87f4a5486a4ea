"""How far the scores have moved from a baseline's. It takes no labels."""

from collections.abc import Collection
from functools import partial
from math import erfc, inf

import numpy as np

from fastcm.float_types import all_rounded, epsilon
from fastcm.formulas.catalog import declare
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.formulas.histograms import NEGATIVES, Histograms

PSI, KS = "drift.psi", "drift.ks"
_NO_ROWS = "one side has no rows"
_LEAST_SHARE = 1e-4
_declare = partial(
    declare, family="drift", better="lower", needs=("--against",), needs_labels=False, undefined=_NO_ROWS
)

_declare(
    PSI,
    formula="the population stability index: Σ over the baseline's deciles of (share - baseline's share) × "
    "ln(share / baseline's share), with each cut at the nearest edge that both sides' bins share, a band of its own "
    "for a tie that holds two cuts, and shares of at least 0.0001 and half a row",
    prefer="To notice a change in the inputs before the labels arrive. By custom, 0.1 is notable and 0.25 large.",
    misleads="Noise alone adds about 9 × (1 / rows + 1 / the baseline's rows), and scores can drift with no harm done.",
    range=(0, inf),
    is_main=True,
    interval="chi-square",
)
_declare(
    KS,
    formula="the largest gap between the two distributions of scores: the two-sample Kolmogorov-Smirnov statistic",
    prefer="For a measure of drift that depends on no choice of bands.",
    misleads="It hardly sees the tails, where the threshold of a rare event lies.",
    interval="Smirnov",
)


@np.errstate(all="ignore")
def score_drift(
    old: Histograms, new: Histograms, places: np.ndarray, rows: np.ndarray, types: Collection[str], z: np.ndarray | None
) -> Block:
    """Of each unit of `new`, against the unit of `old` at its place, or -1. `rows` has the effective rows of both."""
    from fastcm.kernels.jit import frozen
    from fastcm.kernels.score_distances import BANDS, compare_scores

    gaps, reached = np.full((len(places), 2), np.nan), np.full((len(places), 2, BANDS), np.nan)
    # The same scores in two widths agree only in the narrower one.
    narrowest = max(types, key=epsilon) if len(types) > 1 else None
    edges = (
        np.vstack([all_rounded(side.bins[:NEGATIVES], narrowest), side.bins[NEGATIVES:]]) if narrowest else side.bins
        for side in (old, new)
    )
    before, now = ((frozen(bins.T), frozen(side.offsets)) for bins, side in zip(edges, (old, new), strict=True))
    compare_scores(*before, *now, frozen(places), float(len(old.bins) == 4), gaps, reached)
    shares = np.diff(reached, prepend=0).swapaxes(0, 1)
    # A band that is empty on one side has half a row there.
    expected, found = np.maximum(shares, np.maximum(_LEAST_SHARE, 0.5 / rows[::-1, :, None]) * (shares.sum(axis=0) > 0))
    psi = np.where(expected + found == 0, 0, (found - expected) * np.log(found / expected)).sum(axis=1)
    ks, noise, of_psi, of_ks = gaps.mean(axis=1), Noise(np.sqrt((1 / rows).sum(axis=0))), None, None
    if z is not None:
        # Over its noise, PSI is a noncentral chi-square, whose root is nearly normal.
        roots, chance = (
            np.sqrt(psi) + np.outer([-1, 1], z * noise.error),
            (np.count_nonzero(expected, axis=1) - 2) * noise.error**2,
        )
        low, high = np.maximum(np.maximum(roots, 0) ** 2 - chance, 0)
        of_psi = np.array([np.minimum(low, psi), np.maximum(high, psi)])
        # Noise adds to the largest gap, by Smirnov's tail, and takes from it no more than from one proportion.
        smirnov = np.sqrt(-np.log(np.vectorize(erfc)(z / np.sqrt(2)) / 2) / 2)
        of_ks = np.clip([ks - smirnov * noise.error, ks + z / 2 * noise.error], 0, 1)
    return {
        PSI: Estimate(psi, None, noise, of_psi, usual_reason=_NO_ROWS),
        KS: Estimate(ks, gaps.T, noise, of_ks, usual_reason=_NO_ROWS, limits=(0, 1), open_by=np.full(len(psi), "bins")),
    }
