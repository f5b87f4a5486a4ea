"""JSON by columns: a column holds one value for each of many results.

An array holds numbers, or lists of them if it has more axes. A dict of columns holds objects, and a tuple of columns
holds lists. A list holds any values that are strict JSON already.
"""

import math
from collections.abc import Callable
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


def records(column: Column, is_strict: bool = True) -> list[Any]:
    """Each result's value, as Python's objects."""
    match column:
        case np.ndarray():
            values = column.tolist()
            finite = not is_strict or (math.isfinite(sum(values)) if column.ndim == 1 else np.isfinite(column).all())
            return values if finite else strict(values)
        case dict():
            rows = zip(*map(records, column.values(), repeat(is_strict)), strict=True)
            found = list(map(dict, map(zip, repeat(column), rows)))
            for key, member in column.items():
                for at in np.flatnonzero(~member.present).tolist() if isinstance(member, Sparse) else ():
                    del found[at][key]
            return found
        case tuple():
            return list(map(list, zip(*map(records, column, repeat(is_strict)), strict=True)))
        case Coded(values, codes):
            return [copy(values[code]) for code in codes.tolist()]
        case Sparse(member):
            return records(member, is_strict)
        case Ragged(member, offsets):
            values = records(member, is_strict)
            return [values[first:end] for first, end in pairwise(offsets.tolist())]
    return column if is_strict else [math.nan if value is None else value for value in column]


def expanded(summary: Any) -> Any:
    """Put lists in place of a summary's `Batches`."""
    if type(summary) is dict:
        return {key: value if type(value) is float else expanded(value) for key, value in summary.items()}
    if type(summary) is Batches:
        return [record for span in summary.spans() for record in records(summary.columns(span))]
    return list(map(expanded, summary)) if _is_list_of_objects(summary) else summary


def is_wide(summary: object) -> bool:
    """Whether its lists together hold more than one batch."""
    return batch_count(summary) > 1


def batch_count(summary: Any) -> float:
    if type(summary) is Batches:
        return summary.length / summary.batch_size
    if type(summary) is dict:
        return sum(batch_count(value) for value in summary.values() if type(value) is not float)
    return sum(map(batch_count, summary)) if _is_list_of_objects(summary) else 0


def _is_list_of_objects(value: object) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is dict
