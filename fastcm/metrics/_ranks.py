"""Put the rows of a binary problem in the order of their scores, and count them from the top."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from math import fsum, inf
from typing import NamedTuple

import numpy as np

from fastcm.kernels.exact_ranks import NOTHING, count_placements, split_by_label, sum_placements, walk_down
from fastcm.kernels.jit import frozen
from fastcm.kernels.partition import count_partitions, scatter
from fastcm.kernels.thread_pool import usable_cores
from fastcm.passes.exact.score_order import ScoreRanges, stable_sort

_THREAD_ROWS, _MOST_THREADS = 300_000, 8
_RANGE_ROWS, _MOST_RANGES, _SAMPLES_A_RANGE = 10_000, 256, 32
# Counting is quicker than a sort only while a range stays in the cache.
_MOST_COUNTED = 2**20


class Steps(NamedTuple):
    """The distinct scores, descending, with the negative and positive mass at or above each."""

    thresholds: np.ndarray
    fp: np.ndarray
    tp: np.ndarray

    def kept(self, which: np.ndarray | slice) -> "Steps":
        return Steps(*(column[which] for column in self))

    def from_infinity(self) -> "Steps":
        """Add the threshold that no row meets."""
        starts = zip((inf, 0.0, 0.0), self, strict=True)
        return Steps(*(np.concatenate([[start], column], dtype=np.float64) for start, column in starts))


def steps(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Steps:
    if weights is None:
        entries = np.empty((4, scores.size))
        free = walk_down(*_sorted_halves(positive, _as_floats(scores)), None, False, entries, scores.size, NOTHING)[2]
        thresholds, _, negatives, positives = entries[:, free:][:, ::-1]
        fp, tp = negatives.cumsum(), positives.cumsum()
    else:
        if np.count_nonzero(weights) < weights.size:
            counted = weights != 0
            positive, scores, weights = positive[counted], scores[counted], weights[counted]
        thresholds, fp, tp = _weighted_steps(positive, _as_floats(scores), weights)
    return Steps(thresholds.astype(scores.dtype) if _fit_floats(scores) else np.unique(scores)[::-1], fp, tp)


def _weighted_steps(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Steps:
    """Add the weights up row by row, ties in their given order: which points a curve drops depends on the rounding."""
    order, negated = stable_sort(-scores)
    weights = weights.take(order)
    of_positives = weights * positive.take(order)
    every_row = Steps(np.negative(negated, out=negated), (weights - of_positives).cumsum(), of_positives.cumsum())
    ends_a_tie = np.append(every_row.thresholds[1:] != every_row.thresholds[:-1], True)
    return every_row if ends_a_tie.all() else every_row.kept(np.flatnonzero(ends_a_tie))


def placements(positive: np.ndarray, scores: np.ndarray) -> tuple[int, int, int, float]:
    """Return the negatives, the positives and the sums of `sum_placements`, without writing a curve out."""
    scores = _as_floats(scores)
    if scores.size < _THREAD_ROWS:
        negatives, positives = _sorted_halves(positive, scores)
        return negatives.size, positives.size, *sum_placements(negatives, positives, 0, 0)
    threads = _threads(scores.size)
    # No pool is kept between calls, since it would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        ordered, sizes = _by_range(positive, scores, pool, threads)
        above = sizes[::-1].cumsum(axis=0)[::-1] - sizes
        ranges = np.column_stack([sizes.sum(axis=1).cumsum(), sizes, above])[sizes[:, 1] > 0].tolist()
        shares = pool.map(lambda at: [_place(ordered, *each) for each in ranges[at::threads]], range(threads))
        sums = [pair for share in shares for pair in share]
    all_negatives, all_positives = sizes.sum(axis=0).tolist()
    return all_negatives, all_positives, sum(pair[0] for pair in sums), fsum(pair[1] for pair in sums)


def _by_range(
    positive: np.ndarray, scores: np.ndarray, pool: ThreadPoolExecutor, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores by range and then by label, whatever the threads, and each range's rows of each label."""
    samples = min(scores.size // _RANGE_ROWS, _MOST_RANGES) * _SAMPLES_A_RANGE
    cuts = np.unique(np.sort(scores[:: scores.size // samples | 1])[::_SAMPLES_A_RANGE])
    ranges, parts = ScoreRanges(cuts, np.zeros(cuts.size), one_unit=True), np.array_split(frozen(scores), threads)
    numbers = list(pool.map(ranges.partition_numbers, np.array_split(positive.view(np.uint8), threads), parts))
    sizes, ordered = np.zeros((threads, ranges.partitions), np.int64), np.empty(scores.size, scores.dtype)
    list(pool.map(count_partitions, numbers, sizes))
    # Within a partition, each thread writes after the one before it.
    cursors = np.ascontiguousarray(sizes.T.cumsum().reshape(-1, threads).T - sizes)
    list(pool.map(scatter, numbers, cursors, parts, repeat(ordered)))
    return ordered, sizes.sum(axis=0).reshape(-1, 2)


def _place(ordered: np.ndarray, end: int, negatives: int, positives: int, fp: int, tp: int) -> tuple[int, float]:
    scores = ordered[end - negatives - positives : end]
    halves = scores[:negatives], scores[negatives:]
    extremes = float(scores.min()), float(scores.max())
    if scores.size <= _MOST_COUNTED and (sums := count_placements(*halves, fp, tp, *extremes)):
        return sums
    for half in halves:
        half.sort()
    return sum_placements(*halves, fp, tp)


def _threads(rows: int) -> int:
    cores = usable_cores()
    # joblib sets this in its workers, so that together they do not ask for more cores than there are.
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(allowed) if allowed.isdecimal() else cores, _MOST_THREADS, rows // _THREAD_ROWS))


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


def _sorted_halves(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the negatives' scores and the positives', each ascending."""
    halves = np.empty(scores.size, scores.dtype)
    negatives = split_by_label(frozen(scores), frozen(positive), halves)
    halves[:negatives].sort()
    halves[negatives:].sort()
    return halves[:negatives], halves[negatives:]
