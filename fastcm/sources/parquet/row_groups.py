"""Reads row groups with each column chunk decoded from its pages where it can be, and by pyarrow where not."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import Batch, Undecoded, batch_rows
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.from_arrow import arrow_width
from fastcm.sources.parquet.chunks import Chunk, locate
from fastcm.sources.parquet.leaves import Leaves
from fastcm.sources.parquet.pages import ChunkReader
from fastcm.sources.parquet.window import OddPage


class _RowGroup(NamedTuple):
    number: int
    rows: int
    chunks: dict[str, Chunk]


class RowGroupReader:
    """`tables(row_groups, leaves)` decodes with pyarrow."""

    def __init__(
        self,
        file: pa.NativeFile,
        reader: pq.ParquetReader,
        decoder: BatchDecoder,
        leaves: Leaves,
        step: int,
        tables: Callable[[list[int], list[int]], Iterator[pa.Table | pa.RecordBatch]],
    ) -> None:
        self._file, self._reader, self._decoder = file, reader, decoder
        self._leaves, self._step, self._tables = leaves, step, tables

    def batches(self, row_groups: Iterable[int], offset: int) -> Iterator[Batch]:
        """The caller checks that the rows add up to the footer's."""
        for joined in self._joined(row_groups):
            for batch in self._read(joined, offset):
                offset += batch.origin_rows
                yield batch

    def _joined(self, row_groups: Iterable[int]) -> Iterator[list[_RowGroup]]:
        """Row groups that are small and need nothing of pyarrow share a batch."""
        joined: list[_RowGroup] = []
        room = 0
        for number in row_groups:
            rows = self._reader.metadata.row_group(number).num_rows
            chunks = locate(self._reader, number, self._leaves.flat)
            can_share = len(chunks) == len(self._leaves.needed)
            if joined and (rows > room or not can_share):
                yield joined
                joined = []
            room = ((room if joined else self._step) - rows) if can_share else -1
            joined.append(_RowGroup(number, rows, chunks))
        if joined:
            yield joined

    def _read(self, joined: list[_RowGroup], offset: int) -> Iterator[Batch]:
        first = offset
        try:
            for arrays, rows in self._from_pages(joined):
                yield self._decoder.batch(arrays, rows, offset)
                offset += rows
        except OddPage:
            # pyarrow starts again, and either refuses the row groups or gives the rest.
            repeated = offset - first
            for table in self._tables([each.number for each in joined], self._leaves.needed):
                fresh, repeated = table.slice(min(repeated, len(table))), max(repeated - len(table), 0)
                yield from self._decoder.batches(fresh, len(fresh), offset)
                offset += len(fresh)

    def _from_pages(self, joined: list[_RowGroup]) -> Iterator[tuple[dict[str, Undecoded], int]]:
        number, _, chunks = joined[0]
        if not chunks:
            raise OddPage("no chunk is for this reader")
        readers = {
            name: ChunkReader(self._file, [each.chunks[name] for each in joined], name in self._leaves.narrow)
            for name in chunks
        }
        if len(chunks) == len(self._leaves.needed):
            total = sum(each.rows for each in joined)
            parts: Iterable[tuple[dict[str, Undecoded], int]] = (
                ({}, min(self._step, total - done)) for done in range(0, total, self._step)
            )
        else:
            taken = {chunk.column.leaf for chunk in chunks.values()}
            parts = self._others(number, [leaf for leaf in self._leaves.needed if leaf not in taken], len(readers))
        for others, rows in parts:
            yield others | {name: reader.take(rows) for name, reader in readers.items()}, rows

    def _others(
        self, row_group: int, leaves: list[int], more_columns: int
    ) -> Iterator[tuple[dict[str, Undecoded], int]]:
        """Yield each batch's size, with the columns that pyarrow decodes."""
        for table in self._tables([row_group], leaves):
            # Sparse vectors are wider than what is stored.
            step = batch_rows(more_columns + sum(map(arrow_width, table.columns)))
            for start in range(0, len(table), step):
                part = table.slice(start, step)
                yield dict(zip(part.schema.names, part.columns, strict=True)), len(part)
