"""Partition rows by number, and read them back one partition at a time."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.kernels.jit import frozen
from fastcm.kernels.key_hashes import pick_partitions
from fastcm.kernels.partition import count_partitions, find_places, put
from fastcm.ragged import offsets_of

# Arrays of one length, whose items have 1, 2, 4 or 8 bytes, or are plain bytes of another number.
Columns = dict[str, np.ndarray]
Types = dict[str, np.dtype]

# So many rows are worth a chunk of their own in memory.
_MANY_ROWS, _SLAB_BYTES = 2**17, 2**26


def select(columns: Columns, rows: slice | np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def hash_partitions(keys: np.ndarray, first_bit: int, count: int) -> np.ndarray:
    pick_partitions(frozen(keys), first_bit, count, numbers := np.empty(len(keys), np.int32))
    return numbers


def partition(
    numbers: np.ndarray, count: int, columns: Columns, out: Columns | None = None
) -> tuple[np.ndarray, Columns]:
    """Return the partitions' offsets, and the rows in the order of their numbers, which must be in `range(count)`.

    With `out`, only its columns are put in order.
    """
    numbers, sizes = frozen(numbers), np.zeros(count, np.int64)
    count_partitions(numbers, sizes)
    offsets, ordered = offsets_of(sizes), out or {name: np.empty_like(values) for name, values in columns.items()}
    find_places(numbers, offsets.copy(), places := np.empty(len(numbers), np.uint32))
    for name, values in columns.items():
        if name in ordered and values.dtype.kind == "V":
            ordered[name][places] = values
        elif name in ordered:
            bits = f"u{values.itemsize}"
            put(places, frozen(values).view(bits), ordered[name].view(bits))
    return offsets, columns | ordered


class Spill:
    """Partitioned chunks of rows: in memory up to `memory` bytes, and the rest in a file. Threads may share it.

    `option` is the one that needs the rows, such as "--exact", for the error of a full disk.
    """

    def __init__(self, types: Types, partitions: int, chunk_rows: int, memory: float, option: str) -> None:
        self.types, self.chunk_rows, self.sizes = types, chunk_rows, np.zeros(partitions, np.int64)
        self._free_memory, self.option = memory, option
        self._in_memory: list[tuple[np.ndarray, Columns]] = []
        self._slab = np.empty(0, np.uint8)
        self._file: Any = None
        self._file_size, self._closed, self._lock = 0, False, threading.Lock()
        # In the file, each chunk has the same room and starts with its offsets, so nothing in memory grows with it.
        parts = [8 * (partitions + 1), *(chunk_rows * kind.itemsize for kind in types.values())]
        *starts, self._chunk_bytes = np.cumsum(parts).tolist()
        self._column_starts = dict(zip(types, starts, strict=True))

    @property
    def has_file(self) -> bool:
        return self._file is not None

    def allocate(self, rows: int) -> Columns:
        return {name: np.empty(rows, kind) for name, kind in self.types.items()}

    def write(self, numbers: np.ndarray, columns: Columns) -> None:
        """Store one chunk: at most `chunk_rows` rows, of the spill's own types."""
        # One value that is broadcast needs no room.
        kept = self._room_in_memory(
            len(numbers), {name: each.dtype for name, each in columns.items() if each.strides[0]}
        )
        offsets, columns = partition(numbers, len(self.sizes), columns, kept)
        with self._locked():
            if kept:
                self._in_memory.append((offsets, columns))
            else:
                self._file = self._file or tempfile.TemporaryFile(buffering=0, prefix="fastcm-")  # noqa: SIM115
                self._transfer(self._file.write, self._file_size, offsets)
                for name, start in self._column_starts.items():
                    self._transfer(self._file.write, self._file_size + start, columns[name])
                self._file_size += self._chunk_bytes
            self.sizes += np.diff(offsets)

    def chunks(self, number: int, count: int = 1) -> Iterator[Columns]:
        """Yield the rows of `count` partitions, at most `chunk_rows` at a time. They are not to be changed."""
        yield from (select(columns, rows) for columns, rows in self._runs_in_memory(number, count))
        yield from self._from_file(number, count)

    def read(self, number: int, count: int = 1) -> Columns:
        """Return a copy of whole partitions."""
        runs = self._runs_in_memory(number, count)
        runs += [(chunk, slice(None)) for chunk in (*self._from_file(number, count), self.allocate(0))]
        return {name: np.concatenate([columns[name][rows] for columns, rows in runs]) for name in self.types}

    def _runs_in_memory(self, number: int, count: int) -> list[tuple[Columns, slice]]:
        with self._locked():
            runs = [(columns, slice(ends.item(number), ends.item(number + count))) for ends, columns in self._in_memory]
        return [run for run in runs if run[1].start < run[1].stop]

    def _from_file(self, number: int, count: int) -> Iterator[Columns]:
        ends = np.empty(count + 1, np.int64)
        for base in range(0, self._file_size, self._chunk_bytes):
            with self._locked():
                self._transfer(self._file.readinto, base + 8 * number, ends)
                start, stop = ends.item(0), ends.item(count)
                columns = self.allocate(stop - start)
                for name, out in columns.items() if start < stop else ():
                    self._transfer(self._file.readinto, base + self._column_starts[name] + start * out.itemsize, out)
            if start < stop:
                yield columns

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._in_memory, self._slab, self._closed = [], np.empty(0, np.uint8), True
            if self._file:
                self._file.close()

    def _room_in_memory(self, rows: int, types: Types) -> Columns | None:
        """Chunks share slabs, since only a large block gets the huge pages that make fresh memory cheap."""
        *starts, size = np.cumsum([0, *(-(-rows * kind.itemsize // 8) * 8 for kind in types.values())]).tolist()
        with self._locked():
            if size > len(self._slab):
                if size + self.sizes.nbytes > self._free_memory:
                    return None
                grown = min(size * len(self._in_memory), _SLAB_BYTES, self._free_memory)
                self._slab = np.empty(max(int(grown) // max(size, 1), 1) * size, np.uint8)
                self._free_memory -= len(self._slab)
            room, self._slab = self._slab[:size], self._slab[size:]
            self._free_memory -= self.sizes.nbytes
        columns = zip(types.items(), starts, strict=True)
        return {name: room[start : start + rows * kind.itemsize].view(kind) for (name, kind), start in columns}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                if self._closed:
                    raise ValueError("The spill is closed.")
                yield
        except OSError as error:
            raise InputError(
                f"{self.option} could not keep its rows in {tempfile.tempdir or 'a temporary folder'}: "
                f"{error.strerror}. Set TMPDIR to a folder with room, raise --memory, or leave {self.option} out."
            ) from None

    def _transfer(self, read_or_write: Any, position: int, values: np.ndarray) -> None:
        left = values.view(np.uint8).data
        self._file.seek(position)
        while left:
            if not (moved := read_or_write(left)):
                raise OSError(None, "the file was cut short")
            left = left[moved:]


class SpillWriter:
    """Gathers batches of any size into a spill's chunks. One thread uses it at a time."""

    def __init__(self, spill: Spill) -> None:
        self._spill, self._filled = spill, 0
        self._numbers, self._columns = np.empty(spill.chunk_rows, np.int32), spill.allocate(spill.chunk_rows)

    def add(self, numbers: np.ndarray, columns: Columns) -> None:
        spill = self._spill
        if _MANY_ROWS <= len(numbers) <= spill.chunk_rows and not spill.has_file:
            spill.write(numbers, {name: columns[name].astype(kind, copy=False) for name, kind in spill.types.items()})
            return
        while count := min(len(numbers), len(self._numbers) - self._filled):
            target = slice(self._filled, self._filled + count)
            self._numbers[target], self._filled = numbers[:count], target.stop
            for name, buffer in self._columns.items():
                buffer[target] = columns[name][:count]
            if self._filled == len(self._numbers):
                self.flush()
            numbers, columns = numbers[count:], select(columns, slice(count, None))

    def flush(self) -> None:
        filled, self._filled = self._filled, 0
        if filled:
            self._spill.write(self._numbers[:filled], select(self._columns, slice(filled)))
