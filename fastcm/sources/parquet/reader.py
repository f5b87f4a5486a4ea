"""A Parquet file, by row groups."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import SPLIT_ROWS, Batch, Request, batch_rows
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.description import SAMPLE_ROWS, Description, arrow_sample, typed_columns
from fastcm.sources.columns.where import is_same_value
from fastcm.sources.folders.input_file import InputFile, OpenFile, damaged, refusing_damage
from fastcm.sources.parquet.chunks import chunk_metadata, flat_columns, reads_pages
from fastcm.sources.parquet.read_ahead import reading_ahead

_BUFFER_BYTES = 2**18
# Such a column may hold whole images.
_PLAIN_BYTES = ("BYTE_ARRAY", "NONE")


def open_reader(file: pa.NativeFile, metadata: pq.FileMetaData | None = None, **options: object) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    # Spark's INT96 times overflow nanoseconds outside the years 1677 to 2262.
    reader.open(
        file,
        metadata=metadata,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",
        arrow_extensions_enabled=True,
        pre_buffer=False,
        buffer_size=_BUFFER_BYTES,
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
            opened = OpenFile("Parquet", data, file.name, file.partitions, not file.location.is_remote)
            reader = open_reader(data, _footer(file, self.run))
            yield from _read(opened, reader, self.request, self.row_groups, self.offset, self.rows)


def splits(file: InputFile, request: Request) -> list[ParquetSplit]:
    """Cut a file between its row groups, and refuse at once one that lacks a column."""
    run = os.urandom(8)
    metadata = _footer(file, run)
    BatchDecoder(metadata.schema.to_arrow_schema().names, request, file.name, file.partitions)
    sizes = row_group_sizes(metadata, file.name)
    found, first, offset, rows = [], 0, 0, 0
    for row_group, size in enumerate(sizes):
        rows += size
        if rows >= SPLIT_ROWS * 3 // 4 or row_group == len(sizes) - 1:
            found.append(ParquetSplit(file, request, range(first, row_group + 1), offset, rows, run))
            first, offset, rows = row_group + 1, offset + rows, 0
    return found


def column_differs(file: OpenFile, column: str) -> bool | None:
    """Say from the footer whether a column may hold anything but its partition's value. None if there is no column."""
    reader, text = open_reader(file.data), file.partitions[column]
    if [column] not in reader.column_paths:
        return None
    leaf = reader.column_paths.index([column])
    for row_group in range(reader.metadata.num_row_groups):
        known = chunk_metadata(reader, row_group, leaf).statistics
        if known is not None and not known.num_values:
            continue
        if text is None or known is None or not known.has_min_max:
            return True
        if not (is_same_value(str(known.min), text) and is_same_value(str(known.max), text)):
            return True
    return False


def needed_leaves(paths: list[list[str]], decoder: BatchDecoder) -> list[int]:
    """Return the leaf columns to decode. Of a struct, only the fields in use."""
    below: dict[str, list[int]] = {name: [] for name in decoder.needed}
    for leaf, path in enumerate(paths):
        if path[0] in below:
            below[path[0]].append(leaf)
    leaves: set[int] = set()
    for column, fields, _ in decoder.references.values():
        whole = below.get(column, [])
        # With no such field the whole column is read, so that the refusal can list its fields.
        leaves.update([leaf for leaf in whole if tuple(paths[leaf][1 : 1 + len(fields)]) == fields] or whole)
    return sorted(leaves)


def _read(
    opened: OpenFile, reader: pq.ParquetReader, request: Request, row_groups: range, offset: int, rows: int
) -> Iterator[Batch]:
    file, is_local = opened.data, opened.is_local
    decoder = BatchDecoder(reader.schema_arrow.names, request, opened.name, opened.partitions)
    if not rows:
        return
    metadata, paths = reader.metadata, reader.column_paths
    leaves = needed_leaves(paths, decoder)
    if not leaves:
        yield from decoder.batches({}, rows, offset)
        return
    as_values = {reference.column for wanted, reference in decoder.references.items() if wanted.role == "value"}
    stored = {leaf: metadata.schema.column(leaf) for leaf in leaves}
    repeated = [leaf for leaf in leaves if stored[leaf].max_repetition_level]
    flat_values = [leaf for leaf in leaves if len(paths[leaf]) == 1 and paths[leaf][0] in as_values]
    text = [leaf for leaf in flat_values if stored[leaf].physical_type == "BYTE_ARRAY" and leaf not in repeated]
    described = repeated + text if is_local else leaves
    chunks = {leaf: [chunk_metadata(reader, row_group, leaf) for row_group in row_groups] for leaf in described}
    coded = [leaf for leaf in text if all(map(_reads_as_dictionary, chunks[leaf]))]
    step = batch_rows(
        len(leaves) + sum(chunk.num_values / rows for leaf in repeated for chunk in chunks[leaf]) - len(repeated)
    )
    done = 0
    with ExitStack() as stack:
        if not is_local:
            file = stack.enter_context(reading_ahead(file, [list(map(_extent, column)) for column in chunks.values()]))
        if coded or not is_local:
            reader = open_reader(file, metadata, read_dictionary=coded)
        if is_local and reads_pages(metadata) and (flat := flat_columns(reader, decoder.needed)):
            # Only here, so that a small file waits for no kernel of the page reader.
            from fastcm.sources.parquet.row_groups import RowGroupReader

            found = RowGroupReader(file, reader, request, decoder, leaves, flat, step).batches(row_groups, offset)
        else:
            tables = reader.iter_batches(step, row_groups, column_indices=leaves, use_threads=False)
            found = decoder.stream(tables, offset)
        for batch in found:
            done += batch.rows
            yield batch
    if done != rows:
        raise damaged(decoder.origin, f"{done:,} rows could be read where its footer states {rows:,}")


def _reads_as_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """pyarrow builds no dictionary from the delta encodings."""
    return not any("DELTA" in encoding for encoding in chunk.encodings)


def _extent(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size
