"""Small steps on a batch's columns: their width, their gaps, and the scores that they hold."""

from math import isnan
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import epsilon, stored_type
from fastcm.options.layout import Layout
from fastcm.options.refusals import Note, probabilities_note
from fastcm.sources.batch import Batch, Column

# Types that float32 holds exactly.
_NARROW = frozenset("?bBhHef")
_FEW = 8192
_FIRST_ROWS = 64


def width_of(columns: list[Column]) -> int:
    width = 0
    for column in columns:
        width += 1 if column.values.ndim == 1 else column.values.shape[1]
    return width


def highest(values: np.ndarray) -> Any:
    """NaN if any value is. On a few values `argmax` is much quicker to call, and on many `max` is quicker to run."""
    return values.item(values.argmax()) if values.size < _FEW else values.max()


def absent(column: Column) -> np.ndarray | None:
    """Mark nulls and NaNs; None if there are none."""
    values = column.values
    if not values.size:
        return np.ones(len(values), bool)
    if values.dtype.kind == "f" and isnan(highest(values)):
        return np.isnan(values) if column.missing is None else np.isnan(values) | column.missing
    return column.missing


def select(column: Column, rows: np.ndarray | None) -> Column:
    return column if rows is None else column.taken(rows)


def batch_row(selected: np.ndarray | None, row: int) -> int:
    """The place in the batch of one of the selected rows."""
    return row if selected is None else int(np.flatnonzero(selected)[row])


def score_columns(
    columns: list[Column], counted: np.ndarray | None, layout: Layout, batch: Batch
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return a binary task's scores, or those of each class in the shape (classes, rows), and their stored types."""
    values = columns[0].values
    if len(columns) == 1 and values.ndim == 1 and not layout.settings.task.has_classes:
        # The general way would add a tenth to a small update.
        return _floats(values if counted is None else values[counted]), (stored_type(values.dtype),)
    parts, types = [], list[str]()
    for column in columns:
        values = _floats(column.values if counted is None else column.values[counted])
        parts.append(values[None] if values.ndim == 1 else values.T)
        types += [stored_type(column.values.dtype)] * len(parts[-1])
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if layout.settings.task.has_classes:
        return values, tuple(types)
    element = layout.element or 0
    if len(values) == 1 or not layout.settings.logits:
        return values[element], (types[element],)
    with np.errstate(invalid="ignore", over="ignore"):
        odds = values[element] - np.logaddexp.reduce(np.delete(values, element, axis=0).astype(np.float64), axis=0)
    if (undefined := np.isnan(odds)).any():
        row = batch.row_numbers(batch_row(counted, int(undefined.argmax())))
        raise InputError(f"{batch.origin}, row {row:,}: the logits are the same infinity, so they give no score.")
    return odds, ("float64",)


def probabilities_in(columns: list[Column], counted: np.ndarray | None) -> list[Note]:
    """Judge the first vectors of logits: probabilities lie in [0, 1], and either sum to 1 or fill that range."""
    rows = slice(_FIRST_ROWS) if counted is None else np.flatnonzero(counted)[:_FIRST_ROWS]
    values = np.column_stack([column.values[rows] for column in columns]).astype(np.float64)
    low, high = values.min(), values.max()
    if low < 0 or high > 1 or values.size - len(values) < 2 or np.isin(values, (0, 1, 1 / values.shape[1])).all():
        return []
    # Probabilities are often printed with few digits.
    tolerance = 0.002 + 4 * epsilon(stored_type(columns[0].values.dtype)) + 0.01 * (values.size > 20)
    if np.abs(values.sum(axis=1) - 1).max() < tolerance:
        return [probabilities_note("those of each row lie in [0, 1] and sum to 1")]
    fills = low < 0.05 and high > 0.95 and values.size >= 200
    return [probabilities_note("they fill the range from 0 to 1, and none lies outside")] if fills else []


def _floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32 if values.dtype.char in _NARROW else np.float64, copy=False)
