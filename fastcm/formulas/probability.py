"""Metrics that take the scores as probabilities."""

from functools import partial
from math import inf

import numpy as np

from fastcm.formulas.catalog import declare
from fastcm.formulas.counts import ONE_CLASS

_declare = partial(declare, family="probability", better="lower")

_declare(
    "log_loss",
    formula="the mean of -ln(the probability given to the true class), clipped at 2^-52 unless the scores are logits",
    aliases=("cross_entropy", "logloss"),
    prefer="When the probabilities themselves are used: it rewards both ranking and calibration.",
    misleads="A few confident mistakes dominate it, and it is small on imbalanced data whatever the model.",
    range=(0, inf),
)
_declare(
    "brier",
    formula="the mean of (probability - label)²; with three classes or more, summed over them (so up to 2)",
    prefer="As log loss, when no single row should be able to dominate.",
    misleads="With rare positives it is near 0 for any model that gives small probabilities.",
)
_declare(
    "normalized_entropy",
    formula="log loss / the log loss of always giving the prevalence",
    aliases=("ne",),
    prefer="To compare log loss between sets of different prevalence: under 1 beats a constant.",
    misleads="It takes the prevalence from the very rows that it judges, which flatters the constant on small sets.",
    range=(0, inf),
    undefined=ONE_CLASS,
)
_declare(
    "ece",
    formula="Σ over equal-width bins of (share of the rows) × |mean probability - share of positives|; with more "
    "classes, of the top class's probability",
    prefer="To ask whether a probability of 0.8 comes true 80% of the time.",
    misleads="It depends on the bins, noise raises it on small sets, and a constant at the prevalence scores 0.",
    interval=None,
)
_declare(
    "ece_adaptive",
    formula="as ece, over up to --calibration bands of about equal rows",
    prefer="For rare events, whose rows all fall in the first of ece's bins.",
    misleads="Noise raises it, the more so with many bands, and it is small wherever the probabilities are.",
    needs=("--calibration",),
    interval=None,
)
_declare(
    "calibration_ratio",
    formula="Σ probability / Σ label: the expected positives over the observed",
    prefer="To catch an overall bias, as after down-sampling. The ideal is 1.",
    misleads="Errors in opposite directions cancel.",
    range=(0, inf),
    better=None,
    undefined="no row is positive",
)
_declare(
    "mean_score",
    formula="the mean probability",
    prefer="To watch a model before its labels arrive: if it is calibrated, this is the prevalence to expect.",
    misleads="It says nothing of which rows get the high scores.",
    better=None,
    needs_labels=False,
)


@np.errstate(over="ignore")
def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def entropy(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    rare = np.minimum(positives, negatives) / (positives + negatives)
    return -(rare * np.log(rare) + (1 - rare) * np.log1p(-rare))


def calibration_error(residuals: np.ndarray, mass: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(residuals).sum(axis=-1) / mass, 1)


def probability_metrics(
    losses: np.ndarray, residuals: np.ndarray, positives: np.ndarray, negatives: np.ndarray
) -> dict[str, np.ndarray]:
    """Take the sums `losses` and `calibration` of a state, with a row for each binary problem."""
    mass = positives + negatives
    loss, squared_error, expected = losses.T
    with np.errstate(all="ignore"):
        log_loss = np.maximum(loss / mass, 0)
        return {
            "log_loss": log_loss,
            "brier": np.minimum(squared_error / mass, 1),
            "normalized_entropy": log_loss / entropy(positives, negatives),
            "ece": calibration_error(residuals, mass),
            "calibration_ratio": np.where(positives > 0, expected / positives, np.nan),
            "mean_score": np.clip(expected / mass, 0, 1),
        }
