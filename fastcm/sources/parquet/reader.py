"""A Parquet file, by row groups."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import BATCH_BYTES, SPLIT_ROWS, Batch, Request, batch_rows
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.description import SAMPLE_ROWS, Description, arrow_sample, typed_columns
from fastcm.sources.columns.where import is_same_value
from fastcm.sources.folders.input_file import InputFile, OpenFile, damaged, refusing_damage
from fastcm.sources.folders.local_file import PYARROW
from fastcm.sources.parquet.chunks import chunk_metadata, reads_pages
from fastcm.sources.parquet.duckdb_deltas import duckdb_batches
from fastcm.sources.parquet.leaves import Leaves, leaves_of
from fastcm.sources.parquet.read_ahead import reading_ahead

# The buffered stream of older pyarrow fails on sound files, so there a column chunk is read whole.
_BUFFER_BYTES = 2**18 if PYARROW >= 21 else 0
# It reads UUIDs as such. Older pyarrow does so only in the files that it wrote itself.
_EXTENSIONS = {"arrow_extensions_enabled": True} if PYARROW >= 21 else {}
# Such a column may hold whole images.
_PLAIN_BYTES = ("BYTE_ARRAY", "NONE")
_INDEX_BYTES = 3


def open_reader(file: pa.NativeFile, metadata: pq.FileMetaData | None = None, **options: object) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    # Spark's INT96 times overflow nanoseconds outside the years 1677 to 2262.
    reader.open(
        file,
        metadata=metadata,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",
        pre_buffer=False,
        buffer_size=_BUFFER_BYTES,
        **_EXTENSIONS,
        **options,
    )
    return reader


def row_group_sizes(metadata: pq.FileMetaData, name: str) -> list[int]:
    """Return the rows of each row group. Some writers leave the footer's total at 0, so it may be the lower."""
    rows = [metadata.row_group(row_group).num_rows for row_group in range(metadata.num_row_groups)]
    if sum(rows) < metadata.num_rows or min(rows, default=0) < 0:
        raise damaged(name, f"its footer states {metadata.num_rows:,} rows, but its row groups hold {sum(rows):,}")
    return rows


def batches(file: OpenFile, request: Request) -> Iterator[Batch]:
    reader = open_reader(file.data)
    sizes = row_group_sizes(reader.metadata, file.name)
    return _read(file, reader, request, range(len(sizes)), 0, sum(sizes))


def describe(file: OpenFile, request: Request) -> Description:
    reader = open_reader(file.data)
    rows = sum(row_group_sizes(reader.metadata, file.name))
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
    sizes = row_group_sizes(metadata, file.name)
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
    for row_group in range(reader.metadata.num_row_groups):
        known = chunk_metadata(reader, row_group, [leaf])[0].statistics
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
    file, is_local = opened.data, opened.is_local
    decoder = _decoder(reader.schema_arrow, request, opened)
    if not rows:
        return
    metadata, leaves = reader.metadata, leaves_of(reader, request, decoder)
    if not leaves.needed:
        yield from decoder.batches({}, rows, offset)
        return
    described = leaves.repeated if is_local else leaves.needed
    chunks = _by_leaf(reader, row_groups, described)
    in_lists = sum(chunk.num_values / rows for leaf in leaves.repeated for chunk in chunks[leaf])
    width = len(leaves.needed) - len(leaves.repeated) + in_lists
    share = file.size() / request.input_bytes if request.input_bytes else 1
    done = 0
    with ExitStack() as stack:
        if not is_local:
            file = stack.enter_context(reading_ahead(file, [list(map(_extent, column)) for column in chunks.values()]))
            reader = open_reader(file, metadata)
        tables = partial(_tables, file, reader, leaves, width)
        if leaves.flat and reads_pages(metadata, min(share, 1)):
            # Only here, so that a small input waits for no kernel of the page reader.
            from fastcm.sources.parquet.row_groups import RowGroupReader

            found = RowGroupReader(file, reader, decoder, leaves, batch_rows(width), tables).batches(row_groups, offset)
        else:
            found = decoder.stream(tables(row_groups, leaves.needed), offset)
        for batch in found:
            done += batch.origin_rows
            yield batch
    if done != rows:
        raise damaged(decoder.origin, f"{done:,} rows could be read where its footer states {rows:,}")


def _by_leaf(
    reader: pq.ParquetReader, row_groups: Sequence[int], leaves: list[int]
) -> dict[int, tuple[pq.ColumnChunkMetaData, ...]]:
    if not leaves:
        return {}
    described = (chunk_metadata(reader, row_group, leaves) for row_group in row_groups)
    return dict(zip(leaves, zip(*described, strict=True), strict=True))


def _tables(
    file: pa.NativeFile,
    reader: pq.ParquetReader,
    kinds: Leaves,
    width: float,
    row_groups: Sequence[int],
    leaves: list[int],
) -> Iterator[pa.RecordBatch]:
    """Decode with pyarrow, and keep the dictionaries of texts. A row has `width` values, if each text counts as one."""
    chunks = _by_leaf(reader, row_groups, [leaf for leaf in kinds.text if leaf in leaves])
    coded = [
        leaf
        for leaf in chunks.keys() & {*kinds.keys, *kinds.kept}
        if all(_reads_as_dictionary(chunk, leaf in kinds.keys) for chunk in chunks[leaf])
    ]
    if coded:
        reader = open_reader(file, reader.metadata, read_dictionary=coded)
    for column in chunks.values():
        width += max(chunk.total_uncompressed_size // max(8 * chunk.num_values, 1) for chunk in column)
    step = batch_rows(width)
    if (reader.metadata.created_by or "").startswith("DuckDB"):
        yield from duckdb_batches(reader, partial(open_reader, file, read_dictionary=coded), step, row_groups, leaves)
    else:
        yield from reader.iter_batches(step, row_groups, column_indices=leaves, use_threads=False)


def _reads_as_dictionary(chunk: pq.ColumnChunkMetaData, is_key: bool) -> bool:
    """pyarrow builds none from the delta encodings. From plain text it builds one that grows to hold all the chunk."""
    if any("DELTA" in encoding for encoding in chunk.encodings):
        return False
    holds_indexes = _extent(chunk)[1] - chunk.data_page_offset <= _INDEX_BYTES * chunk.num_values
    return holds_indexes or (is_key and chunk.total_uncompressed_size <= BATCH_BYTES)


def _extent(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size
