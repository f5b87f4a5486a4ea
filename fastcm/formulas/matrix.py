"""Metrics of a confusion matrix with any number of classes, from each class's counts against the rest.

The classes are the last axis of the `Counts`.
"""

import numpy as np

from fastcm.formulas.counts import Counts, ratio


def spread_terms(c: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each class's part of: the covariance of labels and predictions, their variances, the disagreement by chance."""
    tp, fp, fn, tn = c
    return tp * tn - fp * fn, (tp + fn) * (fp + tn), (tp + fp) * (fn + tn), (tp + fn) * (fn + tn)


def mcc_of(covariance: np.ndarray, of_labels: np.ndarray, of_predictions: np.ndarray, _: np.ndarray) -> np.ndarray:
    return ratio(covariance, np.sqrt(of_labels * of_predictions))


def kappa_of(covariance: np.ndarray, _: np.ndarray, __: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
    return ratio(covariance, by_chance)


def mcc(c: Counts) -> np.ndarray:
    scale = np.ldexp(1.0, -np.frexp((c.tp + c.fn).sum(axis=-1, keepdims=True))[1])
    terms = spread_terms(Counts(*(cell * scale for cell in c)))
    with np.errstate(all="ignore"):
        return np.clip(mcc_of(*(term.sum(axis=-1) for term in terms)), -1, 1)


def mean(values: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    """Average over the classes, leaving out those whose value is NaN. With no weight left, the result is NaN."""
    weights = np.where(np.isnan(values), 0.0, weights)
    with np.errstate(all="ignore"):
        return (np.nan_to_num(values) * weights).sum(axis=-1) / weights.sum(axis=-1)
