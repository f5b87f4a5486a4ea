"""`--flatten`: make a row of each element of the label's list, as for tokens or pixels.

Lists are opened one level at a time, until the label is a single value. A column that has no list at a level repeats.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import (
    BadValue,
    Batch,
    Column,
    Decode,
    Fields,
    RawArray,
    Undecoded,
    any_marked,
    no_field,
    shown,
)
from fastcm.sources.columns.from_numpy import field_of, is_null, numpy_lists, object_array
from fastcm.sources.columns.lists import NULL, Lists
from fastcm.sources.columns.text_values import NULL_WORDS, as_number

_TOKEN = re.compile(r"""[\[\]]|'[^']*'|"[^"]*"|[^\s,\[\]]+""")
_NUMBER_LIST = re.compile(r"\[\s*((-?\d+(\.\d*)?|true|false)([,\s]+|(?=\])))*\]", re.ASCII | re.IGNORECASE)
_WORDS = {"None": None, "null": None, "nan": None, "NaN": None}


@dataclass
class FlatColumn:
    """A column that is yet to be decoded, and the value of it that each flattened row of the batch takes."""

    batch: Batch
    name: str
    array: Any
    # The struct fields that remain to be taken.
    fields: Fields
    # None while each row takes the value at its own place.
    places: np.ndarray | None = None
    missing: np.ndarray | None = None

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Refuse a bad value of the array, at the first row that takes it."""
        try:
            yield
        except BadValue as bad:
            if self.places is not None and bad.row is not None:
                bad.row = next(iter(np.flatnonzero(self.places == bad.row).tolist()), None)
            raise self.batch.refusal(bad, self.name) from None

    def decoded(self, decode: Decode) -> Column:
        with self.refusing():
            column = decode(self.array, self.fields)
        return column if self.places is None else column.taken(self.places, self.missing)

    def lists(self, from_text: bool = False) -> Lists | None:
        """Follow the fields as far as a list, and open it. None if there is none."""
        with self.refusing():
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
        self.array, own = lists.elements, self.by_row(lists.lengths, NULL)
        if self.places is not None or (own != lengths).any():
            stored = np.maximum(lists.lengths, 0)
            shifts = self.by_row(stored.cumsum() - stored, 0) - (lengths.cumsum() - lengths)
            self.places = np.repeat(shifts, lengths) + np.arange(lengths.sum())
            self.missing = any_marked(np.repeat(own == NULL, lengths))


def flatten(
    columns: dict[str, FlatColumn], label: str, keeps_vectors: bool, picks_element: bool, class_axis: int | None
) -> None:
    """Change the columns, and the count of their batch's rows.

    The label's innermost lists stay if it `keeps_vectors`, which a `class_axis` decides, or if it `picks_element`.
    """
    labels, batch = columns[label], columns[label].batch
    if class_axis is not None:
        keeps_vectors = _move_classes_last(columns, label, class_axis)
    elif isinstance(labels.array, np.ndarray):
        for name, column in columns.items():
            if may_have_classes_first(column.array, labels.array.shape):
                raise misshapen(f"In {batch.origin}, {name}", column.array, labels.array.shape)
    from_text = is_list_text(labels.array)
    while (opened := labels.lists(from_text)) is not None:
        with labels.refusing(), opened.faults_by_row():
            if (keeps_vectors or picks_element) and len(opened.elements) and lists_in(opened.elements) is None:
                return
        lists = {name: opened if name == label else column.lists(from_text) for name, column in columns.items()}
        own = {name: columns[name].by_row(each.lengths, NULL) for name, each in lists.items() if each}
        lengths = _common_lengths(batch, own, label)
        for name, column in columns.items():
            column.descend(lists[name], lengths)
        batch.ends = lengths.cumsum() if batch.ends is None else np.append(0, lengths.cumsum())[batch.ends]
        batch.rows, from_text = int(lengths.sum()), False


def _move_classes_last(columns: dict[str, FlatColumn], label: str, axis: int) -> bool:
    """The columns with the most axes have that axis. Return whether the labels too have a value for each class."""
    blocks, origin = {name: _blocks(column) for name, column in columns.items()}, columns[label].batch.origin
    axes = {name: max((block.ndim for block in own), default=0) for name, own in blocks.items()}
    if (most := max(axes.values())) and not (-most < axis < most):
        raise InputError(f"--class-axis is {axis}, but the scores of {origin} have {most} axes, the rows first.")
    for name in (name for name in columns if axes[name] == most > 0):
        moved = [np.moveaxis(block, axis, -1) if block.ndim == most else block for block in blocks[name]]
        # A mask often has one channel there.
        if all(block.shape[-1] == 1 for block in moved):
            moved, axes[name] = [block[..., 0] if block.ndim == most else block for block in moved], most - 1
        columns[name].array = moved[0] if len(moved) == 1 else object_array([block[0] for block in moved])
    return axes[label] == most > 0


def _blocks(column: FlatColumn) -> list[np.ndarray]:
    """All rows as one array, or else each as its own, since images may differ in size."""
    if column.lists() is None:
        return []
    if isinstance(column.array, np.ndarray) and column.array.ndim > 1:
        return [column.array]
    return [_block(column, row) for row in range(column.batch.rows)]


def _block(column: FlatColumn, row: int) -> np.ndarray:
    values, shape = column.array[row : row + 1], [1]
    try:
        while (lists := lists_in(values)) is not None and len(lists.lengths) and lists.lengths.max() >= 0:
            if np.ptp(lists.lengths):
                raise BadValue("its lists differ in length. With --class-axis, each row is a whole array.")
            values, shape = lists.elements, [*shape, int(lists.lengths[0])]
    except BadValue as bad:
        raise column.batch.refusal(BadValue(bad.fault, row), column.name) from None
    return np.asarray(values).reshape(shape) if len(shape) > 1 else object_array([None])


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


def _common_lengths(batch: Batch, lengths: dict[str, np.ndarray], label: str) -> np.ndarray:
    """A null list is as many nulls as the row's other lists are long, or one, so that no row goes uncounted."""
    common = np.where(lengths[label] == NULL, np.max(list(lengths.values()), axis=0), lengths[label])
    for name, own in lengths.items():
        for row in np.flatnonzero((own != common) & (own != NULL))[:1].tolist():
            raise InputError(
                f"{batch.place(row, name)}: the list's length is {own[row]:,}, and {common[row]:,} in {label!r}. With "
                "--flatten the lists of a row must agree in length, and the scores of the classes go innermost."
            )
    return np.abs(common)


