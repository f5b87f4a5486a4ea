"""Ranking metrics and their bounds. docs/bounds.md has the proofs.

A bin whose lowest and highest scores are equal is a true tie. In any other, a mixed bin, the order of the rows is
unknown. `shares` gives each metric's estimate and bounds over a stretch of bins; those of consecutive ones
`fold` together.
"""

from typing import Any

import numpy as np

from fastcm.formulas.catalog import declare
from fastcm.formulas.counts import ONE_CLASS
from fastcm.formulas.cumulative import CumulativeBins

# Inexact bounds are widened by more than their own rounding error.
_ROUNDING = 1e-13
# By metric: the estimate, the lower bound and the upper bound, as the rows of an array with a column a histogram.
Bounded = dict[str, np.ndarray]

declare(
    "roc_auc",
    "ranking",
    formula="the area under recall against FPR: the chance that a positive outscores a negative, a tie counting half",
    aliases=("auc", "auroc"),
    prefer="To judge the order of the scores at every threshold, whatever the prevalence.",
    misleads="When positives are rare it can be high while most alarms are false: read the PR curve and average "
    "precision beside it. It says nothing of calibration.",
    undefined=ONE_CLASS,
    averages=("macro", "weighted"),
    interval="DeLong",
)
declare(
    "average_precision",
    "ranking",
    formula="Σ (recall gained at a threshold) × (precision there): the area under the PR curve, in steps",
    aliases=("ap",),
    prefer="When positives are rare and the top of the ranking is what gets acted on.",
    misleads="A model that guesses scores the prevalence, not 0.5, so it cannot compare sets of different prevalence.",
    undefined=ONE_CLASS,
    averages=("macro", "weighted"),
)
declare(
    "pr_auc",
    "ranking",
    formula="the area under precision against recall, by trapezoids",
    prefer="To match a tool that takes auc(recall, precision). Otherwise prefer average precision.",
    misleads="Straight lines between far points flatter a model with few distinct scores: a constant scores over 0.5.",
    undefined=ONE_CLASS,
)
declare(
    "gini",
    "ranking",
    formula="2 × ROC AUC - 1",
    prefer="Where it is the custom, as in credit scoring: guessing scores 0.",
    misleads="It is ROC AUC on another scale, with the same blind spots. It is not the Gini impurity of trees.",
    range=(-1, 1),
    undefined=ONE_CLASS,
    interval="DeLong",
)
declare(
    "ks",
    "ranking",
    formula="the largest |recall - FPR| over all thresholds",
    prefer="For how far apart the two classes' scores lie, at the threshold that parts them best.",
    misleads="It describes one threshold, which may not be yours, and a reversed model scores as well as the original.",
    undefined=ONE_CLASS,
    interval=None,
)
declare(
    "partial_auc",
    "ranking",
    formula="the ROC area up to --max-fpr, rescaled (McClish) so that guessing scores 0.5 and a perfect model 1",
    prefer="When only a low false-positive rate is of any use.",
    misleads="It rests on the few negatives that score highest, so it is noisy, and it depends on --max-fpr.",
    undefined=ONE_CLASS,
    needs="max_fpr",
)
declare(
    "partial_auc_raw",
    "ranking",
    formula="the ROC area from an FPR of 0 to --max-fpr",
    prefer="To match a tool that does not rescale the partial area.",
    misleads="It is at most --max-fpr, so a perfect model's figure looks small.",
    undefined=ONE_CLASS,
    needs="max_fpr",
)


def partial_area(negatives: np.ndarray, positives: np.ndarray, max_fpr: float) -> Any:
    """The ROC area up to `max_fpr`, of true ties that ascend along the last axis."""
    zeros = np.zeros(negatives.shape)
    bins = CumulativeBins(np.stack([zeros, zeros, negatives, positives]).reshape(4, -1, negatives.shape[-1]))
    with np.errstate(all="ignore"):
        return _partial_area(bins, 0.0, max_fpr)[0].reshape(negatives.shape[:-1])


def mcclish(area: Any, max_fpr: float) -> Any:
    by_chance = max_fpr**2 / 2
    return (1 + (area - by_chance) / (max_fpr - by_chance)) / 2


def shares(bins: CumulativeBins, max_fpr: float | None) -> Bounded:
    """NaN where a histogram holds only one class."""
    mixed = bins.low != bins.high
    with np.errstate(all="ignore"):
        found = {"roc_auc": _roc_area(bins, mixed), **_precision_areas(bins, mixed), "ks": _separation(bins, mixed)}
        if max_fpr is not None:
            found["partial_auc_raw"] = _partial_area(bins, mixed, max_fpr)
    both = (bins.all_positives[:, 0] > 0) & (bins.all_negatives[:, 0] > 0)
    return {name: np.where(both, values, np.nan) for name, values in found.items()}


def fold(one: Bounded, other: Bounded) -> Bounded:
    return {
        name: np.maximum(values, other[name]) if name == "ks" else values + other[name] for name, values in one.items()
    }


