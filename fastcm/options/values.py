"""Parsers of options. Each takes the option's flag, for messages, and what Python or the command line may pass."""

import codecs
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from fastcm.errors import InputError, listing
from fastcm.options import limits
from fastcm.options.labels import Label, canonical
from fastcm.tasks import TASKS, Task

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"

_SIZE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def written(value: Any) -> Json:
    """Turn a parsed value into JSON that its parser reads back. A task, key or rule goes by its name."""
    if type(value) is tuple:
        return list(map(written, value))
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    return getattr(value, "name", value)


def as_given(flag: str, value: object) -> object:
    return value


def several(value: Any) -> tuple[Any, ...]:
    """Read a repeatable option, which takes a list or one value."""
    if value is None:
        return ()
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(value) if isinstance(value, list | tuple | range) else (value,)


def states(flag: str, value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, Iterator) else several(value)


def one_of(*choices: str) -> Callable[[str, object], str]:
    def parse(flag: str, value: object) -> str:
        if value not in choices:
            raise InputError(f"{flag} must be {' or '.join(choices)}, not {value!r}.")
        return str(value)

    return parse


def comma_separated(value: object) -> tuple[object, ...]:
    return tuple(part.strip() for part in value.split(",")) if isinstance(value, str) else several(value)


def _one(flag: str, values: tuple[Any, ...]) -> Any:
    if len(values) > 1:
        raise InputError(f"{flag} takes one value, not {listing(values)}.")
    return values[0] if values else None


def switch(flag: str, value: object) -> bool:
    # Any text is true to Python, "false" too.
    if isinstance(value, str) and value.lower() not in ("", "true", "yes", "on", "1"):
        raise InputError(f"{flag} must be True or False, not {value!r}.")
    return bool(value)


def texts(flag: str, value: object) -> tuple[str, ...]:
    values = several(value)
    for one in values:
        if not isinstance(one, str):
            raise InputError(f"{flag} takes text, not {type(one).__name__}. To pass arrays, leave the source out.")
    return values


def one_text(flag: str, value: object) -> str | None:
    return _one(flag, texts(flag, value))


def names(flag: str, value: object) -> tuple[str, ...]:
    return texts(flag, comma_separated(value))


def any_names(flag: str, value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for entry in several(value) for name in names(flag, entry)))


def some_names(flag: str, value: object) -> tuple[str, ...]:
    if not (found := any_names(flag, value)) or "" in found:
        raise InputError(f"{flag} takes names with commas between them, not {value!r}.")
    return found


def searched_columns(flag: str, value: object) -> tuple[str, ...]:
    if len(found := any_names(flag, value)) > limits.SEARCHED_COLUMNS:
        raise InputError(f"{flag} takes at most {limits.SEARCHED_COLUMNS} columns, since it looks at every pair.")
    return found


def column_set(flag: str, value: object) -> tuple[str, ...] | None:
    return tuple(sorted(set(names(flag, value)))) or None


def label(flag: str, value: object) -> Label | None:
    return _one(flag, tuple(map(canonical, several(value))))


def labels(flag: str, value: object) -> tuple[Label, ...]:
    return tuple(dict.fromkeys(map(canonical, several(value))))


def classes(flag: str, value: object) -> tuple[Label, ...]:
    given = comma_separated(value)
    found = tuple(map(canonical, given))
    if not found or len(set(found)) < len(found) or "" in found:
        raise InputError(f"The classes must be named, each once, but they are {listing(given)}. Check {flag}.")
    return found


def task(flag: str, value: object) -> Task:
    if not isinstance(value, str) or value not in TASKS:
        raise InputError(f"{flag} must be one of {', '.join(TASKS)}, not {value!r}.")
    return TASKS[value]


def number(flag: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not low <= parsed <= high:
        span = "" if low == -math.inf else f" from {low:g} " + ("up" if high == math.inf else f"to {high:g}")
        raise InputError(f"{flag} must be a number{span}, not {value!r}.")
    return parsed


def whole_number(flag: str, value: object, low: int, high: float = math.inf) -> int:
    parsed = number(flag, value)
    if not (parsed.is_integer() and low <= parsed <= high):
        span = f"from {low:,} " + ("up" if high == math.inf else f"to {high:,}")
        raise InputError(f"{flag} must be a whole number {span}, not {value!r}.")
    return int(parsed)


def between(low: float, high: float = math.inf) -> Callable[[str, object], float]:
    return partial(number, low=low, high=high)


def whole_between(low: int, high: float = math.inf) -> Callable[[str, object], int]:
    return partial(whole_number, low=low, high=high)


def rate(flag: str, value: object) -> float:
    if not (parsed := number(flag, value, 0, 1)):
        raise InputError(f"{flag} must be above 0.")
    return parsed


def level(flag: str, value: object) -> float:
    if (parsed := number(flag, value, 0, 1)) in (0, 1):
        raise InputError(f"{flag} must lie strictly between 0 and 1, such as 0.95, not {value!r}.")
    return parsed


def axis(flag: str, value: object) -> int:
    if not (parsed := whole_number(flag, value, -32, 32)):
        raise InputError(f"{flag} cannot be 0, since that axis counts the samples. Give one image as scores[None].")
    return parsed


def character(**named: str) -> Callable[[str, object], str]:
    def parse(flag: str, value: object) -> str:
        if not isinstance(value, str) or not (value in named or re.fullmatch(r"[\x01-\t\x0e-\x7f]", value)):
            raise InputError(f"{flag} takes one ASCII character, or {' or '.join(named)}, not {value!r}.")
        return named.get(value, value)

    return parse


def ranks(flag: str, value: object) -> tuple[int, ...]:
    return tuple(sorted({whole_number(flag, rank, 1) for rank in several(value)}))


def pins(flag: str, value: object) -> tuple[float, ...]:
    scores = tuple(sorted({number(flag, score) + 0.0 for score in several(value)}))
    if len(scores) > limits.PINS:
        raise InputError(f"At most {limits.PINS} scores can be pinned. For exact values, pass --exact.")
    return scores


def byte_size(flag: str, value: object) -> int:
    """Read a number of bytes, such as 200MB or 1.5GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not match:
        raise InputError(f"{flag} must be a size such as 200MB or 2GB, not {value!r}.")
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** _SIZE_UNITS[match[2] or ""])
    if size < 10**6:
        raise InputError(f"{flag} must be at least 1MB, not {value!r}.")
    return size


def encoding(flag: str, value: Any) -> str:
    try:
        codecs.lookup(value)
    except (LookupError, TypeError):
        raise InputError(f"{flag} {value!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    return str(value)


def address(flag: str, value: object) -> object:
    if isinstance(value, int | float | list | dict):
        raise InputError(f"scheduler takes the address of a Dask scheduler, not {value!r}.")
    return value


def executor(flag: str, value: object) -> object:
    if isinstance(value, type) or not callable(getattr(value, "submit", None)):
        raise InputError(
            f"executor takes a Dask client or a concurrent.futures executor, not a {type(value).__name__}. "
            "A Dask scheduler's address goes in scheduler=."
        )
    return value


def filesystem(flag: str, value: object) -> object:
    if isinstance(value, str | int | float | list | dict):
        raise InputError(f"filesystem takes a pyarrow or fsspec file system, not a {type(value).__name__}.")
    return value
