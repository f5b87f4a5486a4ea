"""Reads row groups with each column chunk decoded from its pages where it can be, and by pyarrow where not."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import Batch, batch_rows
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.from_arrow import arrow_width
from fastcm.sources.parquet.chunks import locate
from fastcm.sources.parquet.leaves import Leaves
from fastcm.sources.parquet.pages import ChunkReader
from fastcm.sources.parquet.window import OddPage


class RowGroupReader:
    """`tables(row_groups, leaves)` decodes with pyarrow."""

    def __init__(
        self,
        file: pa.NativeFile,
        reader: pq.ParquetReader,
        decoder: BatchDecoder,
        leaves: Leaves,
        step: int,
        tables: Callable[[list[int], list[int]], Iterator[Any]],
    ) -> None:
        self._file, self._reader, self._decoder = file, reader, decoder
        self._leaves, self._step, self._tables = leaves, step, tables

    def batches(self, row_groups: Iterable[int], offset: int) -> Iterator[Batch]:
        """The caller checks that the rows add up to the footer's."""
        for row_group in row_groups:
            first = offset
            try:
                for arrays, rows in self._from_pages(row_group):
                    yield self._decoder.batch(arrays, rows, offset)
                    offset += rows
            except OddPage:
                # pyarrow starts the row group again, and either refuses it or gives the rest.
                repeated = offset - first
                for table in self._tables([row_group], self._leaves.needed):
                    fresh, repeated = table.slice(min(repeated, len(table))), max(repeated - len(table), 0)
                    yield from self._decoder.batches(fresh, len(fresh), offset)
                    offset += len(fresh)

    def _from_pages(self, row_group: int) -> Iterator[tuple[dict[str, Any], int]]:
        chunks, narrow = locate(self._reader, row_group, self._leaves.flat), self._leaves.narrow
        if not chunks:
            raise OddPage("no chunk is for this reader")
        readers = {name: ChunkReader(self._file, chunk, name in narrow) for name, chunk in chunks.items()}
        taken = {chunk.column.leaf for chunk in chunks.values()}
        rest = [leaf for leaf in self._leaves.needed if leaf not in taken]
        for others, rows in self._others(row_group, rest, len(readers)):
            yield others | {name: reader.take(rows) for name, reader in readers.items()}, rows

    def _others(self, row_group: int, leaves: list[int], more_columns: int) -> Iterator[tuple[dict[str, Any], int]]:
        """Yield each batch's size, with the columns that pyarrow decodes."""
        if not leaves:
            rows = self._reader.metadata.row_group(row_group).num_rows
            yield from (({}, min(self._step, rows - done)) for done in range(0, rows, self._step))
            return
        for table in self._tables([row_group], leaves):
            # Sparse vectors are wider than what is stored.
            step = batch_rows(more_columns + sum(map(arrow_width, table.columns)))
            for start in range(0, len(table), step):
                part = table.slice(start, step)
                yield dict(zip(part.schema.names, part.columns, strict=True)), len(part)
