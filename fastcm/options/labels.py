"""Label values: when two are one class, how they sort, and which sets make a binary task."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Literal

from fastcm.errors import listing

Label = bool | int | float | str
# Which labels a binary task takes: a usual pair, any two (`--positive`), or any number (`--task binary` too).
LabelRule = Literal["usual", "two", "any"]
LABEL_RULES: tuple[LabelRule, ...] = ("usual", "two", "any")

# No leading zeros: "007" is a name.
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d{0,30})(?:\.\d*)?|\.\d+|\d\.\d+[eE][+-]?\d{1,2})", re.ASCII)
_TRUTH = {"true": True, "false": False}
TOKEN_LISTS = "If a row lists a class for each token, pass --flatten, and leave the padding out with --ignore-label."


def canonical(value: object) -> Label:
    """Map 1, 1.0 and "1" to one class. Only a fractional number comes back as a float."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        text = value.strip()
        if not _NUMBER.fullmatch(text):
            return _TRUTH.get(text.lower(), value)
        value = Decimal(text)
    if isinstance(value, float | Decimal):
        return int(value) if float(value).is_integer() else float(value)
    return value if isinstance(value, int) else str(value)


def label_order(label: Label) -> tuple[bool, Label, bool]:
    return isinstance(label, str), label, isinstance(label, bool)


def sorted_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Sort, numbers first, and drop repeats. Of 1 and True, 1 stays, whichever came first."""
    return tuple(dict.fromkeys(sorted(labels, key=label_order)))


def is_usual_pair(labels: Collection[Label]) -> bool:
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def binary_fault(labels: Collection[Label], rule: LabelRule) -> str | None:
    """Say why these labels do not make a binary task, if they do not."""
    if rule == "any" or (is_usual_pair(labels) if rule == "usual" else len(labels) <= 2):
        return None
    seen = f"The labels include {listing(sorted_labels(labels))}"
    if len(labels) <= 2:
        return f"{seen}, which are not 0/1, -1/1 or true/false. Name the positive one with --positive."
    return (
        f"{seen}: more than two. For one label against the rest, pass --task binary with --positive; "
        "to leave a label out, --ignore-label; for a multiclass task, one score for each class."
    )
