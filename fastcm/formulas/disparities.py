"""How far apart the highest and the lowest of some values lie. A ratio is a gap between logarithms."""

from functools import partial
from math import inf

import numpy as np

from fastcm.formulas.catalog import declare

KINDS = ("gap", "ratio")
EQUALIZED_ODDS, ODDS = "equalized_odds", ("recall", "fpr")

_SAYS_LITTLE = (
    "It shows that slices differ, not why, nor whether that is fair. Small slices push it apart by chance, so use "
    "--min-rows, and --ci in a gate."
)
_declare = partial(declare, family="across slices", needs=("--by",), interval="Newcombe")

_declare(
    "gap",
    formula="gap.METRIC is the highest value less the lowest, among the slices of one --by",
    prefer="To bound how differently groups are treated: gap.selection_rate is the demographic parity difference.",
    misleads=_SAYS_LITTLE,
    range=(0, inf),
    better="lower",
    undefined="fewer than two slices have a value and enough rows",
)
_declare(
    "ratio",
    formula="ratio.METRIC is the lowest value over the highest, among the slices of one --by",
    prefer="As the gap, where the values are small: ratio.selection_rate>=0.8 is the four-fifths rule.",
    misleads=f"{_SAYS_LITTLE} It depends on which outcome counts as positive.",
    undefined="fewer than two slices have a value and enough rows, or a value is negative, or all are 0",
)
_declare(
    EQUALIZED_ODDS,
    formula="gap.equalized_odds is the larger of recall's and fpr's gaps; ratio.equalized_odds the lesser ratio",
    prefer="When groups differ in prevalence, and should meet the same rates of both errors.",
    misleads="It takes the labels as the truth, though they may carry the very bias that you look for.",
    better=None,
    undefined="the gap of recall or of fpr is undefined",
)


def value(kind: str, values: np.ndarray) -> float:
    if len(values) < 2:
        return np.nan
    low, high = float(values.min()), float(values.max())
    return high - low if kind == "gap" else low / high if low >= 0 and high > 0 else np.nan


def widest(kind: str, found: np.ndarray) -> np.ndarray:
    """The greatest gap or the least ratio along the first axis."""
    return (np.fmax if kind == "gap" else np.fmin).reduce(found)


@np.errstate(all="ignore")
def bounds(kind: str, ends: np.ndarray) -> np.ndarray:
    """For values that lie within these ends."""
    low, high = ends
    if kind == "gap":
        return np.array([np.fmax(low.max() - high.min(), 0), high.max() - low.min()])
    return np.array([max(low.min(), 0) / high.max(), np.fmin(high.min() / max(low.max(), 0), 1)])


@np.errstate(all="ignore")
def interval(kind: str, values: np.ndarray, alone: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Newcombe's interval for the difference of two independent values, taken over all pairs.

    The widest gap need cover only the pair that truly lies furthest apart, so it takes intervals that hold `alone`.
    The narrowest would grow by chance with the number of pairs, so it takes those that hold for all pairs `together`.
    """
    if kind == "ratio":
        return np.exp(-interval("gap", *(np.log(np.maximum(each, 0)) for each in (values, alone, together))))[::-1]
    high, low = together[0].argmax(), together[1].argmin()
    least = values[high] - values[low] - np.hypot(values[high] - together[0, high], together[1, low] - values[low])
    up, down = alone[1] - values, values - alone[0]
    highs, lows = _undominated(values, up)[:, None], _undominated(-values, down)
    most = np.where(highs == lows, -inf, values[highs] - values[lows] + np.hypot(up[highs], down[lows])).max()
    # An infinite value has no reach to add up, and then the ends themselves must do.
    return np.array([np.fmax(least, bounds("gap", together)[0]), np.fmin(most, bounds("gap", alone)[1])])


def _undominated(values: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Leave out those that two others pass in both value and reach, so that few pairs are left."""
    order, kept = np.lexsort((-reaches, -values)), []
    for _ in range(2):
        leads = ~(reaches[order] <= np.append(-inf, np.fmax.accumulate(reaches[order]))[:-1])
        kept.append(order[leads])
        order = order[~leads]
    return np.concatenate(kept)
