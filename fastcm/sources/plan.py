"""A request bound to the columns of one file or object: what to decode, and how that becomes a batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import BadValue, Batch, Column, Request, Wanted, any_marked, batch_rows, null_column
from fastcm.sources.names import Address, resolve
from fastcm.sources.numpy_columns import numpy_column, numpy_width
from fastcm.sources.where import Condition, conditions
from fastcm.sources.words import parsed, ragged

# The key=value folders above a file. None is Hive's null.
Folders = Mapping[str, str | None]


def row_conditions(request: Request, folders: Folders) -> list[Condition]:
    """Return the conditions that the folders have not already settled."""
    return [condition for condition in conditions(request.where) if condition.column not in folders]


def wanted_columns(request: Request, folders: Folders) -> list[Wanted]:
    return list(dict.fromkeys([*request.columns, *(each.wanted for each in row_conditions(request, folders))]))


class Plan:
    """`needed` names the top-level columns to decode. A column of the file hides a folder of the same name.

    `clean(column, text)` rewrites the labels and keys of a text file.
    """

    def __init__(
        self,
        names: Sequence[str],
        request: Request,
        origin: str,
        folders: Folders | None = None,
        *,
        any_case: bool = False,
        advice: str = "",
        clean: Callable[[str, str], str | None] | None = None,
        untyped: bool = False,
    ) -> None:
        folders = folders or {}
        self.origin = origin
        self.decimal_mark = "."
        self._request, self._clean, self._untyped = request, clean, untyped
        self._folders = folders = {key: value for key, value in folders.items() if key not in names}
        self._conditions = row_conditions(request, folders)
        self._is_ruled_out = any(condition.rules_out(folders) for condition in conditions(request.where))
        self._folder_levels = {key: [value] for key, value in self._folders.items()}
        known = [*names, *self._folders]
        self.addresses = {
            wanted: resolve(wanted.name, known, origin, any_case, advice) for wanted in wanted_columns(request, folders)
        }
        columns = dict.fromkeys(address.column for address in self.addresses.values())
        self.needed = [column for column in columns if column not in self._folders]
        self._converters: dict[Any, Any] = {}
        self._widths: dict[Wanted, int] = {}

    def batches(self, arrays: Any, rows: int, offset: int = 0) -> Iterator[Batch]:
        """Cut arrays of any length into batches. `arrays[name]` is a NumPy or an Arrow array."""
        arrays = {name: arrays[name] for name in self.needed}
        step = batch_rows(sum(map(_width, arrays.values())))
        if 0 < rows <= step:
            yield self.batch(arrays, rows, offset)
            return
        for start in range(0, rows, step):
            part = {name: array[start : start + step] for name, array in arrays.items()}
            yield self.batch(part, min(step, rows - start), offset + start)

    def batch(self, arrays: Any, rows: int, offset: int = 0) -> Batch:
        """Make one batch. `arrays[name]` is a NumPy array, an Arrow array or a ready `Column`."""
        batch = Batch({}, rows, self.origin, offset, np.zeros(rows, bool) if self._is_ruled_out else None)
        decoded: dict[Any, Column] = {}
        columns = {}
        try:
            for wanted, address in self.addresses.items():
                # Several elements of one vector are decoded once.
                key = address.column, address.fields, wanted.role
                if key not in decoded:
                    decoded[key] = self._decode(arrays, rows, address, wanted)
                column = decoded[key]
                if (
                    column.values.ndim > 1
                    and self._widths.setdefault(wanted, column.values.shape[1]) != column.values.shape[1]
                ):
                    raise ragged(column.values.shape[1], self._widths[wanted], _first_present(column))
                columns[wanted] = column if address.element is None else _element(column, address.element)
            for condition in self._conditions:
                wanted = condition.wanted
                kept = condition.rows_kept(columns[wanted])
                batch.keep = kept if batch.keep is None else batch.keep & kept
        except BadValue as bad:
            place = f"{self.origin}, column {wanted.name!r}" if bad.row is None else batch.place(bad.row, wanted.name)
            raise InputError(f"{place}: {bad.fault}") from None
        if batch.keep is not None and batch.keep.all():
            batch.keep = None
        batch.columns = {wanted: columns[wanted] for wanted in self._request.columns}
        return batch

    def _decode(self, arrays: Any, rows: int, address: Address, wanted: Wanted) -> Column:
        role, mark = wanted.role, self.decimal_mark
        if address.column in self._folders:
            if self._folders[address.column] is None:
                return null_column(rows, role)
            column, mark = Column(np.zeros(rows, np.int32), None, self._folder_levels[address.column]), "."
        elif isinstance(array := arrays[address.column], Column):
            column = array
        elif isinstance(array, np.ndarray):
            column = numpy_column(array, address.fields, role)
            if self._clean and column.levels:
                clean = partial(self._clean, address.column)
                column.levels = [clean(level) if isinstance(level, str) else level for level in column.levels]
        else:
            column = self._converter(wanted).column(array, address.fields, role)
        if role == "value":
            return column
        if column.levels is not None:
            return parsed(column, role, mark)
        if (column.values.dtype.kind == "M") == (role == "time"):
            return column
        if not rows or (column.missing is not None and column.missing.all()):
            return null_column(rows, role)
        if role == "time":
            raise BadValue("it holds numbers, not times. Store it as a timestamp, or cut it into ranges: COL:10:100.")
        raise BadValue("it holds times, not numbers.")

    def _converter(self, wanted: Wanted) -> Any:
        if wanted not in self._converters:
            from fastcm.sources.arrow_columns import ArrowColumns

            clean = self._clean and partial(self._clean, self.addresses[wanted].column)
            self._converters[wanted] = ArrowColumns(clean if wanted.role == "value" else None, self._untyped)
        return self._converters[wanted]


def _width(array: Any) -> int:
    if isinstance(array, np.ndarray):
        return numpy_width(array)
    from fastcm.sources.arrow_columns import arrow_width

    return arrow_width(array)


def _first_present(column: Column) -> int:
    return 0 if column.missing is None else int(column.missing.all(axis=1).argmin())


def _element(column: Column, at: int) -> Column:
    if column.values.ndim == 1:
        if not len(column.values) or (column.missing is not None and column.missing.all()):
            return column
        raise BadValue(f"it holds single values, not vectors. Leave out the [{at}].")
    if at >= column.values.shape[1]:
        raise BadValue(f"the vectors have {column.values.shape[1]:,} elements, which are counted from 0.")
    missing = None if column.missing is None else any_marked(column.missing[:, at].copy())
    return Column(np.ascontiguousarray(column.values[:, at]), missing, column.levels, column.untyped)