def step_into(array: Any, field: str | int) -> Any:
    """Take a field of each struct, or an element of each list."""
    if isinstance(array, Column):
        raise no_field(str(field), ())
    if isinstance(field, int):
        return _element_of_each(array, field)
    if isinstance(array, np.ndarray):
        return field_of(array, field)
    from fastcm.sources.columns.from_arrow import struct_field

    return struct_field(array, field)


def _element_of_each(array: RawArray, at: int) -> RawArray:
    if (lists := lists_in(array)) is None:
        if all(map(is_null, cells_of(array))):
            return array
        raise BadValue(f"it holds no lists. Leave out the [{at}].")
    lengths, missing = np.maximum(lists.lengths, 0), lists.lengths == NULL
    for row in np.flatnonzero((lengths <= at) & ~missing)[:1].tolist():
        raise BadValue(f"the list has {lengths[row]:,} element{'s' * int(lengths[row] != 1)}, counted from 0.", row)
    places = lengths.cumsum() - lengths + at
    if not isinstance(lists.elements, np.ndarray):
        import pyarrow as pa

        return lists.elements.take(pa.array(places, mask=missing))
    if not missing.any():
        return lists.elements[places]
    return object_array([None if gap else lists.elements[place] for place, gap in zip(places, missing, strict=True)])


def lists_in(array: Undecoded, from_text: bool = False) -> Lists | None:
    if from_text and is_list_text(array):
        array = object_array([_parsed_list(cell, row) for row, cell in enumerate(cells_of(array))])
    if isinstance(array, Column):
        return None
    if isinstance(array, np.ndarray):
        return numpy_lists(array)
    from fastcm.sources.columns.from_arrow import arrow_lists

    return arrow_lists(array)


def cells_of(array: RawArray) -> list[Any]:
    return array.tolist() if isinstance(array, np.ndarray) else array.to_pylist()


def is_list_text(array: Undecoded, start: str = r"\[") -> bool:
    if isinstance(array, Column) or getattr(array, "ndim", 1) > 1:
        return False
    cells = chain.from_iterable(cells_of(array[at : at + 1]) for at in range(len(array)))
    first = next((cell for cell in cells if not is_null(cell) and not (isinstance(cell, str) and not cell.strip())), "")
    return isinstance(first, str) and bool(re.match(start, first.strip())) and first.strip().endswith("]")


def are_written_lists(labels: Undecoded) -> bool:
    """Whether text is lists of quoted names or of numbers. Ranges such as [18, 25] are the names of classes."""
    if isinstance(labels, Column) or not is_list_text(labels):
        return False
    if is_list_text(labels, r"""\[\s*['"\]]"""):
        return True
    cells = {cell.strip() for cell in cells_of(labels) if isinstance(cell, str)} - set(NULL_WORDS)
    if not all(map(_NUMBER_LIST.fullmatch, cells)):
        return False
    lists = [[as_number(word) or 0 for word in _TOKEN.findall(cell)[1:-1]] for cell in cells]
    return lists == [[0, 1]] or not all(len(ends) == 2 and ends[0] < ends[1] for ends in lists)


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
