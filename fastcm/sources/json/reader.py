"""pyarrow parses each block with the types of its first rows, and Python where types are mixed."""

import json
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Fields, Request, shown
from fastcm.sources.columns.decoder import BatchDecoder, candidates, requested_columns
from fastcm.sources.columns.description import SAMPLE_ROWS, Description, typed_columns
from fastcm.sources.columns.from_numpy import object_array
from fastcm.sources.columns.text_values import unwrapped
from fastcm.sources.folders.input_file import OpenFile
from fastcm.sources.json.array import element_lines
from fastcm.sources.json.one_object import object_lines
from fastcm.sources.text import BLOCK_BYTES, wrong_encoding

_TYPING_ROWS = 100


def batches(file: OpenFile, request: Request) -> Iterator[Batch]:
    decoder, offset = None, 0
    for block in _lines(file, request):
        if decoder is None:
            decoder = _decoder(block, file, request)
            schema = _schema(list(islice(_records(block, file, request), _TYPING_ROWS)), decoder.needed)
        if (table := _parsed(block, schema, decoder, request.threads != 1)) is None:
            rows = list(_records(block, file, request, offset))
            schema = _schema(rows, decoder.needed)
            columns = {column: object_array([row.get(column) for row in rows]) for column in decoder.needed}
            yield from decoder.batches(columns, len(rows), offset)
        else:
            yield from decoder.stream(table.to_batches(), offset)
        offset += len(rows if table is None else table)


def _lines(file: OpenFile, request: Request) -> Iterator[bytes]:
    if file.format == "JSON object":
        return object_lines(file, request)
    return element_lines(file.data, file.name) if file.format == "JSON array" else file.data


def describe(file: OpenFile, request: Request) -> Description:
    blocks = _lines(file, request)
    rest, is_small = _records(next(blocks, b""), file, request), next(blocks, None) is None
    sample = list(islice(rest, SAMPLE_ROWS))
    rows = sum(1 for _ in chain(sample, rest)) if is_small else None
    columns = list(typed_columns(_arrow_type(sample))) if sample else []
    values = ((column, [_field(record, column) for record in sample]) for column, _ in columns)
    return Description(file.format, columns, rows, values, sampled=True)


def _field(record: object, column: str) -> object:
    if not isinstance(record, dict):
        return None
    above, _, below = column.partition(".")
    return record[column] if column in record else _field(record.get(above), below)


def _records(block: bytes, file: OpenFile, request: Request, offset: int = 0) -> Iterator[dict[str, Any]]:
    lines = (line for line in block.splitlines() if line and not line.isspace())
    for row, line in enumerate(lines, offset + 1):
        try:
            record = json.loads(line.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError:
            raise wrong_encoding(file.name, request.encoding) from None
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{file.name}, row {row:,}: {shown(line[:200].decode(errors='replace'))} is not a whole JSON object. "
                "JSON Lines has one object on each line; the file may also have been cut short."
            )
        yield record


def _arrow_type(values: list[Any], depth: int = 0) -> pa.DataType:
    """Return a type for a sample of JSON values. If it is wrong for a later one, the parser says so."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if kinds == {list} and depth < 16:
        return pa.list_(_arrow_type([item for value in values for item in value], depth + 1))
    if kinds == {dict} and depth < 16:
        keys = dict.fromkeys(key for value in values for key in value)
        return pa.struct({key: _arrow_type([value.get(key) for value in values], depth + 1) for key in keys})
    if kinds and kinds <= {int, float}:
        # As floats, long ids would run together.
        is_exact = float in kinds and all(type(value) is float or abs(value) <= 2**53 for value in values)
        return pa.float64() if is_exact else pa.int64()
    return pa.bool_() if kinds == {bool} else pa.string() if kinds else pa.null()


def _has_fields(kind: pa.DataType, fields: Fields) -> bool:
    for field in fields:
        if isinstance(field, int) and pa.types.is_list(kind):
            kind = kind.value_type
            continue
        if isinstance(field, int) or not pa.types.is_struct(kind) or kind.get_field_index(field) < 0:
            return False
        kind = kind.field(field).type
    return True


def _composed(column: str, text: str) -> str:
    return unicodedata.normalize("NFC", unwrapped(text))


def _decoder(first: bytes, file: OpenFile, request: Request) -> BatchDecoder:
    """Writers leave out a null, so a key may first appear far down the first block."""
    unseen = {wanted.name for wanted in requested_columns(request, file.partitions)}
    keys: dict[str, None] = {}
    for row, record in enumerate(_records(first, file, request)):
        if not record.keys() <= keys.keys():
            keys |= dict.fromkeys(record)
            unseen = {column for column in unseen if not candidates(column, [*keys, *file.partitions], any_case=True)}
        if not unseen and row >= _TYPING_ROWS:
            break
    advice = f" Only its first {BLOCK_BYTES >> 20} MiB were searched." if len(first) > BLOCK_BYTES // 2 else ""
    return BatchDecoder(list(keys), request, file.name, file.partitions, any_case=True, advice=advice, clean=_composed)


def _schema(rows: list[dict[str, Any]], columns: list[str]) -> pa.Schema:
    return pa.schema({column: _arrow_type([row.get(column) for row in rows]) for column in columns})


def _parsed(block: bytes, schema: pa.Schema, decoder: BatchDecoder, threads: bool) -> pa.Table | None:
    references = [reference for reference in decoder.references.values() if reference.is_stored]
    # pyarrow would skip a field that the sample lacks, and some versions crash on a block that starts with null.
    if not references or block[:1] != b"{" or b"\nnull" in block:
        return None
    if not all(_has_fields(schema.field(reference.column).type, reference.fields) for reference in references):
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(block),
            arrow_json.ReadOptions(use_threads=threads),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return table
