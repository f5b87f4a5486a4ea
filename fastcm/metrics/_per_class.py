"""Metrics that score each class against the rest and then average, and the report of them."""

from collections.abc import Collection, Sequence
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcm.formulas import counts as formulas
from fastcm.formulas.counts import Counts
from fastcm.metrics._arrays import Labels, as_weights, counts_are_whole
from fastcm.metrics._exceptions import warn, warn_undefined
from fastcm.metrics._outcomes import Indicators, LabelPairs, read_outcomes
from fastcm.metrics._parameters import AVERAGES, NONE, ZERO_OR_ONE, either, public, word
from fastcm.metrics._targets import label_list, positions, read_target, require_known_positive
from fastcm.options.labels import Label

PRECISION_RECALL_F = ("precision", "recall", "f-score")
# Each score's formula, and the rows without which it is undefined.
_SCORES = {
    "precision": (formulas.precision, "predicted"),
    "recall": (formulas.recall, "true"),
    "f-score": (formulas.f1, "true nor predicted"),
    "jaccard": (formulas.jaccard, "true or predicted"),
}
_COLUMNS = ("precision", "recall", "f1-score", "support")
Row = tuple[Any, ...]


class Scorer(NamedTuple):
    """Counts, with the way to average their scores."""

    counts: Counts
    average: str | None
    zero_division: float | str
    # Of the rows, for the average over samples.
    weights: np.ndarray | None = None

    @property
    def support(self) -> np.ndarray:
        return self.counts.tp + self.counts.fn

    def score(self, name: str, beta: float = 1, warn_for: Collection[str] = _SCORES) -> Any:
        counts = self.counts
        if self.average == "micro":
            counts = Counts(*(cell.sum(keepdims=True) for cell in counts))
        # Not through `compute`, which clips: negative weights can take a score out of its range.
        with np.errstate(all="ignore"):
            values = _SCORES[name][0](counts) if beta == 1 else formulas.fbeta(counts, float(beta))
        undefined = np.isnan(values)
        if undefined.any():
            values[undefined] = 0 if self.zero_division == "warn" else self.zero_division
            if self.zero_division == "warn" and name in warn_for and 0 < beta < inf:
                self._warn(name, values.size)
        return values if self.average is None else self._mean(values)

    def _mean(self, values: np.ndarray) -> float:
        if values.size == 1:
            return float(values[0])
        defined, weights = ~np.isnan(values), self.support if self.average == "weighted" else self.weights
        if not defined.any():
            return nan
        if weights is None or weights[defined].sum() == 0:
            return float(values[defined].mean())
        return float(np.average(values[defined], weights=weights[defined]))

    def _warn(self, name: str, scores: int) -> None:
        scored, counted = ("samples", "labels") if self.average == "samples" else ("labels", "samples")
        where = "due to" if scores == 1 else f"in {scored} with"
        warn_undefined(
            f"{name.capitalize()} is ill-defined and being set to 0.0 {where} no {_SCORES[name][1]} {counted}. "
            "Use `zero_division` parameter to control this behavior."
        )


def _multilabel(outcomes: LabelPairs | Indicators) -> Indicators:
    if not isinstance(outcomes, Indicators):
        raise ValueError("Samplewise metrics are not available outside of multilabel classification.")
    return outcomes


def _scorer(
    y_true: Labels,
    y_pred: Labels,
    labels: ArrayLike | None,
    pos_label: Label | None,
    average: str | None,
    sample_weight: ArrayLike | None,
    zero_division: float | str,
) -> Scorer:
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    if average == "binary":
        if outcomes.kind != "binary":
            others = [None, "micro", "macro", "weighted", *(["samples"] if isinstance(outcomes, Indicators) else [])]
            raise ValueError(
                f"Target is {outcomes.kind} but average='binary'. "
                f"Please choose another average setting, one of {others}."
            )
        require_known_positive(pos_label, outcomes.classes)
        if pos_label is None:
            raise TypeError("average='binary' needs a pos_label.")
        return Scorer(outcomes.counts([pos_label]), average, zero_division)
    if pos_label not in (None, 1):
        warn(
            f"Note that pos_label (set to {pos_label!r}) is ignored when average != 'binary' (got {average!r}). "
            "You may use labels=[pos_label] to specify a single positive class."
        )
    chosen = None if labels is None else label_list(labels)
    if average == "samples":
        indicators = _multilabel(outcomes)
        return Scorer(indicators.counts_by_row(chosen), average, zero_division, indicators.weights)
    return Scorer(outcomes.counts(chosen), average, zero_division)


