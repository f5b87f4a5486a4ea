"""Metrics of a confusion matrix with any number of classes, from each class's counts against the rest.

The classes are the last axis of the `Counts`.
"""

from typing import Any

import numpy as np

from fastcm.formulas.counts import Counts, ratio


def spread_terms(c: Counts) -> tuple[Any, Any, Any, Any]:
    """Each class's part of: the covariance of labels and predictions, their variances, the disagreement by chance."""
    tp, fp, fn, tn = c
    return tp * tn - fp * fn, (tp + fn) * (fp + tn), (tp + fp) * (fn + tn), (tp + fn) * (fn + tn)


def mcc_of(covariance: Any, of_labels: Any, of_predictions: Any, _: Any) -> Any:
    return ratio(covariance, np.sqrt(of_labels * of_predictions))


def kappa_of(covariance: Any, _: Any, __: Any, by_chance: Any) -> Any:
    return ratio(covariance, by_chance)


def mcc(c: Counts) -> Any:
    scale = np.ldexp(1.0, -np.frexp((c.tp + c.fn).sum(axis=-1, keepdims=True))[1])
    terms = spread_terms(Counts(*(cell * scale for cell in c)))
    with np.errstate(all="ignore"):
        return np.clip(mcc_of(*(term.sum(axis=-1) for term in terms)), -1, 1)


def mean(values: Any, weights: Any) -> Any:
    """Average over the classes, leaving out those whose value is NaN. With no weight left, the result is NaN."""
    weights = np.where(np.isnan(values), 0.0, weights)
    with np.errstate(all="ignore"):
        return (np.nan_to_num(values) * weights).sum(axis=-1) / weights.sum(axis=-1)
