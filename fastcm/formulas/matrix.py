"""Metrics of a confusion matrix with any number of classes, from each class's counts against the rest.

The classes are the last axis of the `Counts`.
"""

from typing import Any

import numpy as np

from fastcm.formulas.counts import Counts


def _spreads(c: Counts) -> tuple[Any, Any, Any, Any]:
    """Return the covariance of labels and predictions, their two variances, and the disagreement by chance."""
    scale = np.ldexp(1.0, -np.frexp((c.tp + c.fn).sum(axis=-1, keepdims=True))[1])
    tp, fp, fn, tn = (cell * scale for cell in c)
    return (
        (tp * tn - fp * fn).sum(axis=-1),
        ((tp + fn) * (fp + tn)).sum(axis=-1),
        ((tp + fp) * (fn + tn)).sum(axis=-1),
        ((tp + fn) * (fn + tn)).sum(axis=-1),
    )


def mcc(c: Counts) -> Any:
    covariance, of_labels, of_predictions, _ = _spreads(c)
    spread = np.sqrt(of_labels * of_predictions)
    with np.errstate(all="ignore"):
        return np.clip(np.where(spread > 0, covariance / spread, np.nan), -1, 1)


def kappa(c: Counts) -> Any:
    covariance, _, _, by_chance = _spreads(c)
    with np.errstate(all="ignore"):
        return np.clip(np.where(by_chance > 0, covariance / by_chance, np.nan), -1, 1)


def mean(values: Any, weights: Any) -> Any:
    """Average over the classes, leaving out those whose value is NaN. With no weight left, the result is NaN."""
    weights = np.where(np.isnan(values), 0.0, weights)
    with np.errstate(all="ignore"):
        return (np.nan_to_num(values) * weights).sum(axis=-1) / weights.sum(axis=-1)
