"""A request bound to the columns of one file or object: what to decode, and how that becomes a batch."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcm.errors import InputError, listing, suggestion
from fastcm.options.labels import canonical
from fastcm.sources.batch import (
    BadValue,
    Batch,
    Column,
    ColumnRequest,
    Fields,
    Partitions,
    RawArray,
    Request,
    Undecoded,
    any_marked,
    batch_rows,
    null_column,
    ragged,
)
from fastcm.sources.columns.class_labels import class_label_paths, with_unlabelled_missing
from fastcm.sources.columns.from_numpy import numpy_column, numpy_width
from fastcm.sources.columns.partition_values import partition_column
from fastcm.sources.columns.table_fields import stored_path
from fastcm.sources.columns.text_values import Notation, parsed
from fastcm.sources.columns.where import conditions

if TYPE_CHECKING:
    import pyarrow as pa

    from fastcm.sources.columns.flat_column import FlatColumn
    from fastcm.sources.columns.from_arrow import ArrowColumns

_ELEMENT = re.compile(r"(.+)\[([^][]+)\]", re.DOTALL)


class Reference(NamedTuple):
    """A top-level column, the way down from it, and an element of the vector found there, by its place or class."""

    column: str
    fields: Fields = ()
    element: str | None = None
    # If not, it is a partition, or a column of a table that the file lacks.
    is_stored: bool = True


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _interpretations(name: str) -> Iterable[Reference]:
    """Every way to read a name, the longest column name first."""
    yield Reference(name)
    element = None
    if match := _ELEMENT.fullmatch(name):
        name, element = match[1], match[2]
    parts = name.split(".")
    for cut in range(len(parts), 0, -1):
        column, fields = ".".join(parts[:cut]), tuple(step for part in parts[cut:] for step in _steps(part))
        yield Reference(column, fields, element)
        if fields and len(steps := _steps(column)) > 1:
            yield Reference(steps[0], steps[1:] + fields, element)


def _steps(part: str) -> Fields:
    match = _ELEMENT.fullmatch(part)
    return (*_steps(match[1]), int(match[2])) if match and match[2].isdecimal() else (part,)


def candidates(name: str, known: Sequence[str], any_case: bool = False) -> list[Reference]:
    """Return the columns that a name may mean. An exact spelling wins."""
    for reference in _interpretations(name):
        found = [reference] * known.count(reference.column)
        if not found and any_case:
            wanted = folded(reference.column)
            found = [reference._replace(column=column) for column in known if folded(column) == wanted]
        if found:
            return found
    return []


def _resolve(name: str, known: Sequence[str], origin: str, any_case: bool = False, advice: str = "") -> Reference:
    found = candidates(name, known, any_case)
    if len(found) > 1:
        raise InputError(f"There are {len(found)} columns called {found[0].column!r} in {origin}. Rename all but one.")
    if not found:
        near = suggestion(name.partition("[")[0], known)
        shown = listing((column[:60] for column in known), 30)
        others = f"Its columns are {shown}." if known else "It has no columns."
        lack = InputError(f"There is no column {name!r} in {origin}.{near} {others}{advice}")
        lack.columns = known, any_case
        raise lack
    return found[0]


def requested_columns(request: Request, partitions: Partitions) -> list[ColumnRequest]:
    """Return the request's columns, and those of the conditions that the partitions have not settled."""
    tested = (each.column_request for each in conditions(request.where) if each.column not in partitions)
    return list(dict.fromkeys([*request.columns, *tested]))


def needed_columns(names: Iterable[str], request: Request, origin: str) -> list[str]:
    """Return the top-level columns that a request reads, and refuse it if one is missing."""
    return BatchDecoder(list(names), request, origin).needed


