"""Text read as numbers, vectors and times."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from typing import Any

import numpy as np

from fastcm.options import spellings
from fastcm.sources.batch import BadValue, Column, Role, any_marked, null_column, ragged, shown
from fastcm.sources.columns.times import AmbiguousDate, is_day_first, written_time

# What writers put for a null among numbers or times. Among labels and keys, "NA" may be Namibia.
NULL_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "null", "None", "\\N")
_NULL_VALUES = frozenset(("", "NaN", "#N/A", "<NA>", "\\N"))
_NULL_AMONG_NUMBERS = _NULL_VALUES | spellings.NULL_WORDS
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?|true|false", re.ASCII | re.IGNORECASE)
_UNPADDED = re.compile(r"\d{4}[-/](\d[-/]|\d\d[-/]\d(?!\d)|[a-zA-Z]{3}|.*(?: \d:|[aApP][mM]))")
# As in 18:30 UTC, 18:30 GMT+8 and 18:30+08:00[Asia/Shanghai].
_NAMED_ZONE = re.compile(r" ?(?:GMT|UTC)(?:[+-][\d:]+)?$|\[[\w/+:-]+\]$")
_TRUTH = {"true": 1.0, "false": 0.0}
_COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
# A number with thousands separators, by its decimal mark. In India the higher groups have two digits.
_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9]\d{{0,2}}([{other}'’ \xa0\u202f\u2009])(?:\d{{2,3}}\1)*\d{{3}}(?:[{mark}]\d*)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
# What Python prints for a number or an array of NumPy, PyTorch, TensorFlow or JAX.
_WRAPPED = re.compile(
    r"(?:np|numpy)\.(?:(?:u?int|float)\d+\(([^()]*)\)|str_\(['\"](.*?)['\"]\)|(True|False)_)"
    r"|(?:tensor|tf\.Tensor|[aA]rray)\((\[[^][]*\]|[^(),]*)(?:,\s*\w+=(?:\([^()]*\)|[^(),]*))*\)",
    re.ASCII,
)


@dataclass
class Notation:
    """What a column's text has shown so far of how it is written. None is not known yet."""

    decimal_mark: str | None = None
    day_first: bool | None = None
    has_separators: bool = False
    has_fractions: bool = False


def unwrapped(text: str) -> str:
    """Make 0.4 of np.float32(0.4), and [1, 2] of [tensor(1), tensor(2)]."""
    return _WRAPPED.sub(lambda found: found[found.lastindex or 0], text) if "(" in text or "np." in text else text


def as_number(word: Any, decimal_mark: str = ".") -> float | None:
    """Return None for a null, and raise ValueError for what is no number."""
    if not isinstance(word, str):
        return float(word)
    text = unwrapped(word.strip())
    if text in NULL_WORDS:
        return None
    if "_" in text or (decimal_mark == "," and "." in text):
        raise ValueError(text)
    truth = _TRUTH.get(text.lower())
    return float(text.replace(decimal_mark, ".")) if truth is None else truth


def as_time(word: object, day_first: bool | None = None) -> datetime | None:
    """Read a time on the clock as written."""
    text = word.isoformat() if isinstance(word, date) else word
    if not isinstance(text, str):
        raise ValueError(word)
    text = _NAMED_ZONE.sub("", text.strip())
    if text in NULL_WORDS:
        return None
    if not text[:4].isdigit() or text[4:5] == "." or _UNPADDED.match(text):
        return written_time(text, day_first)
    if text[4:5] == "/":
        text = text.replace("/", "-", 2)
    return datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text).replace(tzinfo=None)


def are_numbers(cells: list[str]) -> bool:
    """Say whether a column holds numbers or true and false, among which NA can only be a null."""
    words = {unwrapped(cell.strip()) for cell in cells} - _NULL_AMONG_NUMBERS
    return bool(words) and all(map(_PLAIN_NUMBER.fullmatch, words))


def cell_value(cell: str, delimiter: str, among_numbers: bool) -> str | None:
    """Clean a label or a key from a CSV file. None is a null."""
    text = unicodedata.normalize("NFC", unwrapped(cell.strip()))
    if delimiter == ";" and _COMMA_NUMBER.fullmatch(text):
        return text.replace(",", ".")
    return None if text in (_NULL_AMONG_NUMBERS if among_numbers else _NULL_VALUES) else text


