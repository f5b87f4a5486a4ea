"""What files hold, read from their footers or their first rows."""

import re
from collections.abc import Iterator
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
from fastcm.sources.words import NULL_WORDS

_SAMPLE_ROWS = 1_000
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


def survey(part: Part, request: Request) -> Survey:
    with formats.opened(part) as (kind, data):
        rows = None
        if kind == formats.TEXT:
            return _text(data, request, part.name)
        if kind == formats.PARQUET:
            reader = open_reader(data)
            schema, rows = reader.schema_arrow, sum(group_rows(reader.metadata, part.name))
        elif kind == formats.ARROW_FILE:
            schema, rows = pa.ipc.open_file(data).schema, _rows_of_first_column(data)
        elif kind == formats.ARROW_STREAM:
            schema = pa.ipc.open_stream(data).schema
        else:
            table = old_feather_table(data)
            schema, rows = table.schema, table.num_rows
        return Survey(kind, list(_flattened(schema)), rows)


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


def _text(stream: Any, request: Request, name: str) -> Survey:
    is_json, first, blocks = text_start(stream, request.encoding, name)
    is_small = next(blocks, None) is None
    if is_json:
        rest = records(first, name, request.encoding)
        sample = list(islice(rest, _SAMPLE_ROWS))
        rows = sum(1 for _ in chain(sample, rest)) if is_small else None
        return Survey("JSON Lines", list(_flattened(arrow_type(sample))), rows, sampled=True)
    header = find_header(first, request, name, {})
    body = first[header.size :]
    cells = [row for row in sample_rows(body, header.delimiter) if len(row) == len(header.names)]
    columns = [(column, _cell_type([row[at] for row in cells])) for at, column in enumerate(header.names) if column]
    batches = DelimitedReader(header, request, name, {}).batches([body])
    rows = sum(batch.rows for batch in batches) if is_small else None
    kind = "TSV" if header.delimiter == "\t" else "CSV"
    return Survey(kind, columns, rows, sampled=True, lacks_header=not request.names and looks_like_data(header.names))


def _cell_type(cells: list[str]) -> str:
    cells = [cell for cell in cells if cell not in NULL_WORDS]
    fitting = (kind for kind, form in _CELL_TYPES.items() if all(re.fullmatch(form, cell, re.I) for cell in cells))
    return next(fitting, "string") if cells else "null"