class BatchDecoder:
    """`needed` names the top-level columns to decode. A column of the file hides a folder of the same name.

    `clean(column, text)` rewrites the labels and keys of a text file. `schema` is the Arrow schema of the columns, if
    they have one. With a `table_schema`, the request names the table's columns, which the file may keep under others.
    """

    def __init__(
        self,
        names: Sequence[str],
        request: Request,
        origin: str,
        partitions: Partitions | None = None,
        *,
        any_case: bool = False,
        advice: str = "",
        clean: Callable[[str, str], str | None] | None = None,
        untyped: bool = False,
        schema: "pa.Schema | None" = None,
        table_schema: "pa.Schema | None" = None,
    ) -> None:
        self.origin, self.has_class_axis = origin, request.class_axis is not None
        self.notations: dict[str, Notation] = defaultdict(Notation)
        self._request, self._clean, self._untyped = request, clean, untyped
        self._schema, self._table_schema = schema, table_schema
        if table_schema is not None:
            names = [name for name in table_schema.names if name not in (partitions or {})]
        self._partitions = partitions = {key: value for key, value in (partitions or {}).items() if key not in names}
        self._conditions = [each for each in conditions(request.where) if each.column not in partitions]
        self._is_ruled_out = any(condition.rules_out(partitions) for condition in conditions(request.where))
        known = [*names, *self._partitions]
        self.references = {
            wanted: self._located(_resolve(wanted.name, known, origin, any_case, advice))
            for wanted in requested_columns(request, partitions)
        }
        self.needed = list(dict.fromkeys(each.column for each in self.references.values() if each.is_stored))
        self._class_labels = class_label_paths(schema)
        self._converters: dict[ColumnRequest, ArrowColumns] = {}
        self._widths: dict[ColumnRequest, int] = {}

    def _located(self, reference: Reference) -> Reference:
        if reference.column in self._partitions:
            return reference._replace(is_stored=False)
        if self._table_schema is None:
            return reference
        path = stored_path((reference.column, *reference.fields), self._table_schema, self._schema)
        return Reference(path[0], path[1:], reference.element) if path else Reference(reference.column, is_stored=False)

    def stream(self, record_batches: "Iterable[pa.RecordBatch]", offset: int = 0) -> Iterator[Batch]:
        """Decode consecutive Arrow record batches."""
        for record_batch in record_batches:
            yield from self.batches(record_batch, record_batch.num_rows, offset)
            offset += record_batch.num_rows

    def batches(
        self, arrays: "Mapping[str, RawArray] | pa.RecordBatch | pa.Table", rows: int, offset: int = 0
    ) -> Iterator[Batch]:
        """Cut arrays of any length into batches. `arrays[name]` is a NumPy or an Arrow array."""
        arrays = {name: arrays[name] for name in self.needed}
        step = self.batch_rows(arrays)
        for start in range(0, rows, step):
            part = arrays if rows <= step else {name: array[start : start + step] for name, array in arrays.items()}
            yield self.batch(part, min(step, rows - start), offset + start)

    def batch_rows(self, arrays: Mapping[str, RawArray]) -> int:
        tags = self._request.tags
        marks = len(tags.classes) * len(self._tag_columns(arrays)) if tags and tags.classes else 0
        return batch_rows(sum(map(_width, arrays.values())) + marks)

    def batch(self, arrays: Mapping[str, Undecoded], rows: int, offset: int = 0) -> Batch:
        """Make one batch. `arrays[name]` is a NumPy array, an Arrow array or a ready `Column`."""
        batch = Batch({}, rows, self.origin, offset)
        flat, tagged = self._flattened(arrays, batch), self._tag_columns(arrays)
        keep = np.zeros(batch.rows, bool) if self._is_ruled_out else None
        decoded: dict[Hashable, Column] = {}
        columns = {}
        try:
            for wanted, reference in self.references.items():
                # An element is picked from decoded vectors, and several of one vector share the work.
                read = wanted._replace(role="value") if reference.element and wanted.role == "kept" else wanted
                key = reference.column, reference.fields, reference.is_stored, read.role
                if key not in decoded:
                    decode = partial(self._decode, read, reference.column)
                    if not reference.is_stored:
                        shared = partition_column(self._partitions.get(reference.column), batch.rows, wanted.role)
                        decoded[key] = decode(shared, reference.fields)
                    elif wanted.name in flat:
                        decoded[key] = flat[wanted.name].decoded(decode)
                    else:
                        array = arrays[reference.column]
                        marks = self._marks(batch, wanted, array, tagged[wanted]) if wanted in tagged else None
                        decoded[key] = marks or decode(array, reference.fields)
                column = decoded[key]
                if self._class_labels and self._is_class_label(wanted, reference):
                    column = with_unlabelled_missing(column)
                self._check_width(wanted, column)
                columns[wanted] = column if reference.element is None else _element(column, reference.element)
            for condition in self._conditions:
                wanted = condition.column_request
                kept = condition.rows_kept(columns[wanted])
                keep = kept if keep is None else keep & kept
        except BadValue as bad:
            raise batch.refusal(bad, wanted.name) from None
        batch.keep = None if keep is None or keep.all() else keep
        batch.columns = {wanted: columns[wanted] for wanted in self._request.columns}
        return batch

    def _check_width(self, wanted: ColumnRequest, column: Column) -> None:
        if column.values.ndim > 1 and (width := column.values.shape[1]) != self._widths.setdefault(wanted, width):
            first_present = 0 if column.missing is None else int(column.missing.all(axis=1).argmin())
            raise ragged(width, self._widths[wanted], first_present)

    def _tag_columns(self, arrays: Mapping[str, Undecoded]) -> dict[ColumnRequest, bool]:
        """Those that may hold lists of names, and whether they hold lists as text, as pandas writes them to CSV."""
        names = self._request.tags.columns if self._request.tags else ()
        whole = {
            wanted: arrays[reference.column]
            for wanted in (ColumnRequest(name, "value") for name in names)
            if (reference := self.references.get(wanted)) and reference.is_stored and reference.element is None
        }
        if not (self._untyped and whole):
            return {wanted: False for wanted, array in whole.items() if _may_list_names(array)}
        from fastcm.sources.columns.flat_column import are_written_lists

        return dict.fromkeys(whole, True) if are_written_lists(next(iter(whole.values()))) else {}

    def _marks(self, batch: Batch, wanted: ColumnRequest, array: Undecoded, from_text: bool) -> Column | None:
        from fastcm.sources.columns.flat_column import FlatColumn
        from fastcm.sources.columns.tag_lists import tag_column

        name, fields, *_ = self.references[wanted]
        assert self._request.tags is not None
        column = FlatColumn(batch, wanted.name, array, fields)
        return tag_column(column, partial(self._decode, wanted, name), self._request.tags, from_text)

    def _is_class_label(self, wanted: ColumnRequest, reference: Reference) -> bool:
        path = reference.column, *(field for field in reference.fields if isinstance(field, str))
        return path in self._class_labels and wanted.name not in self._request.keeps_unlabelled

    def _flattened(self, arrays: Mapping[str, Undecoded], batch: Batch) -> dict[str, "FlatColumn"]:
        if self._request.flatten is None:
            return {}
        from fastcm.sources.columns.flat_column import FlatColumn, flatten

        label, keeps_vectors = self._request.flatten
        stored = {wanted.name: each for wanted, each in self.references.items() if each.is_stored}
        if label not in stored:
            return {}
        columns = {name: FlatColumn(batch, name, arrays[each.column], each.fields) for name, each in stored.items()}
        flatten(columns, label, keeps_vectors, stored[label].element is not None, self._request.class_axis)
        return columns

    def _decode(self, wanted: ColumnRequest, name: str, array: Undecoded, fields: Fields) -> Column:
        role = wanted.role
        if fields or (role == "number" and _may_hold_records(array, self._untyped)):
            from fastcm.sources.columns.labelled import by_class, followed

            array, labels = followed(array, fields), partial(self._decode, wanted._replace(role="value"), name)
            if role == "number" and (found := by_class(array, labels, partial(self._decode, wanted, name))):
                return found
        if isinstance(array, Column):
            column = array
        elif role == "kept":
            from fastcm.sources.columns.kept import kept_column

            column = kept_column(array, self._untyped)
        elif isinstance(array, np.ndarray):
            column = numpy_column(array, role)
            if self._clean and column.levels:
                clean = partial(self._clean, name)
                column.levels = [clean(level) if isinstance(level, str) else level for level in column.levels]
        else:
            column = self._converter(wanted, name).column(array, role)
        if role == "id" and column.levels is not None:
            from fastcm.sources.columns.ids import level_ids

            return level_ids(column.levels).taken(column.values, column.missing)
        if role in ("value", "id", "kept"):
            return column
        if column.levels is not None:
            return parsed(column, role, self.notations[name])
        if (column.values.dtype.kind == "M") == (role == "time"):
            return column
        if column.is_all_null:
            return null_column(len(column.values), role)
        if role == "time":
            raise BadValue("it holds numbers, not times. Store it as a timestamp, or cut it into ranges: COL:10:100.")
        raise BadValue("it holds times, not numbers.")

    def _converter(self, wanted: ColumnRequest, name: str) -> "ArrowColumns":
        if wanted not in self._converters:
            from fastcm.sources.columns.from_arrow import ArrowColumns

            clean = partial(self._clean, name) if self._clean and wanted.role in ("value", "id") else None
            self._converters[wanted] = ArrowColumns(clean, self._untyped, in_utc=self._table_schema is not None)
        return self._converters[wanted]


