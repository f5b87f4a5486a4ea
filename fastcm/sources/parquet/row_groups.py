"""Reads row groups with each column chunk decoded from its pages where it can be, and by pyarrow where not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.batch import BATCH_BYTES, Batch, Role, Undecoded, batch_rows
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.from_arrow import arrow_width
from fastcm.sources.parquet.chunks import Chunk, OddPage, chunks_by_leaf, extent, locate, open_reader
from fastcm.sources.parquet.duckdb_deltas import duckdb_batches
from fastcm.sources.parquet.leaves import Leaves

_INDEX_BYTES = 3
# Row groups that are read as one, by their numbers, each with the chunks that the page reader takes.
_Joined = dict[int, dict[str, Chunk]]


@dataclass
class RowGroupReader:
    """The caller checks that the rows add up to the footer's."""

    file: pa.NativeFile
    reader: pq.ParquetReader
    decoder: BatchDecoder
    leaves: Leaves
    # The values of a row, if each text counts as one.
    width: float

    def by_pyarrow(self, row_groups: Sequence[int], offset: int) -> Iterator[Batch]:
        return self.decoder.stream(self._tables(row_groups, self.leaves.needed), offset)

    def from_pages(self, row_groups: Sequence[int], offset: int) -> Iterator[Batch]:
        for joined in self._joined(row_groups):
            first = offset
            try:
                for arrays, rows in self._decoded(joined):
                    yield self.decoder.batch(arrays, rows, offset)
                    offset += rows
            except OddPage:
                # pyarrow starts again, and either refuses the row groups or gives the rest.
                repeated = offset - first
                for table in self._tables(list(joined), self.leaves.needed):
                    fresh, repeated = table.slice(min(repeated, len(table))), max(repeated - len(table), 0)
                    yield from self.decoder.batches(fresh, len(fresh), offset)
                    offset += len(fresh)

    def _joined(self, row_groups: Sequence[int]) -> Iterator[_Joined]:
        """Row groups that are small and need nothing of pyarrow share a batch."""
        joined: _Joined = {}
        room = 0
        for number in row_groups:
            rows = self.reader.metadata.row_group(number).num_rows
            chunks = locate(self.reader, number, self.leaves.flat)
            can_share = len(chunks) == len(self.leaves.needed)
            if joined and (rows > room or not can_share):
                yield joined
                joined = {}
            room = ((room if joined else batch_rows(self.width)) - rows) if can_share else -1
            joined[number] = chunks
        yield joined

    def _decoded(self, joined: _Joined) -> Iterator[tuple[dict[str, Undecoded], int]]:
        """Yield each batch's columns, and its size."""
        # Only here, so that a small input waits for no kernel of the page reader.
        from fastcm.sources.parquet.pages import ChunkReader

        columns = {name: [chunks[name] for chunks in joined.values()] for name in joined[min(joined)]}
        if not columns:
            raise OddPage("no chunk is for this reader")
        readers = {name: ChunkReader(self.file, own, name in self.leaves.narrow) for name, own in columns.items()}
        for others, rows in self._others(list(joined), list(columns.values())):
            yield others | {name: reader.take(rows) for name, reader in readers.items()}, rows

    def _others(self, row_groups: list[int], taken: list[list[Chunk]]) -> Iterator[tuple[dict[str, Undecoded], int]]:
        """Yield the columns of each batch that are left to pyarrow, and its size."""
        if len(taken) == len(self.leaves.needed):
            rows, step = sum(chunk.rows for chunk in taken[0]), batch_rows(self.width)
            for done in range(0, rows, step):
                yield {}, min(step, rows - done)
            return
        leaves = sorted(set(self.leaves.needed) - {chunks[0].column.leaf for chunks in taken})
        for table in self._tables(row_groups, leaves):
            # Sparse vectors are wider than what is stored.
            step = batch_rows(len(taken) + sum(map(arrow_width, table.columns)))
            for start in range(0, len(table), step):
                part = table.slice(start, step)
                yield dict(zip(part.schema.names, part.columns, strict=True)), len(part)

    def _tables(self, row_groups: Sequence[int], leaves: list[int]) -> Iterator[pa.RecordBatch]:
        """Decode with pyarrow, and keep the dictionaries of texts."""
        reader, width, text, coded = self.reader, self.width, self.leaves.text, []
        for leaf, chunks in chunks_by_leaf(reader, row_groups, [leaf for leaf in text if leaf in leaves]).items():
            width += max(chunk.total_uncompressed_size // max(8 * chunk.num_values, 1) for chunk in chunks)
            if all(_reads_as_dictionary(chunk, text[leaf]) for chunk in chunks):
                coded.append(leaf)
        step, reopen = batch_rows(width), partial(open_reader, self.file, read_dictionary=coded)
        if coded:
            reader = reopen(reader.metadata)
        if (reader.metadata.created_by or "").startswith("DuckDB"):
            return duckdb_batches(reader, reopen, step, row_groups, leaves)
        return reader.iter_batches(step, row_groups, column_indices=leaves, use_threads=False)


def _reads_as_dictionary(chunk: pq.ColumnChunkMetaData, roles: set[Role]) -> bool:
    """pyarrow builds none from the delta encodings. From plain text it builds one that grows to hold all the chunk."""
    if roles.isdisjoint(("value", "kept")) or any("DELTA" in encoding for encoding in chunk.encodings):
        return False
    holds_indexes = extent(chunk)[1] - chunk.data_page_offset <= _INDEX_BYTES * chunk.num_values
    return holds_indexes or ("value" in roles and chunk.total_uncompressed_size <= BATCH_BYTES)
