"""NumPy arrays, and arrays of Python objects, as columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from fastcm.sources.batch import BadValue, Column, Role, any_marked, no_field, null_column, ragged, shown
from fastcm.sources.columns.text_values import as_time

_NULL_TYPES = frozenset(("NoneType", "NAType", "NaTType", "MaskedConstant"))


def object_array(items: Collection[object]) -> np.ndarray:
    """Make an array of one object a row, even where the objects are lists."""
    return np.fromiter(items, object, len(items))


def rounds_integers(items: Sequence[object], array: np.ndarray) -> bool:
    """NumPy makes floats of integers that stand beside a NaN or on both sides of 2^63, which would join long ids."""
    if array.dtype != np.float64 or not (large := (np.abs(array) >= 2**53) & np.isfinite(array)).any():
        return False
    return not all(isinstance(item, float | np.floating) for item in np.array(items, object)[large])


def numpy_column(array: np.ndarray, fields: tuple[str, ...], role: Role) -> Column:
    for field in fields:
        array = field_of(array, field)
    if array.ndim > 2:
        raise BadValue(f"it has the shape {array.shape}. Give one value or one vector a row, or for tokens, --flatten.")
    missing = None
    if isinstance(array, np.ma.MaskedArray) and not array.dtype.names:
        missing = any_marked(np.ma.getmaskarray(array))
    array = np.asarray(array)
    kind = array.dtype.kind
    if kind in "biufM":
        array = array.astype("f8" if array.dtype.itemsize > 8 else array.dtype.newbyteorder("="), copy=False)
        if kind == "M":
            missing = any_marked(np.isnat(array) if missing is None else missing | np.isnat(array))
        return Column(array, missing)
    if kind not in "OUST":
        raise BadValue(f"values of the type {array.dtype} cannot be evaluated.")
    items = (array if missing is None else np.where(missing, np.array(None), array.astype(object))).ravel().tolist()
    if array.ndim == 1:
        return _vectors(items, role) if _is_vector(first_present(items)) else _scalars(items, role)
    return _in_rows(items, len(array), array.shape[1], role)


def numpy_width(array: np.ndarray) -> int:
    if array.ndim > 1:
        return prod(array.shape[1:])
    first: Any = first_present(array[:100]) if array.dtype.kind == "O" else None
    return getattr(first, "size", None) or len(first) if _is_vector(first) else 1


def is_null(item: object) -> bool:
    return type(item).__name__ in _NULL_TYPES or (isinstance(item, float | np.floating) and item != item)


def first_present(items: Iterable[object]) -> object:
    return next((item for item in items if not is_null(item)), None)


def _is_vector(item: object) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0 or hasattr(item, "toArray")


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


def _scalars(items: list[Any], role: Role) -> Column:
    try:
        distinct = list(dict.fromkeys(items))
    except TypeError:
        row = next((row for row, item in enumerate(items) if type(item).__hash__ is None), 0)
        way = "Name one of its fields, as in COL.field." if isinstance(items[row], Mapping) else "Other rows hold one."
        raise BadValue(f"{shown(items[row])} is not a single value. {way}", row) from None
    levels = [item for item in distinct if not is_null(item)]
    if not levels:
        return null_column(len(items), role)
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


def _in_rows(items: list[Any], rows: int, width: int, role: Role) -> Column:
    try:
        flat = _scalars(items, role)
    except BadValue as bad:
        raise BadValue(bad.fault, (bad.row or 0) // width) from None
    missing = None if flat.missing is None else flat.missing.reshape(rows, width)
    return Column(flat.values.reshape(rows, width), missing, flat.levels)


def _vectors(items: list[Any], role: Role) -> Column:
    vectors: list[Any] = []
    for row, item in enumerate(items):
        if _is_vector(item):
            vectors.append(item.toArray() if hasattr(item, "toArray") else item)
            if len(vectors[-1]) != len(vectors[0]):
                raise ragged(len(vectors[-1]), len(vectors[0]), row)
        elif not is_null(item):
            raise BadValue(f"{shown(item)} is not a vector, as the other rows are.", row)
    present = np.fromiter(map(_is_vector, items), bool, len(items))
    try:
        stacked = np.array(vectors)
    except ValueError:
        stacked = object_array(vectors)
    if stacked.ndim == 2 and stacked.dtype.kind in "biuf":
        column = Column(stacked)
    else:
        column = _in_rows([item for vector in vectors for item in vector], len(vectors), len(vectors[0]), role)
    return column if present.all() else column.taken(np.cumsum(present) - 1, ~present)
