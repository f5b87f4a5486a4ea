"""The confusion matrix, and the metrics that judge hard predictions as a whole."""

from math import inf, nan

import numpy as np
from numpy.typing import ArrayLike

from fastcm.formulas import counts as formulas
from fastcm.formulas.averages import spread_terms
from fastcm.formulas.counts import Counts
from fastcm.metrics._arrays import Labels, as_array, counts_are_whole
from fastcm.metrics._exceptions import warn, warn_undefined
from fastcm.metrics._outcomes import LabelPairs, read_outcomes, read_pairs
from fastcm.metrics._parameters import NAN, NONE, either, instance, public, real, word
from fastcm.metrics._targets import label_list, read_target
from fastcm.options.labels import Label

_NOT_IN_TRUTH = "At least one label specified must be in y_true"


def _chosen_labels(
    pairs: LabelPairs, labels: ArrayLike | None = None, not_in_truth: str = _NOT_IN_TRUTH
) -> list[Label]:
    """Return the classes of the confusion matrix."""
    chosen = pairs.classes if labels is None else label_list(labels)
    if not chosen:
        raise ValueError("'labels' should contain at least one label.")
    if set(chosen).isdisjoint(pairs.true_classes):
        raise ValueError(not_in_truth)
    if len(chosen) == 1:
        warn(
            "A single label was found in 'y_true' and 'y_pred'. For the confusion matrix to have the correct shape, "
            "use the 'labels' parameter to pass all known labels."
        )
    return chosen


def _integer_matrix(y_true: Labels, y_pred: Labels, labels: list[Label], sample_weight: ArrayLike | None) -> np.ndarray:
    """Add up whole weights that are too large for floats to count."""
    # The spare last row and column take the classes that are left out.
    matrix = np.zeros((len(labels) + 1,) * 2, np.int64)
    cells = tuple(read_target(column).positions_by_row(labels) for column in (y_true, y_pred))
    np.add.at(matrix, cells, as_array(sample_weight).astype(np.int64))
    return matrix[:-1, :-1].copy()


def _share(part: float, total: float) -> float:
    if total == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return part / total


@public(normalize=either(word("true", "pred", "all"), NONE))
def confusion_matrix(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> np.ndarray:
    """Count the rows by true class (down) and predicted class (across), in sorted order or that of `labels`.

    `normalize` divides by the total of each "true" class, each "pred" class, or "all" rows.
    """
    pairs = read_pairs(y_true, y_pred, sample_weight)
    chosen = _chosen_labels(pairs, labels)
    matrix = pairs.matrix(chosen)
    if normalize is None and counts_are_whole(sample_weight):
        if np.abs(pairs.mass).sum() < 2**53:
            return matrix.astype(np.int64)
        return _integer_matrix(y_true, y_pred, chosen, sample_weight)
    if normalize is None:
        return matrix
    with np.errstate(all="ignore"):
        return np.nan_to_num(matrix / matrix.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True))


