"""Metrics that rank the labels or documents within each row, and then average over the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcm.metrics._arrays import Labels, as_array, as_numbers, as_weights, is_sparse, sum_or_mean
from fastcm.metrics._parameters import ARRAY_OR_SPARSE, NONE, either, integer, public
from fastcm.metrics._targets import MULTILABEL, read_target

_GRADED = (MULTILABEL, "continuous-multioutput", "multiclass-multioutput")
_CUT_OFF = either(integer(1), NONE)
# The cells that are ranked at a time. They stay in the cache, and a sparse matrix is never dense as a whole.
_BLOCK = 2**16


def _read(
    y_true: Any, y_score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    if is_sparse(y_true) and y_true.shape[1:] <= (1,):
        y_true = y_true.toarray()
    truth, scores = y_true.tocsr() if is_sparse(y_true) else as_numbers(y_true), as_numbers(y_score)
    return truth, scores, as_weights(sample_weight, truth, scores, allow_all_zero=True)


def _require_same_shape(truth: Any, scores: np.ndarray) -> None:
    if truth.shape != scores.shape:
        raise ValueError("y_true and y_score have different shape")


def _require_indicators(truth: Any, scores: np.ndarray) -> None:
    if (target := read_target(truth)).kind != MULTILABEL:
        raise target.unsupported()
    _require_same_shape(truth, scores)


def _require_grades(truth: np.ndarray, scores: np.ndarray) -> None:
    if truth.shape[1:] <= (1,):
        raise ValueError(f"Only {_GRADED} formats are supported. Got {read_target(truth).kind} instead")
    _require_same_shape(truth, scores)


def _by_blocks(measure: Callable[[np.ndarray, np.ndarray], np.ndarray], truth: Any, scores: np.ndarray) -> np.ndarray:
    step = max(1, _BLOCK // scores.shape[1])
    blocks = ((truth[start : start + step], scores[start : start + step]) for start in range(0, len(scores), step))
    return np.concatenate([measure(own.toarray() if is_sparse(own) else own, scored) for own, scored in blocks])


def _ranked(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the truth in the order of each row's scores, best first, and mark the last place of each tie."""
    order = scores.argsort(axis=1)[:, ::-1] + np.arange(0, scores.size, scores.shape[1])[:, None]
    ordered, ends_a_tie = scores.take(order), np.ones(scores.shape, bool)
    np.not_equal(ordered[:, :-1], ordered[:, 1:], out=ends_a_tie[:, :-1])
    return truth.take(order), ends_a_tie


def _true_labels(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's count of true labels, and for each of those its row and the true and all labels down to it."""
    marks, ends_a_tie = _ranked(truth != 0, scores)
    places = np.flatnonzero(marks)
    rows = places // scores.shape[1]
    counts, hits = np.bincount(rows, minlength=len(scores)), np.arange(1, places.size + 1)
    if not ends_a_tie.all():
        ends = np.flatnonzero(ends_a_tie)
        places = ends[ends.searchsorted(places)]
        hits = places.searchsorted(places, "right")
    return counts, rows, hits - (counts.cumsum() - counts)[rows], places - rows * scores.shape[1] + 1


def _precisions(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    counts, rows, hits, ranks = _true_labels(truth, scores)
    return np.divide(np.bincount(rows, hits / ranks, len(scores)), counts, out=np.ones(len(scores)), where=counts > 0)


def _wrong_pairs(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    counts, rows, hits, ranks = _true_labels(truth, scores)
    return np.bincount(rows, ranks - hits, len(scores)) / np.maximum(counts * (scores.shape[1] - counts), 1)


def _coverages(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    lowest = np.where(truth, scores, scores.max()).min(axis=1, keepdims=True)
    return np.count_nonzero(scores >= lowest, axis=1) * truth.any(axis=1)


@public()
def coverage_error(y_true: Labels, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean number of best-scored labels that it takes to have all of a row's true ones, ties included."""
    y_true, y_score = as_array(y_true), as_array(y_score)
    if y_true.ndim < 2 or y_score.ndim < 2:
        raise ValueError("Expected 2D array, got 1D array instead: each row needs a value for each label.")
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    _require_indicators(truth, scores)
    return sum_or_mean(_by_blocks(_coverages, truth, scores), weights, mean=True)


@public(y_true=ARRAY_OR_SPARSE)
def label_ranking_loss(y_true: Labels, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean share of a row's pairs of a true and a false label where the true one is not ahead."""
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    _require_indicators(truth, scores)
    return sum_or_mean(_by_blocks(_wrong_pairs, truth, scores), weights, mean=True)


@public(y_true=ARRAY_OR_SPARSE)
def label_ranking_average_precision_score(
    y_true: Labels, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean of each row's average precision over its labels. A row with no true label scores 1."""
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    _require_same_shape(truth, scores)
    if truth.shape[1:] != (1,) or read_target(truth).kind != "binary":
        _require_indicators(truth, scores)
    return sum_or_mean(_by_blocks(_precisions, truth, scores), weights, mean=True)


def _discounts(places: int, k: int | None, log_base: float) -> np.ndarray:
    discounts = np.log(log_base) / np.log(np.arange(2, places + 2))
    discounts[k or places :] = 0
    return discounts


def _gains(truth: np.ndarray, scores: np.ndarray, discounts: np.ndarray, ignore_ties: bool) -> np.ndarray:
    def of_block(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if ignore_ties:
            return np.take_along_axis(truth, scores.argsort(axis=1), axis=1) @ discounts[::-1].copy()
        grades, ends_a_tie = _ranked(truth, scores)
        if not ends_a_tie.all():
            ends = np.flatnonzero(ends_a_tie) + 1
            sizes = np.diff(ends, prepend=0)
            means = np.add.reduceat(grades.ravel(), ends - sizes, dtype=np.float64) / sizes
            grades = means.repeat(sizes).reshape(grades.shape)
        return grades @ discounts

    return _by_blocks(of_block, truth, scores)


@public(k=_CUT_OFF)
def dcg_score(
    y_true: Labels,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
) -> float:
    """Return the mean, over the rows, of the sum of the `k` best-scored grades, each divided by log(1 + its rank).

    Tied scores share their places evenly, unless `ignore_ties` says that there are none.
    """
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    _require_grades(truth, scores)
    return sum_or_mean(_gains(truth, scores, _discounts(truth.shape[1], k, log_base), ignore_ties), weights, mean=True)


@public(k=_CUT_OFF)
def ndcg_score(
    y_true: Labels,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
) -> float:
    """Return the mean of each row's `dcg_score` over the best that it could have. A row of zeros scores 0."""
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    if truth.min() < 0:
        raise ValueError("ndcg_score should not be used on negative y_true values.")
    if truth.shape[1:] == (1,):
        raise ValueError("Computing NDCG is only meaningful when there is more than 1 document. Got 1 instead.")
    _require_grades(truth, scores)
    discounts = _discounts(truth.shape[1], k, 2)
    gains, best = _gains(truth, scores, discounts, ignore_ties), np.sort(truth, axis=1) @ discounts[::-1].copy()
    return sum_or_mean(np.divide(gains, best, out=np.zeros(len(best)), where=best > 0), weights, mean=True)
