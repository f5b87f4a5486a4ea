"""Metrics that judge each row by the scores of its classes: the losses, their D² scores and top-k accuracy.

The losses are computed in the scores' own float type, since scikit-learn's results depend on that.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcm.metrics._arrays import Labels, as_array, as_column, as_numbers, as_weights, require_same_length, sum_or_mean
from fastcm.metrics._exceptions import warn, warn_undefined
from fastcm.metrics._parameters import ARRAY, NONE, either, instance, public
from fastcm.metrics._targets import MULTILABEL, SINGLE_LABEL, Target, label_list, read_target
from fastcm.options.labels import Label

_RENAMED: dict[str, Any] = {"y_proba": either(ARRAY, NONE), "y_pred": either(ARRAY, instance(str))}


def require_score_matrix(scores: np.ndarray) -> None:
    if scores.ndim != 2:
        raise ValueError(
            "`y_score` needs to be of shape `(n_samples, n_classes)`, since `y_true` contains multiple classes. "
            f"Got `y_score.shape={scores.shape}`."
        )


def ordered_labels(labels: ArrayLike) -> list[Label]:
    classes = label_list(labels)
    if len(set(classes)) < len(classes):
        raise ValueError("Parameter 'labels' must be unique.")
    if classes != sorted(classes):
        raise ValueError("Parameter 'labels' must be ordered.")
    return classes


def require_labels_cover(truth: Target, classes: Sequence[Label]) -> None:
    if not set(truth.classes) <= set(classes):
        raise ValueError("'y_true' contains labels not in parameter 'labels'.")


def _as_probabilities(y_proba: ArrayLike) -> np.ndarray:
    """Return a matrix with a column for each class, or the vector of the positive class."""
    given = as_array(y_proba)
    probabilities = as_numbers(given.astype(np.float64) if given.dtype.kind in "SU" else given)
    if probabilities.dtype.char not in "efd":
        probabilities = probabilities.astype(np.float64)
    if probabilities.max() > 1:
        raise ValueError(f"y_prob contains values greater than 1: {probabilities.max()}")
    if probabilities.min() < 0:
        raise ValueError(f"y_prob contains values lower than 0: {probabilities.min()}")
    return as_column(probabilities) if probabilities.shape[1:] == (1,) else probabilities


def _classes_of_columns(truth: Target, labels: ArrayLike | None) -> Sequence[Label]:
    if truth.kind == MULTILABEL:
        if labels is not None:
            raise ValueError("labels cannot be given with multilabel input, whose columns are the classes.")
        return range(truth.values.shape[1])
    if truth.kind not in SINGLE_LABEL:
        raise ValueError(f"Unknown label type: {truth.kind}")
    if labels is None:
        if len(truth.classes) == 1:
            raise ValueError(
                f"y_true contains only one label ({truth.classes[0]}). Please provide the list of all expected class "
                "labels explicitly through the labels argument."
            )
        return truth.classes
    given = label_list(labels)
    classes = sorted(set(given))
    if given != classes:
        warn(
            f"Labels passed were {labels}. But this function assumes labels are ordered lexicographically. "
            f"Pass the ordered labels={classes} and ensure that the columns of y_prob correspond to this ordering."
        )
    if strangers := set(truth.classes) - set(classes):
        raise ValueError(f"y_true contains values {strangers} not belonging to the passed labels {labels}.")
    if len(classes) < 2:
        raise ValueError(f"The labels array needs to contain at least two labels, got {np.array(classes)}.")
    return classes


def _true_cells(truth: Target, probabilities: np.ndarray, labels: ArrayLike | None) -> np.ndarray:
    """Mark the probabilities that belong to a true class."""
    classes = _classes_of_columns(truth, labels)
    columns = 2 if probabilities.ndim == 1 else probabilities.shape[1]
    if probabilities.ndim == 2:
        tolerance = np.sqrt(np.finfo(probabilities.dtype).eps) + 1e-8
        if np.abs(probabilities.sum(axis=1) - 1).max() > tolerance:
            warn("The y_prob values do not sum to one. Make sure to pass probabilities.")
    if columns != len(classes):
        raise ValueError(
            f"y_true and y_prob contain different number of classes: {len(classes)} vs {columns}. Please provide the "
            f"true labels explicitly through the labels argument. Classes found in y_true: {np.array(classes)}"
            if labels is None
            else "The number of classes in labels is different from that in y_prob. "
            f"Classes found in labels: {np.array(classes)}"
        )
    if truth.kind == MULTILABEL:
        return truth.values != 0
    if probabilities.ndim == 1:
        return truth.rows_of(classes[1])
    return truth.positions_by_row(classes)[:, None] == np.arange(columns)


def _log(probabilities: np.ndarray) -> np.ndarray:
    tiny = np.finfo(probabilities.dtype).eps
    return np.log(probabilities.clip(tiny, 1 - tiny))


def _under_either_name(y_proba: Any, y_pred: Any) -> Any:
    if isinstance(y_pred, str) and y_pred == "deprecated":
        return y_proba
    if y_proba is not None:
        raise ValueError("Cannot use both `y_pred` and `y_proba`. `y_pred` is deprecated, use `y_proba` instead.")
    warn(
        "`y_pred` was renamed to `y_proba` in version 1.9 and will be removed in 1.11. Use `y_proba` instead.",
        FutureWarning,
    )
    return y_pred


def _read_probabilities(
    y_true: Labels, y_proba: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, Target, np.ndarray | None]:
    probabilities, truth = _as_probabilities(y_proba), read_target(y_true)
    return probabilities, truth, as_weights(sample_weight, probabilities, truth.values, narrowest=probabilities.dtype)


def _log_losses(truth: Target, probabilities: np.ndarray, labels: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's loss, and the true cells."""
    true = _true_cells(truth, probabilities, labels)
    if truth.kind == MULTILABEL:
        matrix = np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities
        return -(_log(matrix) * true).sum(axis=1), true
    return -_log(np.where(true, probabilities, 1 - probabilities) if true.ndim == 1 else probabilities[true]), true


