"""Exact ranking with no sort: deal the rows into buckets of scores that fit in the cache, then count within each.

A bucket is a range of scores. Its negatives make up pile 2·bucket, and its positives the next pile. Scores are finite.
"""

from typing import NamedTuple

import numpy as np

from fastcm.kernels.jit import helper, kernel

_SLOTS = 2**16
# Scores compared at once, with no branch. Few cells hold more.
_WINDOW = 4
# Each positive is compared with its whole cell, so past this a sort is quicker.
_CROWDED = 48
_BLOCK = 1_024

Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]


class Buckets(NamedTuple):
    """A score's key, less `base` and shifted, is a slot of `first_pile`."""

    floor: int
    base: int
    shift: int
    first_pile: np.ndarray


@helper
def _key(score: float, floor: int) -> int:
    """Return a number that never falls as the score rises. It is 0 where the magnitude's bits are under `floor`."""
    bits = int(np.float64(score).view(np.int64))
    # Halved, so that differences cannot overflow.
    magnitude = max((bits & (2**63 - 1)) - floor, 0) >> 1
    return -magnitude if bits < 0 else magnitude


@kernel
def _keys(scores: np.ndarray, floor: int, keys: np.ndarray) -> None:
    for row in range(scores.size):
        keys[row] = _key(scores[row], floor)


