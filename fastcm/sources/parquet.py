"""Parquet, by row groups."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import SPLIT_ROWS, Batch, Request, batch_rows
from fastcm.sources.pages_footer import chunk_metadata, flat_columns, reads_pages
from fastcm.sources.parts import Part, damaged, refusing_damage
from fastcm.sources.plan import Folders, Plan
from fastcm.sources.read_ahead import reading_ahead
from fastcm.sources.where import is_same_value

_BUFFER_BYTES = 2**18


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


def group_rows(metadata: pq.FileMetaData, name: str) -> list[int]:
    """Return the rows of each row group. Some writers leave the footer's total at 0, so it may be the lower."""
    rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    if sum(rows) < metadata.num_rows or min(rows, default=0) < 0:
        raise damaged(name, f"its footer states {metadata.num_rows:,} rows, but its row groups hold {sum(rows):,}")
    return rows


@lru_cache(maxsize=4)
def _footer(part: Part, opening: bytes) -> pq.FileMetaData:
    """Parse a footer once for all of a file's splits. `opening` keeps a later run from seeing this one's."""
    with part.open() as file:
        return open_reader(file).metadata


@dataclass(frozen=True)
class ParquetSplit:
    part: Part
    request: Request
    groups: range
    offset: int
    rows: int
    opening: bytes
    remote: ClassVar[bool] = True

    def batches(self) -> Iterator[Batch]:
        part = self.part
        with refusing_damage(part.name), part.open() as file:
            reader = open_reader(file, _footer(part, self.opening))
            plan = Plan(reader.schema_arrow.names, self.request, part.name, part.folders)
            is_local = part.location.filesystem is None
            yield from read_groups(file, reader, self.request, plan, self.groups, self.offset, self.rows, is_local)


def parquet_splits(part: Part, request: Request) -> list[ParquetSplit]:
    """Cut a file into runs of row groups, and refuse at once one that lacks a column."""
    opening = os.urandom(8)
    with refusing_damage(part.name):
        metadata = _footer(part, opening)
        Plan(metadata.schema.to_arrow_schema().names, request, part.name, part.folders)
        sizes = group_rows(metadata, part.name)
    splits, first, offset, rows = [], 0, 0, 0
    for group, size in enumerate(sizes):
        rows += size
        if rows >= SPLIT_ROWS * 3 // 4 or group == len(sizes) - 1:
            splits.append(ParquetSplit(part, request, range(first, group + 1), offset, rows, opening))
            first, offset, rows = group + 1, offset + rows, 0
    return splits


def parquet_batches(
    file: pa.NativeFile, request: Request, name: str, folders: Folders, is_local: bool
) -> Iterator[Batch]:
    """Read a whole file."""
    reader = open_reader(file)
    plan = Plan(reader.schema_arrow.names, request, name, folders)
    sizes = group_rows(reader.metadata, name)
    return read_groups(file, reader, request, plan, range(len(sizes)), 0, sum(sizes), is_local)


def column_differs(file: pa.NativeFile, column: str, text: str | None) -> bool | None:
    """Say from the footer whether a column may hold anything but this partition value. None if there is no column."""
    reader = open_reader(file)
    if [column] not in reader.column_paths:
        return None
    leaf = reader.column_paths.index([column])
    for group in range(reader.metadata.num_row_groups):
        known = chunk_metadata(reader, group, leaf).statistics
        if known is not None and not known.num_values:
            continue
        if text is None or known is None or not known.has_min_max:
            return True
        if not (is_same_value(str(known.min), text) and is_same_value(str(known.max), text)):
            return True
    return False


def needed_leaves(paths: list[list[str]], plan: Plan) -> list[int]:
    """Return the leaf columns to decode. Of a struct, only the fields in use."""
    below: dict[str, list[int]] = {name: [] for name in plan.needed}
    for leaf, path in enumerate(paths):
        if path[0] in below:
            below[path[0]].append(leaf)
    leaves: set[int] = set()
    for column, fields, _ in plan.addresses.values():
        whole = below.get(column, [])
        # With no such field the whole column is read, so that the refusal can list its fields.
        leaves.update([leaf for leaf in whole if tuple(paths[leaf][1 : 1 + len(fields)]) == fields] or whole)
    return sorted(leaves)


def read_groups(
    file: pa.NativeFile,
    reader: pq.ParquetReader,
    request: Request,
    plan: Plan,
    groups: range,
    offset: int,
    rows: int,
    is_local: bool,
) -> Iterator[Batch]:
    if not rows:
        return
    metadata, paths = reader.metadata, reader.column_paths
    leaves = needed_leaves(paths, plan)
    if not leaves:
        yield from plan.batches({}, rows, offset)
        return
    as_values = {address.column for wanted, address in plan.addresses.items() if wanted.role == "value"}
    stored = {leaf: metadata.schema.column(leaf) for leaf in leaves}
    repeated = [leaf for leaf in leaves if stored[leaf].max_repetition_level]
    flat_values = [leaf for leaf in leaves if len(paths[leaf]) == 1 and paths[leaf][0] in as_values]
    text = [leaf for leaf in flat_values if stored[leaf].physical_type == "BYTE_ARRAY" and leaf not in repeated]
    described = repeated + text if is_local else leaves
    chunks = {leaf: [chunk_metadata(reader, group, leaf) for group in groups] for leaf in described}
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
        if is_local and reads_pages(metadata) and (flat := flat_columns(reader, plan.needed)):
            # Only here, so that a small file waits for no kernel of the page reader.
            from fastcm.sources.pages_groups import GroupReader

            for batch in GroupReader(file, reader, request, plan, leaves, flat, step).batches(groups, offset):
                done += batch.rows
                yield batch
        else:
            for table in reader.iter_batches(step, groups, column_indices=leaves, use_threads=False):
                yield from plan.batches(table, table.num_rows, offset + done)
                done += table.num_rows
    if done != rows:
        raise damaged(plan.origin, f"{done:,} rows could be read where its footer states {rows:,}")


def _reads_as_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """pyarrow builds no dictionary from the delta encodings."""
    return not any("DELTA" in encoding for encoding in chunk.encodings)


def _extent(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size
