"""Decodes a flat number or bool column of a local Parquet file straight from its pages."""

import numpy as np
import pyarrow as pa

from fastcm.kernels.pages import (
    ABSENT,
    MAX_PAGE_BYTES,
    PLAIN,
    PLAIN_DICTIONARY,
    RLE,
    RLE_DICTIONARY,
    SLACK,
    decode_pages,
)
from fastcm.sources.batch import Column
from fastcm.sources.parquet.chunks import Chunk
from fastcm.sources.parquet.page_stream import OddPage, Pages, PageStream, allocate

_INDEXES = 1 << PLAIN_DICTIONARY | 1 << RLE_DICTIONARY
_NO_BYTES = np.empty(0, np.uint8)


class ChunkReader:
    """Reads a chunk from first row to last. With `narrow`, a dictionary of small whole numbers gives int8."""

    def __init__(self, file: pa.NativeFile, chunk: Chunk, narrow: bool = False) -> None:
        self._stream = PageStream(file, chunk)
        self._dtype, self._optional = chunk.column.dtype, chunk.column.optional
        is_bool = self._dtype.kind == "b"
        self._stored_width = 0 if is_bool else chunk.column.stored_type.itemsize
        self._encodings = 1 << PLAIN | is_bool << RLE
        self._dictionary = _NO_BYTES
        entries = self._stream.dictionary()
        if entries is not None:
            self._use_dictionary(entries, narrow)
        # Rows that are decoded and not yet taken: their bytes, their null flags, and whether any flag may be set.
        self._values = self._missing = _NO_BYTES
        self._has_nulls = False

    def take(self, rows: int) -> Column:
        """Return the next rows, in arrays that are never written again. Raises OddPage."""
        width = self._dtype.itemsize
        size = rows * width
        if size > self._values.size:
            # Narrow columns are decoded several batches ahead, which spreads the cost of a call.
            left = self._values.size // width + self._stream.rows_left
            self._decode(max(rows, min(rows * 4 // width, left)))
        values, self._values = self._values[:size].view(self._dtype), self._values[size:]
        missing, self._missing = self._missing[:rows].view(bool), self._missing[rows:]
        return Column(values, missing if self._has_nulls and missing.any() else None)

    def _use_dictionary(self, entries: np.ndarray, narrow: bool) -> None:
        self._encodings |= _INDEXES
        if narrow and entries.size <= 256 and self._dtype.itemsize > 1 and _fit_a_byte(entries.astype(self._dtype)):
            self._dtype, self._encodings = np.dtype(np.int8), _INDEXES
        self._dictionary = allocate(entries.size * self._dtype.itemsize + SLACK)
        self._dictionary[:-SLACK].view(self._dtype)[:] = entries

    def _decode(self, wanted: int) -> None:
        """Decode whole pages, after the rows that are left over, until there are enough."""
        width = self._dtype.itemsize
        filled, capacity = self._values.size // width, 0
        self._has_nulls = self._has_nulls and bool(self._missing.any())
        while filled < wanted:
            pages = self._stream.next_pages(wanted - filled)
            if pages.last_rows * width > MAX_PAGE_BYTES:
                raise OddPage("a page has too many rows")
            end = filled + pages.rows
            if end > capacity:
                # Room for the last page too, unless it is larger than those so far.
                capacity = end if end >= wanted else wanted + pages.last_rows
                self._values = _extended(self._values[: filled * width], capacity * width)
                self._missing = _extended(self._missing[:filled], capacity) if self._optional else _NO_BYTES
            self._decode_pages(pages, self._values[filled * width :], self._missing[filled:])
            filled = end
        self._values, self._missing = self._values[: filled * width], self._missing[:filled]

    def _decode_pages(self, pages: Pages, out: np.ndarray, missing: np.ndarray) -> None:
        width, dictionary = self._dtype.itemsize, self._dictionary
        nulls = decode_pages(
            pages.window, pages.table, self._encodings, self._stored_width, dictionary, width, out, missing
        )
        if nulls == ABSENT:
            raise OddPage("a page cannot be decoded")
        self._has_nulls |= nulls > 0


def _fit_a_byte(values: np.ndarray) -> bool:
    return all(-128 <= value <= 127 and value == int(value) for value in values.tolist())


def _extended(start: np.ndarray, size: int) -> np.ndarray:
    room = allocate(size + SLACK)
    room[: start.size] = start
    return room
