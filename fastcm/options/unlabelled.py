"""`--no-label`: scores whose labels have not arrived. The scan counts each row as a negative."""

from typing import Any

from fastcm.errors import InputError
from fastcm.options.points import PointRule

# All that can be told without labels, besides the rows and drift.
METRICS = ("selection_rate", "mean_score")
_NEED_LABELS = (
    "pred",
    "ignore_label",
    "flatten",
    "group",
    "top_k",
    "exact",
    "at",
    "beta",
    "max_fpr",
    "gains",
    "amount",
    "worst",
)


def refuse_what_needs_labels(options: Any) -> None:
    if isinstance(options.threshold, PointRule):
        raise InputError(f"--threshold {options.threshold.name} needs labels. With --no-label, pass a number.")
    for name in _NEED_LABELS:
        if vars(options).get(name):
            raise InputError(
                f"--{name.replace('_', '-')} needs labels, and scores of --no-label have none. They give the rows, "
                f"{' and '.join(METRICS)}, and drift."
            )
