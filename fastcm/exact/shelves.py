"""Where dealt chunks wait: in memory, or in a temporary file that has no name and so cannot be left behind."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.exact.records import Records


class MemoryShelf:
    def __init__(self) -> None:
        self._chunks: list[tuple[np.ndarray, Records]] = []

    def put(self, offsets: np.ndarray, records: Records) -> None:
        self._chunks.append((offsets, records))

    def parts(self, bucket: int) -> Iterator[tuple[Records, int]]:
        """Yield the bucket's records in each chunk, negatives first, and how many are negatives."""
        for offsets, records in self._chunks:
            start, middle, stop = offsets[2 * bucket : 2 * bucket + 3].tolist()
            if stop > start:
                yield records.part(slice(start, stop)), middle - start

    def close(self) -> None:
        self._chunks = []


class DiskShelf:
    """Each chunk has the same room, and starts with its own index, so nothing in memory grows with the file."""

    def __init__(self, types: Records, chunk: int, buckets: int) -> None:
        self._types, self._count, self._turn = types, 0, threading.Lock()
        sizes = [8 * (2 * buckets + 1), *(chunk * kind.itemsize for kind in types.columns())]
        *self._column_starts, self._room = np.cumsum(sizes).tolist()
        with _explained():
            self._file = tempfile.TemporaryFile(buffering=0, prefix="fastcm-")  # noqa: SIM115 (`close` closes it)

    def put(self, offsets: np.ndarray, records: Records) -> None:
        with self._turn, _explained():
            for start, values in zip((0, *self._column_starts), (offsets, *records.columns()), strict=True):
                self._move(self._file.write, self._count * self._room + start, values)
            self._count += 1

    def parts(self, bucket: int) -> Iterator[tuple[Records, int]]:
        index = np.empty(3, np.int64)
        with _explained():
            for base in range(0, self._count * self._room, self._room):
                with self._turn:
                    self._move(self._file.readinto, base + 16 * bucket, index)
                    start, middle, stop = index.tolist()
                    records = Records.empty(self._types, stop - start)
                    for first, values in zip(self._column_starts, records.columns(), strict=True):
                        self._move(self._file.readinto, base + first + start * values.itemsize, values)
                if stop > start:
                    yield records, middle - start

    def close(self) -> None:
        with self._turn, _explained():
            self._file.close()

    def _move(self, read_or_write: Any, position: int, values: np.ndarray) -> None:
        left = values.view(np.uint8).data
        self._file.seek(position)
        while left:
            if not (moved := read_or_write(left)):
                raise OSError(None, "the file was cut short")
            left = left[moved:]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"--exact could not keep its rows in {tempfile.tempdir or 'a temporary folder'}: {error.strerror}. "
            "Set TMPDIR to a folder with room, raise --memory, or leave --exact out."
        ) from None
