"""The table of precision, recall and F1 for each class."""

from typing import Any

import numpy as np

from fastcm.metrics._arrays import as_weights
from fastcm.metrics._exceptions import warn
from fastcm.metrics._outcomes import Indicators, Pairs, read_outcomes
from fastcm.metrics._parameters import public
from fastcm.metrics._per_class import PRECISION_RECALL_F, Scorer
from fastcm.metrics._targets import label_list, positions, read_target

_COLUMNS = ("precision", "recall", "f1-score", "support")
Row = tuple[Any, ...]


@public(sparse=True)
def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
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
    if sample_weight is not None and not output_dict and isinstance(outcomes, Pairs):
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


def _weights_in_row_order(y_true: Any, sample_weight: Any, labels: list[Any], fallback: np.ndarray) -> np.ndarray:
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
