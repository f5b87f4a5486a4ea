"""`--flatten`: make a row of each element of the label's list, as for tokens or pixels.

Lists are opened one level at a time, until the label is a single value. A column that has no list at a level repeats.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import typed_like
from fastcm.sources.batch import BadValue, Batch, Column, Fields, RawArray, Undecoded, any_marked, shown
from fastcm.sources.columns.from_numpy import field_of, first_present, is_null, object_array

# The length of a null list.
_NULL = -1
_TOKEN = re.compile(r"""[\[\]]|'[^']*'|"[^"]*"|[^\s,\[\]]+""")
_WORDS = {"None": None, "null": None, "nan": None, "NaN": None}


class Lists(NamedTuple):
    lengths: np.ndarray
    elements: RawArray


@dataclass
class FlatColumn:
    """A column that is yet to be decoded, and the value of it that each flattened row takes."""

    array: Any
    # The struct fields that remain to be taken.
    fields: Fields
    # None while each row takes the value at its own place.
    places: np.ndarray | None = None
    missing: np.ndarray | None = None

    def decoded(self, decode: Callable[[Undecoded, Fields, int], Column]) -> Column:
        try:
            column = decode(self.array, self.fields, _length(self.array))
        except BadValue as bad:
            if self.places is None or bad.row is None:
                raise
            raise BadValue(bad.fault, next(iter(np.flatnonzero(self.places == bad.row).tolist()), None)) from None
        return column if self.places is None else column.taken(self.places, self.missing)

    def lists(self, from_text: bool) -> Lists | None:
        """Follow the fields as far as a list, and open it. None if there is none."""
        while (found := lists_in(self.array, from_text)) is None and self.fields:
            self.array, self.fields = step_into(self.array, self.fields[0]), self.fields[1:]
        return found

    def by_row(self, values: np.ndarray, null: int) -> np.ndarray:
        if self.places is None:
            return values
        return np.append(values, null)[self.places if self.missing is None else np.where(self.missing, -1, self.places)]

    def descend(self, lists: Lists | None, lengths: np.ndarray) -> None:
        """Make `lengths` rows of each row."""
        if lists is None:
            self.places = np.repeat(np.arange(len(lengths)) if self.places is None else self.places, lengths)
            self.missing = None if self.missing is None else np.repeat(self.missing, lengths)
            return
        self.array, own = lists.elements, self.by_row(lists.lengths, _NULL)
        if self.places is not None or (own != lengths).any():
            stored = np.maximum(lists.lengths, 0)
            shifts = self.by_row(stored.cumsum() - stored, 0) - (lengths.cumsum() - lengths)
            self.places = np.repeat(shifts, lengths) + np.arange(lengths.sum())
            self.missing = any_marked(np.repeat(own == _NULL, lengths))


def flatten(batch: Batch, columns: Mapping[str, FlatColumn], label: str, keeps_vectors: bool) -> None:
    """Change the columns, and the count of the batch's rows. `keeps_vectors` leaves the label's innermost lists."""
    from_text = is_list_text(columns[label].array)

    def opened(name: str) -> Lists | None:
        try:
            return columns[name].lists(from_text and batch.ends is None)
        except BadValue as bad:
            places = columns[name].places
            row = bad.row if places is None or bad.row is None else int((places == bad.row).argmax())
            place = f"{batch.origin}, column {name!r}" if row is None else batch.place(row, name)
            raise InputError(f"{place}: {bad.fault}") from None

    while (labels := opened(label)) is not None:
        if keeps_vectors and _length(labels.elements) and lists_in(labels.elements, False) is None:
            return
        lists = {name: labels if name == label else opened(name) for name in columns}
        own = {name: columns[name].by_row(each.lengths, _NULL) for name, each in lists.items() if each}
        lengths = _common_lengths(batch, own, label)
        for name, column in columns.items():
            column.descend(lists[name], lengths)
        batch.ends = lengths.cumsum() if batch.ends is None else np.append(0, lengths.cumsum())[batch.ends]
        batch.rows = int(lengths.sum())


def may_have_classes_first(array: object, shape: tuple[int, ...]) -> bool:
    """Where all axes but the first have one size, the shapes cannot tell. Probabilities can, by their sums."""
    if not isinstance(array, np.ndarray) or array.shape[:1] + array.shape[2:] != shape or len(shape) < 2:
        return False
    if array.shape[1] < 2 or array.dtype.kind not in "fiu":
        return False
    first, last = (np.allclose(array.sum(axis), 1, atol=0.02) for axis in (1, -1))
    # A batch of tokens is as long as there are classes now and then, and has its classes last by custom.
    return not last and (first or len(shape) > 2)


def misshapen(name: str, array: np.ndarray, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"{name} has the shape {array.shape}, but the labels have {shape}. The classes go last, unless their axis is "
        "named: pass --class-axis 1 for (N, C, H, W), or --class-axis -1 if they are last."
    )