@public(sparse=True)
def multilabel_confusion_matrix(
    y_true: Labels,
    y_pred: Labels,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> np.ndarray:
    """Return [[TN, FP], [FN, TP]] for each class against the rest or, with `samplewise`, for each multilabel row."""
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    chosen = None if labels is None else label_list(labels)
    tp, fp, fn, tn = _multilabel(outcomes).counts_by_row(chosen) if samplewise else outcomes.counts(chosen)
    matrices = np.stack([tn, fp, fn, tp], axis=1).reshape(-1, 2, 2)
    return matrices.astype(np.int64, copy=False) if samplewise and counts_are_whole(sample_weight) else matrices


@public(sparse=True, average=either(word(*AVERAGES, "binary", "warn"), NONE))
def precision_recall_fscore_support(
    y_true: Labels,
    y_pred: Labels,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: str | None = "warn",
    warn_for: Collection[str] = PRECISION_RECALL_F,
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> tuple[Any, Any, Any, np.ndarray | None]:
    """Return the precision, recall, F-beta and true rows of each class in `labels` (by default all, sorted).

    With an `average` the scores are floats, and the support is None:

    - "binary": the scores of `pos_label` alone;
    - "micro": the scores of the classes' summed counts;
    - "macro", "weighted": the mean over the classes, plain or by their true rows;
    - "samples": the mean over multilabel rows.

    Leaving `average` out means None, with a warning that scikit-learn will change that.

    `zero_division` stands in for 0/0: 0, 1, NaN (which averages leave out), or "warn" for 0 with a warning.
    """
    if average == "warn":
        warn("The default value of `average` will change from None to 'binary' in 1.12.", FutureWarning)
        average = None
    scorer = _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return (
        scorer.score("precision", warn_for=warn_for),
        scorer.score("recall", warn_for=warn_for),
        scorer.score("f-score", beta, warn_for),
        scorer.support if average is None else None,
    )


@public(sparse=True)
def precision_score(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return TP / (TP + FP). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("precision")


@public(sparse=True)
def recall_score(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return TP / (TP + FN). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("recall")


@public(sparse=True)
def f1_score(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return 2TP / (2TP + FP + FN). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("f-score")


@public(sparse=True)
def fbeta_score(
    y_true: Labels,
    y_pred: Labels,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return (1 + β²)TP / ((1 + β²)TP + β²FN + FP). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("f-score", beta)


@public(sparse=True, zero_division=either(ZERO_OR_ONE, word("warn")))
def jaccard_score(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return TP / (TP + FP + FN). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("jaccard")


@public(sparse=True)
def classification_report(
    y_true: Labels,
    y_pred: Labels,
    *,
    labels: ArrayLike | None = None,
    target_names: Collection[str] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: float | str = "warn",
) -> Any:
    """Return each class's precision, recall, F1 and support, and their averages, as text or as a dict.

    `target_names` names the classes, in the order of `labels`.
    """
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    chosen = outcomes.classes if labels is None else label_list(labels)
    names = [str(label) for label in chosen] if target_names is None else list(target_names)
    if len(names) != len(chosen):
        mismatch = f"{len(chosen)}, does not match size of target_names, {len(names)}"
        if labels is None:
            raise ValueError(f"Number of classes, {mismatch}. Try specifying the labels parameter")
        warn(f"labels size, {mismatch}")

    counts = outcomes.counts(None if labels is None else chosen)
    by_class = Scorer(counts, None, zero_division)
    supports = by_class.support
    if sample_weight is not None and not output_dict and isinstance(outcomes, LabelPairs):
        supports = counts.tp + (_weights_in_row_order(y_true, sample_weight, chosen, supports) - counts.tp)
    class_rows = list(zip(names, *map(by_class.score, PRECISION_RECALL_F), supports, strict=False))

    scorers = {f"{average} avg": Scorer(counts, average, zero_division) for average in ("micro", "macro", "weighted")}
    if isinstance(outcomes, Indicators):
        scorers["samples avg"] = Scorer(outcomes.counts_by_row(chosen), "samples", zero_division, outcomes.weights)
    support = supports.sum()
    average_rows: list[Row] = [
        (name, *map(scorer.score, PRECISION_RECALL_F), support) for name, scorer in scorers.items()
    ]
    if not isinstance(outcomes, Indicators) and set(chosen) >= set(outcomes.classes):
        # Over all classes, the three micro averages are the accuracy.
        average_rows[0] = ("accuracy", None, None, *average_rows[0][3:])

    if output_dict:
        return {
            name: cells[2] if cells[0] is None else dict(zip(_COLUMNS, map(float, cells), strict=True))
            for name, *cells in class_rows + average_rows
        }
    width = max(digits, *map(len, [*names, *scorers]))
    blocks = [_line("", _COLUMNS, width), _lines(class_rows, width, digits), _lines(average_rows, width, digits)]
    return "\n".join(blocks)


def _weights_in_row_order(
    y_true: Labels, sample_weight: ArrayLike | None, labels: Sequence[Label], fallback: np.ndarray
) -> np.ndarray:
    """Total each label's weight as scikit-learn does: the text shows every digit, rounding included."""
    truth = read_target(y_true)
    totals = np.bincount(truth.codes, as_weights(sample_weight, truth.values))[truth.class_codes]
    at = positions(labels, truth.classes)
    return np.where(at >= 0, totals[at], fallback)


def _lines(rows: list[Row], width: int, digits: int) -> str:
    return "".join(
        _line(name, (*("" if score is None else f"{score:.{digits}f}" for score in scores), support), width)
        for name, *scores, support in rows
    )


def _line(name: str, cells: Row, width: int) -> str:
    return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"
