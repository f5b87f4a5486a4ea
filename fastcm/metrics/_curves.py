"""Curves with a point for each threshold, and the area under any curve."""

from typing import Any

import numpy as np

from fastcm.metrics._arrays import as_column, as_real_numbers, as_weights, require_same_length
from fastcm.metrics._exceptions import warn, warn_undefined
from fastcm.metrics._parameters import public
from fastcm.metrics._ranks import Steps, steps
from fastcm.metrics._targets import Target, read_target

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]
NO_POSITIVE_CLASS = "No positive class found in y_true, recall is set to one for all thresholds."


def warn_of_empty_sides(negatives: float, positives: float) -> None:
    for side, mass, rate in ("negative", negatives, "false"), ("positive", positives, "true"):
        if mass <= 0:
            warn_undefined(f"No {side} samples in y_true, {rate} positive value should be meaningless")


def _read_steps(truth: Target, y_score: Any, pos_label: Any, sample_weight: Any) -> Steps:
    if truth.kind != "binary" and (truth.kind != "multiclass" or pos_label is None):
        raise truth.unsupported()
    scores = as_column(as_real_numbers(y_score))
    weights = as_weights(sample_weight, truth.values, scores)
    return steps(truth.positive_rows(pos_label), scores, weights)


def _without_inner(points: Steps, matters: np.ndarray) -> Steps:
    """Keep the two end points, and those between them that matter."""
    return points if matters.all() else points.kept(np.flatnonzero(np.concatenate([[True], matters, [True]])))


def _without_level_points(points: Steps) -> Steps:
    rises = points.tp[1:] != points.tp[:-1]
    return _without_inner(points, rises[1:] | rises[:-1])


def _bends(totals: np.ndarray) -> np.ndarray:
    gains = totals[1:] - totals[:-1]
    return gains[1:] != gains[:-1]


@public()
def roc_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = True
) -> Curve:
    """Return the false and true positive rates of `score >= threshold`, and the thresholds, descending from infinity.

    `drop_intermediate` leaves out each point that lies half-way between its neighbours.
    """
    points = _read_steps(read_target(y_true), y_score, pos_label, sample_weight)
    if drop_intermediate:
        points = _without_inner(points, _bends(points.fp) | _bends(points.tp))
    thresholds, fp, tp = points.from_infinity()
    warn_of_empty_sides(fp[-1], tp[-1])
    fpr, tpr = (mass / (mass[-1] if mass[-1] > 0 else np.nan) for mass in (fp, tp))
    return fpr, tpr, thresholds


def precisions(points: Steps) -> np.ndarray:
    flagged = points.tp + points.fp
    # Negative weights can cancel out. The precision is then 0.
    return np.divide(points.tp, flagged, out=flagged, where=True if flagged.all() else flagged != 0)


def recalls(points: Steps) -> np.ndarray:
    if points.tp[-1] == 0:
        warn(NO_POSITIVE_CLASS)
        return np.ones(points.tp.size)
    return points.tp / points.tp[-1]


@public()
def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = False
) -> Curve:
    """Return the precision and recall of `score >= threshold`, and the thresholds, ascending.

    A last point, of precision 1 and recall 0, has no threshold. `drop_intermediate` leaves out each point that has the
    recall of both its neighbours.
    """
    points = _read_steps(read_target(y_true), y_score, pos_label, sample_weight)
    if drop_intermediate:
        points = _without_level_points(points)
    return np.append(precisions(points)[::-1], 1.0), np.append(recalls(points)[::-1], 0.0), points.thresholds[::-1]


@public()
def det_curve(
    y_true: Any, y_score: Any, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = False
) -> Curve:
    """Return the false positive and false negative rates of `score >= threshold`, and the thresholds, ascending.

    The curve runs from the highest threshold with no miss to the lowest with no false alarm. `drop_intermediate`
    leaves out each point that has the false negative rate of both its neighbours.
    """
    truth = read_target(y_true)
    points = _read_steps(truth, y_score, pos_label, sample_weight).from_infinity()
    if len(truth.classes) != 2:
        raise ValueError(
            "Only one class is present in y_true. Detection error tradeoff curve is not defined in that case."
            if len(truth.classes) == 1
            else f"A detection error tradeoff curve needs two classes, and y_true has {len(truth.classes)}."
        )
    if drop_intermediate:
        points = _without_level_points(points)
    negatives, positives = points.fp[-1], points.tp[-1]
    strictest, loosest = points.fp.searchsorted(0, side="right") - 1, points.tp.searchsorted(positives)
    thresholds, fp, tp = (column[strictest : loosest + 1][::-1] for column in points)
    return fp / negatives, (positives - tp) / positives, thresholds


@public()
def auc(x: Any, y: Any) -> float:
    """Return the area under the straight lines that join the points. `x` must not both rise and fall."""
    x, y = (as_column(as_real_numbers(values, finite=False)) for values in (x, y))
    require_same_length(x, y)
    if x.size < 2:
        raise ValueError(f"At least 2 points are needed to compute area under curve, but x.shape = {x.shape[0]}")
    # Differences of unsigned or narrow integers would wrap around.
    left, heights = (values if values.dtype.kind == "f" else values.astype(np.float64) for values in (x, y))
    widths = left[1:] - left[:-1]
    falls = (widths < 0).any()
    if falls and not (widths <= 0).all():
        raise ValueError(f"x is neither increasing nor decreasing : {x}.")
    areas = (heights[1:] + heights[:-1]) * widths
    areas *= 0.5
    area = float(areas.sum(dtype=heights.dtype))
    return -area if falls else area