def _common_lengths(batch: Batch, lengths: Mapping[str, np.ndarray], label: str) -> np.ndarray:
    """A null list is as many nulls as the row's other lists are long, or one, so that no row goes uncounted."""
    common = np.where(lengths[label] == _NULL, np.max(list(lengths.values()), axis=0), lengths[label])
    for name, own in lengths.items():
        for row in np.flatnonzero((own != common) & (own != _NULL))[:1].tolist():
            raise InputError(
                f"{batch.place(row, name)}: the list's length is {own[row]:,}, and {common[row]:,} in {label!r}. With "
                "--flatten the lists of a row must agree in length, and the scores of the classes go innermost."
            )
    return np.abs(common)


def _length(array: Undecoded) -> int:
    return len(array.values if isinstance(array, Column) else array)


def step_into(array: Any, field: str | int) -> Any:
    """Take a field of each struct, or an element of each list."""
    if isinstance(field, int):
        return _element_of_each(array, field)
    if isinstance(array, np.ndarray):
        return field_of(array, field)
    from fastcm.sources.columns.from_arrow import struct_field

    return struct_field(array, field)


def _element_of_each(array: RawArray, at: int) -> RawArray:
    if (lists := lists_in(array, False)) is None:
        if all(map(is_null, cells_of(array))):
            return array
        raise BadValue(f"it holds no lists. Leave out the [{at}].")
    lengths, missing = np.maximum(lists.lengths, 0), lists.lengths == _NULL
    for row in np.flatnonzero((lengths <= at) & ~missing)[:1].tolist():
        raise BadValue(f"the list has {lengths[row]:,} element{'s' * int(lengths[row] != 1)}, counted from 0.", row)
    places = lengths.cumsum() - lengths + at
    if not isinstance(lists.elements, np.ndarray):
        import pyarrow as pa

        return lists.elements.take(pa.array(places, mask=missing))
    if not missing.any():
        return lists.elements[places]
    return object_array([None if gap else lists.elements[place] for place, gap in zip(places, missing, strict=True)])


def lists_in(array: Undecoded, from_text: bool) -> Lists | None:
    if from_text and is_list_text(array):
        array = object_array([_parsed_list(cell, row) for row, cell in enumerate(cells_of(array))])
    if isinstance(array, Column):
        return None
    if not isinstance(array, np.ndarray):
        from fastcm.sources.columns.from_arrow import opened_lists

        found = opened_lists(array)
        return found and Lists(*found)
    if array.ndim > 1:
        return Lists(np.full(len(array), array.shape[1]), array.reshape(len(array) * array.shape[1], *array.shape[2:]))
    return _object_lists(array.tolist()) if array.dtype.kind == "O" and _is_list(first_present(array)) else None


def _is_list(item: object) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0


def _object_lists(items: list[Any]) -> Lists:
    lengths = np.array([len(item) if _is_list(item) else _NULL for item in items])
    for row in np.flatnonzero(lengths == _NULL).tolist():
        if not is_null(items[row]):
            raise BadValue(f"{shown(items[row])} is not a list, as the other rows are.", row)
    filled = [item for item, length in zip(items, lengths.tolist(), strict=True) if length > 0]
    if filled and all(type(item) is np.ndarray for item in filled):
        layouts = {(item.dtype.kind, item.shape[1:]) for item in filled}
        if len(layouts) == 1:
            return Lists(lengths, typed_like(np.concatenate(filled), filled))
    return Lists(lengths, object_array(list(chain.from_iterable(filled))))


def cells_of(array: RawArray) -> list[Any]:
    return array.tolist() if isinstance(array, np.ndarray) else array.to_pylist()


def is_list_text(array: Undecoded, start: str = r"\[") -> bool:
    if isinstance(array, Column) or getattr(array, "ndim", 1) > 1:
        return False
    cells = chain.from_iterable(cells_of(array[at : at + 1]) for at in range(len(array)))
    first = next((cell for cell in cells if not is_null(cell) and not (isinstance(cell, str) and not cell.strip())), "")
    return isinstance(first, str) and bool(re.match(start, first.strip())) and first.strip().endswith("]")


def _parsed_list(cell: object, row: int) -> list[Any] | None:
    """Read a list as JSON, Python or NumPy prints it. Its values stay text."""
    if is_null(cell) or not (tokens := _TOKEN.findall(str(cell))):
        return None
    if "..." in tokens:
        raise BadValue("the list was cut short with ... when it was written. Write it whole, as Parquet does.", row)
    stack: list[list[Any]] = [[]]
    for token in tokens:
        if token == "[":
            stack.append([])
        elif token == "]" and len(stack) > 1:
            closed = stack.pop()
            stack[-1].append(closed)
        else:
            stack[-1].append(token[1:-1] if token[0] in "'\"" else _WORDS.get(token, token))
    if len(stack) > 1 or list(map(type, stack[0])) != [list]:
        raise BadValue(f"{shown(cell)} is not a list, as the other rows are.", row)
    return stack[0][0]
