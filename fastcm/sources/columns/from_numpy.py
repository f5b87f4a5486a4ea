"""NumPy arrays, and arrays of Python objects, as columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import chain
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from fastcm.float_types import typed_like
from fastcm.sources.batch import BadValue, Column, Role, any_marked, no_field, null_column, shown
from fastcm.sources.columns.lists import NULL, Lists
from fastcm.sources.columns.text_values import as_time

_NULL_TYPES = frozenset(("NoneType", "NAType", "NaTType", "MaskedConstant"))


def object_array(items: Collection[object]) -> np.ndarray:
    """Make an array of one object a row, even where the objects are lists."""
    return np.fromiter(items, object, len(items))


def rounds_integers(items: Sequence[object], array: np.ndarray) -> bool:
    """NumPy makes floats of integers that stand beside a NaN or on both sides of 2^63, which would join long ids."""
    if array.dtype != np.float64 or not (large := (array >= 2**53) | (array <= -(2**53))).any():
        return False
    large &= np.isfinite(array)
    return bool(large.any()) and not all(
        isinstance(item, float | np.floating) for item in np.array(items, object)[large]
    )


def numpy_column(array: np.ndarray, role: Role) -> Column:
    if array.ndim > 2:
        raise BadValue(f"it has the shape {array.shape}. Give one value or one vector a row, or for tokens, --flatten.")
    missing = None
    if isinstance(array, np.ma.MaskedArray) and not array.dtype.names:
        missing = any_marked(np.ma.getmaskarray(array))
    array = np.asarray(array)
    kind = array.dtype.kind
    if kind in "biufM":
        array = array.astype("f8" if array.dtype.itemsize > 8 else array.dtype.newbyteorder("="), copy=False)
        return Column(array, any_marked(np.isnat(array), missing) if kind == "M" else missing)
    if kind not in "OUST":
        raise BadValue(f"values of the type {array.dtype} cannot be evaluated.")
    if missing is not None:
        array = np.where(missing, np.array(None), array.astype(object))
    if (first := first_present(array)) is None:
        return null_column(len(array), role)
    if hasattr(first, "toArray"):
        array = object_array([item.toArray() if hasattr(item, "toArray") else item for item in array])
    lists = numpy_lists(array)
    return lists.vectors(numpy_column, role) if lists else _scalars(array.tolist())


def numpy_lists(array: np.ndarray) -> Lists | None:
    """None if the values are not lists."""
    if array.ndim > 1:
        return Lists(np.full(len(array), array.shape[1]), array.reshape(len(array) * array.shape[1], *array.shape[2:]))
    if array.dtype.kind != "O" or not _is_list(first_present(array)):
        return None
    items = array.tolist()
    lengths = np.array([len(item) if _is_list(item) else NULL for item in items])
    for row in np.flatnonzero(lengths == NULL).tolist():
        if not is_null(items[row]):
            raise BadValue(f"{shown(items[row])} is not a list, as the other rows are.", row)
    filled = array[lengths > 0].tolist()
    if set(map(type, filled)) == {np.ndarray} and len({(item.dtype.kind, item.shape[1:]) for item in filled}) == 1:
        return Lists(lengths, typed_like(np.concatenate(filled), filled))
    if isinstance(first_present(chain.from_iterable(filled)), Real | np.bool_) and not np.ptp(lengths[lengths > 0]):
        # Lists of one length are converted at once.
        with suppress(TypeError, ValueError):
            if (numbers := np.array(filled)).dtype.kind in "biuf" and not rounds_integers(filled, numbers):
                return Lists(lengths, numbers.ravel())
    return Lists(lengths, object_array(list(chain.from_iterable(filled))))


def numpy_width(array: np.ndarray) -> int:
    if array.ndim > 1:
        return prod(array.shape[1:])
    first: Any = first_present(array[:100]) if array.dtype.kind == "O" else None
    return getattr(first, "size", None) or len(first) if _is_list(first) or hasattr(first, "toArray") else 1


def is_null(item: object) -> bool:
    return type(item).__name__ in _NULL_TYPES or (isinstance(item, float | np.floating) and item != item)


def first_present(items: Iterable[object]) -> object:
    return next((item for item in items if item is not None and not is_null(item)), None)


def _is_list(item: object) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0


def field_of(array: np.ndarray, field: str) -> np.ndarray:
    if array.dtype.names and field in array.dtype.names:
        return array[field]
    if array.dtype.kind != "O" or array.ndim > 1:
        raise no_field(field, array.dtype.names or ())
    items = array.tolist()
    for row, item in enumerate(items):
        if not (isinstance(item, Mapping) or is_null(item)):
            raise BadValue(f"{shown(item)} has no field {field!r}.", row)
    known = dict.fromkeys(str(key) for item in items if isinstance(item, Mapping) for key in item)
    if known and field not in known:
        raise no_field(field, list(known))
    return object_array([item.get(field) if isinstance(item, Mapping) else None for item in items])


def _scalars(items: list[Any]) -> Column:
    try:
        distinct = list(dict.fromkeys(items))
    except TypeError:
        row = next((row for row, item in enumerate(items) if type(item).__hash__ is None), 0)
        way = "Name one of its fields, as in COL.field." if isinstance(items[row], Mapping) else "Other rows hold one."
        raise BadValue(f"{shown(items[row])} is not a single value. {way}", row) from None
    levels = [item for item in distinct if not is_null(item)]
    code_of = dict.fromkeys(distinct, -1) | {level: code for code, level in enumerate(levels)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    missing = codes < 0 if len(levels) < len(distinct) else None
    kinds = set(map(type, levels))
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        with suppress(OverflowError):
            numbers = np.array(levels)
            numbers = numbers.astype(np.float64) if numbers.dtype.kind == "O" else numbers
            if not rounds_integers(levels, numbers):
                return Column(numbers).taken(codes, missing)
    elif all(issubclass(kind, date | np.datetime64) for kind in kinds):
        times = np.array([as_time(level) if isinstance(level, date) else level for level in levels], "M8[us]")
        return Column(times, any_marked(np.isnat(times))).taken(codes, missing)
    return Column(np.maximum(codes, 0), missing, [plain_level(level) for level in levels])


def plain_level(level: object) -> object:
    if isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    return level if level is None or type(level) in (str, bool, int, float) else str(level)
