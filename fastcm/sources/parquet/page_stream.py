"""Reads a column chunk's pages, several at a time: headers checked, checksums verified, bodies decompressed."""

import os
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastcm.kernels import crc
from fastcm.kernels.pages import ABSENT, ADDRESS, DICTIONARY, ENCODING, END, KIND, PAGE_FIELDS, START, list_pages
from fastcm.sources.parquet.chunks import Chunk

_WINDOW_BYTES = 1 << 21
_TABLE_PAGES = 256


class OddPage(Exception):
    """The chunk is damaged, or beyond this reader. Rows already returned stand; pyarrow is to judge the others."""


class Pages(NamedTuple):
    """Consecutive pages, valid until the next are asked for."""

    window: np.ndarray
    table: np.ndarray
    rows: int
    last_rows: int
    # The decompressed bodies, which the table points into.
    bodies: list[Any]


def allocate(size: int) -> np.ndarray:
    """Take bytes from Arrow's pool. NumPy's would go back to the system and be faulted in again for every batch."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def _read_into(file: pa.NativeFile, position: int, room: np.ndarray) -> int:
    if isinstance(file, pa.OSFile) and hasattr(os, "preadv"):
        return os.preadv(file.fileno(), [room.data], position)
    data = file.read_at(room.size, position)
    room.data[: len(data)] = data
    return len(data)


def _snappy_size(stored: memoryview) -> int:
    size = shift = 0
    for byte in stored[:5]:
        size |= (byte & 127) << shift
        if byte < 128:
            return size
        shift += 7
    return ABSENT


class PageStream:
    """Ask for the dictionary first, and then for pages. Both raise OddPage."""

    def __init__(self, file: pa.NativeFile, chunk: Chunk) -> None:
        if not chunk.start < chunk.end <= file.size():
            raise OddPage("the chunk lies outside the file")
        self._file, self._chunk = file, chunk
        self._codec: Any = pa.Codec(chunk.codec) if chunk.codec else None
        self.rows_left = chunk.rows
        self._buffer = allocate(min(2 * _WINDOW_BYTES, chunk.end - chunk.start))
        # The filled part of the buffer, its place in the file, and where its next header starts.
        self._window, self._position, self._at = self._buffer[:0], chunk.start, 0
        self._header, self._table = np.empty(12, np.int64), np.empty((_TABLE_PAGES, PAGE_FIELDS), np.int64)
        self._crc_work = np.empty(crc.WORK_BYTES, np.uint8)

    def dictionary(self) -> np.ndarray | None:
        """Return the dictionary's entries in their stored type, if the chunk begins with one."""
        table, stored_type = self._list(1), self._chunk.column.stored_type
        if table[0, KIND] != DICTIONARY:
            return None
        pages = self._open(table)
        entries = np.frombuffer(pages.bodies[0], np.uint8) if pages.bodies else pages.window[table[0, START] : self._at]
        if stored_type.kind == "b" or entries.size != pages.rows * stored_type.itemsize:
            raise OddPage("the dictionary does not have its stated size")
        return entries.view(stored_type)

    def next_pages(self, rows: int) -> Pages:
        """Return at least one data page, and no more than are needed for so many rows."""
        table = self._list(rows)
        if table[0, KIND] == DICTIONARY:
            raise OddPage("a dictionary is not the first page")
        pages = self._open(table)
        self.rows_left -= pages.rows
        if self.rows_left < 0 or (self.rows_left == 0) != (self._position + self._at == self._chunk.end):
            raise OddPage("the pages do not hold the chunk's rows")
        return pages

    def _list(self, rows: int) -> np.ndarray:
        has_codec = self._codec is not None
        count = self._at < self._window.size and list_pages(
            self._window, self._at, rows, has_codec, self._header, self._table
        )
        if not count:
            self._position, self._at, self._window = self._position + self._at, 0, self._buffer[:0]
            self._fill(min(_WINDOW_BYTES, self._chunk.end - self._position))
            count = list_pages(self._window, 0, rows, has_codec, self._header, self._table)
        if not count:
            raise OddPage("a page header cannot be read")
        return self._table[:count]

    def _fill(self, size: int) -> None:
        """Read on until the window has this size."""
        filled = self._window.size
        if self._position + size > self._chunk.end:
            raise OddPage("a page reaches past its chunk")
        if size > self._buffer.size:
            self._buffer = allocate(size + _WINDOW_BYTES)
            self._buffer[:filled] = self._window
        self._window = self._buffer[:size]
        if _read_into(self._file, self._position + filled, self._window[filled:]) != size - filled:
            raise OddPage("the file ends inside a chunk")

    def _open(self, table: np.ndarray) -> Pages:
        listed = table[:, :ENCODING].tolist()
        self._at = listed[-1][END]
        if self._at > self._window.size:
            self._fill(self._at)
        spans = [(start, end, checksum) for start, _, end, _, _, _, _, checksum in listed if checksum != ABSENT]
        if spans and crc.first_mismatch(self._window, np.array(spans), self._crc_work) >= 0:
            raise OddPage("a page's checksum is wrong")
        window, bodies, rows = self._window.data, [], 0
        for page, (_, body, end, size, compressed, page_rows, _, _) in enumerate(listed):
            rows += page_rows
            if compressed:
                bodies.append(self._decompress(window[body:end], size))
                table[page, ADDRESS] = bodies[-1].address
        return Pages(self._window, table, rows, page_rows, bodies)

    def _decompress(self, stored: memoryview, size: int) -> Any:
        # pyarrow lets a snappy stream be shorter than its output, and leaves the rest unwritten.
        if self._chunk.codec == "snappy" and _snappy_size(stored) != size:
            raise OddPage("a page does not have its stated size")
        try:
            return self._codec.decompress(stored, size)
        except (OSError, pa.ArrowException) as error:
            raise OddPage("a page cannot be decompressed") from error
