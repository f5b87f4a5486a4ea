"""The bytes of a column chunk, a few pages at a time."""

import os

import numpy as np
import pyarrow as pa

from fastcm.sources.parquet.chunks import OddPage

_WINDOW_BYTES = 1 << 21


def allocate(size: int) -> np.ndarray:
    """Take bytes from Arrow's pool. NumPy's would go back to the system and be faulted in again for every batch."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def _read_into(file: pa.NativeFile, position: int, room: np.ndarray) -> int:
    if isinstance(file, pa.OSFile) and hasattr(os, "preadv"):
        return os.preadv(file.fileno(), [room.data], position)
    data = file.read_at(room.size, position)
    room.data[: len(data)] = data
    return len(data)


class Window:
    """Slides over a range of a file, and reads no byte twice. `data` has the bytes in view."""

    def __init__(self, file: pa.NativeFile, start: int, end: int) -> None:
        if not start < end <= file.size():
            raise OddPage("the chunk lies outside the file")
        self._file, self._position, self._end = file, start, end
        self._buffer = allocate(min(2 * _WINDOW_BYTES, end - start))
        self._fill(0, min(_WINDOW_BYTES, end - start))

    def ends_at(self, at: int) -> bool:
        """Whether this place in the view is the end of the range."""
        return self._position + at == self._end

    def slide(self, at: int) -> None:
        """Begin at this place, to see more of what follows it."""
        size = min(_WINDOW_BYTES, self._end - self._position - at)
        if size <= self.data.size - at:
            raise OddPage("a page header cannot be read")
        kept, self._position = self.data[at:], self._position + at
        self._buffer[: kept.size] = kept
        self._fill(kept.size, size)

    def extend(self, size: int) -> None:
        if self._position + size > self._end:
            raise OddPage("a page reaches past its chunk")
        if size > self._buffer.size:
            self._buffer = allocate(size + _WINDOW_BYTES)
            self._buffer[: self.data.size] = self.data
        self._fill(self.data.size, size)

    def _fill(self, filled: int, size: int) -> None:
        self.data = self._buffer[:size]
        if _read_into(self._file, self._position + filled, self.data[filled:]) != size - filled:
            raise OddPage("the file ends inside a chunk")
