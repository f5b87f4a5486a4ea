"""A version of a Delta or Iceberg table as a source: its live files, or else its library's stream of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.batch import Request, Split
from fastcm.sources.columns.decoder import needed_columns
from fastcm.sources.columns.description import Description, arrow_sample, typed_columns
from fastcm.sources.columns.where import Condition
from fastcm.sources.folders.input_file import InputFile
from fastcm.sources.formats import describe
from fastcm.sources.lakehouse.table_formats import DataFile, Snapshot, refusing_failure
from fastcm.sources.memory.tables import stream_splits
from fastcm.storage import concurrently
from fastcm.storage.table_stamp import TableStamp


class OpenSnapshot(NamedTuple):
    files: list[InputFile]
    # None where the files are read as they are.
    stream: Iterator[Split] | None
    stamp: TableStamp


def live_files(table: Snapshot, conditions: Sequence[Condition]) -> list[DataFile]:
    """Refuse an empty table, but not one whose files the conditions rule out."""
    with refusing_failure(table.name):
        files = table.files(conditions)
        if not (files or table.files(())):
            raise InputError(f"No rows to evaluate: {table.name} has none.")
    return files


def open_snapshot(table: Snapshot, live: list[DataFile], request: Request) -> OpenSnapshot:
    columns = needed_columns(table.schema.names, request, table.name)
    with refusing_failure(table.name):
        stamp = table.stamp(tuple(sorted({file.partition for file in live})))
        if not table.is_plain_parquet(live, columns):
            # The scan starts now, before a table object can move on to a later version.
            stream = stream_splits(_batches(table.scan(live, columns), table.name), request, table.name)
            return OpenSnapshot(list(filter(None, _looked_up(live))), stream, stamp)
    files, schema = [], pa.schema(map(table.schema.field, columns))
    for each, file in zip(live, _looked_up(live), strict=True):
        if file is None:
            raise _gone(table, each)
        files.append(replace(file, table_schema=schema))
    return OpenSnapshot(files, None, stamp)


def describe_snapshot(table: Snapshot) -> list[tuple[InputFile, Description]]:
    """Return each live file with its description, which is the table's but for the rows."""
    live, columns = live_files(table, ()), list(typed_columns(table.schema))
    found = [(file, each.rows) for each, file in zip(live, _looked_up(live), strict=True) if file]
    if not found:
        raise _gone(table, live[0])
    with refusing_failure(table.name):
        if table.is_plain_parquet(live[:1], table.schema.names):
            sample = describe(found[0][0], Request(()), with_sample=True).sample
        else:
            sample = list(arrow_sample(table.scan(live[:1], table.schema.names)))
    return [(file, Description(table.format, columns, rows, sample)) for file, rows in found]


def _gone(table: Snapshot, file: DataFile) -> InputError:
    return InputError(f"{table.name} lists {file.location.name}, which is gone. It may have been vacuumed.")


def _looked_up(files: Sequence[DataFile]) -> list[InputFile | None]:
    def look_up(file: DataFile) -> InputFile | None:
        entry = file.location.entry()
        return replace(InputFile.of(entry, file.resolved), partitions=file.partitions) if entry else None

    return concurrently(look_up, files, files[0].location.is_remote)


def _batches(batches: Iterator[pa.RecordBatch], name: str) -> Iterator[pa.RecordBatch]:
    with refusing_failure(name):
        yield from batches
