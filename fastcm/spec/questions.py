"""What is asked of a state. None of it changes the scan, so a saved state can answer it later."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from fastcm.errors import InputError
from fastcm.spec.values import number, texts

_FORMS = (
    "precision>=X, recall>=X, fpr<=X, max-f1, max-mcc, max-youden, top=SHARE, cost=FP:FN or threshold=T "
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

    text: str = field(compare=False)
    kind: str
    values: tuple[float, ...] = ()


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
    value = number(name, match[2]) if kind == "threshold" else number(name, match[2], 0, 1)
    if kind == "top" and value == 0:
        raise InputError(f"{name} must be above 0.")
    return PointRule(text, kind, (value,))


@dataclass(frozen=True)
class Questions:
    at: tuple[PointRule, ...] = ()
    beta: float | None = None
    max_fpr: float | None = None
    ci: bool = False
    confidence: float = 0.95


def questions(
    *, at: Any = None, beta: Any = None, max_fpr: Any = None, ci: bool = False, confidence: Any = None
) -> Questions:
    asked = Questions(
        at=tuple(dict.fromkeys(parse_point(text) for text in texts("--at", at))),
        beta=None if beta is None else number("--beta", beta, 0),
        max_fpr=None if max_fpr is None else number("--max-fpr", max_fpr, 0, 1),
        ci=bool(ci),
        confidence=0.95 if confidence is None else number("--confidence", confidence, 0, 1),
    )
    if asked.max_fpr == 0:
        raise InputError("--max-fpr must be above 0.")
    if asked.confidence in (0, 1):
        raise InputError(f"--confidence must lie strictly between 0 and 1, such as 0.95, not {confidence!r}.")
    return asked
