"""Ranking metrics and their bounds. docs/bounds.md has the proofs.

A bin whose lowest and highest scores are equal is a true tie. In any other, a mixed bin, the order of the rows is
unknown. `shares` gives each metric's estimate and bounds over a stretch of bins; those of consecutive ones
`fold` together.
"""

from functools import partial
from typing import Any

import numpy as np

from fastcm.formulas.catalog import declare
from fastcm.formulas.counts import ONE_CLASS

# Inexact bounds are widened by more than their own rounding error.
_ROUNDING = 1e-13
# By metric: the estimate, the lower bound and the upper bound, as the rows of an array with a column a histogram.
Bounded = dict[str, np.ndarray]
_declare = partial(declare, family="ranking", undefined=ONE_CLASS)

_declare(
    "roc_auc",
    formula="the area under recall against FPR: the chance that a positive outscores a negative, a tie counting half",
    aliases=("auc", "auroc"),
    prefer="To judge the order of the scores at every threshold, whatever the prevalence.",
    misleads="When positives are rare it can be high while most alarms are false: read the PR curve and average "
    "precision beside it. It says nothing of calibration.",
    averages=("macro", "weighted"),
    interval="Newcombe",
)
_declare(
    "average_precision",
    formula="Σ (recall gained at a threshold) × (precision there): the area under the PR curve, in steps",
    aliases=("ap", "auprc"),
    prefer="When positives are rare and the top of the ranking is what gets acted on.",
    misleads="A model that guesses scores the prevalence, not 0.5, so it cannot compare sets of different prevalence.",
    averages=("macro", "weighted"),
)
_declare(
    "pr_auc",
    formula="the area under precision against recall, by trapezoids",
    prefer="To match a tool that takes auc(recall, precision). Otherwise prefer average precision.",
    misleads="Straight lines between far points flatter a model with few distinct scores: a constant scores over 0.5.",
)
_declare(
    "gini",
    formula="2 × ROC AUC - 1",
    prefer="Where it is the custom, as in credit scoring: guessing scores 0.",
    misleads="It is ROC AUC on another scale, with the same blind spots. It is not the Gini impurity of trees.",
    range=(-1, 1),
    interval="Newcombe",
)
_declare(
    "ks",
    formula="the largest |recall - FPR| over all thresholds",
    prefer="For how far apart the two classes' scores lie, at the threshold that parts them best.",
    misleads="It describes one threshold, which may not be yours, and a reversed model scores as well as the original.",
    interval=None,
)
_declare(
    "eer",
    formula="the FPR where it equals the FNR, on the straight line between two points of the ROC curve",
    aliases=("equal_error_rate",),
    prefer="In speaker and face verification, where it is the custom.",
    misleads="Systems rarely run where both errors are equal: read recall at a low FPR too.",
    better="lower",
    interval=None,
)
_declare(
    "partial_auc",
    formula="the ROC area up to --max-fpr, rescaled (McClish) so that guessing scores 0.5 and a perfect model 1",
    prefer="When only a low false-positive rate is of any use.",
    misleads="It rests on the few negatives that score highest, so it is noisy, and it depends on --max-fpr.",
    needs=("--max-fpr",),
)
_declare(
    "partial_auc_raw",
    formula="the ROC area from an FPR of 0 to --max-fpr",
    prefer="To match a tool that does not rescale the partial area.",
    misleads="It is at most --max-fpr, so a perfect model's figure looks small.",
    needs=("--max-fpr",),
)


def mcclish(area: Any, max_fpr: float) -> Any:
    by_chance = max_fpr**2 / 2
    return (1 + (area - by_chance) / (max_fpr - by_chance)) / 2


def shares(bins: np.ndarray, offsets: np.ndarray, max_fpr: float | None, outside: np.ndarray | None = None) -> Bounded:
    """Take histograms end to end, as `Histograms` has them. NaN where one holds only one class.

    For stretches of histograms, `outside` has a row for each: the negatives and positives above it, then those below.
    """
    # Only here, since the catalog must load without Numba.
    from fastcm.kernels.jit import frozen
    from fastcm.kernels.readout import FIELDS, METRICS, read_ranking

    count = len(offsets) - 1
    outside, found = np.zeros((count, 4)) if outside is None else outside, np.zeros((count, FIELDS))
    read_ranking(frozen(bins.T), frozen(offsets), frozen(outside), float(max_fpr or 0), found)
    by_metric = zip(METRICS, found.T.reshape(-1, 3, count), strict=False)
    return {name: values for name, values in by_metric if max_fpr is not None or name != "partial_auc_raw"}


def fold(name: str, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.maximum(one, other) if name in ("ks", "eer") else one + other


def finish(found: Bounded, max_fpr: float | None) -> Bounded:
    """Add the metrics that follow from others, and keep each estimate within its bounds and its range."""
    done = {}
    for name, (estimate, lower, upper) in found.items():
        slack = (lower != upper) * _ROUNDING
        highest = max_fpr if name == "partial_auc_raw" else 1
        done[name] = np.clip([np.clip(estimate, lower, upper), lower - slack, upper + slack], 0, highest)
    done["gini"] = 2 * done["roc_auc"] - 1
    if max_fpr is not None:
        done["partial_auc"] = np.clip(mcclish(done["partial_auc_raw"], max_fpr), 0, 1)
    return done
