"""Operating points: the threshold that a rule picks among the bins' lowest scores, and its exact counts."""

from collections.abc import Collection
from math import inf

import numpy as np

from fastcm.float_types import rounded
from fastcm.formulas.catalog import declare
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import are_thresholds
from fastcm.options.point_rules import PointRule

# The rows of a point: its merit, its threshold, the four cells, and their sums of w². All NaN when out of reach.
MERIT, THRESHOLD, CELLS, SQUARES = 0, 1, slice(2, 6), slice(6, 10)
MAXIMISED = {"max-f1": "f1", "max-mcc": "mcc", "max-youden": "youden_j"}

declare(
    "lift",
    "operating point",
    formula="precision / prevalence",
    prefer="For a budget that reaches only the top share of the rows (with weights, of the weight): how many "
    "times better than a random pick.",
    misleads="It is at most 1 / prevalence, and it nears 1 as the share grows.",
    range=(0, inf),
    undefined="no row is positive",
    needs=("--at",),
)
declare(
    "cost",
    "operating point",
    formula="FP × its cost + FN × its cost",
    prefer="When you can price both errors: it is what the threshold should minimise.",
    misleads="It grows with the data, and it is only as right as the two prices.",
    better="lower",
    needs=("--at",),
    is_total=True,
)


def lift(c: Counts) -> np.ndarray:
    with np.errstate(all="ignore"):
        return compute("precision", c) / compute("prevalence", c)


def cost(c: Counts, rule: PointRule) -> np.ndarray:
    return rule.values[0] * c.fp + rule.values[1] * c.fn


def best_point(rule: PointRule, bins: CumulativeBins, score_types: Collection[str]) -> np.ndarray:
    """Return the point of each histogram, as a column. Ties take the highest threshold."""
    usable = bins.negatives + bins.positives > 0
    if len(score_types) > 1:
        # What lies below a stretch is not known, so it may be as high as can be.
        unknown = np.where(bins.below[:2].any(axis=0), np.inf, -np.inf)
        high_below = np.where(np.roll(usable, 1, axis=-1), np.roll(bins.high, 1, axis=-1), unknown)
        high_below[:, :1] = unknown
        usable &= are_thresholds(bins.low, high_below, score_types)
    merit = np.where(usable, _merit(rule, bins, bins.counts, score_types), np.nan)
    best = np.fmax.reduce(merit, axis=-1, keepdims=True)
    chosen = merit.shape[-1] - 1 - (merit >= best - _tolerance(rule, best))[:, ::-1].argmax(axis=-1)
    cells = [cell[np.arange(len(chosen)), chosen] for cell in (bins.low, *bins.counts)]
    point = np.array([best[:, 0], *cells, *(bins.squares_at(chosen) if bins.weighted else cells[1:])])
    return np.where(np.isnan(best[:, 0]), np.nan, point)


def reach(rule: PointRule, bins: CumulativeBins, point: np.ndarray, score_types: Collection[str]) -> np.ndarray:
    """Return the least and the most TP, and then FP, of the point that the rule would pick among all scores."""
    c, (tp, fp) = bins.counts, point[CELLS][:2]
    if rule.kind in ("recall", "top"):
        open_bins = bins.low == point[THRESHOLD, :, None]
    elif rule.kind == "threshold":
        targets = [rounded(-rule.values[0] if rule.negated else rule.values[0], stored) for stored in score_types]
        open_bins = (bins.low < max(targets)) & (bins.high >= min(targets))
    else:
        # At best, all of a bin's positives lie above its negatives.
        at_best = _merit(rule, bins, Counts(c.tp, bins.fp_above, c.fn, c.tn + bins.negatives), score_types)
        merit = np.nan_to_num(point[MERIT], nan=-inf)[:, None]
        open_bins = (at_best >= merit - _tolerance(rule, merit)) & (bins.positives > 0)
        # Where nothing is gained, the fewest negatives may be best.
        open_bins |= (bins.tp_above + bins.fp_above == 0) & (merit <= 0) & (rule.kind != "cost")
    open_bins &= bins.low < bins.high
    found = []
    for own, least, most in ((tp, bins.tp_above, bins.tp), (fp, bins.fp_above, bins.fp)):
        found.append(np.fmin(own, np.fmin.reduce(np.where(open_bins, least, np.nan), axis=-1)))
        found.append(np.fmax(own, np.fmax.reduce(np.where(open_bins, most, np.nan), axis=-1)))
    if rule.kind in ("precision", "fpr"):
        found[0] = np.where(np.isnan(tp), found[0], tp)
    return np.array(found)


def queue(rule: PointRule, bins: CumulativeBins, point: np.ndarray) -> np.ndarray:
    """For a queue that takes only as many rows as `top=` says: its size, and its expected, least and most TP.

    Its last places go to rows of one bin, in an order that is not known. The last row marks where that bin is a tie.
    """
    c, [target] = Counts(*point[CELLS]), rule.values
    size = target if target > 1 else target * c.total
    size = np.minimum(size if bins.weighted else np.ceil(size * (1 - 1e-15)), c.tp + c.fp)
    last = (bins.low <= point[THRESHOLD, :, None]) & (bins.high >= point[THRESHOLD, :, None])
    # The rows of that bin that the point flags, and how many too many it has.
    positives, negatives = (
        np.maximum(own - np.where(last, above, inf).min(axis=-1), 0)
        for own, above in ((c.tp, bins.tp_above), (c.fp, bins.fp_above))
    )
    overrun = c.tp + c.fp - size
    with np.errstate(all="ignore"):
        expected = np.nan_to_num(overrun * positives / (positives + negatives))
    lost = expected, np.minimum(overrun, positives), np.maximum(overrun - negatives, 0)
    return np.array([size, *(c.tp - each for each in lost), (last & (bins.low == bins.high)).any(axis=-1)])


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
    return 1e-15 if rule.kind in MAXIMISED else 4e-16 * np.abs(best) if rule.kind == "cost" else 0.0


def _merit(rule: PointRule, bins: CumulativeBins, c: Counts, score_types: Collection[str]) -> np.ndarray:
    """Higher is better, and NaN breaks the rule."""
    if rule.kind in MAXIMISED:
        return compute(MAXIMISED[rule.kind], c)
    if rule.kind == "cost":
        return -cost(c, rule)
    [target] = rule.values
    if rule.kind == "precision":
        return np.where(compute("precision", c) >= target, c.tp, np.nan)
    if rule.kind == "fpr":
        return np.where(compute("fpr", c) <= target, c.tp, np.nan)
    if rule.kind == "recall":
        return np.where(compute("recall", c) >= target, 0, np.nan)
    if rule.kind == "top" and np.all(target > 1):
        # A queue with room for more rows than there are takes them all.
        return np.where((c.tp + c.fp >= target) | (c.fn + c.tn == 0), 0, np.nan)
    if rule.kind == "top":
        with np.errstate(all="ignore"):
            return np.where((c.tp + c.fp) / c.total >= target, 0, np.nan)
    target = -target if rule.negated else target
    return np.where(bins.low >= min(rounded(target, stored) for stored in score_types), -bins.low, np.nan)
