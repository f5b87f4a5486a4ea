"""Metrics that score each class against the rest, and then average."""

from collections.abc import Collection
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas import counts as formulas
from fastcm.formulas.counts import Counts
from fastcm.formulas.matrix import mean
from fastcm.metrics._arrays import counts_are_whole
from fastcm.metrics._exceptions import warn, warn_undefined
from fastcm.metrics._outcomes import Indicators, Pairs, read_outcomes
from fastcm.metrics._parameters import ZERO_OR_ONE, either, public, word
from fastcm.metrics._targets import label_list, require_known_positive

PRECISION_RECALL_F = ("precision", "recall", "f-score")
# Each score's formula, and the rows without which it is undefined.
_SCORES = {
    "precision": (formulas.precision, "predicted"),
    "recall": (formulas.recall, "true"),
    "f-score": (formulas.f1, "true nor predicted"),
    "jaccard": (formulas.jaccard, "true or predicted"),
}


class Scorer(NamedTuple):
    """Counts, with the way to average their scores."""

    counts: Counts
    average: str | None
    zero_division: Any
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
        weights = self.support if self.average == "weighted" else self.weights
        if weights is None or weights[~np.isnan(values)].sum() == 0:
            return float(mean(values, 1.0))
        return float(mean(values, weights))

    def _warn(self, name: str, scores: int) -> None:
        scored, counted = ("samples", "labels") if self.average == "samples" else ("labels", "samples")
        where = "due to" if scores == 1 else f"in {scored} with"
        warn_undefined(
            f"{name.capitalize()} is ill-defined and being set to 0.0 {where} no {_SCORES[name][1]} {counted}. "
            "Use `zero_division` parameter to control this behavior."
        )


def _multilabel(outcomes: Pairs | Indicators) -> Indicators:
    if not isinstance(outcomes, Indicators):
        raise ValueError("Samplewise metrics are not available outside of multilabel classification.")
    return outcomes


def _scorer(
    y_true: Any, y_pred: Any, labels: Any, pos_label: Any, average: str | None, sample_weight: Any, zero_division: Any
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
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, labels: Any = None, samplewise: bool = False
) -> np.ndarray:
    """Return [[TN, FP], [FN, TP]] for each class against the rest or, with `samplewise`, for each multilabel row."""
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    chosen = None if labels is None else label_list(labels)
    tp, fp, fn, tn = _multilabel(outcomes).counts_by_row(chosen) if samplewise else outcomes.counts(chosen)
    matrices = np.stack([tn, fp, fn, tp], axis=1).reshape(-1, 2, 2)
    return matrices.astype(np.int64, copy=False) if samplewise and counts_are_whole(sample_weight) else matrices


@public(sparse=True)
def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = PRECISION_RECALL_F,
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> tuple[Any, Any, Any, np.ndarray | None]:
    """Return the precision, recall, F-beta and true rows of each class in `labels` (by default all, sorted).

    With an `average` the scores are floats, and the support is None:

    - "binary": the scores of `pos_label` alone;
    - "micro": the scores of the classes' summed counts;
    - "macro", "weighted": the mean over the classes, plain or by their true rows;
    - "samples": the mean over multilabel rows.

    `zero_division` stands in for 0/0: 0, 1, NaN (which averages leave out), or "warn" for 0 with a warning.
    """
    scorer = _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return (
        scorer.score("precision", warn_for=warn_for),
        scorer.score("recall", warn_for=warn_for),
        scorer.score("f-score", beta, warn_for),
        scorer.support if average is None else None,
    )


@public(sparse=True)
def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return TP / (TP + FP). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("precision")


@public(sparse=True)
def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return TP / (TP + FN). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("recall")


@public(sparse=True)
def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return 2TP / (2TP + FP + FN). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("f-score")


@public(sparse=True)
def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return (1 + β²)TP / ((1 + β²)TP + β²FN + FP). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("f-score", beta)


@public(sparse=True, zero_division=either(ZERO_OR_ONE, word("warn")))
def jaccard_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Return TP / (TP + FP + FN). The options are those of `precision_recall_fscore_support`."""
    return _scorer(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division).score("jaccard")