@public(sparse=True)
def accuracy_score(
    y_true: Labels, y_pred: Labels, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """Return the share of rows predicted right (in every label, if multilabel), or their number."""
    right, total = read_outcomes(y_true, y_pred, sample_weight).right_and_total()
    return _share(right, total) if normalize else right


@public(sparse=True)
def zero_one_loss(
    y_true: Labels, y_pred: Labels, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """Return the share of rows predicted wrong (in any label, if multilabel), or their number."""
    right, total = read_outcomes(y_true, y_pred, sample_weight).right_and_total()
    if normalize:
        return 1 - _share(right, total)
    return total - right if sample_weight is None else float(total - right)


@public(sparse=True)
def hamming_loss(y_true: Labels, y_pred: Labels, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the share of single labels that are predicted wrong."""
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    if isinstance(outcomes, LabelPairs):
        right, total = outcomes.right_and_total()
        return _share(total - right, total)
    loss = np.average(outcomes.errors_by_row(), weights=outcomes.weights) / len(outcomes.classes)
    return float(loss) if sample_weight is None else loss


@public()
def balanced_accuracy_score(
    y_true: Labels, y_pred: Labels, *, sample_weight: ArrayLike | None = None, adjusted: bool = False
) -> float:
    """Return the mean recall of the classes that have rows. `adjusted` rescales it so that chance scores 0."""
    pairs = read_pairs(y_true, y_pred, sample_weight)
    with np.errstate(all="ignore"):
        recalls = formulas.recall(pairs.counts(_chosen_labels(pairs)))
    if np.isnan(recalls).any():
        warn("y_pred contains classes not in y_true")
        recalls = recalls[~np.isnan(recalls)]
    if not adjusted:
        return float(recalls.mean())
    chance = 1 / recalls.size
    return float((recalls.mean() - chance) / (1 - chance))


@public()
def matthews_corrcoef(y_true: Labels, y_pred: Labels, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the correlation of labels and predictions, or 0 if either holds only one class."""
    pairs = read_pairs(y_true, y_pred, sample_weight)
    counts = pairs.counts(_chosen_labels(pairs))
    # Decided by counting classes, since a variance of weighted sums may round to just above 0.
    if min(np.count_nonzero(counts.tp + counts.fn), np.count_nonzero(counts.tp + counts.fp)) < 2:
        return 0.0
    # A power of two, so that scaling is exact and products of the cells stay in range.
    scale = np.ldexp(1.0, -np.frexp((counts.tp + counts.fn).sum())[1])
    covariance, of_labels, of_predictions = np.sum(spread_terms(Counts(*np.multiply(counts, scale))), axis=1)
    with np.errstate(all="ignore"):
        return float(np.clip(formulas.ratio(covariance, np.sqrt(of_labels * of_predictions)), -1, 1))


@public(replace_undefined_by=either(real("in the range [-1.0, 1.0]", lambda value: -1 <= value <= 1), NAN))
def cohen_kappa_score(
    y1: Labels,
    y2: Labels,
    *,
    labels: ArrayLike | None = None,
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = nan,
) -> float:
    """Return how far two labellers agree beyond chance, on the rows where both chose among `labels`.

    With `weights` "linear" or "quadratic", a disagreement costs the distance between the two classes, or its square.
    """
    pairs = read_pairs(y1, y2, sample_weight)
    matrix = pairs.matrix(_chosen_labels(pairs, labels, "At least one label in `labels` must be present in `y1`."))
    total = matrix.sum()
    ranks = np.arange(len(matrix), dtype=np.float64)
    distance = np.abs(ranks[:, None] - ranks)
    cost = distance > 0 if weights is None else distance if weights == "linear" else distance**2
    by_chance = matrix.sum(axis=1) @ cost @ matrix.sum(axis=0)
    if total and by_chance:
        return float(1 - (cost * matrix).sum() / (by_chance / total))
    reason = (
        "`y1`, `y2` and `labels` have only one label in common."
        if total
        else "`y2` contains no labels that are present in both `y1` and `labels`."
    )
    warn_undefined(
        f"{reason} `cohen_kappa_score` is undefined and set to the value defined by the `replace_undefined_by` param, "
        f"which is set to {replace_undefined_by}."
    )
    return replace_undefined_by


def _ratio_stand_ins(replace_undefined_by: float | dict[str, float]) -> tuple[float, float]:
    if not isinstance(replace_undefined_by, dict):
        return replace_undefined_by, replace_undefined_by
    for key, lowest, highest in ("LR+", 1, inf), ("LR-", 0, 1):
        value = replace_undefined_by.get(key)
        if not isinstance(value, int | float | np.number) or value < lowest or value > highest:
            raise ValueError(
                "The dictionary passed as `replace_undefined_by` needs to be in the form {'LR+': a, 'LR-': b}, with a "
                f"from 1 to infinity and b from 0 to 1, or NaN; got `{replace_undefined_by}`."
            )
    return replace_undefined_by["LR+"], replace_undefined_by["LR-"]


@public(sparse=True, replace_undefined_by=either(real("among {1.0}", lambda value: value == 1), NAN, instance(dict)))
def class_likelihood_ratios(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | dict[str, float] = nan,
) -> tuple[float, float]:
    """Return LR+ and LR-: the factors by which a positive and a negative prediction multiply the odds.

    `labels` is [negative, positive]. `replace_undefined_by` is one stand-in for both, or {"LR+": ..., "LR-": ...}.
    """
    pairs = read_outcomes(y_true, y_pred, sample_weight)
    if not isinstance(pairs, LabelPairs) or pairs.kind != "binary":
        raise ValueError(
            f"class_likelihood_ratios only supports binary classification problems, got targets of type: {pairs.kind}"
        )
    plus_stand_in, minus_stand_in = _ratio_stand_ins(replace_undefined_by)
    chosen = _chosen_labels(pairs, labels)
    if len(chosen) != 2:
        raise ValueError(f"class_likelihood_ratios needs two classes, got {chosen}. Pass labels=[negative, positive].")
    (tn, fp), (fn, tp) = pairs.matrix(chosen)
    counts = Counts(tp, fp, fn, tn)
    with np.errstate(all="ignore"):
        plus, minus = float(formulas.lr_plus(counts)), float(formulas.lr_minus(counts))
    advice = "set to `np.nan`. Use the `replace_undefined_by` param to control this behavior."
    if tp + fn == 0:
        warn_undefined(
            "No samples of the positive class are present in `y_true`. "
            f"`positive_likelihood_ratio` and `negative_likelihood_ratio` are both {advice}"
        )
    if fp == 0:
        plus = plus_stand_in
        warn_undefined(
            f"`positive_likelihood_ratio` is ill-defined and {advice}"
            if tp
            else f"No samples were predicted for the positive class and `positive_likelihood_ratio` is {advice}"
        )
    if tn == 0:
        minus = minus_stand_in
        warn_undefined(f"`negative_likelihood_ratio` is ill-defined and {advice}")
    return plus, minus
