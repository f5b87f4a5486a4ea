"""Join entries into bins."""

import numpy as np

from fastcm.kernels.histogram.entries import ONE, SIGN, ZERO, magnitude_of, zone_of
from fastcm.kernels.histogram.key_sort import put_in_order
from fastcm.kernels.jit import helper, kernel

_APART, _COARSEST = SIGN, np.uint64(63)


@kernel
def gather_bins(
    bins: np.ndarray, offsets: np.ndarray, units: np.ndarray, targets: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> None:
    """Copy the bins of each of `units` to its target's cursor."""
    for number in range(len(units)):
        cursor = np.uint64(cursors[targets[number]])
        for at in range(np.uint64(offsets[units[number]]), np.uint64(offsets[units[number] + 1])):
            out[cursor, 0], out[cursor, 1] = -bins[at, 0], bins[at, 1]
            out[cursor, 2], out[cursor, 3] = bins[at, 2], bins[at, 3]
            if bins.shape[1] > 4:
                out[cursor, 4], out[cursor, 5], out[cursor, 6], out[cursor, 7] = bins[at, 4], bins[at, 5], 0.0, 0.0
            cursor += ONE
        cursors[targets[number]] = cursor


@helper
def _ordered(bits: np.uint64) -> np.uint64:
    """Turn a float's bits into a number that ascends with it."""
    return bits ^ (np.uint64(np.int64(bits) >> 63) | SIGN)


@helper
def _score_of(key: np.uint64) -> float:
    return np.uint64(key ^ (np.uint64(np.int64(~key) >> 63) | SIGN)).view(np.float64)


@helper
def _if(mask: np.uint64, value: float) -> float:
    return np.uint64(np.float64(value).view(np.uint64) & mask).view(np.float64)


@helper
def _least_shift(gaps: np.ndarray, low: np.uint64, budget: int) -> np.uint64:
    """The least shift from `low` up that leaves few enough bins. It is seldom far from one that is above 0."""
    high, stride = _COARSEST, ONE if low else _COARSEST
    while low < high:
        trial, begun = min(low + stride - ONE, low + high >> ONE), 0
        for i in range(len(gaps)):
            begun += gaps[i] >> trial != 0
        low, high, stride = (trial + ONE, high, stride + stride) if begun > budget else (low, trial, stride)
    return low


@kernel
def make_bins(
    entries: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    budgets: np.ndarray,
    pins: np.ndarray | None,
    shifts: np.ndarray,
    sizes: np.ndarray,
    bins: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> int:
    """Join each unit's entries into bins, raising its shift until they fit its budget. Return how many there are."""
    keys, order, gaps, _, _, _ = scratch
    filled = ZERO
    for unit in range(len(starts)):
        first, count = np.uint64(starts[unit]), np.uint64(stops[unit] - starts[unit])
        for i in range(count):
            keys[i], order[i] = _ordered(np.float64(0.0 - entries[first + i, 0]).view(np.uint64)), first + i
        put_in_order(count, scratch)

        # An entry begins a bin while its gap, the bits in which it differs from the one before, outlasts the shift.
        gaps[0] = _APART
        for i in range(ONE, count):
            score, before = _score_of(keys[i]), _score_of(keys[i - ONE])
            gaps[i] = (
                magnitude_of(score) ^ magnitude_of(before) if zone_of(score, pins) == zone_of(before, pins) else _APART
            )
        shift = np.uint64(shifts[unit])
        if count > budgets[unit]:
            shift = _least_shift(gaps[:count], shift, budgets[unit])

        # Each entry rewrites its bin, with sums that start afresh by a mask, so nothing branches.
        last, low, high = filled - ONE, ZERO, -np.inf
        negatives = positives = negatives2 = positives2 = negatives_low = positives_low = 0.0
        for i in range(count):
            entry, begins = order[i], np.uint64(gaps[i] >> shift != 0)
            last, kept = last + begins, begins - ONE
            low, high = low & kept | keys[i] & ~kept, entries[entry, 1] if entries[entry, 1] > high else high
            negatives, positives = _if(kept, negatives) + entries[entry, 2], _if(kept, positives) + entries[entry, 3]
            if entries.shape[1] > 4:
                negatives2 = bins[last, 4] = _if(kept, negatives2) + entries[entry, 4]
                positives2 = bins[last, 5] = _if(kept, positives2) + entries[entry, 5]
                negatives_low = _if(kept, negatives_low) + entries[entry, 6]
                positives_low = _if(kept, positives_low) + entries[entry, 7]
            bins[last, 0], bins[last, 1] = _score_of(low), high + 0.0
            bins[last, 2], bins[last, 3] = negatives + negatives_low, positives + positives_low
        shifts[unit], sizes[unit], filled = shift, last + ONE - filled, last + ONE
    return int(np.int64(filled))