def even_buckets(sample: np.ndarray, count: int) -> Buckets:
    """Choose at most `count` buckets that share a sample of the scores about evenly."""
    # The slots skip what lies very near 0, and the outliers at both ends: those would take nearly all of them.
    few = sample.size // count
    magnitudes = np.sort(np.abs(sample[sample != 0]).astype(np.float64))
    floor = int(magnitudes.view(np.int64)[few]) if magnitudes.size > few else 0
    keys = np.empty(sample.size, np.int64)
    _keys(np.sort(sample), floor, keys)
    base, top = int(keys[few]), int(keys[-1 - few])
    shift = (max(top - base, 0) // _SLOTS).bit_length()
    rows = np.bincount(np.minimum(np.maximum(keys - base, 0) >> shift, _SLOTS - 1), minlength=_SLOTS)
    bucket = np.minimum((rows.cumsum() - rows) * count // sample.size, count - 1)
    return Buckets(floor, base, shift, (2 * bucket).astype(np.uint16))


@kernel
def find_piles(
    scores: np.ndarray, positive: np.ndarray, buckets: Buckets, piles: np.ndarray, sizes: np.ndarray
) -> None:
    """Write each row's pile, and count the rows of each."""
    floor, base, shift, first_pile = buckets
    for first in range(0, scores.size, _BLOCK):
        block, labels, found = scores[first : first + _BLOCK], positive[first:], piles[first:]
        # The slots have a loop of their own, which vectorises.
        for row in range(block.size):
            slot = np.uint64(max(_key(block[row], floor) - base, 0)) >> np.uint64(shift)
            found[row] = min(np.int64(slot), _SLOTS - 1)
        for row in range(block.size):
            pile = np.uint64(first_pile[found[row]]) + np.uint64(labels[row])
            found[row] = pile
            sizes[pile] += 1


@kernel
def deal(scores: np.ndarray, piles: np.ndarray, places: np.ndarray, dealt: np.ndarray) -> None:
    """Write each score at its pile's next place in `dealt`."""
    for row in range(scores.size):
        pile = piles[row]
        place = places[pile]
        places[pile] = place + 1
        dealt[np.uint64(place)] = scores[row]


@helper
def _cell(score: float, lowest: float, scale: float) -> np.uint32:
    return np.uint32(np.int32((np.float64(score) - lowest) * scale))


@helper
def _group_by_cell(scores: np.ndarray, cells: np.ndarray, starts: np.ndarray, grouped: np.ndarray) -> bool:
    """Order the scores by cell, though not within one, and note where each starts. Give up if a cell is crowded."""
    for cell in range(starts.size):
        starts[cell] = 0
    for row in range(scores.size):
        starts[cells[row]] += 1
    crowded = False
    for cell in range(starts.size):
        crowded |= starts[cell] > _CROWDED
    if crowded:
        return False
    total = 0
    for cell in range(starts.size):
        total += starts[cell]
        starts[cell] = total
    for row in range(scores.size):
        place = starts[cells[row]] - 1
        starts[cells[row]] = place
        grouped[np.uint64(place)] = scores[row]
    grouped[scores.size : scores.size + _WINDOW] = np.inf
    return True


@helper
def _compare_window(score: float, grouped: np.ndarray, start: np.uint64) -> tuple[int, int]:
    """Count a window's scores below this one, and at or below it. It may overrun a cell: later ones are all higher."""
    a, b = grouped[start], grouped[start + np.uint64(1)]
    c, d = grouped[start + np.uint64(2)], grouped[start + np.uint64(3)]
    return (a < score) + (b < score) + (c < score) + (d < score), (a <= score) + (b <= score) + (c <= score) + (
        d <= score
    )


def bucket_scratch(rows: int, dtype: np.dtype) -> Scratch:
    """Return the room that `place_in_bucket` needs for a bucket of up to this many rows."""
    return np.empty(rows, np.uint32), np.empty(rows + 6, np.int32), np.empty(rows + 2 * _WINDOW, dtype)


@kernel
def place_in_bucket(
    scores: np.ndarray,
    lowest: float,
    highest: float,
    negatives: int,
    negatives_above: int,
    positives_above: int,
    scratch: Scratch,
) -> tuple[bool, float, float]:
    """Return True and the sums of `sorted_runs.sum_placements`, for unsorted scores whose negatives come first.

    `lowest` and `highest` are their extremes. Return False if they are too tied, or too clustered, for equal cells.
    """
    cells, starts, room = scratch
    count = scores.size // 2 + 1
    # The highest score stays short of the end of the last cell, however this rounds.
    scale = (count - 0.5) / (highest - lowest)
    if not 2.0**-1000 < scale < 2.0**1000:
        return False, 0.0, 0.0
    for row in range(scores.size):
        cells[row] = _cell(scores[row], lowest, scale)
    negative_starts, positive_starts = starts[: count + 1], starts[count + 1 : 2 * count + 2]
    lower, upper = room[: negatives + _WINDOW], room[negatives + _WINDOW :]
    if not (
        _group_by_cell(scores[:negatives], cells, negative_starts, lower)
        and _group_by_cell(scores[negatives:], cells[negatives:], positive_starts, upper)
    ):
        return False, 0.0, 0.0

    positives = scores.size - negatives
    all_negatives, all_positives = negatives_above + negatives, positives_above + positives
    outranked_twice, precisions = 0, 0.0
    # Summing block by block keeps the rounding small.
    for first in range(0, positives, _BLOCK):
        of_block = 0.0
        for row in range(first, min(first + _BLOCK, positives)):
            score = upper[np.uint64(row)]
            cell = _cell(score, lowest, scale)
            negative_start, positive_start = np.uint64(negative_starts[cell]), np.uint64(positive_starts[cell])
            below = at_or_below = int(np.int64(negative_start))
            true = all_positives - int(np.int64(positive_start))
            while True:
                under, not_over = _compare_window(score, lower, negative_start)
                below, at_or_below = below + under, at_or_below + not_over
                negative_start += np.uint64(_WINDOW)
                if negative_start >= np.uint64(negative_starts[cell + np.uint64(1)]):
                    break
            while True:
                true -= _compare_window(score, upper, positive_start)[0]
                positive_start += np.uint64(_WINDOW)
                if positive_start >= np.uint64(positive_starts[cell + np.uint64(1)]):
                    break
            outranked_twice += 2 * all_negatives - below - at_or_below
            of_block += true / (true + all_negatives - below)
        precisions += of_block
    return True, outranked_twice / 2, precisions
