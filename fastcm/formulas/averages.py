"""Metrics over many classes, each written as a function of sums over the classes of terms of their counts.

In that form one step computes them for all groups, whatever classes each has, and another differentiates them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcm.formulas.catalog import family
from fastcm.formulas.counts import Counts, compute, of_cells, ratio
from fastcm.tasks import Task


class OverClasses(NamedTuple):
    terms: Callable[[Counts], Sequence[np.ndarray]]
    # Takes each term's sum.
    value: Callable[..., np.ndarray]


def spread_terms(c: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's part of the covariance of labels and predictions, and of the variance of each."""
    tp, fp, fn, tn = c
    return tp * tn - fp * fn, (tp + fn) * (fp + tn), (tp + fp) * (fn + tn)


def _mcc(
    covariance: np.ndarray, of_labels: np.ndarray, of_predictions: np.ndarray, rows: np.ndarray, named: np.ndarray
) -> np.ndarray:
    """The predictions that name no class vary as one more class would. A tiny share of them is rounding."""
    invalid = (rows - named) * (np.real(rows - named) > 1e-13 * np.real(rows))
    return ratio(covariance, np.sqrt(of_labels * (of_predictions + invalid * named)))


def _kappa_terms(c: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Each class's part of the covariance, and of the disagreement by chance."""
    return c.tp * c.tn - c.fp * c.fn, _support(c) * (c.fn + c.tn)


def _seen(c: Counts) -> np.ndarray:
    return np.real(c.tp + c.fp + c.fn) > 0


def _support(c: Counts) -> np.ndarray:
    return c.tp + c.fn


def _mean(
    name: str, beta: float | None, weight: Callable[[Counts], np.ndarray], averaged: np.ndarray | float
) -> OverClasses:
    def terms(c: Counts) -> tuple[np.ndarray, np.ndarray]:
        value, weights = compute(name, c, beta), weight(c) * averaged
        return np.where(np.isnan(value), 0, value) * weights, weights

    return OverClasses(terms, ratio)


def over_classes(task: Task, beta: float | None, averaged: np.ndarray) -> dict[str, OverClasses]:
    """`averaged` marks the classes that averages run over."""

    def counted(c: Counts) -> list[np.ndarray]:
        return [cell * averaged for cell in c]

    found = {}
    if task.exclusive_classes:
        found["accuracy"] = OverClasses(lambda c: (c.tp, _support(c)), ratio)
        found["balanced_accuracy"] = _mean("recall", None, lambda c: np.real(_support(c)) > 0, 1.0)
        found["mcc"] = OverClasses(lambda c: (*spread_terms(c), _support(c), c.tp + c.fp), _mcc)
        found["kappa"] = OverClasses(_kappa_terms, ratio)
    else:
        found["hamming_loss"] = OverClasses(lambda c: (c.fp + c.fn, c.total), ratio)
    for metric in family("counts"):
        if metric.averages and not (metric.needs and beta is None):
            name = metric.name
            found[f"{name}_macro"] = _mean(name, beta, _seen, averaged)
            found[f"{name}_micro"] = OverClasses(tuple if averaged.all() else counted, partial(of_cells, name, beta))
            found[f"{name}_weighted"] = _mean(name, beta, _support, averaged)
    return found
