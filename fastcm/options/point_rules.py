"""`--at`: the rules that pick an operating point."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from fastcm.errors import InputError
from fastcm.options.values import number, texts

_FORMS = (
    "precision>=X, recall>=X, fpr<=X, max-f1, max-mcc, max-youden, top=SHARE, top=ROWS, cost=FP:FN or threshold=T "
    "(quote it, since a shell reads > and < as redirections)"
)
_KINDS = {
    "precision>=": "precision",
    "ppv>=": "precision",
    "recall>=": "recall",
    "sensitivity>=": "recall",
    "tpr>=": "recall",
    "fpr<=": "fpr",
    "top=": "top",
    "cost=": "cost",
    "threshold=": "threshold",
}


@dataclass(frozen=True)
class PointRule:
    """A rule that picks a threshold. Two spellings of one rule are equal."""

    # As the user wrote it.
    name: str = field(compare=False)
    kind: str
    values: tuple[float, ...] = ()
    # Whether the bins that it is applied to hold negated scores.
    negated: bool = field(default=False, compare=False)


def parse_point(text: str) -> PointRule:
    compact = "".join(text.split()).lower()
    if compact in ("max-f1", "max-mcc", "max-youden"):
        return PointRule(text, compact)
    match = re.fullmatch(r"([a-z]+[<>]?=)(.+)", compact)
    if not match or match[1] not in _KINDS:
        raise InputError(f"{text!r} is not an operating point. Give {_FORMS}.")
    kind, name = _KINDS[match[1]], f"The value in {text!r}"
    if kind == "cost":
        costs = tuple(number(name, cost, 0) for cost in match[2].split(":"))
        if len(costs) != 2 or not 0 < sum(costs) < math.inf:
            raise InputError(f"{text!r} must give the costs of a false positive and a false negative, as cost=1:5.")
        return PointRule(text, kind, costs)
    value = number(name, match[2], *{"threshold": (), "top": (0,)}.get(kind, (0, 1)))
    if kind == "top" and value == 0:
        raise InputError(f"{name} must be above 0.")
    return PointRule(text, kind, (value,))


def parse_threshold(flag: str, value: Any) -> float | PointRule:
    is_rule = isinstance(value, str) and re.search("[=<>]|max", value.lower())
    return parse_point(value) if is_rule else number(flag, value)


def parse_points(flag: str, value: object) -> tuple[PointRule, ...]:
    return tuple(dict.fromkeys(map(parse_point, texts(flag, value))))
