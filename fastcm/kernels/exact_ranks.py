"""Kernels of exact ranking: partition rows by score and label, and walk sorted halves from the highest score down."""

import numpy as np

from fastcm.kernels.jit import helper, kernel

# What the walk wrote last for a unit: nothing, an entry that is complete, or negatives that more negatives may join.
NOTHING, COMPLETE, JOINABLE = range(3)
PREFIXES = 2**16
_BLOCK = 1024
# Scores are compared a window at a time, with no branch. If a cell is crowded, a sort is quicker.
_WINDOW, _CROWDED = 4, 48


@kernel
def split_by_label(values: np.ndarray, positive: np.ndarray, halves: np.ndarray) -> int:
    """Fill `halves` with the negative rows' values, in order, then the positive rows', in reverse.

    Return the number of negatives.
    """
    front, back = np.uint64(0), np.uint64(values.size - 1)
    for row in range(values.size):
        # Writing to both ends spares a branch that no processor could predict. The spare copy is overwritten.
        halves[front] = halves[back] = values[row]
        step = np.uint64(positive[row])
        front += np.uint64(1) - step
        back -= step
    return int(np.int64(front))


@kernel
def index_keys(scores: np.ndarray, index_bits: int, out: np.ndarray) -> None:
    """Write integers that rise with the scores, and put each score's index in their `index_bits`."""
    for row in range(len(scores)):
        bits = np.float64(scores[row]).view(np.int64)
        out[row] = (-(bits & (2**63 - 1)) if bits < 0 else bits) & ~index_bits | row


@kernel
def score_prefixes(scores: np.ndarray, out: np.ndarray) -> None:
    """Write each score's leading 16 bits as a float32, coded so that they never fall as the score rises."""
    for row in range(len(scores)):
        bits = np.float32(scores[row]).view(np.int32)
        out[row] = (np.int32(-(bits & (2**31 - 1)) if bits < 0 else bits) >> 16) + PREFIXES // 2


@kernel
def find_partitions(
    labels: np.ndarray,
    scores: np.ndarray,
    units: np.ndarray | None,
    cuts: tuple[np.ndarray, np.ndarray],
    lowest: np.ndarray,
    first_step: int,
    out: np.ndarray,
) -> None:
    """Give each row 2 × range + label, its range being the last cut at or below its (unit, score), or else 0.

    The cuts' scores and units ascend, and a NaN lies above every score of its unit. The search starts at the `lowest`
    cut for the score's prefix, and goes up by `first_step` (a power of two, or 0) and then by each half of it.
    """
    (cut_scores, cut_units), numbers = cuts, np.empty(_BLOCK, np.int32)
    for start in range(0, len(scores), _BLOCK):
        block = scores[start : start + _BLOCK]
        score_prefixes(block, numbers)
        for row in range(len(block)):
            numbers[row] = lowest[np.uint32(numbers[row])]
        # One step of the search for every row in turn, so that no load waits for another.
        step = first_step
        while step:
            for row in range(len(block)):
                cut = np.uint64(numbers[row] + step)
                reached = cut_scores[cut] <= block[row]
                if units is not None:
                    unit = units[np.uint64(start + row)]
                    reached = (cut_units[cut] < unit) | ((cut_units[cut] == unit) & reached)
                numbers[row] += step * reached
            step //= 2
        halves, found = labels[start : start + _BLOCK], out[start : start + _BLOCK]
        for row in range(len(block)):
            found[row] = 2 * numbers[row] + halves[row]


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
    weights: tuple[np.ndarray, np.ndarray] | None,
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


@kernel
def sum_placements(negatives: np.ndarray, positives: np.ndarray, fp: int, tp: int) -> tuple[int, float]:
    """Sum over unweighted positives: twice the negatives that outrank each (a tied one by half), and its precision.

    `fp` and `tp` are the rows above these sorted halves.
    """
    n, p, entries = len(negatives), len(positives), np.empty((4, _BLOCK))
    outranked_twice, precisions = 0, 0.0
    while p:
        n, p, free, _ = walk_down(negatives[:n], positives[:p], None, True, entries, _BLOCK, COMPLETE)
        # Summing block by block keeps the rounding small.
        of_block = 0.0
        for at in range(_BLOCK - 1, free - 1, -1):
            false, true = int(entries[2, np.uint64(at)]), int(entries[3, np.uint64(at)])
            outranked_twice += true * (2 * fp + false)
            fp, tp = fp + false, tp + true
            of_block += true * (tp / (tp + fp))
        precisions += of_block
    return outranked_twice, precisions


@helper
def _order_by_cell(scores: np.ndarray, lowest: float, scale: float, count: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """A counting sort into cells of equal width. Return their offsets, the scores, and whether a cell is crowded."""
    cells, offsets = np.empty(len(scores), np.uint32), np.zeros(count + 1, np.int32)
    ordered, total, crowded = np.empty(len(scores) + _WINDOW, scores.dtype), 0, False
    for row in range(len(scores)):
        cells[row] = np.int32((scores[row] - lowest) * scale)
    for row in range(len(scores)):
        offsets[cells[row]] += 1
    for cell in range(count + 1):
        crowded |= offsets[cell] > _CROWDED
        offsets[cell] = total = total + offsets[cell]
    for row in range(0 if crowded else len(scores)):
        offsets[cells[row]] = at = offsets[cells[row]] - 1
        ordered[np.uint64(at)] = scores[row]
    ordered[len(scores) :] = np.inf
    return offsets, ordered, crowded


@helper
def _ranks(score: float, cell: np.uint64, offsets: np.ndarray, ordered: np.ndarray) -> tuple[int, int]:
    """Count the scores below this one, and those not above it. A window may overrun the cell: later ones are higher."""
    below = not_above = at = np.int64(offsets[cell])
    while True:
        for step in range(_WINDOW):
            below += ordered[np.uint64(at + step)] < score
            not_above += ordered[np.uint64(at + step)] <= score
        at += _WINDOW
        if at >= offsets[cell + np.uint64(1)]:
            return int(below), int(not_above)


@kernel
def count_placements(
    negatives: np.ndarray, positives: np.ndarray, fp: int, tp: int, lowest: float, highest: float
) -> tuple[int, float] | None:
    """`sum_placements` with no sort, for finite scores between these extremes. None if they crowd a cell."""
    count = (len(negatives) + len(positives)) // 2 + 1
    # The highest score stays short of the end of the last cell, however this rounds.
    scale = (count - 0.5) / (highest - lowest)
    if not 2.0**-1000 < scale < 2.0**1000:
        return None
    negative_offsets, negatives_by_cell, negatives_crowd = _order_by_cell(negatives, lowest, scale, count)
    positive_offsets, positives_by_cell, positives_crowd = _order_by_cell(positives, lowest, scale, count)
    if negatives_crowd or positives_crowd:
        return None
    fp, tp, outranked_twice, precisions = fp + len(negatives), tp + len(positives), 0, 0.0
    for start in range(0, len(positives), _BLOCK):
        of_block = 0.0
        for row in range(start, min(start + _BLOCK, len(positives))):
            score = positives_by_cell[np.uint64(row)]
            cell = np.uint64(np.int32((score - lowest) * scale))
            below, not_above = _ranks(score, cell, negative_offsets, negatives_by_cell)
            true = tp - _ranks(score, cell, positive_offsets, positives_by_cell)[0]
            outranked_twice += 2 * fp - below - not_above
            of_block += true / (true + fp - below)
        precisions += of_block
    return outranked_twice, precisions
