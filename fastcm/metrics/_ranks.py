"""Put the rows of a binary problem in the order of their scores, and count them from the top."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.sorted_runs import merge_runs, split_by_label

_FEW_ROWS = 2_000


class Steps(NamedTuple):
    """The distinct scores, descending, with the negative and positive mass at or above each."""

    thresholds: np.ndarray
    fp: np.ndarray
    tp: np.ndarray

    def kept(self, which: Any) -> "Steps":
        return Steps(*(column[which] for column in self))

    def from_infinity(self) -> "Steps":
        """Add the threshold that no row meets."""
        starts = zip((inf, 0.0, 0.0), self, strict=True)
        return Steps(*(np.concatenate([[start], column], dtype=np.float64) for start, column in starts))

    def masses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative and positive mass of each score, ascending."""
        return np.diff(self.fp, prepend=0.0)[::-1], np.diff(self.tp, prepend=0.0)[::-1]


def steps(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Steps:
    if weights is not None:
        return _weighted_steps(positive, scores, weights)
    halves = sorted_halves(positive, as_floats(scores))
    runs = np.empty(scores.size, halves[0].dtype), np.empty(scores.size), np.empty(scores.size)
    count = merge_runs(*halves, *runs)
    thresholds, negatives, positives = (column[:count][::-1] for column in runs)
    if not _fit_floats(scores):
        thresholds = np.unique(scores)[::-1]
    return Steps(thresholds.astype(scores.dtype), negatives.cumsum(), positives.cumsum())


def _fit_floats(scores: np.ndarray) -> bool:
    if scores.dtype.kind in "iu" and scores.itemsize == 8:
        return bool(scores.min() >= -(2**53) and scores.max() <= 2**53)
    return scores.itemsize <= 8


def as_floats(scores: np.ndarray) -> np.ndarray:
    """Return float32 or float64 numbers with the order and the ties of the scores."""
    if scores.dtype.char in "fd":
        return scores
    if not _fit_floats(scores):
        scores = np.unique(scores, return_inverse=True)[1]
    return scores.astype(np.float32 if scores.itemsize <= 2 else np.float64)


def sorted_halves(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the negatives' scores and the positives', each ascending."""
    halves = np.empty(scores.size, scores.dtype)
    negatives = split_by_label(frozen(scores), frozen(positive), halves)
    halves[:negatives].sort()
    halves[negatives:].sort()
    halves.setflags(write=False)
    return halves[:negatives], halves[negatives:]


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
    flipped = 0.0 - as_floats(scores).astype(np.float64, copy=False)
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
