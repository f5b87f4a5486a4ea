"""Numbers as text. Rounding never turns a value into 0 or 1, and never narrows a range."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

UNDEFINED = "undefined"


def number(value: float) -> str:
    exact = float(value)
    if math.isnan(exact):
        return UNDEFINED
    if _is_extreme(exact):
        return f"{exact:.2e}"
    return f"{exact + 0.0:,.{_decimals(exact)}f}"


def count(value: float) -> str:
    """Write rows, or a total of weights."""
    exact = float(value)
    if exact.is_integer() and abs(exact) < 1e15:
        return f"{int(exact):,}"
    return f"{exact:,.2f}" if 1 <= exact < 1e15 else number(exact)


def signed(text: str) -> str:
    return text if text[0] == "-" or text == UNDEFINED or not text.strip("0.") else f"+{text}"


def in_full(threshold: float) -> str:
    """Write a threshold so that reading it back gives the same float."""
    return repr(float(threshold))


def p_value(value: float) -> str:
    return "<0.0001" if float(value) < 1e-4 else number(value)


def span(ends: Sequence[float], most_decimals: int = 6) -> str:
    """Write bounds or an interval, rounded outward, with more decimals when it is narrow."""
    low, high = map(float, ends)
    decimals = min(_decimals(low), _decimals(high))
    if 0 < high - low < math.inf:
        decimals = max(decimals, min(most_decimals, -math.floor(math.log10(high - low))))
    return f"[{_rounded(low, decimals, ROUND_FLOOR)}, {_rounded(high, decimals, ROUND_CEILING)}]"


def margin(value: float, bounds: Sequence[float]) -> str:
    """Say how far the bounds reach from the value as it is written, or nothing if rounding matters more."""
    exact, ends = float(value), [float(end) for end in bounds]
    decimals = _decimals(exact)
    rounding = abs(exact) / 2000 if _is_extreme(exact) else 10.0**-decimals / 2
    if not any(abs(end - exact) > rounding for end in ends):
        return ""
    shown = float(number(exact).replace(",", ""))
    reach = max(abs(end - shown) for end in ends)
    if _is_extreme(exact):
        return "±" + _rounded(reach, decimals, ROUND_CEILING)
    return f"±{math.ceil(reach * 10**decimals) / 10**decimals:.{decimals}f}"


def rate(per_second: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6)):
        if per_second >= size:
            return f"{per_second / size:.1f}{unit}"
    return f"{per_second:,.0f}"


def _is_extreme(value: float) -> bool:
    return value != 0 and not 1e-4 <= abs(value) < 1e9


def _decimals(value: float) -> int:
    size = abs(value)
    if 0 < size < 0.01:
        return 5 if size >= 0.001 else 6
    if 0 < 1 - size < 1e-4:
        return min(16, -math.floor(math.log10(1 - size)))
    return 4 if size < 100 else 2


def _rounded(value: float, decimals: int, direction: str) -> str:
    if not math.isfinite(value):
        return number(value)
    exact = Decimal(repr(value + 0.0))
    if _is_extreme(value):
        return f"{float(exact.quantize(Decimal(1).scaleb(exact.adjusted() - 1), direction)):.1e}"
    return f"{exact.quantize(Decimal(1).scaleb(-decimals), direction):,f}"
