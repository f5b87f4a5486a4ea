"""What files hold, read from their footers or their first rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from fastcm.sources import formats
from fastcm.sources.arrow_columns import is_spark_vector
from fastcm.sources.batch import Request
from fastcm.sources.delimited import DelimitedReader
from fastcm.sources.header import find_header, looks_like_data, sample_rows
from fastcm.sources.ipc import old_feather_table
from fastcm.sources.json_lines import arrow_type, records
from fastcm.sources.parquet import group_rows, open_reader
from fastcm.sources.parts import Part
from fastcm.sources.text import text_start
from fastcm.sources.words import NULL_WORDS, as_number

_SAMPLE_ROWS = 1_000
_BYTES = ("BYTE_ARRAY", "NONE")
_CELL_TYPES = {
    "integer": r"[+-]?(0|[1-9]\d*)",
    "number": r"[+-]?(((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)",
    "bool": r"true|false",
    "time": r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?",
    "vector": r"\[[-+\d.,e ]*\]",
}


class Survey(NamedTuple):
    format: str
    # Names and types. A struct is listed by its fields.
    columns: list[tuple[str, str]]
    # None where counting would mean reading a large file.
    rows: int | None
    # The types come from the first rows.
    sampled: bool = False
    lacks_header: bool = False
    # Each column's first values, if they were asked for and can be read.
    values: dict[str, list[Any]] | None = None


def survey(part: Part, request: Request, with_values: bool = False) -> Survey:
    with formats.opened(part) as (kind, data):
        rows = None
        if kind == formats.TEXT:
            return _text(data, request, part.name, with_values)
        if kind == formats.PARQUET:
            reader = open_reader(data)
            schema, rows = reader.schema_arrow, sum(group_rows(reader.metadata, part.name))
            batches = _parquet_start(reader)
        elif kind == formats.ARROW_FILE:
            reader = pa.ipc.open_file(data)
            schema, rows = reader.schema, _rows_of_first_column(data)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        elif kind == formats.ARROW_STREAM:
            batches = pa.ipc.open_stream(data)
            schema = batches.schema
        else:
            table = old_feather_table(data)
            schema, rows, batches = table.schema, table.num_rows, iter(table.to_batches())
        columns = list(_flattened(schema))
        return Survey(kind, columns, rows, values=_first_values(batches) if with_values else None)


def _parquet_start(reader: Any) -> Iterator[Any]:
    """Leave out bytes, which may be whole images."""
    columns = map(reader.metadata.schema.column, range(reader.metadata.num_columns))
    leaves = [at for at, each in enumerate(columns) if (each.physical_type, each.logical_type.type) != _BYTES]
    yield from reader.iter_batches(_SAMPLE_ROWS, range(reader.num_row_groups), column_indices=leaves, use_threads=False)


def _first_values(batches: Iterator[Any]) -> dict[str, list[Any]]:
    """Damage is left for the evaluation to report."""
    with suppress(pa.ArrowException, OSError, ValueError):
        for batch in filter(len, batches):
            batch.validate(full=True)
            table = pa.Table.from_batches([batch.slice(0, _SAMPLE_ROWS)])
            while any(pa.types.is_struct(field.type) for field in table.schema):
                table = table.flatten()
            return {
                name: [float(value) if isinstance(value, Decimal) else value for value in column.to_pylist()]
                for name, column in zip(table.column_names, table.columns, strict=True)
                if re.match("bool|u?int|float|decimal|string", _type_name(column.type))
            }
    return {}


def _rows_of_first_column(file: pa.NativeFile) -> int:
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=[0]))
    return sum(reader.get_batch(at).num_rows for at in range(reader.num_record_batches))


def _flattened(fields: Any, above: str = "") -> Iterator[tuple[str, str]]:
    for field in fields:
        if pa.types.is_struct(field.type) and field.type.num_fields and not is_spark_vector(field.type):
            yield from _flattened(field.type, f"{above}{field.name}.")
        else:
            yield above + field.name, _type_name(field.type)


def _type_name(kind: pa.DataType) -> str:
    """Name a type, leaving out what only concerns its storage."""
    if is_spark_vector(kind):
        return "Spark vector"
    if pa.types.is_dictionary(kind):
        return _type_name(kind.value_type)
    if hasattr(kind, "value_field"):
        return f"list<{_type_name(kind.value_type)}>"
    name = str(kind).removeprefix("large_").removesuffix("_view")
    return {"halffloat": "float16", "float": "float32", "double": "float64"}.get(name, name)


def _text(stream: Any, request: Request, name: str, with_values: bool) -> Survey:
    is_json, first, blocks = text_start(stream, request.encoding, name)
    is_small = next(blocks, None) is None
    if is_json:
        rest = records(first, name, request.encoding)
        sample = list(islice(rest, _SAMPLE_ROWS))
        rows = sum(1 for _ in chain(sample, rest)) if is_small else None
        columns = list(_flattened(arrow_type(sample)))
        values = {column: [_field(row, column) for row in sample] for column, _ in columns if with_values}
        return Survey("JSON Lines", columns, rows, sampled=True, values=values)
    header = find_header(first, request, name, {})
    body = first[header.size :]
    cells = [row for row in sample_rows(body, header.delimiter) if len(row) == len(header.names)]
    columns = [(column, _cell_type([row[at] for row in cells])) for at, column in enumerate(header.names) if column]
    batches = DelimitedReader(header, request, name, {}).batches([body])
    rows = sum(batch.rows for batch in batches) if is_small else None
    kind = "TSV" if header.delimiter == "\t" else "CSV"
    values = {
        column: [_cell(row[header.names.index(column)], cell_type) for row in cells]
        for column, cell_type in columns
        if with_values
    }
    return Survey(kind, columns, rows, True, not request.names and looks_like_data(header.names), values)


def _field(record: Any, column: str) -> Any:
    if not isinstance(record, dict):
        return None
    above, _, below = column.partition(".")
    return record[column] if column in record else _field(record.get(above), below)


def _cell(cell: str, cell_type: str) -> Any:
    if cell_type in ("integer", "number"):
        return as_number(cell.replace(",", "."))
    return None if cell in NULL_WORDS and (cell_type != "string" or not cell) else cell


def _cell_type(cells: list[str]) -> str:
    cells = [cell for cell in cells if cell not in NULL_WORDS]
    fitting = (kind for kind, form in _CELL_TYPES.items() if all(re.fullmatch(form, cell, re.I) for cell in cells))
    return next(fitting, "string") if cells else "null"