def _may_hold_records(array: Undecoded, is_text: bool) -> bool:
    """A quick test, which spares plain numbers and vectors any further look."""
    if isinstance(array, Column):
        return False
    if isinstance(array, np.ndarray):
        return array.dtype.kind in "OV"
    return "struct" in (kind := str(array.type)) or (is_text and "string" in kind)


def _may_list_names(array: Any) -> bool:
    """As quick a test."""
    if isinstance(array, np.ndarray):
        return array.shape[1:] == (0,) or (array.dtype.kind in "OU" and array.shape[1:] != (1,) and array.ndim < 3)
    is_nested = not isinstance(array, Column) and array.type.num_fields
    return bool(is_nested and re.search("string|binary|: null", str(array.type)))


def _width(array: RawArray) -> int:
    if isinstance(array, np.ndarray):
        return numpy_width(array)
    from fastcm.sources.columns.from_arrow import arrow_width

    return arrow_width(array)


def _element(column: Column, element: str) -> Column:
    if column.values.ndim == 1:
        if column.is_all_null:
            return column
        raise BadValue(f"it holds single values, not vectors. Leave out the [{element}].")
    if column.classes:
        if canonical(element) not in column.classes:
            raise BadValue(f"the lists have no score of {element}. Their labels are {listing(column.classes)}.")
        at = column.classes.index(canonical(element))
    elif element.isdecimal():
        at = int(element)
    else:
        raise BadValue("the vectors' elements have no labels. Pick one by its place, counted from 0.")
    if at >= column.values.shape[1]:
        raise BadValue(f"the vectors have {column.values.shape[1]:,} elements, which are counted from 0.")
    missing = None if column.missing is None else any_marked(column.missing[:, at].copy())
    return Column(np.ascontiguousarray(column.values[:, at]), missing, column.levels, column.untyped)
