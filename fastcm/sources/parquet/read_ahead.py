"""Fetching the byte ranges that a reader will ask for, several at a time. pyarrow fetches each only when it is due."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

PIECE_BYTES = 4 * 2**20
_AHEAD_BYTES = 32 * 2**20
_REQUESTS = 8

# A start and an end.
Range = tuple[int, int]


class _Prefetcher:
    """Ranges that are read in order, such as one column's chunks. Pieces are dropped once the reader is past them."""

    def __init__(self, file: pa.NativeFile, pool: ThreadPoolExecutor, ranges: list[Range], ahead: int) -> None:
        self._file, self._pool, self._ahead = file, pool, ahead
        self._waiting = deque(
            (at, min(at + PIECE_BYTES, end)) for start, end in sorted(ranges) for at in range(start, end, PIECE_BYTES)
        )
        self._asked: deque[tuple[int, int, Future[bytes]]] = deque()
        self._held = 0
        self._ask()

    def _ask(self) -> None:
        while self._waiting and self._held < self._ahead:
            start, end = self._waiting.popleft()
            self._asked.append((start, end, self._pool.submit(self._file.read_at, end - start, start)))
            self._held += end - start

    def read(self, position: int, size: int) -> bytes:
        while self._asked and self._asked[0][1] <= position:
            start, end, _ = self._asked.popleft()
            self._held -= end - start
            self._ask()
        if not self._asked or position < self._asked[0][0]:
            return b""
        start, _, fetched = self._asked[0]
        return fetched.result()[position - start : position - start + size]


class _File:
    closed = False

    def __init__(self, file: pa.NativeFile, pool: ThreadPoolExecutor, columns: list[list[Range]]) -> None:
        self._file, self._position, self._size = file, 0, file.size()
        inside = [[(max(start, 0), min(end, self._size)) for start, end in ranges] for ranges in columns]
        made = [_Prefetcher(file, pool, ranges, max(_AHEAD_BYTES // len(columns), 1)) for ranges in inside]
        self._prefetchers = {
            start: prefetcher for prefetcher, ranges in zip(made, inside, strict=True) for start, _ in ranges
        }
        self._starts = sorted(self._prefetchers)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        pieces, end = [], min(self._position + size, self._size)
        while (left := end - self._position) > 0:
            prefetcher = self._prefetchers[self._starts[bisect_right(self._starts, self._position) - 1]]
            piece = prefetcher.read(self._position, left) or self._file.read_at(left, self._position)
            if not piece:
                break
            pieces.append(piece)
            self._position += len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        """Whoever opened the file closes it."""


@contextmanager
def reading_ahead(file: pa.NativeFile, columns: list[list[Range]]) -> Iterator[pa.NativeFile]:
    pool = ThreadPoolExecutor(_REQUESTS)
    try:
        yield pa.PythonFile(_File(file, pool, columns), "r")
    finally:
        pool.shutdown(cancel_futures=True)
