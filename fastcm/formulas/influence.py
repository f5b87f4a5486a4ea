"""Standard errors of the metrics that come from scores, from each bin's influence on them."""

from typing import Any

import numpy as np

from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.intervals import pairs_of
from fastcm.formulas.probability import entropy

_EPSILON = 2.0**-52
# Chosen by simulation, over prevalences from 1% to 30% and down-sampling up to 50-fold.
_UNSEEN = 0.3
EXCESS = "precision excess"


def placements(run: CumulativeBins) -> tuple[np.ndarray, np.ndarray]:
    """DeLong's: for a negative in each bin, the share of positives above it; for a positive, of negatives below."""
    return (run.tp_above + run.positives / 2) / run.all_positives, 1 - (
        run.fp_above + run.negatives / 2
    ) / run.all_negatives


def precision_influence(run: CumulativeBins, average_precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The derivative of average precision by the weight of a negative in each bin, and of a positive."""
    flagged = run.tp + run.fp
    share = np.where(run.positives > 0, run.positives / flagged, 0)
    precision = np.where(flagged > 0, run.tp / flagged, 0)
    # A row changes the precision at its own threshold and at every lower one.
    lowered, raised = np.cumsum(share * precision, axis=-1), np.cumsum(share * (1 - precision), axis=-1)
    return -lowered / run.all_positives, (precision - average_precision + raised) / run.all_positives


def precision_excess(run: CumulativeBins) -> np.ndarray:
    """How much lower average precision would be with a part of one heavy negative above all rows.

    After down-sampling, the top of the ranking often holds no sampled negative. Its precision then reads 1, with no
    variance to show for it, and intervals that ignore this cover too seldom.
    """
    typical = [
        mass2.sum(axis=-1, keepdims=True) / mass
        for mass2, mass in ((run.negatives2, run.all_negatives), (run.positives2, run.all_positives))
    ]
    unseen, flagged = _UNSEEN * np.maximum(typical[0] - typical[1], 0), run.tp + run.fp
    lost = np.where(run.positives > 0, run.positives * (run.tp / flagged) * (unseen / (flagged + unseen)), 0)
    return lost.sum(axis=-1) / run.all_positives[:, 0]


def roc_error(run: CumulativeBins, area: np.ndarray) -> np.ndarray:
    of_negative, of_positive = placements(run)
    return _stratified(run, of_negative - area, of_positive - area)


def standard_errors(
    run: CumulativeBins, values: dict[str, np.ndarray], max_fpr: float | None, logits: bool
) -> dict[str, Any]:
    """Take each histogram's metrics, and return the standard errors of those that have one, and the `EXCESS`."""
    value = {name: found[:, None] for name, found in values.items()}
    with np.errstate(all="ignore"):
        errors = {"roc_auc": roc_error(run, value["roc_auc"])}
        errors["gini"] = 2 * errors["roc_auc"]
        # With a single positive or negative there is no telling the spread.
        enough = np.where(np.isnan(errors["roc_auc"]), np.nan, 1)
        errors["average_precision"] = enough * np.sqrt(
            _spread(run, *precision_influence(run, value["average_precision"]))
        )
        errors["pr_auc"], errors[EXCESS] = errors["average_precision"], precision_excess(run)
        if max_fpr is not None:
            errors["partial_auc_raw"] = _partial_area_error(run, value["partial_auc_raw"], max_fpr)
            errors["partial_auc"] = errors["partial_auc_raw"] / (2 * max_fpr - max_fpr**2)
        return errors | _probability_errors(run, value, logits)


def _spread(run: CumulativeBins, of_negative: Any, of_positive: Any) -> np.ndarray:
    sides = ((run.negatives2, of_negative), (run.positives2, of_positive))
    return sum(np.where(mass2 > 0, mass2 * influence**2, 0).sum(axis=-1) for mass2, influence in sides)  # type: ignore[return-value]


def _stratified(run: CumulativeBins, of_negative: np.ndarray, of_positive: np.ndarray) -> np.ndarray:
    """The standard error of the sum of two means, one over the negatives and one over the positives."""
    sides = ((run.all_negatives, run.negatives2, of_negative), (run.all_positives, run.positives2, of_positive))
    variances = [
        (mass2 * deviation**2).sum(axis=-1) / pairs_of(total[:, 0], mass2.sum(axis=-1))
        for total, mass2, deviation in sides
    ]
    return np.sqrt(variances[0] + variances[1])


def _partial_area_error(run: CumulativeBins, area: np.ndarray, max_fpr: float) -> np.ndarray:
    start, width = run.fp_above / run.all_negatives, run.negatives / run.all_negatives
    inside = np.where(width > 0, np.clip((max_fpr - start) / width, 0, 1), start < max_fpr)
    gained = run.positives / run.all_positives * inside
    recall_at_limit = gained.sum(axis=-1, keepdims=True)
    of_positive = inside * (max_fpr - start - inside * width / 2)
    missed = inside * (recall_at_limit - run.tp_above / run.all_positives - gained / 2)
    return _stratified(run, max_fpr * recall_at_limit - area - missed, of_positive - area)


def _probability_errors(run: CumulativeBins, value: dict[str, np.ndarray], logits: bool) -> dict[str, np.ndarray]:
    """The rows of a bin are taken to have its middle score."""
    middle = run.low / 2 + run.high / 2
    if logits:
        losses = np.logaddexp(0, middle), np.logaddexp(0, -middle)
        probability = np.exp(-losses[1])
    else:
        probability = middle
        clipped = np.clip(middle, _EPSILON, 1 - _EPSILON)
        losses = -np.log1p(-clipped), -np.log(clipped)
    negatives, positives = run.all_negatives, run.all_positives
    mass = negatives + positives
    pairs = pairs_of(mass[:, 0], (run.negatives2 + run.positives2).sum(axis=-1))

    def error(of_negative: np.ndarray, of_positive: np.ndarray) -> np.ndarray:
        centre = (run.negatives * of_negative + run.positives * of_positive).sum(axis=-1, keepdims=True) / mass
        return np.sqrt(_spread(run, of_negative - centre, of_positive - centre) / pairs)

    entropy_slope = value["normalized_entropy"] * np.log(negatives / positives)
    return {
        "log_loss": error(*losses),
        "brier": error(probability**2, (1 - probability) ** 2),
        "normalized_entropy": error(losses[0], losses[1] - entropy_slope) / entropy(positives, negatives)[:, 0],
        "calibration_ratio": error(probability, probability - value["calibration_ratio"]) * (mass / positives)[:, 0],
        "mean_score": error(probability, probability),
    }
