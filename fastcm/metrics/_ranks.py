"""Put the rows of a binary problem in the order of their scores, and count them from the top."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.sorted_runs import merge_runs, split_by_label, split_stretch, sum_placements

_ROWS_FOR_A_THREAD = 100_000
# Every thread reads all the rows, so more would gain little.
_MOST_THREADS = 8
_SAMPLE = 4_096
_FEW_ROWS = 2_000


class Placements(NamedTuple):
    """The rows of each class and, summed over the positives, the negatives that outrank each and its precision."""

    negatives: int
    positives: int
    outranked: float
    precisions: float


class Steps(NamedTuple):
    """The distinct scores, descending, with the negative and positive mass at or above each."""

    thresholds: np.ndarray
    fp: np.ndarray
    tp: np.ndarray

    def kept(self, which: Any) -> "Steps":
        return Steps(*(column[which] for column in self))

    def from_infinity(self) -> "Steps":
        """Add the threshold that no row meets."""
        starts = (inf, 0.0, 0.0)
        return Steps(*(np.concatenate([[start], column]) for start, column in zip(starts, self, strict=True)))

    def masses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative and positive mass of each score, ascending."""
        return np.diff(self.fp, prepend=0.0)[::-1], np.diff(self.tp, prepend=0.0)[::-1]


def placements(positive: np.ndarray, scores: np.ndarray) -> Placements:
    """Rank unweighted rows, without writing a curve out."""
    stretches = _sorted_stretches(frozen(positive), frozen(_as_floats(scores)))
    negatives = positives = 0
    walks = []
    for lower, upper in reversed(stretches):
        walks.append((frozen(lower), frozen(upper), negatives, positives))
        negatives, positives = negatives + lower.size, positives + upper.size
    outranked, precisions = map(sum, zip(*_in_parallel(sum_placements, walks), strict=True))
    return Placements(negatives, positives, outranked, precisions)


def steps(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Steps:
    if weights is not None:
        return _weighted_steps(positive, scores, weights)
    floats = frozen(_as_floats(scores))
    runs = _in_parallel(_runs, _sorted_stretches(frozen(positive), floats))
    thresholds, negatives, positives = (np.concatenate(column)[::-1] for column in zip(*runs, strict=True))
    if not _fit_floats(scores):
        thresholds = np.unique(scores)[::-1]
    return Steps(thresholds.astype(scores.dtype), negatives.cumsum(), positives.cumsum())


def _fit_floats(scores: np.ndarray) -> bool:
    if scores.dtype.kind in "iu" and scores.itemsize == 8:
        return bool(scores.min() >= -(2**53) and scores.max() <= 2**53)
    return scores.itemsize <= 8


def _as_floats(scores: np.ndarray) -> np.ndarray:
    """Return float32 or float64 numbers with the order and the ties of the scores."""
    if scores.dtype.char in "fd":
        return scores
    if not _fit_floats(scores):
        scores = np.unique(scores, return_inverse=True)[1]
    return scores.astype(np.float32 if scores.itemsize <= 2 else np.float64)


def _in_parallel(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    if len(calls) == 1:
        return [function(*calls[0])]
    # No pool is kept between calls, since it would not survive a fork.
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(function, *zip(*calls, strict=True)))


def _threads(rows: int) -> int:
    if rows < 2 * _ROWS_FOR_A_THREAD:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # joblib sets this in its workers, so that together they do not ask for more cores than there are.
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(allowed) if allowed.isdecimal() else cores, _MOST_THREADS, rows // _ROWS_FOR_A_THREAD))


def _sorted_stretches(positive: np.ndarray, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cut the range of the scores into a stretch for each thread. Return each one's sorted negatives and positives."""
    threads = _threads(scores.size)
    if threads == 1:
        room = np.empty_like(scores)
        negatives = split_by_label(scores, positive, room)
        return [_sorted_ends(room, negatives, negatives)]

    def stretch(above: float, up_to: float) -> tuple[np.ndarray, np.ndarray]:
        # The middle is never touched, so it takes no memory.
        room = np.empty(scores.size + 1, scores.dtype)
        return _sorted_ends(room, *split_stretch(scores, positive, above, up_to, room))

    sample = np.sort(scores[:: scores.size // _SAMPLE | 1])
    cuts = [-inf, *(float(sample[sample.size * part // threads]) for part in range(1, threads)), inf]
    return _in_parallel(stretch, list(zip(cuts[:-1], cuts[1:], strict=True)))


def _sorted_ends(room: np.ndarray, end: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    negatives, positives = room[:end], room[start:]
    negatives.sort()
    positives.sort()
    return negatives, positives


def _runs(negatives: np.ndarray, positives: np.ndarray) -> list[np.ndarray]:
    rows = negatives.size + positives.size
    scores, negative_mass, positive_mass = np.empty(rows, negatives.dtype), np.empty(rows), np.empty(rows)
    count = merge_runs(frozen(negatives), frozen(positives), None, None, scores, negative_mass, positive_mass)
    return [scores[:count], negative_mass[:count], positive_mass[:count]]


def _weighted_steps(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Steps:
    """Add the weights up row by row, ties in their given order: which points a curve drops depends on the rounding."""
    if np.count_nonzero(weights) < weights.size:
        counted = weights != 0
        positive, scores, weights = positive[counted], scores[counted], weights[counted]
    order, scores = _descending(scores)
    weights = weights.take(order)
    of_positives = weights * positive.take(order)
    every_row = Steps(scores, (weights - of_positives).cumsum(), of_positives.cumsum())
    ends_a_run = np.append(scores[1:] != scores[:-1], True)
    return every_row if ends_a_run.all() else every_row.kept(np.flatnonzero(ends_a_run))


def _descending(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable descending order, and the scores in it."""
    flipped = 0.0 - _as_floats(scores).astype(np.float64, copy=False)
    if scores.size <= _FEW_ROWS:
        order = flipped.argsort(kind="stable")
        return order, scores.take(order)
    # Sorting words that hold a score's leading bits and its row is many times faster than an indirect sort.
    row_bits = (1 << scores.size.bit_length()) - 1
    order = flipped.view(np.int64) >> 63
    order &= 2**63 - 1
    order ^= flipped.view(np.int64)
    order &= ~row_bits
    order |= np.arange(scores.size)
    order.sort()
    order &= row_bits
    ranked = scores.take(order)
    if (ranked[1:] > ranked[:-1]).any():
        # Some scores differ only in the bits that were dropped. A merge sort is quick on what is nearly in order.
        moves = flipped.take(order).argsort(kind="stable")
        return order.take(moves), ranked.take(moves)
    return order, ranked