def decimal_mark_of(words: Iterable[str], delimiter: str) -> str | None:
    """Return the mark that these numbers show, if they show one. 1.234 counts only where nothing else does. So does
    1,234, and only where fields end at semicolons, as they do where commas are decimal."""
    likely = None
    for word in map(str.strip, words):
        if _MAYBE_THOUSANDS.fullmatch(word):
            likely = likely or ("." if "." in word else "," if delimiter == ";" else None)
        elif "." in word or "," in word:
            grouped = [mark for mark, form in _GROUPED.items() if form.fullmatch(word)]
            if grouped or "." in word or _COMMA_NUMBER.fullmatch(word):
                return grouped[0] if grouped else "." if "." in word else ","
    return likely


def _without_separators(words: list[Any], notation: Notation) -> list[Any]:
    """1,234 may be a fraction. It is not if other numbers of its column have separators, or if its column is of
    whole numbers in a file whose decimal mark is known."""
    mark = notation.decimal_mark or "."
    texts = [word.strip() if isinstance(word, str) else "" for word in words]
    notation.has_fractions = notation.has_fractions or any(mark in text for text in texts)
    grouped = {at: found for at, found in enumerate(map(_GROUPED[mark].fullmatch, texts)) if found}
    if not grouped:
        return words
    doubtful = {at for at in grouped if _MAYBE_THOUSANDS.fullmatch(texts[at])}
    notation.has_separators |= len(doubtful) < len(grouped)
    is_whole = notation.decimal_mark and not notation.has_fractions
    plain = list(words)
    for at in grouped.keys() - (() if notation.has_separators or is_whole else doubtful):
        plain[at] = texts[at].replace(grouped[at][1], "")
    return plain


def parsed(column: Column, role: Role, notation: Notation) -> Column:
    """Turn coded text into numbers or times. Only the levels in use need to be valid."""
    assert column.levels is not None
    used = np.zeros(len(column.levels), bool)
    used[column.values if column.missing is None else column.values[~column.missing]] = True
    words = [word if use else "" for word, use in zip(column.levels, used.tolist(), strict=True)]
    first = (unwrapped(word.lstrip()) for word in words[:100] if isinstance(word, str))
    read: Callable[[Any], Any]
    if role == "time":
        notation.day_first = is_day_first(words) if notation.day_first is None else notation.day_first
        read = partial(as_time, day_first=notation.day_first)
    elif column.values.ndim == 1 and any(word[:1] == "[" or (word[:1] == "(" and ", " in word) for word in first):
        read = _as_vector
    else:
        words = _without_separators(words, notation)
        read = partial(as_number, decimal_mark=notation.decimal_mark or ".")
    items: list[Any] = []
    for code, word in enumerate(words):
        try:
            items.append(read(word))
        except AmbiguousDate as error:
            raise BadValue(f"{shown(word)} {error}", first_row(column, code)) from None
        except (TypeError, ValueError, OverflowError):
            raise BadValue(_not_a(role, word), first_row(column, code)) from None
    present = [code for code, item in enumerate(items) if item is not None]
    if not present and column.values.ndim == 1:
        return null_column(len(column.values), role)
    filler: Any = items[present[0]] if present else 0
    if read is _as_vector:
        for code in present:
            if len(items[code]) != len(filler):
                raise ragged(len(items[code]), len(filler), first_row(column, code))
    table = np.array([filler if item is None else item for item in items], "M8[us]" if role == "time" else "f8")
    nulls = np.ones(table.shape, bool)
    nulls[present] = False
    return Column(table, any_marked(nulls)).taken(column.values, column.missing)


def _as_vector(word: str) -> list[float] | None:
    text = unwrapped(word.strip())
    if text in NULL_WORDS:
        return None
    if text[0] + text[-1] != "[]" and not (text[0] + text[-1] == "()" and ", " in text):
        raise ValueError(text)
    return [float(part) for part in text[1:-1].replace(",", " ").split()]


def first_row(column: Column, code: int) -> int:
    found = column.values == code if column.missing is None else (column.values == code) & ~column.missing
    return int(np.nonzero(found)[0][0])


def _not_a(role: Role, word: object) -> str:
    if role == "time":
        return f"{shown(word)} is not a time. Write times as in 2026-12-24 or 2026-12-24 18:30:00."
    if isinstance(word, str) and "..." in word and "[" in word:
        return f"{shown(word)} is an array that was shortened for printing. Write it with .tolist(), or as Parquet."
    if isinstance(word, str) and re.fullmatch(r"[-+\d.,'\s]+", word) and re.search(r"\d[.,'\s]\d", word):
        return (
            f"{shown(word)} has a thousands separator or another decimal mark, and no other number shows which. "
            "Use one decimal mark throughout, and no separator."
        )
    return f"{shown(word)} is not a number. Correct it, or leave it empty and pass --drop-missing."
