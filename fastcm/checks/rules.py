"""Gate rules, such as `roc_auc>=0.9`, `recall[fpr<=0.01]>=0.3` and `delta.log_loss<0`."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

from fastcm.errors import InputError
from fastcm.estimates.terms import POINT_OF, Term, parse_term
from fastcm.formulas.catalog import find
from fastcm.options.table import Options
from fastcm.options.values import number

_RULE = re.compile(r"([\w.]+(?:\[.+\])?)(>=|<=|>|<)([^<>=]+)")


class Rule(NamedTuple):
    text: str
    term: Term
    operator: str
    limit: float
    # Whether it judges every slice, and not the whole.
    each: bool
    # Whether the limit is a percentage of the baseline's absolute value.
    relative: bool


def rules_of(options: Options) -> tuple[Rule, ...]:
    return *(_parse(text, False) for text in options.require), *(_parse(text, True) for text in options.require_each)


def _parse(text: str, each: bool) -> Rule:
    if not (match := _RULE.fullmatch("".join(text.split()))):
        raise InputError(
            f"{text!r} is not a rule. Write a metric, one of >=, <=, > and <, and a number, as 'roc_auc>=0.9', "
            "'recall[fpr<=0.01]>=0.3' or 'delta.roc_auc>=-0.005'. Quote it, since a shell reads > as a redirection."
        )
    try:
        term = parse_term(match[1])
    except InputError as error:
        raise InputError(f"In the rule {text!r}: {error}") from None
    operator, limit, delta = match[2], match[3], term.prefix == "delta"
    if term.is_across and each:
        raise InputError(f"The rule {text!r} judges the slices together, so give it to --require.")
    if (kind := POINT_OF.get(term.metric)) and not (term.point and term.point.kind == kind):
        raise InputError(f"The rule {text!r} needs its operating point, as {term.metric}[{kind}=...].")
    value, relative = number(f"The limit in {text!r}", limit.removesuffix("%")), limit.endswith("%") and delta
    if not math.isfinite(value):
        raise InputError(f"The limit in {text!r} must be finite.")
    low, high = _range(term)
    if limit.endswith("%") and not delta:
        if high == math.inf:
            raise InputError(
                f"In the rule {text!r}: {term.metric} is no share, so only the limit of its delta can be in %."
            )
        value = float(Decimal(repr(value)) / 100)
    if not (relative or low <= value <= high):
        span = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        hint = (
            f" For a percentage, write {limit}%." if low <= value / 100 <= high < math.inf and "%" not in limit else ""
        )
        raise InputError(f"In the rule {text!r}: the value is always {span}, so the limit checks nothing.{hint}")
    return Rule(text, term, operator, value, each, relative)


def _range(term: Term) -> tuple[float, float]:
    # Summed over three classes or more, the Brier score goes up to 2.
    low, high = (0, 2) if term.metric == "brier" else find(term.metric).range
    return {"delta": (low - high, high - low), "gap": (0, high - low), "ratio": (0, 1)}.get(term.prefix, (low, high))
