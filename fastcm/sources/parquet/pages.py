"""Decodes a flat column of a Parquet file straight from its pages."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastcm.kernels import crc, pages
from fastcm.kernels.page_headers import HEADER_FIELDS
from fastcm.kernels.page_values import PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY, SLACK
from fastcm.kernels.pages import AT, BODY, ENCODINGS, END, FILLED, LEAD, ROWS, ROWS_LEFT, SIZE, UNPACKED, WIDTH
from fastcm.kernels.raw_bytes import ABSENT
from fastcm.sources.batch import Column
from fastcm.sources.parquet.chunks import Chunk, FlatColumn
from fastcm.sources.parquet.window import OddPage, Window, allocate

_CODECS = {None: pages.UNCOMPRESSED, "snappy": pages.SNAPPY, "lz4_raw": pages.LZ4}
_INDEXES = 1 << PLAIN_DICTIONARY | 1 << RLE_DICTIONARY
_NO_BYTES = np.empty(0, np.uint8)
_BYTE_CODES = np.arange(256 + SLACK).astype(np.uint8)
_ZSTD = pa.Codec("zstd")


class _Room(threading.local):
    """What the kernel works in. No reader relies on it from one `take` to the next, so a thread's readers share it."""

    def __init__(self) -> None:
        self.scratch, self.header, self.crc = _NO_BYTES, np.empty(HEADER_FIELDS, np.int64), allocate(crc.WORK_BYTES)


_ROOM = _Room()


class _Dictionary(NamedTuple):
    # As they are to be written to the rows, and then slack.
    entries: np.ndarray
    dtype: np.dtype
    levels: list[str] | None = None


