"""Compare the scores of two histograms, whatever their labels.

The bins of both, in one ascending order, fall into clusters that overlap. Between two clusters lies an edge that both
histograms share, and there the share of each one's rows below is exact.
"""

import numpy as np

from fastcm.kernels.jit import helper, kernel

BANDS = 10
_LOW, _HIGH, _NEGATIVES, _POSITIVES = range(4)
# A bin that outweighs its neighbours by this much is mostly one score.
_TOWERING = 8


@helper
def _mass(bins: np.ndarray, at: int) -> float:
    return bins[np.uint64(at), _NEGATIVES] + bins[np.uint64(at), _POSITIVES]


@helper
def _total(bins: np.ndarray) -> float:
    total = 0.0
    for at in range(len(bins)):
        total += _mass(bins, at)
    return total


@helper
def _find_deciles(bins: np.ndarray, total: float, row: float, out: np.ndarray, tied: np.ndarray) -> None:
    """NumPy's quantiles, were each bin's rows evenly spread. `row` is the mass of one, or 0 with weights.

    `tied` marks those that fall on a score which many rows share.
    """
    at, below, last = 0, 0.0, len(bins) - 1
    for cut in range(BANDS - 1):
        rank = (total - row) * (cut + 1) / BANDS
        while at < last and below + _mass(bins, at) <= rank:
            below += _mass(bins, at)
            at += 1
        start, end, span, past = bins[at, _LOW], bins[at, _HIGH], _mass(bins, at) - row, rank - below
        neighbour = max(_mass(bins, at - 1) if at else 0.0, _mass(bins, at + 1) if at < last else 0.0)
        if past > span and at < last:
            start, end, span, past = end, bins[at + 1, _LOW], row, past - span
        elif span > _TOWERING * neighbour or (span > 0 and start == end):
            past, tied[cut] = 0.0, True
        out[cut] = start + (end - start) * past / span if past > 0 and np.isfinite(end - start) else start


@helper
def _compare(old: np.ndarray, new: np.ndarray, row: float, gaps: np.ndarray, shares: np.ndarray) -> None:
    old_total, new_total = _total(old), _total(new)
    deciles, tied = np.empty(BANDS - 1), np.zeros(BANDS - 1, np.bool_)
    _find_deciles(old, old_total, row, deciles, tied)
    i = j = cut = 0
    old_below = new_below = least = most = 0.0
    shares[:] = 1.0
    while i < len(old) or j < len(new):
        low = high = min(old[i, _LOW] if i < len(old) else np.inf, new[j, _LOW] if j < len(new) else np.inf)
        old_before, new_before = old_below / old_total, new_below / new_total
        while True:
            if i < len(old) and old[i, _LOW] <= high:
                high, old_below, i = max(high, old[i, _HIGH]), old_below + _mass(old, i), i + 1
            elif j < len(new) and new[j, _LOW] <= high:
                high, new_below, j = max(high, new[j, _HIGH]), new_below + _mass(new, j), j + 1
            else:
                break
        old_after, new_after = old_below / old_total, new_below / new_total
        least = max(least, abs(old_after - new_after))
        if high > low:
            most = max(most, old_after - new_before, new_after - old_before)
        while cut < BANDS - 1 and deciles[cut] <= high:
            # A score at a cut belongs to the band above it. A tie that holds two cuts is a band of its own.
            past = (
                cut > 0 and deciles[cut] == deciles[cut - 1] if tied[cut] else deciles[cut] - low > high - deciles[cut]
            )
            shares[0, cut], shares[1, cut] = (old_after, new_after) if past else (old_before, new_before)
            cut += 1
    gaps[0], gaps[1] = least, max(least, most)


@kernel
def compare_scores(
    old: np.ndarray,
    old_offsets: np.ndarray,
    new: np.ndarray,
    new_offsets: np.ndarray,
    places: np.ndarray,
    row: float,
    gaps: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Compare each unit of `new` with the unit of `old` at its place, unless that is -1 or either has no bins.

    `gaps` gets the least and the most that the largest gap between the two distributions can be. `shares` gets, for
    `old` and for `new`, the share of the rows up to the end of each band between the deciles of `old`.
    """
    for unit, place in enumerate(places):
        if place >= 0:
            theirs = old[old_offsets[place] : old_offsets[place + 1]]
            ours = new[new_offsets[unit] : new_offsets[unit + 1]]
            if len(theirs) and len(ours):
                _compare(theirs, ours, row, gaps[unit], shares[unit])
