"""JSON by columns: a column holds one value for each of many results.

An array holds numbers, or lists of them if it has more axes. A dict of columns holds objects, and a tuple of columns
holds lists. A list holds any values that are strict JSON already.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, TypeAlias

import numpy as np

Column: TypeAlias = "np.ndarray | Columns | tuple[Column, ...] | list[Any] | Coded | Sparse | Ragged"
Columns: TypeAlias = dict[str, Column]


@dataclass
class Coded:
    """A few values, and which of them each result has."""

    values: list[Any]
    codes: np.ndarray


@dataclass
class Sparse:
    """A member that only some of the objects have."""

    column: Column
    present: np.ndarray


@dataclass
class Ragged:
    """Lists of different lengths, end to end."""

    column: Column
    offsets: np.ndarray


@dataclass
class Batches:
    """A list of objects that may be too long to hold. `columns` builds any stretch of it."""

    columns: Callable[[slice], Columns]
    length: int
    batch_size: int

    def spans(self) -> list[slice]:
        return [slice(first, first + self.batch_size) for first in range(0, self.length, self.batch_size)]


def strict(value: Any) -> Any:
    """Copy data into what strict JSON can hold: NaN as null, and an infinity as text."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else None if value != value else str(value)
    if kind is dict:
        return {key: strict(held) for key, held in value.items()}
    return list(map(strict, value)) if kind in (list, tuple) else value


def records(column: Column) -> list[Any]:
    """Each result's value, as Python's objects."""
    match column:
        case np.ndarray():
            values = column.tolist()
            finite = math.isfinite(sum(values)) if column.ndim == 1 else np.isfinite(column).all()
            return values if finite else strict(values)
        case dict():
            rows = zip(*map(records, column.values()), strict=True)
            found = list(map(dict, map(zip, repeat(column), rows)))
            for key, member in column.items():
                for at in np.flatnonzero(~member.present).tolist() if isinstance(member, Sparse) else ():
                    del found[at][key]
            return found
        case tuple():
            return list(map(list, zip(*map(records, column), strict=True)))
        case Coded(values, codes):
            return [copy(values[code]) for code in codes.tolist()]
        case Sparse(member):
            return records(member)
        case Ragged(member, offsets):
            values = records(member)
            return [values[first:end] for first, end in pairwise(offsets.tolist())]
    return column


def expanded(summary: Any, lazily: bool = False) -> Any:
    """Put lists in place of a summary's `Batches`. Lazy objects read the columns only when they are asked for a key."""
    if type(summary) is dict:
        return {key: value if type(value) is float else expanded(value, lazily) for key, value in summary.items()}
    if _is_list_of_objects(summary):
        return [expanded(value, lazily) for value in summary]
    return _listed(summary, lazily) if type(summary) is Batches else summary


def is_wide(summary: Any) -> bool:
    """Whether its lists together hold more than one batch."""
    return batch_count(summary) > 1


def batch_count(summary: Any) -> float:
    if type(summary) is Batches:
        return summary.length / summary.batch_size
    if type(summary) is dict:
        return sum(batch_count(value) for value in summary.values() if type(value) is not float)
    return sum(map(batch_count, summary)) if _is_list_of_objects(summary) else 0


def _is_list_of_objects(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is dict


def _listed(batches: Batches, lazily: bool) -> list[Any]:
    if not (lazily and batches.length):
        return [record for span in batches.spans() for record in records(batches.columns(span))]
    columns = batches.columns(slice(None))
    return [_LazyRecord(columns, at) for at in range(batches.length)]


class _LazyRecord(Mapping[str, Any]):
    __slots__ = ("_at", "_columns")

    def __init__(self, columns: Columns, at: int) -> None:
        self._columns, self._at = columns, at

    def __getitem__(self, key: str) -> Any:
        return _value(self._columns[key], self._at)

    def __contains__(self, key: Any) -> bool:
        member = self._columns.get(key)
        return bool(member.present[self._at]) if isinstance(member, Sparse) else member is not None

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._columns)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _value(column: Column, at: int) -> Any:
    match column:
        case dict():
            return _LazyRecord(column, at)
        case np.ndarray():
            return strict(column.item(at) if column.ndim == 1 else column[at].tolist())
        case tuple():
            return [_value(member, at) for member in column]
        case Coded(values, codes):
            return values[codes[at]]
        case Sparse(member, present):
            if not present[at]:
                raise KeyError(at)
            return _value(member, at)
        case Ragged(member, offsets):
            return [_value(member, place) for place in range(offsets[at], offsets[at + 1])]
    return column[at]
