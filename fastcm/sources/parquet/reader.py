"""A Parquet file, by row groups."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import SPLIT_ROWS, Batch, Request
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.description import SAMPLE_ROWS, Description, arrow_sample, typed_columns
from fastcm.sources.columns.where import is_same_value
from fastcm.sources.folders.input_file import InputFile, OpenFile, damaged, refusing_damage
from fastcm.sources.parquet.chunks import chunks_by_leaf, extent, open_reader, reads_pages
from fastcm.sources.parquet.leaves import leaves_of
from fastcm.sources.parquet.read_ahead import reading_ahead
from fastcm.sources.parquet.row_groups import RowGroupReader

# Such a column may hold whole images.
_PLAIN_BYTES = ("BYTE_ARRAY", "NONE")


def _row_group_sizes(metadata: pq.FileMetaData, name: str) -> list[int]:
    """Return the rows of each row group. Some writers leave the footer's total at 0, so it may be the lower."""
    rows = [metadata.row_group(row_group).num_rows for row_group in range(metadata.num_row_groups)]
    if sum(rows) < metadata.num_rows or min(rows, default=0) < 0:
        raise damaged(name, f"its footer states {metadata.num_rows:,} rows, but its row groups hold {sum(rows):,}")
    return rows


def batches(file: OpenFile, request: Request) -> Iterator[Batch]:
    reader = open_reader(file.data)
    sizes = _row_group_sizes(reader.metadata, file.name)
    return _read(file, reader, request, range(len(sizes)), 0, sum(sizes))


def describe(file: OpenFile, request: Request) -> Description:
    reader = open_reader(file.data)
    rows = sum(_row_group_sizes(reader.metadata, file.name))
    return Description(file.format, list(typed_columns(reader.schema_arrow)), rows, arrow_sample(_first_rows(reader)))


def _first_rows(reader: pq.ParquetReader) -> Iterator[pa.RecordBatch]:
    columns = map(reader.metadata.schema.column, range(reader.metadata.num_columns))
    leaves = [at for at, each in enumerate(columns) if (each.physical_type, each.logical_type.type) != _PLAIN_BYTES]
    yield from reader.iter_batches(SAMPLE_ROWS, range(reader.num_row_groups), column_indices=leaves, use_threads=False)


@lru_cache(maxsize=4)
def _footer(file: InputFile, run: bytes) -> pq.FileMetaData:
    """Parse a footer once for all of a file's splits. `run` keeps a later run from seeing this one's."""
    with file.open() as data:
        return open_reader(data).metadata


@dataclass(frozen=True)
class ParquetSplit:
    file: InputFile
    request: Request
    row_groups: range
    offset: int
    rows: int
    run: bytes
    remote: ClassVar[bool] = True

    def batches(self) -> Iterator[Batch]:
        file = self.file
        with refusing_damage(file.name), file.open() as data:
            opened = OpenFile(
                "Parquet", data, file.name, file.partitions, not file.location.is_remote, file.table_schema
            )
            reader = open_reader(data, _footer(file, self.run))
            yield from _read(opened, reader, self.request, self.row_groups, self.offset, self.rows)


def splits(file: InputFile, request: Request) -> list[ParquetSplit]:
    """Cut a file between its row groups, and refuse at once one that lacks a column."""
    run = os.urandom(8)
    metadata = _footer(file, run)
    _decoder(metadata.schema.to_arrow_schema(), request, file)
    sizes = _row_group_sizes(metadata, file.name)
    found, first, offset, rows = [], 0, 0, 0
    for row_group, size in enumerate(sizes):
        rows += size
        if rows >= SPLIT_ROWS * 3 // 4 or row_group == len(sizes) - 1:
            found.append(ParquetSplit(file, request, range(first, row_group + 1), offset, rows, run))
            first, offset, rows = row_group + 1, offset + rows, 0
    return found


def _decoder(schema: pa.Schema, request: Request, file: InputFile | OpenFile) -> BatchDecoder:
    return BatchDecoder(
        schema.names, request, file.name, file.partitions, schema=schema, table_schema=file.table_schema
    )


def column_differs(file: OpenFile, column: str) -> bool | None:
    """Say from the footer whether a column may hold anything but its partition's value. None if there is no column."""
    reader, text = open_reader(file.data), file.partitions[column]
    if [column] not in reader.column_paths:
        return None
    leaf = reader.column_paths.index([column])
    for chunk in chunks_by_leaf(reader, range(reader.num_row_groups), [leaf])[leaf]:
        known = chunk.statistics
        if known is not None and not known.num_values:
            continue
        if text is None or known is None or not known.has_min_max:
            return True
        if not (is_same_value(str(known.min), text) and is_same_value(str(known.max), text)):
            return True
    return False


def _read(
    opened: OpenFile, reader: pq.ParquetReader, request: Request, row_groups: range, offset: int, rows: int
) -> Iterator[Batch]:
    file, decoder = opened.data, _decoder(reader.schema_arrow, request, opened)
    if not rows:
        return
    metadata, leaves = reader.metadata, leaves_of(reader, request, decoder)
    if not leaves.needed:
        yield from decoder.batches({}, rows, offset)
        return
    chunks = chunks_by_leaf(reader, row_groups, leaves.repeated if opened.is_local else leaves.needed)
    in_lists = sum(chunk.num_values / rows for leaf in leaves.repeated for chunk in chunks[leaf])
    width = len(leaves.needed) - len(leaves.repeated) + in_lists
    share = file.size() / request.input_bytes if request.input_bytes else 1
    done = 0
    with ExitStack() as stack:
        if not opened.is_local:
            file = stack.enter_context(reading_ahead(file, [list(map(extent, column)) for column in chunks.values()]))
            reader = open_reader(file, metadata)
        groups = RowGroupReader(file, reader, decoder, leaves, width)
        read = groups.from_pages if leaves.flat and reads_pages(metadata, min(share, 1)) else groups.by_pyarrow
        for batch in read(row_groups, offset):
            done += batch.origin_rows
            yield batch
    if done != rows:
        raise damaged(decoder.origin, f"{done:,} rows could be read where its footer states {rows:,}")
