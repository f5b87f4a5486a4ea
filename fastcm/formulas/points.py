"""Operating points: the threshold that a rule picks among the bins' lowest scores, and its exact counts."""

from collections.abc import Collection
from math import inf

import numpy as np

from fastcm.float_types import rounded
from fastcm.formulas.catalog import declare
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.options.points import PointRule

# The rows of a point: its merit, its threshold, the four cells, and their sums of w². All NaN when out of reach.
MERIT, THRESHOLD, CELLS, SQUARES = 0, 1, slice(2, 6), slice(6, 10)
_MAXIMISED = {"max-f1": "f1", "max-mcc": "mcc", "max-youden": "youden_j"}

declare(
    "lift",
    "operating point",
    formula="precision / prevalence",
    prefer="For a budget that reaches only the top share of the rows (with weights, of the weight): how many "
    "times better than a random pick.",
    misleads="It is at most 1 / prevalence, and it nears 1 as the share grows.",
    range=(0, inf),
    undefined="no row is positive",
    needs="at top=SHARE",
)
declare(
    "cost",
    "operating point",
    formula="FP × its cost + FN × its cost",
    prefer="When you can price both errors: it is what the threshold should minimise.",
    misleads="It grows with the data, and it is only as right as the two prices.",
    range=(0, inf),
    better="lower",
    needs="at cost=FP:FN",
    interval=None,
)


def lift(c: Counts) -> np.ndarray:
    with np.errstate(all="ignore"):
        return compute("precision", c) / compute("prevalence", c)


def cost(c: Counts, rule: PointRule) -> np.ndarray:
    return rule.values[0] * c.fp + rule.values[1] * c.fn


def best_point(rule: PointRule, bins: CumulativeBins, score_types: Collection[str]) -> np.ndarray:
    """Return the point of each histogram, as a column. Ties take the highest threshold."""
    merit = np.where(bins.negatives + bins.positives > 0, _merit(rule, bins, score_types), np.nan)
    best = np.fmax.reduce(merit, axis=-1, keepdims=True)
    chosen = merit.shape[-1] - 1 - (merit >= best - _tolerance(rule, best))[:, ::-1].argmax(axis=-1)
    cells = [cell[np.arange(len(chosen)), chosen] for cell in (bins.low, *bins.counts)]
    point = np.array([best[:, 0], *cells, *(bins.squares_at(chosen) if bins.weighted else cells[1:])])
    return np.where(np.isnan(best[:, 0]), np.nan, point)


def flagging_nothing(rule: PointRule, point: np.ndarray) -> np.ndarray:
    """Return the point of a cost rule above all scores, from any other point of the same rows."""
    nothing = np.zeros_like(point)
    for sums in (CELLS, SQUARES):
        tp, fp, fn, tn = point[sums]
        nothing[sums][2:] = tp + fn, fp + tn
    nothing[MERIT], nothing[THRESHOLD] = -cost(Counts(*nothing[CELLS]), rule), inf
    return nothing


def better_point(rule: PointRule, higher: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Choose between the points of two stretches of bins, one above the other."""
    beaten = np.isnan(higher[MERIT]) | (lower[MERIT] - _tolerance(rule, lower[MERIT]) > higher[MERIT])
    return np.where(beaten, lower, higher)


def _tolerance(rule: PointRule, best: np.ndarray) -> np.ndarray | float:
    """Merits that differ only by rounding are tied."""
    return 1e-15 if rule.kind in _MAXIMISED else 4e-16 * np.abs(best) if rule.kind == "cost" else 0.0


def _merit(rule: PointRule, bins: CumulativeBins, score_types: Collection[str]) -> np.ndarray:
    """Higher is better, and NaN breaks the rule."""
    c = bins.counts
    if rule.kind in _MAXIMISED:
        return compute(_MAXIMISED[rule.kind], c)
    if rule.kind == "cost":
        return -cost(c, rule)
    [target] = rule.values
    if rule.kind == "precision":
        return np.where(compute("precision", c) >= target, c.tp, np.nan)
    if rule.kind == "fpr":
        return np.where(compute("fpr", c) <= target, c.tp, np.nan)
    if rule.kind == "recall":
        return np.where(compute("recall", c) >= target, 0, np.nan)
    if rule.kind == "top" and target > 1:
        # A queue with room for more rows than there are takes them all.
        return np.where((c.tp + c.fp >= target) | (c.fn + c.tn == 0), 0, np.nan)
    if rule.kind == "top":
        with np.errstate(all="ignore"):
            return np.where((c.tp + c.fp) / c.total >= target, 0, np.nan)
    target = -target if rule.negated else target
    return np.where(bins.low >= min(rounded(target, stored) for stored in score_types), -bins.low, np.nan)
