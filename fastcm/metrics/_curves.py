"""Curves with a point for each threshold, and their areas: of one binary problem, and averaged over several."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcm.formulas import ranking
from fastcm.metrics._arrays import (
    Labels,
    as_array,
    as_column,
    as_numbers,
    as_real_numbers,
    as_weights,
    require_finite,
    require_same_length,
)
from fastcm.metrics._class_scores import ordered_labels, require_labels_cover, require_score_matrix
from fastcm.metrics._exceptions import warn, warn_undefined
from fastcm.metrics._parameters import AVERAGES, LABEL, NONE, either, public, word
from fastcm.metrics._ranks import Steps, placements, steps
from fastcm.metrics._targets import MULTILABEL, Target, positions, read_target, require_known_positive
from fastcm.options.labels import Label

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]
_NO_POSITIVE_CLASS = "No positive class found in y_true, recall is set to one for all thresholds."
_AVERAGE = either(word(*AVERAGES), NONE)
Area = Callable[[Target, np.ndarray, np.ndarray | None], float]


def _warn_of_empty_sides(negatives: float, positives: float) -> None:
    for side, mass, rate in ("negative", negatives, "false"), ("positive", positives, "true"):
        if mass <= 0:
            warn_undefined(f"No {side} samples in y_true, {rate} positive value should be meaningless")


def _read_steps(truth: Target, y_score: ArrayLike, pos_label: Label | None, sample_weight: ArrayLike | None) -> Steps:
    if truth.kind != "binary" and (truth.kind != "multiclass" or pos_label is None):
        raise truth.unsupported()
    scores = as_column(as_real_numbers(y_score))
    weights = as_weights(sample_weight, truth.values, scores)
    return steps(truth.positive_rows(pos_label), scores, weights)


@public(once_positional=True)
def confusion_matrix_at_thresholds(
    y_true: Labels, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> tuple[np.ndarray, ...]:
    """Return TN, FP, FN and TP of `score >= threshold` for each distinct score, and those scores, descending."""
    thresholds, fp, tp = _read_steps(read_target(y_true), y_score, pos_label, sample_weight)
    return fp[-1] - fp, fp, tp[-1] - tp, tp, thresholds


@public()
def metric_at_thresholds(
    y_true: Labels,
    y_score: ArrayLike,
    metric_func: Callable[..., Any],
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: dict[str, object] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `metric_func(y_true, score >= threshold)` for each distinct score, and those scores, descending.

    The function gets the rows in that order, without those of weight 0, and the predictions as 0 and 1.
    """
    labels, scores = as_column(as_array(y_true)), as_column(as_real_numbers(y_score))
    require_finite(labels, "")
    weights = as_weights(sample_weight, labels, scores)
    # Reversed before and after, so that ties keep their given order.
    order = scores.size - 1 - scores[::-1].argsort(kind="stable")[::-1]
    keywords = dict(metric_params or {})
    if weights is not None:
        order = order[weights[order] != 0]
        keywords["sample_weight"] = weights[order]
    labels, scores, values = labels[order], scores[order], []
    lasts = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    for last in lasts.tolist():
        flagged = np.zeros(scores.size, np.int32)
        flagged[: last + 1] = 1
        values.append(metric_func(labels, flagged, **keywords))
    return np.asarray(values), scores[lasts]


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
    y_true: Labels,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> Curve:
    """Return the false and true positive rates of `score >= threshold`, and the thresholds, descending from infinity.

    `drop_intermediate` leaves out each point that lies half-way between its neighbours.
    """
    points = _read_steps(read_target(y_true), y_score, pos_label, sample_weight)
    if drop_intermediate:
        points = _without_inner(points, _bends(points.fp) | _bends(points.tp))
    thresholds, fp, tp = points.from_infinity()
    _warn_of_empty_sides(fp[-1], tp[-1])
    fpr, tpr = (mass / (mass[-1] if mass[-1] > 0 else np.nan) for mass in (fp, tp))
    return fpr, tpr, thresholds


def _precisions(points: Steps) -> np.ndarray:
    flagged = points.tp + points.fp
    # Negative weights can cancel out. The precision is then 0.
    return np.divide(points.tp, flagged, out=flagged, where=True if flagged.all() else flagged != 0)


def _recalls(points: Steps) -> np.ndarray:
    if points.tp[-1] == 0:
        warn(_NO_POSITIVE_CLASS)
        return np.ones(points.tp.size)
    return points.tp / points.tp[-1]


