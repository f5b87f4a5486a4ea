"""Text read as numbers, vectors and times."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import numpy as np

from fastcm.sources.batch import BadValue, Column, Role, any_marked, null_column, ragged, shown

# What writers put for a null among numbers or times. Among labels and keys, "NA" may be Namibia.
NULL_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "null", "None", "\\N")
_NULL_VALUES = frozenset(("", "NaN", "#N/A", "<NA>", "\\N"))
_NULL_AMONG_NUMBERS = _NULL_VALUES | {"NA", "N/A", "n/a", "NULL", "null", "nan"}
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?|true|false", re.ASCII | re.IGNORECASE)
_TRUTH = {"true": 1.0, "false": 0.0}
_COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}", re.ASCII)


def as_number(word: Any, decimal_mark: str = ".") -> float | None:
    """Return None for a null, and raise ValueError for what is no number."""
    if not isinstance(word, str):
        return float(word)
    text = word.strip()
    if text in NULL_WORDS:
        return None
    if "_" in text or (decimal_mark == "," and "." in text):
        raise ValueError(text)
    truth = _TRUTH.get(text.lower())
    return float(text.replace(decimal_mark, ".")) if truth is None else truth


def as_time(word: Any) -> datetime | None:
    """Read ISO 8601, on the clock as written."""
    text = word.isoformat() if isinstance(word, date) else word
    if not isinstance(text, str):
        raise ValueError(word)
    text = text.strip().removesuffix(" UTC")
    if text in NULL_WORDS:
        return None
    if text[4:5] == "/":
        text = text.replace("/", "-", 2)
    return datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text).replace(tzinfo=None)


def are_numbers(cells: list[str]) -> bool:
    """Say whether a column holds numbers or true and false, among which NA can only be a null."""
    words = {cell.strip() for cell in cells} - _NULL_AMONG_NUMBERS
    return bool(words) and all(map(_PLAIN_NUMBER.fullmatch, words))


def cell_value(cell: str, delimiter: str, among_numbers: bool) -> str | None:
    """Clean a label or a key from a CSV file. None is a null."""
    text = unicodedata.normalize("NFC", cell.strip())
    if delimiter == ";" and _COMMA_NUMBER.fullmatch(text):
        return text.replace(",", ".")
    return None if text in (_NULL_AMONG_NUMBERS if among_numbers else _NULL_VALUES) else text


def decimal_mark_of(words: list[str], delimiter: str) -> str | None:
    """Return the mark that these numbers show, if they show one. In 1,234 a comma shows nothing, unless fields end at
    semicolons, as they do where commas are decimal."""
    for word in map(str.strip, words):
        if "." in word:
            return "."
        if _COMMA_NUMBER.fullmatch(word) and (delimiter == ";" or not _MAYBE_THOUSANDS.fullmatch(word)):
            return ","
    return None


def parsed(column: Column, role: Role, decimal_mark: str = ".") -> Column:
    """Turn coded text into numbers or times. Only the levels in use need to be valid."""
    assert column.levels is not None
    used = np.zeros(len(column.levels), bool)
    used[column.values if column.missing is None else column.values[~column.missing]] = True
    words = [word if use else "" for word, use in zip(column.levels, used.tolist(), strict=True)]
    is_vector = role == "number" and any(isinstance(word, str) and word.lstrip()[:1] == "[" for word in words[:100])
    read: Callable[[Any], Any] = as_time if role == "time" else lambda word: as_number(word, decimal_mark)
    if is_vector and column.values.ndim == 1:
        read = _as_vector
    items = []
    for code, word in enumerate(words):
        try:
            items.append(read(word))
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
    text = word.strip()
    if text in NULL_WORDS:
        return None
    if text[0] + text[-1] != "[]":
        raise ValueError(text)
    return [float(part) for part in text[1:-1].replace(",", " ").split()]


def first_row(column: Column, code: int) -> int:
    found = column.values == code if column.missing is None else (column.values == code) & ~column.missing
    return int(np.nonzero(found)[0][0])


def _not_a(role: Role, word: Any) -> str:
    if role == "time":
        return f"{shown(word)} is not a time. Write times as in 2026-12-24 or 2026-12-24 18:30:00."
    if isinstance(word, str) and re.fullmatch(r"[-+\d.,'\s]+", word) and re.search(r"\d[.,'\s]\d", word):
        return (
            f"{shown(word)} has a thousands separator, or another decimal mark than the other numbers. "
            "Use one decimal mark throughout, and no separator."
        )
    return f"{shown(word)} is not a number. Correct it, or leave it empty and pass --drop-missing."
