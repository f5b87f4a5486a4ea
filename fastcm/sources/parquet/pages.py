"""Decodes a flat column of a Parquet file straight from its pages."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import count

import numpy as np
import pyarrow as pa

from fastcm.kernels import crc, pages
from fastcm.kernels.page_headers import HEADER_FIELDS
from fastcm.kernels.page_values import PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY, SLACK
from fastcm.kernels.pages import AT, BODY, ENCODINGS, END, FILLED, LEAD, ROWS, ROWS_LEFT, SIZE, UNPACKED, WIDTH
from fastcm.kernels.raw_bytes import ABSENT
from fastcm.sources.batch import Column
from fastcm.sources.parquet.chunks import Chunk, FlatColumn, OddPage
from fastcm.sources.parquet.window import Window, allocate

_CODECS = {None: pages.UNCOMPRESSED, "snappy": pages.SNAPPY, "lz4_raw": pages.LZ4}
_INDEXES = 1 << PLAIN_DICTIONARY | 1 << RLE_DICTIONARY
_NO_BYTES = np.empty(0, np.uint8)
_BYTE_CODES = np.arange(256 + SLACK).astype(np.uint8)
_ZSTD = pa.Codec("zstd")
# The entries as they are to be written to the rows, with slack after them, and their type.
_Dictionary = tuple[np.ndarray, np.dtype]


class _Room(threading.local):
    """What the kernel works in. No reader relies on it from one `take` to the next, so a thread's readers share it."""

    def __init__(self) -> None:
        self.scratch, self.header, self.crc = _NO_BYTES, np.empty(HEADER_FIELDS, np.int64), allocate(crc.WORK_BYTES)


_ROOM = _Room()


