"""Metrics over many classes, each written as a function of sums over the classes of terms of their counts.

In that form one step computes them for all groups, whatever classes each has, and another differentiates them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcm.formulas import matrix
from fastcm.formulas.catalog import family
from fastcm.formulas.counts import Counts, compute, of_cells, ratio
from fastcm.tasks import Task


class OverClasses(NamedTuple):
    terms: Callable[[Counts], Sequence[np.ndarray]]
    # Takes each term's sum.
    value: Callable[..., np.ndarray]


def _weighted_terms(
    name: str, beta: float | None, weight: Callable[[Counts], np.ndarray], c: Counts
) -> tuple[np.ndarray, np.ndarray]:
    value = compute(name, c, beta)
    return np.where(np.isnan(value), 0, value) * weight(c), weight(c)


def _seen(c: Counts) -> np.ndarray:
    return (np.real(c.tp + c.fp + c.fn) > 0) * 1.0


def _support(c: Counts) -> np.ndarray:
    return c.tp + c.fn


def _mcc(
    covariance: np.ndarray,
    of_labels: np.ndarray,
    of_predictions: np.ndarray,
    by_chance: np.ndarray,
    rows: np.ndarray,
    named: np.ndarray,
) -> np.ndarray:
    """The predictions that name no class vary as one more class would. A tiny share of them is rounding."""
    invalid = (rows - named) * (np.real(rows - named) > 1e-13 * np.real(rows))
    return matrix.mcc_of(covariance, of_labels, of_predictions + invalid * named, by_chance)


def _only(
    averaged: np.ndarray, terms: Callable[[Counts], Sequence[np.ndarray]]
) -> Callable[[Counts], Sequence[np.ndarray]]:
    return terms if averaged.all() else lambda c: [term * averaged for term in terms(c)]


def over_classes(task: Task, beta: float | None, averaged: np.ndarray) -> dict[str, OverClasses]:
    """`averaged` marks the classes that averages run over."""
    found = {}
    if task.exclusive_classes:
        found["accuracy"] = OverClasses(lambda c: (c.tp, _support(c)), ratio)
        with_rows = partial(_weighted_terms, "recall", None, lambda c: (np.real(_support(c)) > 0) * 1.0)
        found["balanced_accuracy"] = OverClasses(with_rows, ratio)
        found["mcc"] = OverClasses(lambda c: (*matrix.spread_terms(c), _support(c), c.tp + c.fp), _mcc)
        found["kappa"] = OverClasses(matrix.spread_terms, matrix.kappa_of)
    else:
        found["hamming_loss"] = OverClasses(lambda c: (c.fp + c.fn, c.total), ratio)
    for metric in family("counts"):
        if metric.averages and not (metric.needs and beta is None):
            name = metric.name
            found[f"{name}_macro"] = OverClasses(_only(averaged, partial(_weighted_terms, name, beta, _seen)), ratio)
            found[f"{name}_micro"] = OverClasses(_only(averaged, tuple), partial(of_cells, name, beta))
            found[f"{name}_weighted"] = OverClasses(
                _only(averaged, partial(_weighted_terms, name, beta, _support)), ratio
            )
    return found