def finish(found: Bounded, max_fpr: float | None) -> Bounded:
    """Add the metrics that follow from others, and keep each estimate within its bounds and its range."""
    done = {}
    for name, (estimate, lower, upper) in found.items():
        slack = np.where(lower != upper, _ROUNDING, 0)
        highest = max_fpr if name == "partial_auc_raw" else 1
        done[name] = np.clip([np.clip(estimate, lower, upper), lower - slack, upper + slack], 0, highest)
    done["gini"] = 2 * done["roc_auc"] - 1
    if max_fpr is not None:
        done["partial_auc"] = np.clip(mcclish(done["partial_auc_raw"], max_fpr), 0, 1)
    return done


def _scaled(bins: CumulativeBins) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's negatives, in a unit that is a power of two and keeps products in range; that unit; and P·N in it."""
    unit = np.ldexp(1.0, -np.frexp(bins.all_negatives)[1])
    return bins.negatives * unit, unit, (bins.all_negatives * unit * bins.all_positives)[:, 0]


def _roc_area(bins: CumulativeBins, mixed: np.ndarray) -> np.ndarray:
    negatives, _, pairs = _scaled(bins)
    within = negatives * bins.positives
    area = (negatives * bins.tp_above).sum(axis=-1) + within.sum(axis=-1) / 2
    doubt = (within * mixed).sum(axis=-1) / 2
    return np.array([area, area - doubt, area + doubt]) / pairs


def _partial_area(bins: CumulativeBins, mixed: Any, max_fpr: float) -> np.ndarray:
    negatives, unit, pairs = _scaled(bins)
    width = np.clip((max_fpr * bins.all_negatives - bins.fp_above) * unit, 0, negatives)
    rising = np.where(width > 0, bins.positives * (width / negatives) / 2, 0)
    heights = (rising, np.where(mixed, 0, rising), np.where(mixed, bins.positives, rising))
    return np.array([(width * (bins.tp_above + height)).sum(axis=-1) for height in heights]) / pairs


def _separation(bins: CumulativeBins, mixed: np.ndarray) -> np.ndarray:
    recall, fpr = bins.tp / bins.all_positives, bins.fp / bins.all_negatives
    reached = np.abs(recall - fpr).max(axis=-1)
    if not mixed.any():
        return np.array([reached] * 3)
    within = np.maximum(recall - bins.fp_above / bins.all_negatives, fpr - bins.tp_above / bins.all_positives)
    return np.array([reached, reached, np.maximum(reached, (within * mixed).max(axis=-1))])


def _precision_areas(bins: CumulativeBins, mixed: np.ndarray) -> Bounded:
    """Only bins with positives add to these areas. a and b are the positives and the negatives above such a bin."""
    count, width = mixed.shape
    at = np.flatnonzero(bins.positives > 0)
    p, n, unsure = bins.positives.take(at), bins.negatives.take(at), mixed.take(at)
    a, b = bins.tp_above.take(at), bins.fp_above.take(at)
    before, mass = a + b, p + n
    at_start, at_end = np.where(before > 0, a / before, 1), (a + p) / (before + mass)
    trapezoid = (at_start + at_end) / 2
    heights = {"average_precision": [at_end] * 3, "pr_auc": [trapezoid] * 3}

    if unsure.any():
        greatest = (a + p) / (before + p)
        least = np.where(before + n > 0, a / (before + n), 1)
        negatives_first = np.where(b + n > 0, 1 - (b + n) / p * _log_ratio(p, before + n), 1)
        evenly = p / mass + np.where(before > 0, (a - before * (p / mass)) / mass * _log_ratio(mass, before), 0)
        # A bin much heavier than both of its neighbours is mostly one tied score.
        masses = np.zeros((count, width + 2))
        np.add(bins.negatives, bins.positives, out=masses[:, 1:-1])
        heavier = np.maximum(masses[:, :-2], masses[:, 2:]).take(at)
        tied = np.maximum(1 - heavier / mass, 0) ** 2
        for name, as_tie, lowest in (("average_precision", at_end, negatives_first), ("pr_auc", trapezoid, least)):
            guesses = (tied * as_tie + (1 - tied) * evenly, lowest, greatest)
            heights[name] = [np.where(unsure, guess, as_tie) for guess in guesses]

    edges = np.searchsorted(at, np.arange(count + 1) * width)
    filled = edges[1:] > edges[:-1]

    def area(height: np.ndarray) -> np.ndarray:
        # Pairwise and bin by bin, so that a histogram's sum is the same in any company.
        sums = np.zeros(count)
        if len(at):
            sums[filled] = np.add.reduceat(p * height, edges[:-1][filled])
        return sums / bins.all_positives[:, 0]

    return {name: np.array([area(height) for height in of_name]) for name, of_name in heights.items()}


def _log_ratio(added: np.ndarray, base: np.ndarray) -> np.ndarray:
    """log((base + added) / base), also where the ratio would overflow."""
    logs = np.log1p(added / base)
    if (huge := np.isinf(logs) & (base > 0)).any():
        logs[huge] = np.log(added[huge]) - np.log(base[huge])
    return logs
