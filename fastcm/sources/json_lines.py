"""JSON Lines. pyarrow parses each block with the types of its first rows, and Python where types are mixed."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.names import candidates
from fastcm.sources.numpy_columns import objects
from fastcm.sources.plan import Folders, Plan, wanted_columns
from fastcm.sources.text import BLOCK_BYTES, wrong_encoding
from fastcm.sources.words import shown

SAMPLE_ROWS = 100


def records(block: bytes, name: str, encoding: str | None, offset: int = 0) -> Iterator[dict[str, Any]]:
    lines = (line for line in block.splitlines() if line and not line.isspace())
    for row, line in enumerate(lines, offset + 1):
        try:
            record = json.loads(line.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError:
            raise wrong_encoding(name, encoding) from None
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{name}, row {row:,}: {shown(line[:200].decode(errors='replace'))} is not a whole JSON object. "
                "JSON Lines has one object on each line; the file may also have been cut short."
            )
        yield record


def arrow_type(values: list[Any], depth: int = 0) -> pa.DataType:
    """Return a type for a sample of JSON values. If it is wrong for a later one, the parser says so."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if kinds == {list} and depth < 16:
        return pa.list_(arrow_type([item for value in values for item in value], depth + 1))
    if kinds == {dict} and depth < 16:
        keys = dict.fromkeys(key for value in values for key in value)
        return pa.struct({key: arrow_type([value.get(key) for value in values], depth + 1) for key in keys})
    if kinds and kinds <= {int, float}:
        return pa.float64() if float in kinds else pa.int64()
    return pa.bool_() if kinds == {bool} else pa.string() if kinds else pa.null()


def _has_fields(kind: pa.DataType, fields: tuple[str, ...]) -> bool:
    for field in fields:
        if not pa.types.is_struct(kind) or kind.get_field_index(field) < 0:
            return False
        kind = kind.field(field).type
    return True


def _composed(column: str, text: str) -> str:
    return unicodedata.normalize("NFC", text)


class JsonReader:
    def __init__(self, first: bytes, request: Request, name: str, folders: Folders) -> None:
        self._name, self._encoding, self._threads = name, request.encoding, request.threads != 1
        # Writers leave out a null, so a key may first appear far down.
        unseen = {wanted.name for wanted in wanted_columns(request, folders)}
        keys: dict[str, None] = {}
        for row, record in enumerate(records(first, name, request.encoding)):
            if not record.keys() <= keys.keys():
                keys |= dict.fromkeys(record)
                unseen = {column for column in unseen if not candidates(column, [*keys, *folders], any_case=True)}
            if not unseen and row >= SAMPLE_ROWS:
                break
        advice = f" Only its first {BLOCK_BYTES >> 20} MiB were searched." if len(first) > BLOCK_BYTES // 2 else ""
        self._plan = Plan(list(keys), request, name, folders, any_case=True, advice=advice, clean=_composed)
        self._schema: pa.Schema | None = None

    def batches(self, blocks: Iterable[bytes]) -> Iterator[Batch]:
        offset = 0
        for block in blocks:
            table = self._parsed(block, offset)
            if table is None:
                rows = list(records(block, self._name, self._encoding, offset))
                self._schema = self._schema_of(rows)
                columns = {column: objects([row.get(column) for row in rows]) for column in self._plan.needed}
                yield from self._plan.batches(columns, len(rows), offset)
                offset += len(rows)
                continue
            for batch in table.to_batches():
                yield from self._plan.batches(batch, batch.num_rows, offset)
                offset += batch.num_rows

    def _schema_of(self, rows: list[dict[str, Any]]) -> pa.Schema:
        return pa.schema({column: arrow_type([row.get(column) for row in rows]) for column in self._plan.needed})

    def _parsed(self, block: bytes, offset: int) -> pa.Table | None:
        if self._schema is None:
            self._schema = self._schema_of(
                list(islice(records(block, self._name, self._encoding, offset), SAMPLE_ROWS))
            )
        schema = self._schema
        addresses = [address for address in self._plan.addresses.values() if address.column in self._plan.needed]
        # pyarrow would skip a field that the sample lacks, and some versions crash on a block that starts with null.
        if not addresses or block[:1] != b"{" or b"\nnull" in block:
            return None
        if not all(_has_fields(schema.field(address.column).type, address.fields) for address in addresses):
            return None
        try:
            table = arrow_json.read_json(
                pa.BufferReader(block),
                arrow_json.ReadOptions(use_threads=self._threads),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        return table
