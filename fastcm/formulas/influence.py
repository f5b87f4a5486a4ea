"""Standard errors of the metrics that come from scores, from each bin's influence on them."""

from collections.abc import Mapping

import numpy as np

from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.intervals import pairs_of
from fastcm.formulas.probability import entropy

_EPSILON = 2.0**-52
# Chosen by simulation, over prevalences from 1% to 30% and down-sampling up to 50-fold.
_UNSEEN = 0.3
EXCESS = "precision excess"


def placements(bins: CumulativeBins) -> tuple[np.ndarray, np.ndarray]:
    """DeLong's: for a negative in each bin, the share of positives above it; for a positive, of negatives below."""
    tp, fp = bins.tp_above + bins.positives / 2, bins.fp_above + bins.negatives / 2
    return tp / bins.all_positives, 1 - fp / bins.all_negatives


def precision_influence(bins: CumulativeBins, average_precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The derivative of average precision by the weight of a negative in each bin, and of a positive."""
    flagged = bins.tp + bins.fp
    share = np.where(bins.positives > 0, bins.positives / flagged, 0)
    precision = np.where(flagged > 0, bins.tp / flagged, 0)
    # A row changes the precision at its own threshold and at every lower one.
    lowered, raised = np.cumsum(share * precision, axis=-1), np.cumsum(share * (1 - precision), axis=-1)
    return -lowered / bins.all_positives, (precision - average_precision + raised) / bins.all_positives


@np.errstate(all="ignore")
def precision_excess(bins: CumulativeBins) -> np.ndarray:
    """How much lower average precision would be with a part of one heavy negative above all rows.

    After down-sampling, the top of the ranking often holds no sampled negative. Its precision then reads 1, with no
    variance to show for it, and intervals that ignore this cover too seldom.
    """
    typical = [
        mass2.sum(axis=-1, keepdims=True) / mass
        for mass2, mass in ((bins.negatives2, bins.all_negatives), (bins.positives2, bins.all_positives))
    ]
    unseen, flagged = _UNSEEN * np.maximum(typical[0] - typical[1], 0), bins.tp + bins.fp
    lost = np.where(bins.positives > 0, bins.positives * (bins.tp / flagged) * (unseen / (flagged + unseen)), 0)
    return lost.sum(axis=-1) / bins.all_positives[:, 0]


@np.errstate(all="ignore")
def ranking_errors(
    bins: CumulativeBins, value: Mapping[str, np.ndarray], max_fpr: float | None
) -> dict[str, np.ndarray]:
    """Take each histogram's metrics as columns. Return the standard errors of those that have one, and the `EXCESS`."""
    errors = {"roc_auc": _stratified(bins, *(share - value["roc_auc"] for share in placements(bins)))}
    errors["gini"] = 2 * errors["roc_auc"]
    # With a single positive or negative there is no telling the spread.
    enough = np.where(np.isnan(errors["roc_auc"]), np.nan, 1)
    errors["average_precision"] = enough * np.sqrt(
        _spread(bins, *precision_influence(bins, value["average_precision"]))
    )
    errors["pr_auc"], errors[EXCESS] = errors["average_precision"], precision_excess(bins)
    if max_fpr is not None:
        errors["partial_auc_raw"] = _stratified(bins, *partial_area_influence(bins, value["partial_auc_raw"], max_fpr))
        errors["partial_auc"] = errors["partial_auc_raw"] / (2 * max_fpr - max_fpr**2)
    return errors


def _spread(bins: CumulativeBins, of_negative: np.ndarray, of_positive: np.ndarray) -> np.ndarray:
    sides = ((bins.negatives2, of_negative), (bins.positives2, of_positive))
    return sum(np.where(mass2 > 0, mass2 * influence**2, 0).sum(axis=-1) for mass2, influence in sides)  # type: ignore[return-value]


def _stratified(bins: CumulativeBins, of_negative: np.ndarray, of_positive: np.ndarray) -> np.ndarray:
    """The standard error of the sum of two means, one over the negatives and one over the positives."""
    sides = ((bins.all_negatives, bins.negatives2, of_negative), (bins.all_positives, bins.positives2, of_positive))
    variances = [
        (mass2 * deviation**2).sum(axis=-1) / pairs_of(total[:, 0], mass2.sum(axis=-1))
        for total, mass2, deviation in sides
    ]
    return np.sqrt(variances[0] + variances[1])


def partial_area_influence(bins: CumulativeBins, area: np.ndarray, max_fpr: float) -> tuple[np.ndarray, np.ndarray]:
    """Of a negative in each bin, and of a positive: how far its part in the area lies from the mean."""
    start, width = bins.fp_above / bins.all_negatives, bins.negatives / bins.all_negatives
    inside = np.where(width > 0, np.clip((max_fpr - start) / width, 0, 1), start < max_fpr)
    gained = bins.positives / bins.all_positives * inside
    recall_at_limit = gained.sum(axis=-1, keepdims=True)
    of_positive = inside * (max_fpr - start - inside * width / 2)
    missed = inside * (recall_at_limit - bins.tp_above / bins.all_positives - gained / 2)
    return max_fpr * recall_at_limit - area - missed, of_positive - area


@np.errstate(all="ignore")
def probability_errors(bins: CumulativeBins, value: Mapping[str, np.ndarray], logits: bool) -> dict[str, np.ndarray]:
    """The rows of a bin are taken to have its middle score."""
    middle = bins.low / 2 + bins.high / 2
    if logits:
        losses = np.logaddexp(0, middle), np.logaddexp(0, -middle)
        probability = np.exp(-losses[1])
    else:
        probability = middle
        clipped = np.clip(middle, _EPSILON, 1 - _EPSILON)
        losses = -np.log1p(-clipped), -np.log(clipped)
    negatives, positives = bins.all_negatives, bins.all_positives
    mass = negatives + positives
    pairs = pairs_of(mass[:, 0], (bins.negatives2 + bins.positives2).sum(axis=-1))

    def error(of_negative: np.ndarray, of_positive: np.ndarray) -> np.ndarray:
        centre = (bins.negatives * of_negative + bins.positives * of_positive).sum(axis=-1, keepdims=True) / mass
        return np.sqrt(_spread(bins, of_negative - centre, of_positive - centre) / pairs)

    entropy_slope = value["normalized_entropy"] * np.log(negatives / positives)
    return {
        "log_loss": error(*losses),
        "brier": error(probability**2, (1 - probability) ** 2),
        "normalized_entropy": error(losses[0], losses[1] - entropy_slope) / entropy(positives, negatives)[:, 0],
        "calibration_ratio": error(probability, probability - value["calibration_ratio"]) * (mass / positives)[:, 0],
        "mean_score": error(probability, probability),
    }