class ChunkReader:
    """Reads consecutive chunks of a column from first row to last. Text comes as codes into their dictionaries.

    With `narrow`, a dictionary of small whole numbers gives int8. The first chunk settles the type.
    """

    def __init__(self, file: pa.NativeFile, chunks: Sequence[Chunk], narrow: bool = False) -> None:
        self._file, self._column, self._narrow, self._later = file, chunks[0].column, narrow, list(chunks[:0:-1])
        self._dtype = self._column.dtype
        self._levels: list[str] | None = None
        self._cursor = np.zeros(pages.CURSOR_FIELDS, np.int64)
        # A number is read or set several times as fast through a memoryview.
        self._fields = fields = self._cursor.data
        fields[pages.OPTIONAL], fields[WIDTH] = self._column.optional, self._dtype.itemsize
        stored_type, self._plain = self._column.stored_type, 1 << PLAIN
        if stored_type is None:
            fields[pages.STORED_WIDTH], self._plain = ABSENT, 0
        elif stored_type.kind == "b":
            self._plain |= 1 << RLE
        else:
            fields[pages.STORED_WIDTH] = stored_type.itemsize
        self._open(chunks[0])
        self._left = sum(chunk.rows for chunk in chunks)
        # The decoded rows, their null flags if any may be set, and how many of them are taken.
        self._out = self._missing = _NO_BYTES
        self._taken = 0

    def take(self, rows: int) -> Column:
        """Return the next rows, in arrays that are never written again. Raises OddPage."""
        if self._taken + rows > self._fields[FILLED]:
            self._decode(rows)
        first, dtype = self._taken, self._dtype
        self._taken += rows
        self._left -= rows
        missing = self._missing[first : first + rows].view(bool) if self._missing.size else None
        values = np.frombuffer(self._out, dtype, rows, LEAD + first * dtype.itemsize)
        return Column(values, missing if missing is not None and missing.any() else None, self._levels)

    def _open(self, chunk: Chunk) -> None:
        self._chunk, self._window, self._dictionary = chunk, Window(self._file, chunk.start, chunk.end), _NO_BYTES
        fields = self._fields
        fields[pages.CODEC], fields[ENCODINGS] = _CODECS.get(chunk.codec, pages.OTHER_CODEC), self._plain
        fields[ROWS_LEFT], fields[AT] = chunk.rows, 0

    def _decode(self, rows: int) -> None:
        """Decode whole pages, after the rows that are left over, until there are enough."""
        fields, room, unpacked, left = self._fields, _ROOM, _NO_BYTES, self._left
        fields[FILLED] -= self._taken
        wanted = self._ahead(rows)
        if self._out.size:
            self._move_to(min(wanted + fields[ROWS], left))
        while True:
            window, scratch = self._window, unpacked if fields[UNPACKED] else room.scratch
            arrays = self._dictionary, self._out, self._missing, scratch, room.header, room.crc
            match pages.read_pages(window.data, self._cursor, wanted, *arrays):
                case pages.DONE:
                    break
                case pages.AT_DICTIONARY:
                    self._use_dictionary(scratch[: fields[SIZE]], fields[ROWS])
                    wanted = self._ahead(rows)
                case pages.NEEDS_ROOM:
                    # Room for the last page too, unless it is larger than this one.
                    self._move_to(min(wanted + fields[ROWS], left))
                case pages.NEEDS_UNPACKING:
                    unpacked = _decompressed(self._chunk.codec, window.data[fields[BODY] : fields[END]], fields[SIZE])
                    fields[UNPACKED] = 1
                case pages.NEEDS_HEADER if window.ends_at(fields[AT]):
                    if fields[ROWS_LEFT] or not self._later:
                        raise OddPage("the pages do not hold the chunk's rows")
                    self._open(self._later.pop())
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

    def _ahead(self, rows: int) -> int:
        """Narrow columns are decoded several batches ahead, which spreads the cost of a call."""
        return max(rows, min(rows * 4 // self._fields[WIDTH], self._left))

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
        if fields[ROWS_LEFT] < self._chunk.rows or self._dictionary.size:
            raise OddPage("a dictionary is not the first page")
        is_settled = self._out.size > 0
        if column.stored_type is None:
            self._dictionary, dtype = self._codes(_texts(page, entries))
        elif column.stored_type.kind == "b" or page.size != entries * column.stored_type.itemsize:
            raise OddPage("the dictionary does not have its stated size")
        elif entries <= 256:
            narrow = self._dtype != column.dtype if is_settled else self._narrow
            self._dictionary, dtype = _short_dictionary(page.tobytes(), column, narrow)
        else:
            self._dictionary, dtype = _dictionary_of(page.view(column.stored_type), column.dtype)
        if dtype != self._dtype:
            if is_settled:
                raise OddPage("a dictionary does not fit the first chunk's type")
            # Plain values might not fit a narrower type.
            self._dtype, fields[WIDTH], self._plain = dtype, dtype.itemsize, 0
        fields[ENCODINGS] = _INDEXES | self._plain

    def _codes(self, texts: list[str]) -> _Dictionary:
        """The first chunk's indexes are their own codes. A later chunk's are mapped onto the same levels."""
        if self._levels is None:
            self._levels = texts
            if len(texts) <= 256:
                return _BYTE_CODES[: len(texts) + SLACK], _BYTE_CODES.dtype
            return _dictionary_of(np.arange(len(texts)), np.dtype(np.int32))
        self._fields[pages.STORED_WIDTH] = 0
        self._levels = self._levels + sorted(set(texts).difference(self._levels))
        code_of = dict(zip(self._levels, count()))
        codes = np.fromiter(map(code_of.__getitem__, texts), np.int32, len(texts))
        return _dictionary_of(codes, self._dtype if len(self._levels) <= 256 else codes.dtype)


def _dictionary_of(values: np.ndarray, dtype: np.dtype) -> _Dictionary:
    entries = allocate(values.size * dtype.itemsize + SLACK)
    entries[:-SLACK].view(dtype)[:] = values
    return entries, dtype


@lru_cache(maxsize=64)
def _short_dictionary(page: bytes, column: FlatColumn, narrow: bool) -> _Dictionary:
    """Labels and weights bring the same few dictionaries in every row group."""
    values = np.frombuffer(page, column.stored_type).astype(column.dtype)
    narrow = narrow and values.itemsize > 1 and all(-128 <= each <= 127 and each % 1 == 0 for each in values.tolist())
    return _dictionary_of(values, np.dtype(np.int8) if narrow else column.dtype)


def _texts(page: np.ndarray, entries: int) -> list[str]:
    size = pages.join_texts(page, entries)
    try:
        levels = str(page.data[: max(size, 0)], "utf-8").split("\0")[:-1]
    except UnicodeDecodeError as error:
        raise OddPage("a text is not UTF-8") from error
    if size == ABSENT or len(levels) != entries:
        raise OddPage("the dictionary does not have its stated size, or a text holds a zero byte")
    return levels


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
