"""Kernels of an exact run: deal rows into ranges of scores, and walk sorted scores from the highest down."""

from typing import Any

import numpy as np

from fastcm.kernels.jit import helper, kernel

# What the walk wrote last for a unit: nothing, an entry that is complete, or negatives that more negatives may join.
NOTHING, COMPLETE, JOINABLE = range(3)
_BLOCK = 1024


@kernel
def guess_places(bits: np.ndarray, shift: int, guide: np.ndarray, out: np.ndarray) -> None:
    """Look up each score by its leading bits."""
    for row in range(len(bits)):
        out[row] = guide[np.uint64(bits[row]) >> np.uint64(shift)]


@kernel
def find_places(
    labels: np.ndarray, scores: np.ndarray, units: Any, cuts: tuple[np.ndarray, np.ndarray], step: int, out: np.ndarray
) -> None:
    """Give each row 2 × bucket + label, its bucket being the last cut at or below its (unit, score), or else 0.

    The cuts' scores and units ascend, and a NaN lies above every score of its unit. The search starts at the cut that
    `out` holds, and goes up by `step` (a power of two, or 0) and then by each half of it.
    """
    cut_scores, cut_units = cuts
    first_step = step
    for start in range(0, len(scores), _BLOCK):
        block, places = scores[start : start + _BLOCK], out[start : start + _BLOCK]
        # One step of the search for every row in turn, so that no load waits for another.
        step = first_step
        while step:
            for row in range(len(block)):
                cut = np.uint64(places[row] + step)
                reached = cut_scores[cut] <= block[row]
                if units is not None:
                    unit = units[np.uint64(start + row)]
                    reached = (cut_units[cut] < unit) | ((cut_units[cut] == unit) & reached)
                places[row] += step * reached
            step //= 2
        of_block = labels[start : start + _BLOCK]
        for row in range(len(block)):
            places[row] = 2 * places[row] + of_block[row]


@helper
def _sums(weights: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """Kahan's sums of w and w², since a tie can hold millions of like weights."""
    total = lost = total2 = lost2 = 0.0
    for row in range(start, stop):
        term, term2 = weights[row] - lost, weights[row] ** 2 - lost2
        lost, lost2 = (total + term - total) - term, (total2 + term2 - total2) - term2
        total, total2 = total + term, total2 + term2
    return total, total2


@kernel
def walk_down(
    negatives: np.ndarray,
    positives: np.ndarray,
    weights: Any,
    join: bool,
    entries: np.ndarray,
    free: int,
    last: int,
) -> tuple[int, int, int, int]:
    """Write an entry for each distinct score, from `entries[:, free - 1]` down, until the scores or the places run out.

    An entry has the fields of a bin, but its highest score is left unset. `weights` is None or the pair of the halves'
    weights. With `join`, neighbouring scores that only negatives have share an entry, except for the unit's first.
    Return how many negatives, positives and places are left, and what was written last.
    """
    n, p = len(negatives), len(positives)
    while n or p:
        next_n, next_p = n, p
        score = positives[np.uint64(p - 1)] if p else negatives[np.uint64(n - 1)]
        alone = p == 0 or (n > 0 and negatives[np.uint64(n - 1)] > score)
        joining = alone and join and last != NOTHING
        if joining:
            next_n = n - 1 if p else 0
            while next_n and negatives[np.uint64(next_n - 1)] > score:
                next_n -= 1
            score = negatives[np.uint64(next_n)]
        else:
            if alone:
                score = negatives[np.uint64(n - 1)]
            while next_n and negatives[np.uint64(next_n - 1)] == score:
                next_n -= 1
            while next_p and positives[np.uint64(next_p - 1)] == score:
                next_p -= 1

        extends = joining and last == JOINABLE
        if not extends:
            if not free:
                break
            free -= 1
        at = np.uint64(free)
        entries[0, at] = score + 0.0
        if weights is None:
            entries[2, at] = n - next_n + (entries[2, at] if extends else 0.0)
            entries[3, at] = p - next_p
        else:
            mass, mass2 = _sums(weights[0], next_n, n)
            entries[2, at] = mass + (entries[2, at] if extends else 0.0)
            entries[4, at] = mass2 + (entries[4, at] if extends else 0.0)
            entries[3, at], entries[5, at] = _sums(weights[1], next_p, p)
        n, p, last = next_n, next_p, JOINABLE if joining else COMPLETE
    return n, p, free, last
