"""Checks of single option values. Each takes what Python or the command line may pass."""

import math
import re
from typing import Any

from fastcm.errors import InputError

_SIZE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def several(value: Any) -> tuple[Any, ...]:
    """Read a repeatable option, which takes a list or one value."""
    if value is None:
        return ()
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(value) if isinstance(value, list | tuple | range) else (value,)


def texts(option: str, value: Any) -> tuple[str, ...]:
    values = several(value)
    for one in values:
        if not isinstance(one, str):
            raise InputError(f"{option} takes text, not {type(one).__name__}. To pass arrays, leave the source out.")
    return values


def comma_separated(value: Any) -> tuple[Any, ...]:
    return tuple(part.strip() for part in value.split(",")) if isinstance(value, str) else several(value)


def number(option: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not low <= parsed <= high:
        span = "" if low == -math.inf else f" from {low:g} " + ("up" if high == math.inf else f"to {high:g}")
        raise InputError(f"{option} must be a number{span}, not {value!r}.")
    return parsed


def whole_number(option: str, value: Any, low: int, high: float = math.inf) -> int:
    parsed = number(option, value)
    if not (parsed.is_integer() and low <= parsed <= high):
        span = f"from {low:,} " + ("up" if high == math.inf else f"to {high:,}")
        raise InputError(f"{option} must be a whole number {span}, not {value!r}.")
    return int(parsed)


def check_flag(option: str, value: Any) -> None:
    """Any text is true to Python, "false" too."""
    if isinstance(value, str) and value.lower() not in ("", "true", "yes", "on", "1"):
        raise InputError(f"{option} must be True or False, not {value!r}.")


def byte_size(option: str, value: Any, least: int) -> int:
    """Read a number of bytes, such as 200MB or 1.5GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not match:
        raise InputError(f"{option} must be a size such as 200MB or 2GB, not {value!r}.")
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** _SIZE_UNITS[match[2] or ""])
    if size < least:
        raise InputError(f"{option} must be at least {least // 10**6}MB, not {value!r}.")
    return size