@public()
def precision_recall_curve(
    y_true: Labels,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> Curve:
    """Return the precision and recall of `score >= threshold`, and the thresholds, ascending.

    A last point, of precision 1 and recall 0, has no threshold. `drop_intermediate` leaves out each point that has the
    recall of both its neighbours.
    """
    points = _read_steps(read_target(y_true), y_score, pos_label, sample_weight)
    if drop_intermediate:
        points = _without_level_points(points)
    return np.append(_precisions(points)[::-1], 1.0), np.append(_recalls(points)[::-1], 0.0), points.thresholds[::-1]


@public()
def det_curve(
    y_true: Labels,
    y_score: ArrayLike,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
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
def auc(x: ArrayLike, y: ArrayLike) -> float:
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


def _roc_area(truth: Target, scores: np.ndarray, weights: np.ndarray | None, max_fpr: float = 1) -> float:
    if len(truth.classes) == 1:
        warn_undefined("Only one class is present in y_true. ROC AUC score is not defined in that case.")
        return nan
    return _roc_area_of_rows(truth.rows_of(truth.classes[1]), scores, weights, max_fpr)


def _roc_area_of_rows(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None, max_fpr: float = 1
) -> float:
    whole = max_fpr == 1
    if whole and weights is None:
        negatives, positives, outranked_twice, _ = placements(positive, scores)
        return (2 * negatives * positives - outranked_twice) / (2 * negatives * positives)
    _, fp, tp = steps(positive, scores, weights).from_infinity()
    negatives, positives = fp[-1], tp[-1]
    if negatives <= 0 and not whole:
        raise ValueError("max_fpr needs negative rows, and their weights sum to zero.")
    if negatives <= 0 or positives <= 0:
        _warn_of_empty_sides(negatives, positives)
        return nan
    if weights is not None and (fp[1:] < fp[:-1]).any():
        raise ValueError("Negative weights make the false positive rate fall, so the ROC curve has no area.")
    fpr = fp / negatives
    if not whole:
        inside = fpr <= max_fpr
        fpr, tp = np.append(fpr[inside], max_fpr), np.append(tp[inside], np.interp(max_fpr, fpr, tp))
    area = (np.diff(fpr) * (tp[1:] + tp[:-1])).sum() / (2 * positives)
    return float(area if whole else ranking.mcclish(area, max_fpr))


def _precision_area(
    truth: Target, scores: np.ndarray, weights: np.ndarray | None, pos_label: Label | None = 1
) -> float:
    positive = truth.rows_of(pos_label)
    if weights is not None:
        points = steps(positive, scores, weights)
        return max(0.0, float((np.diff(_recalls(points), prepend=0.0) * _precisions(points)).sum()))
    _, positives, _, summed = placements(positive, scores)
    if positives == 0:
        warn(_NO_POSITIVE_CLASS)
        return 0.0
    return summed / positives


def _averaged(
    area: Area, marks: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, average: str | None
) -> Any:
    """Take the area of each column of an indicator matrix, of each row, or of all its cells together."""
    if marks.shape != scores.shape:
        raise ValueError(f"y_true and y_score need the same shape, got {marks.shape} and {scores.shape}.")
    if average == "micro":
        cell_weights = None if weights is None else weights.repeat(marks.shape[1])
        return area(read_target(marks.ravel()), scores.ravel(), cell_weights)
    shares = None
    if average == "samples":
        marks, scores, shares, weights = marks.T, scores.T, weights, None
    elif average == "weighted":
        shares = (marks != 0).sum(axis=0) if weights is None else np.einsum("ij,i->j", marks != 0, weights)
        if abs(shares.sum()) <= 1e-8:
            return 0
    areas = np.array([area(read_target(own), scored, weights) for own, scored in zip(marks.T, scores.T, strict=True)])
    if average is None:
        return areas
    # What has no share in the mean does not spoil it by being undefined.
    return float(np.average(areas if shares is None else np.where(shares == 0, 0.0, areas), weights=shares))


def _one_against_rest(truth: Target, classes: Sequence[Label]) -> np.ndarray:
    """Return the indicator matrix, with each column contiguous."""
    return np.array([truth.rows_of(label) for label in classes]).T


def _one_against_one(truth: Target, scores: np.ndarray, weighted: bool) -> float:
    """Average over the pairs of classes that have rows. `scores` has a column for each of those."""
    rows = [np.flatnonzero(truth.rows_of(label)) for label in truth.classes]
    areas, sizes = [], []
    for first, second in combinations(range(len(rows)), 2):
        both = np.concatenate([rows[first], rows[second]])
        in_first = np.arange(both.size) < rows[first].size
        areas.append(
            (_roc_area_of_rows(in_first, scores[both, first]) + _roc_area_of_rows(~in_first, scores[both, second])) / 2
        )
        sizes.append(both.size)
    return float(np.average(areas, weights=sizes if weighted else None))


def _multiclass_columns(truth: Target, scores: np.ndarray, labels: ArrayLike | None) -> Sequence[Label]:
    """Return the class of each column of probabilities."""
    classes = truth.classes if labels is None else ordered_labels(labels)
    if len(classes) != scores.shape[1]:
        raise ValueError(
            "Number of classes in y_true not equal to the number of columns in 'y_score'"
            if labels is None
            else f"Number of given labels, {len(classes)}, not equal to the number of columns in 'y_score', "
            f"{scores.shape[1]}"
        )
    require_labels_cover(truth, classes)
    return classes


def _check_multiclass_call(scores: np.ndarray, multi_class: str, average: str | None, max_fpr: float) -> None:
    if max_fpr != 1:
        raise ValueError(
            "Partial AUC computation not available in multiclass setting, 'max_fpr' must be set to `None`, "
            f"received `max_fpr={max_fpr}` instead"
        )
    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr')")
    require_score_matrix(scores)
    if not np.allclose(1, scores.sum(axis=1)):
        raise ValueError(
            "Target scores need to be probabilities for multiclass roc_auc, i.e. they should sum up to 1.0 over classes"
        )
    if multi_class == "ovo" and average is None:
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'.")
    averages = (*(["micro"] if multi_class == "ovr" else []), "macro", "weighted", None)
    if average not in averages:
        raise ValueError(f"average must be one of {averages} for multiclass problems")


@public(average=_AVERAGE)
def roc_auc_score(
    y_true: Labels,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
) -> Any:
    """Return the chance that a positive row outscores a negative one, a tie counting half.

    Of two labels, the greater is positive. `max_fpr` stops the curve there, and rescales its area so that chance scores
    0.5. Multiclass input needs probabilities, a column for each of `labels`, and `multi_class`: "ovr" sets each class
    against the rest, and "ovo" against each other class. `average` combines classes or labels; None lists them.
    """
    truth, scores, max_fpr = read_target(y_true), as_numbers(y_score), max_fpr or 1
    if truth.kind == "binary" and scores.shape[1:] <= (2,):
        if len(truth.classes) == 1:
            return _roc_area(truth, scores, None)
        return _roc_area(truth, as_column(scores), as_weights(sample_weight, truth.values, scores), max_fpr)
    if truth.kind == MULTILABEL:
        weights = as_weights(sample_weight, truth.values, scores)
        return _averaged(partial(_roc_area, max_fpr=max_fpr), truth.values, scores, weights, average)
    if truth.kind not in ("binary", "multiclass"):
        raise truth.unsupported()
    _check_multiclass_call(scores, multi_class, average, max_fpr)
    classes = _multiclass_columns(truth, scores, labels)
    if multi_class == "ovo" and sample_weight is not None:
        raise ValueError(
            "sample_weight is not supported for multiclass one-vs-one ROC AUC, "
            "'sample_weight' must be None in this case."
        )
    weights = as_weights(sample_weight, truth.values, scores)
    if multi_class == "ovo":
        return _one_against_one(truth, scores[:, positions(truth.classes, classes)], average == "weighted")
    areas = _averaged(_roc_area, _one_against_rest(truth, classes), scores, weights, average)
    return areas if average is None else float(areas)


@public(average=_AVERAGE, pos_label=LABEL)
def average_precision_score(
    y_true: Labels,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Label | None = 1,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Return the mean, over the positive rows, of the precision with that row's score as the threshold.

    Multiclass and multilabel input has a column of scores for each class. `average` combines them; None lists them.
    """
    truth, scores = read_target(y_true), as_numbers(y_score)
    weights = as_weights(sample_weight, truth.values, scores)
    if truth.kind == "binary":
        require_known_positive(pos_label, truth.classes)
        return _precision_area(truth, as_column(scores), weights, pos_label)
    if truth.kind not in (MULTILABEL, "multiclass"):
        raise truth.unsupported()
    if pos_label != 1:
        raise ValueError(
            f"Parameter pos_label is fixed to 1 for {truth.kind} y_true. Do not set pos_label or set pos_label to 1."
        )
    if truth.kind == MULTILABEL:
        return _averaged(_precision_area, truth.values, scores, weights, average)
    require_score_matrix(scores)
    return _averaged(_precision_area, _one_against_rest(truth, truth.classes), scores, weights, average)