def _squared_errors(
    truth: Target, probabilities: np.ndarray, pos_label: Label | None, labels: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's error, summed over the classes, and the true cells."""
    if probabilities.ndim == 2:
        residuals = (true := _true_cells(truth, probabilities, labels)) - probabilities
        return np.square(residuals, out=residuals).sum(axis=1), true
    positive = truth.rows_of(_brier_positive(truth, pos_label))
    return np.square(positive - probabilities) + np.square(~positive - (1 - probabilities)), positive


@public(**_RENAMED)
def log_loss(
    y_true: Labels,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike = "deprecated",
) -> float:
    """Return the mean, or the sum, of -ln(the true class's probability), clipped by its float type's epsilon.

    `y_proba` has a column for each class, in sorted order, or is the probability of the greater of two labels.
    `y_pred` is its deprecated name.
    """
    probabilities, truth, weights = _read_probabilities(y_true, _under_either_name(y_proba, y_pred), sample_weight)
    return sum_or_mean(_log_losses(truth, probabilities, labels)[0], weights, mean=normalize)


@public()
def brier_score_loss(
    y_true: Labels,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """Return the mean squared error of the probabilities, summed over the classes and, by default, halved for two.

    `y_proba` has a column for each class, in sorted order, or is the probability of `pos_label`.
    """
    probabilities, truth, weights = _read_probabilities(y_true, y_proba, sample_weight)
    errors, _ = _squared_errors(truth, probabilities, pos_label, labels)
    if scale_by_half == "auto":
        scale_by_half = probabilities.shape[1:] in ((), (2,))
    return sum_or_mean(errors, weights, mean=True) / (2 if scale_by_half else 1)


def _brier_positive(truth: Target, pos_label: Label | None) -> Label:
    as_column(truth.values)
    if truth.kind != "binary":
        raise ValueError(
            f"The type of the target inferred from y_true is {truth.kind} "
            "but should be binary according to the shape of y_prob."
        )
    if pos_label is not None:
        return pos_label
    if truth.is_text:
        raise truth.needs_positive()
    return truth.default_positive() or truth.classes[-1]


def _is_too_short(y_true: Labels, y_proba: Any, sample_weight: ArrayLike | None) -> bool:
    if len(y_proba) > 1:
        return False
    require_same_length(*(as_array(each) for each in (y_proba, y_true, sample_weight) if each is not None))
    warn_undefined("D^2 score is not well-defined with less than two samples.")
    return True


def _class_shares(true: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The probabilities of the best model that knows nothing of the rows."""
    columns = [~true, true] if true.ndim == 1 else true.T
    if weights is None:
        return np.array([np.count_nonzero(column) for column in columns]) / len(true)
    weights = weights.astype(np.float64, copy=False)
    return np.array([(weights * column).sum() for column in columns]) / weights.sum()


@public(**_RENAMED)
def d2_log_loss_score(
    y_true: Labels,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike = "deprecated",
) -> float:
    """Return 1 - `log_loss` / the log loss of always giving each class its share of the rows."""
    if _is_too_short(y_true, y_proba := _under_either_name(y_proba, y_pred), sample_weight):
        return nan
    probabilities, truth, weights = _read_probabilities(y_true, y_proba, sample_weight)
    losses, true = _log_losses(truth, probabilities, labels)
    shares, tiny = _class_shares(true, weights), float(np.finfo((losses if weights is None else weights).dtype).eps)
    return float(1 + sum_or_mean(losses, weights, mean=True) / (shares @ np.log(shares.clip(tiny, 1 - tiny))))


@public()
def d2_brier_score(
    y_true: Labels,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """Return 1 - `brier_score_loss` / the Brier score of always giving each class its share of the rows."""
    if _is_too_short(y_true, y_proba, sample_weight):
        return nan
    probabilities, truth, weights = _read_probabilities(y_true, y_proba, sample_weight)
    errors, true = _squared_errors(truth, probabilities, pos_label, labels)
    shares = _class_shares(true, weights)
    return float(1 - sum_or_mean(errors, weights, mean=True) / (shares @ (1 - shares)))


@public()
def hinge_loss(
    y_true: Labels, pred_decision: ArrayLike, *, labels: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean of max(0, 1 - margin), where the margin is the true class's lead over the best other.

    `pred_decision` has a column for each class, in sorted order, or is the margin of the greater of two labels.
    """
    truth, decisions = read_target(y_true), as_numbers(pred_decision)
    as_column(truth.values)
    if truth.kind not in SINGLE_LABEL:
        raise ValueError(f"Unknown label type: {truth.kind}")
    classes = truth.classes if labels is None else sorted(set(label_list(labels)))
    narrow = len(classes) > 2 and decisions.dtype.kind == "f"
    decisions = decisions if narrow else decisions.astype(np.float64, copy=False)
    weights = as_weights(sample_weight, truth.values, decisions, allow_all_zero=True, narrowest=decisions.dtype)
    if len(classes) > 2:
        margins = _leads(truth, decisions, classes, labels is not None)
    else:
        # As in scikit-learn, a lone class is the negative one, and of more than `labels` has, the first is positive.
        positive = truth.rows_of(truth.classes[len(truth.classes) == 2]) & (len(truth.classes) > 1)
        margins = (2 * positive.view(np.int8) - 1) * as_column(decisions)
    return sum_or_mean(np.maximum(1 - margins, 0), weights, mean=True)


def _leads(truth: Target, decisions: np.ndarray, classes: Sequence[Label], are_given: bool) -> np.ndarray:
    if decisions.shape[1:] != (len(classes),):
        if decisions.ndim == 2 and not are_given:
            raise ValueError("Please include all labels in y_true or pass labels as third argument")
        fault = (
            "cannot be 1d arraywith a multiclass target."
            if decisions.ndim == 1
            else "is not consistent with the number of classes. With a multiclass target,"
        )
        raise ValueError(
            f"The shape of pred_decision {fault} pred_decision shape must be (n_samples, n_classes), "
            f"that is {len(decisions), len(classes)}. Got: {decisions.shape}"
        )
    require_labels_cover(truth, classes)
    others, own = decisions.copy(), np.arange(0, decisions.size, len(classes)) + truth.positions_by_row(classes)
    scores = others.take(own)
    others.put(own, -np.inf)
    return scores - others.max(axis=1)


@public()
def top_k_accuracy_score(
    y_true: Labels,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: Any = None,
) -> float:
    """Return the share, or the number, of rows whose class is among the `k` best scored. The later class wins a tie.

    `y_score` has a column for each class, in sorted order, or is the score of the greater of two labels.
    """
    truth, scores = read_target(y_true), as_numbers(y_score)
    as_column(truth.values)
    if truth.kind not in SINGLE_LABEL:
        raise ValueError(f"y type must be 'binary' or 'multiclass', got '{truth.kind}' instead.")
    if truth.kind == "multiclass" or (labels is not None and len(labels) > 2):
        require_score_matrix(scores)
    elif scores.shape[1:] in ((), (1,)):
        scores = as_column(scores)
    else:
        raise ValueError(
            f"`y_true` is binary while y_score is 2d with {scores.shape[1]} classes. "
            "If `y_true` does not contain all the labels, `labels` must be provided."
        )
    weights = as_weights(sample_weight, truth.values, scores, allow_all_zero=True)
    classes = truth.classes if labels is None else ordered_labels(labels)
    columns = 2 if scores.ndim == 1 else scores.shape[1]
    if len(classes) != columns:
        raise ValueError(
            f"Number of {'''classes in 'y_true' ''' if labels is None else 'given labels '}({len(classes)}) "
            f"not equal to the number of classes in 'y_score' ({columns}). `labels` lists the classes of the columns."
        )
    require_labels_cover(truth, classes)
    if k >= columns:
        warn_undefined(
            f"'k' ({k}) greater than or equal to 'n_classes' ({columns}) will result in a perfect score "
            "and is therefore meaningless."
        )
    return sum_or_mean(_classes_ahead(truth, scores, classes) < k, weights, mean=normalize)


def _classes_ahead(truth: Target, scores: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """Count, for each row, the classes that outrank the true one."""
    if scores.ndim == 1:
        threshold = 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0
        return ((scores > threshold) != truth.rows_of(classes[1])).view(np.uint8)
    column = truth.positions_by_row(classes)[:, None]
    own = np.take_along_axis(scores, column, axis=1)
    ahead = scores > own
    tied = scores == own
    if np.count_nonzero(tied) > len(scores):
        ahead |= tied & (np.arange(len(classes)) > column)
    return ahead.sum(axis=1)
