"""`--where`: conditions on partition folders and on rows."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from fastcm.errors import InputError, listing
from fastcm.float_types import rounded, stored_type
from fastcm.sources.batch import BadValue, Column, ColumnRequest, Partitions, Text
from fastcm.sources.columns.text_values import as_time
from fastcm.sources.columns.times import AmbiguousDate, is_day_first, is_written_date

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==|=|<|>)\s*([^<>=\s].*?)\s*", re.DOTALL)
_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|$)""", re.DOTALL)
_JOINED = re.compile(r"(\s(and|or)\s|&&|\|\|).*[<>=]", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_FRACTION = re.compile(r"[+-]?\d*\.\d*[1-9]\d*", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SHORT_FIELD = re.compile(r"(?<=[-/])\d(?!\d)")
_ZONED = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?(Z|UTC|[+-][\d:]+)")
_ORDER: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TRUTH = {"true": 1, "false": 0}


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    sign: str
    values: tuple[str, ...]

    @property
    def column_request(self) -> ColumnRequest:
        """Text is ordered as numbers or times when the value is one, so that 9 comes before 10."""
        if self.sign in _ORDER and _NUMBER.fullmatch(self.values[0]):
            return ColumnRequest(self.column, "number")
        return ColumnRequest(self.column, "time" if self.sign in _ORDER and _DATE.match(self.values[0]) else "value")

    def rules_out(self, partitions: Partitions) -> bool:
        if self.column not in partitions:
            return False
        if isinstance(value := partitions[self.column], np.generic):
            try:
                return not self.rows_kept(Column(np.array([value])))[0]
            except BadValue as bad:
                raise InputError(f"The partition column {self.column!r}: {bad.fault}") from None
        return value is None or not self.holds_for_text(str(value), self.sign in _ORDER or type(value) is not Text)

    def check_spellings(self, texts: Iterable[Any]) -> None:
        """Where nothing has a type, 1.1 and 1.10 may be one number or two versions."""
        for value in self.values:
            if self.sign not in _ORDER and type(value) is str and _FRACTION.fullmatch(value):
                same = {text for text in texts if text and text.rstrip("0") == value.rstrip("0")}
                if len(same) > 1:
                    raise InputError(
                        f"--where {self.text!r} could mean {listing(sorted(same))}. To compare as text, quote each "
                        f"value that you mean: {self.column}{self.sign}'{value}'."
                    )

    def holds_for_text(self, text: str, untyped: bool = True, day_first: bool | None = None) -> bool:
        """Judge a partition value or a level."""
        pairs = [
            (_comparable if untyped and type(value) is str else _as_times)(text, value, day_first)
            for value in self.values
        ]
        if self.sign in _ORDER:
            return _ORDER[self.sign](*pairs[0])
        return any(left == right for left, right in pairs) == (self.sign == "=")

    def rows_kept(self, column: Column) -> np.ndarray:
        values = column.values
        if values.ndim > 1:
            raise BadValue(f"--where {self.text!r} needs one value a row. Pick an element, as in {self.column}[0].")
        if column.is_all_null:
            return np.zeros(len(values), bool)
        if column.levels is not None:
            self.check_spellings(column.levels if column.untyped else ())
            day_first = is_day_first(column.levels) if any(map(_DATE.match, self.values)) else None
            verdicts = [self.holds_for_text(str(level), column.untyped, day_first) for level in column.levels]
            kept = np.array(verdicts, bool).take(values, mode="clip")
        elif self.sign in _ORDER:
            kept = _ORDER[self.sign](values, self._typed(self.values[0], values.dtype))
        else:
            kept = np.logical_or.reduce([values == self._typed(value, values.dtype) for value in self.values])
            kept = kept if self.sign == "=" else ~kept & (values == values)
        return kept if column.missing is None else kept & ~column.missing

    def _typed(self, value: str, dtype: np.dtype) -> Any:
        if dtype.kind == "M":
            if _ZONED.fullmatch(value):
                raise _zoned(self.text)
            try:
                return np.datetime64(as_time(value), "us")
            except ValueError:
                raise BadValue(f"it holds times, but --where {self.text!r} gives none. Write 2026-12-24.") from None
        if value.lower() in _TRUTH:
            return _TRUTH[value.lower()]
        if not _NUMBER.fullmatch(value):
            raise BadValue(f"it holds numbers, but --where {self.text!r} compares them with {value!r}.")
        number = Decimal(value)
        return (
            int(number) if dtype.kind in "iu" and number == int(number) else rounded(float(number), stored_type(dtype))
        )


def _zoned(text: str) -> InputError:
    return InputError(f"--where {text!r}: leave out the time zone. Times are compared on the column's own clock.")


def _comparable(left: str, right: str, day_first: bool | None = None) -> tuple[Any, Any]:
    if _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right):
        return Decimal(left), Decimal(right)
    if left.lower() in _TRUTH or right.lower() in _TRUTH:
        return str(_TRUTH.get(left.lower(), left)), str(_TRUTH.get(right.lower(), right))
    return _as_times(left, right, day_first)


def _as_times(text: str, value: str, day_first: bool | None) -> tuple[Any, Any]:
    """2026-12-24 is 2026-12-24 00:00:00, and 20261224. Anything else stays text."""
    if (_DATE.match(value) or (_DATE.match(text) and len(value) >= 8)) and not _ZONED.fullmatch(value):
        try:
            times = as_time(_SHORT_FIELD.sub(r"0\g<0>", text), day_first), as_time(value)
        except AmbiguousDate as error:
            raise InputError(f"--where compares {text!r} with {value!r}, and one of them {error}") from None
        except ValueError:
            return text, value
        if None not in times:
            return times
    return text, value


def is_same_value(left: str, right: str) -> bool:
    return operator.eq(*_comparable(left, right))


@lru_cache(maxsize=64)
def conditions(where: tuple[str, ...]) -> tuple[Condition, ...]:
    return tuple(map(_parse, where))


def _value(found: re.Match[str], sign: str) -> str:
    """A fraction in quotes equals only the same text."""
    value = "".join(found.groups(""))
    return Text(value) if found[3] is None and sign not in _ORDER and _FRACTION.fullmatch(value) else value


def _parse(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    if not match:
        raise InputError(
            f"--where {text!r} is not a condition. Write COL=VALUE, or use !=, <, <=, > or >=, in quotes for the shell."
        )
    column, sign, rest = match.groups()
    if _JOINED.search(rest) and rest[0] not in "'\"":
        raise InputError(f"--where {text!r} joins conditions. Repeat --where for 'and', and write COL=A,B for 'or'.")
    values = tuple(_value(found, sign) for found in _VALUE.finditer(rest) if found[0])
    if sign in _ORDER and _ZONED.fullmatch(values[0]):
        raise _zoned(text)
    if sign in _ORDER and is_written_date(values[0]):
        raise InputError(f"--where {text!r}: write the date with the year first, as in 2026-12-24.")
    if sign in _ORDER and len(values) > 1:
        raise InputError(f"--where {text!r}: {sign} takes one value.")
    return Condition(text, column, "=" if sign == "==" else sign, values)