class ChunkReader:
    """Reads a chunk from first row to last. Text comes as codes into the chunk's dictionary.

    With `narrow`, a dictionary of small whole numbers gives int8.
    """

    def __init__(self, file: pa.NativeFile, chunk: Chunk, narrow: bool = False) -> None:
        self._column, self._codec, self._narrow = chunk.column, chunk.codec, narrow
        self._window = Window(file, chunk.start, chunk.end)
        dtype, stored_type = chunk.column.dtype, chunk.column.stored_type
        if stored_type is None:
            stored_width, encodings = ABSENT, 0
        elif stored_type.kind == "b":
            stored_width, encodings = 0, 1 << PLAIN | 1 << RLE
        else:
            stored_width, encodings = stored_type.itemsize, 1 << PLAIN
        self._cursor = np.zeros(pages.CURSOR_FIELDS, np.int64)
        # A number is read or set several times as fast through a memoryview.
        self._fields = fields = self._cursor.data
        fields[pages.CODEC], fields[pages.OPTIONAL] = _CODECS.get(chunk.codec, pages.OTHER_CODEC), chunk.column.optional
        fields[pages.STORED_WIDTH], fields[WIDTH], fields[ENCODINGS] = stored_width, dtype.itemsize, encodings
        fields[ROWS_LEFT], self._rows = chunk.rows, chunk.rows
        self._dictionary = _Dictionary(_NO_BYTES, dtype)
        # The decoded rows, their null flags if any may be set, and how many of them are taken.
        self._out = self._missing = _NO_BYTES
        self._taken = 0

    def take(self, rows: int) -> Column:
        """Return the next rows, in arrays that are never written again. Raises OddPage."""
        if self._taken + rows > self._fields[FILLED]:
            self._decode(rows)
        first, (_, dtype, levels) = self._taken, self._dictionary
        self._taken += rows
        missing = self._missing[first : first + rows].view(bool) if self._missing.size else None
        values = np.frombuffer(self._out, dtype, rows, LEAD + first * dtype.itemsize)
        return Column(values, missing if missing is not None and missing.any() else None, levels)

    def _decode(self, rows: int) -> None:
        """Decode whole pages, after the rows that are left over, until there are enough."""
        fields, window, room, unpacked = self._fields, self._window, _ROOM, _NO_BYTES
        fields[FILLED] -= self._taken
        left = fields[FILLED] + fields[ROWS_LEFT]
        wanted = self._ahead(rows, left)
        if fields[ROWS_LEFT] < self._rows:
            self._move_to(min(wanted + fields[ROWS], left))
        while True:
            scratch = unpacked if fields[UNPACKED] else room.scratch
            arrays = self._dictionary.entries, self._out, self._missing, scratch, room.header, room.crc
            match pages.read_pages(window.data, self._cursor, wanted, *arrays):
                case pages.DONE:
                    break
                case pages.AT_DICTIONARY:
                    self._use_dictionary(scratch[: fields[SIZE]], fields[ROWS])
                    wanted = self._ahead(rows, left)
                case pages.NEEDS_ROOM:
                    # Room for the last page too, unless it is larger than this one.
                    self._move_to(min(wanted + fields[ROWS], left))
                case pages.NEEDS_UNPACKING:
                    unpacked = _decompressed(self._codec, window.data[fields[BODY] : fields[END]], fields[SIZE])
                    fields[UNPACKED] = 1
                case pages.NEEDS_HEADER if window.ends_at(fields[AT]):
                    raise OddPage("the pages do not hold the chunk's rows")
                case pages.NEEDS_HEADER:
                    window.slide(fields[AT])
                    fields[AT] = 0
                case pages.NEEDS_BODY:
                    window.extend(fields[END])
                case pages.NEEDS_FLAGS:
                    self._missing = np.zeros((self._out.size - LEAD - SLACK) // fields[WIDTH] + SLACK, np.uint8)
                case pages.NEEDS_SCRATCH:
                    room.scratch = allocate(fields[SIZE] * 5 // 4 + SLACK)
                case fault:
                    raise OddPage(pages.FAULTS[fault])
        if (fields[ROWS_LEFT] == 0) != window.ends_at(fields[AT]):
            raise OddPage("the pages do not hold the chunk's rows")

    def _ahead(self, rows: int, left: int) -> int:
        """Narrow columns are decoded several batches ahead, which spreads the cost of a call."""
        return max(rows, min(rows * 4 // self._fields[WIDTH], left))

    def _move_to(self, capacity: int) -> None:
        """Move the rows that are not taken to a new output, with room for so many."""
        first, kept, width = self._taken, self._fields[FILLED], self._fields[WIDTH]
        out, missing = self._out, self._missing[first : first + kept]
        self._out, self._missing, self._taken = allocate(LEAD + capacity * width + SLACK), _NO_BYTES, 0
        if kept:
            self._out[LEAD : LEAD + kept * width] = out[LEAD + first * width : LEAD + (first + kept) * width]
        if missing.size and missing.any():
            self._missing = np.zeros(capacity + SLACK, np.uint8)
            self._missing[:kept] = missing

    def _use_dictionary(self, page: np.ndarray, entries: int) -> None:
        column, fields = self._column, self._fields
        if fields[ROWS_LEFT] < self._rows or self._dictionary.entries.size:
            raise OddPage("a dictionary is not the first page")
        if column.stored_type is None:
            self._dictionary = _text_dictionary(page, entries)
        elif column.stored_type.kind == "b" or page.size != entries * column.stored_type.itemsize:
            raise OddPage("the dictionary does not have its stated size")
        elif entries <= 256:
            self._dictionary = _short_dictionary(page.tobytes(), column, self._narrow)
        else:
            self._dictionary = _dictionary_of(page.view(column.stored_type), column.dtype)
        # Plain values might not fit a narrower type.
        fields[ENCODINGS] = _INDEXES | (fields[ENCODINGS] if self._dictionary.dtype == column.dtype else 0)
        fields[WIDTH] = self._dictionary.dtype.itemsize


def _dictionary_of(values: np.ndarray, dtype: np.dtype, levels: list[str] | None = None) -> _Dictionary:
    entries = allocate(values.size * dtype.itemsize + SLACK)
    entries[:-SLACK].view(dtype)[:] = values
    return _Dictionary(entries, dtype, levels)


@lru_cache(maxsize=64)
def _short_dictionary(page: bytes, column: FlatColumn, narrow: bool) -> _Dictionary:
    """Labels and weights bring the same few dictionaries in every row group."""
    values = np.frombuffer(page, column.stored_type).astype(column.dtype)
    narrow = narrow and values.itemsize > 1 and all(-128 <= each <= 127 and each % 1 == 0 for each in values.tolist())
    return _dictionary_of(values, np.dtype(np.int8) if narrow else column.dtype)


def _text_dictionary(page: np.ndarray, entries: int) -> _Dictionary:
    size = pages.join_texts(page, entries)
    try:
        levels = str(page.data[: max(size, 0)], "utf-8").split("\0")[:-1]
    except UnicodeDecodeError as error:
        raise OddPage("a text is not UTF-8") from error
    if size == ABSENT or len(levels) != entries:
        raise OddPage("the dictionary does not have its stated size, or a text holds a zero byte")
    if entries <= 256:
        return _Dictionary(_BYTE_CODES[: entries + SLACK], _BYTE_CODES.dtype, levels)
    return _dictionary_of(np.arange(entries), np.dtype(np.int32), levels)


def _decompressed(codec: str | None, stored: np.ndarray, size: int) -> np.ndarray:
    try:
        if codec == "zstd":
            return np.frombuffer(_ZSTD.decompress(stored.data, size), np.uint8)
        # With the other codecs, `decompress` lets a stream end short and leaves the rest unwritten.
        body = allocate(size + 1)
        if pa.CompressedInputStream(pa.BufferReader(stored.data), codec).readinto(body.data) == size:
            return body
    except (OSError, pa.ArrowException) as error:
        raise OddPage("a page cannot be decompressed") from error
    raise OddPage("a page does not decompress to its stated size")
