"""A joined column as arrays of fixed types, whatever types its files have, and back."""

import threading
from contextlib import suppress
from math import prod

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import rounded, stored_type
from fastcm.options import limits
from fastcm.options.labels import Label
from fastcm.options.table import Options
from fastcm.passes.spill.partitions import Columns
from fastcm.scan.batch_columns import absent
from fastcm.scan.encoder import Encoder, Numbering
from fastcm.scan.group_keys import checked_ids, id_words
from fastcm.sources.batch import TEXT_ID, Batch, Column, ColumnRequest, any_marked
from fastcm.sources.columns.where import conditions


class Packing:
    """It notes every batch's column before it packs any."""

    def __init__(self) -> None:
        self.shape: tuple[int, ...] = ()
        self._classes: tuple[Label, ...] | None = None
        # None stands for levels.
        self._types: set[np.dtype | None] = set()
        self._float_types: set[str] = set()
        self._has_gaps = self._untyped = False
        self._fill: Label | None = None
        self._levels, self._encoder, self._lock = Numbering(), Encoder(), threading.Lock()
        self._listed: list[Label] = []

    def note(self, column: Column, place: str) -> None:
        with self._lock:
            self._has_gaps |= column.missing is not None or absent(column) is not None
            if column.missing is not None and column.missing.all():
                return
            if self._types and (self.shape, self._classes) != (column.values.shape[1:], column.classes):
                raise InputError(f"{place}: its vectors have another length or other classes than in earlier rows.")
            self.shape, self._classes = column.values.shape[1:], column.classes
            self._types.add(column.values.dtype if column.levels is None else None)
            self._float_types.add(stored_type(column.values.dtype))
            self._untyped |= column.untyped or column.levels is None

    def settle(self, name: ColumnRequest, options: Options) -> None:
        # The value of a row with no match.
        fill = options.absent_label if name.name in options.label else None
        self._cuts = _cuts_of(name.name, options) if len(self._float_types) > 1 else []
        self._fill = None if name.role != "value" and isinstance(fill, str) else fill
        types = [each for each in self._types if each is not None] or [
            np.dtype("M8[s]" if name.role == "time" else "f4")
        ]
        kinds = {each and each.kind for each in self._types}
        self._is_coded = None in self._types or (name.role == "value" and (len(kinds) > 1 or fill is not None))
        self._type = np.dtype("i4") if self._is_coded else types[0]
        if len(types) > 1 and not self._is_coded:
            self._type = TEXT_ID if name.role == "id" else np.result_type(*types)
        if len(self._float_types) > 1 and self._type.metadata:
            self._type = np.dtype(self._type.str)
        if self._is_coded and fill is not None:
            self._fill = self._levels.number(fill)

    def packed(self, name: ColumnRequest, column: Column) -> Columns:
        shape, gaps = (len(column.values), *self.shape), absent(column)
        if gaps is None:
            values = self._converted(name, column)
        else:
            values = np.zeros(shape, self._type)
            if not gaps.all():
                values[~gaps] = self._converted(name, Column(column.values[~gaps], None, column.levels))
        found = {f"values of {name}": _items(values)}
        if self._has_gaps:
            gaps = gaps if gaps is not None and gaps.shape == shape else np.full(shape, gaps is not None)
            found[f"gaps of {name}"] = _items(gaps)
        return found

    def _converted(self, name: ColumnRequest, column: Column) -> np.ndarray:
        if self._type == TEXT_ID != column.values.dtype:
            ids, whole = np.empty(len(column.values), TEXT_ID), Batch({name: column}, len(column.values), "A join")
            ids["word"], ids["check"] = id_words(checked_ids(whole, name, None))
            return ids
        self._check_cuts(name, column.values)
        if not self._is_coded:
            return column.values.astype(self._type, copy=False)
        with self._lock:
            codes = self._encoder.encode(column, self._levels.number)
            if len(self._levels) > limits.JOINED_VALUES:
                raise InputError(
                    f"The joined column {name.name!r} has more than {limits.JOINED_VALUES:,} different texts, which "
                    "is the limit for a label, a key or a condition. Is it a row id?"
                )
            return codes

    def _check_cuts(self, name: ColumnRequest, values: np.ndarray) -> None:
        """A cut is rounded to a column's float type, so a value that lies on it would leave it in a wider type."""
        own, joined = stored_type(values.dtype), stored_type(self._type)
        for cut in self._cuts:
            if (near := rounded(cut, own)) != rounded(cut, joined) and (values == near).any():
                raise InputError(
                    f"The joined column {name.name!r} is {own} only in some of its rows, and their {cut!r} would no "
                    f"longer equal {cut!r} as {joined}. Write the column in one type."
                )

    def unpacked(self, name: ColumnRequest, found: Columns, rows: np.ndarray, unmatched: np.ndarray) -> Column:
        """`found` has the matches, which belong in `rows`."""
        shape = len(unmatched), *self.shape
        values, missing = np.full(shape, np.array(self._fill or 0).astype(self._type)), np.zeros(shape, bool)
        if self._fill is None:
            missing.T[:] = unmatched
        if len(rows):
            _items(values)[rows] = found[f"values of {name}"]
            if self._has_gaps:
                _items(missing)[rows] = found[f"gaps of {name}"]
        if len(self._listed) < len(self._levels):
            self._listed = list(self._levels)
        levels = self._listed if self._is_coded else None
        return Column(values, any_marked(missing), levels, self._untyped, self._classes)


def _cuts_of(column: str, options: Options) -> list[float]:
    """The numbers in the call that the column's values are compared with."""
    cuts = [cut for keys in options.by for key in keys if key.column == column for cut in key.cuts]
    for value in (value for each in conditions(options.where) if each.column == column for value in each.values):
        with suppress(ValueError):
            cuts.append(float(value))
    if column in (*options.score, *options.candidate):
        cuts += [rule.values[0] for rule in options.at if rule.kind == "threshold"]
        cuts += [options.threshold] if isinstance(options.threshold, float) else []
    return cuts


def _items(values: np.ndarray) -> np.ndarray:
    """View each row as one item."""
    size = values.itemsize * prod(values.shape[1:])
    return np.ascontiguousarray(values).reshape(-1).view(f"{'u' if size in (1, 2, 4, 8) else 'V'}{size}")
