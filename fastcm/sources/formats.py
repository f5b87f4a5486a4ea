"""Telling a file's format from its first bytes, and handing it to its reader."""

import lzma
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.listing import STANDARD_INPUT
from fastcm.sources.parts import Part, checking, damaged, refusing_damage

PARQUET, ARROW_FILE, ARROW_STREAM, OLD_FEATHER, TEXT = "Parquet", "Arrow file", "Arrow stream", "Feather 1", "text"

_ONE_READ_BYTES = 2**17
_PIECE_BYTES = 2**24
_PARQUET_ENDINGS = (".parquet", ".pq", ".parq")
_ARROW_ENDINGS = (".arrow", ".arrows", ".feather", ".ipc")
_FORMATS = {b"PAR1": PARQUET, b"ARROW1": ARROW_FILE, b"\xff\xff\xff\xff": ARROW_STREAM, b"FEA1\0": OLD_FEATHER}
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"\xfd7zXZ": "xz"} | {
    b"BZh%d%s" % (level, block): "bz2" for level in range(1, 10) for block in (b"1AY&", b"\x17rE8")
}
_UNREAD = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"\x93NUMPY": "a NumPy file. Load it in Python and pass the arrays",
    b"\x80\x04\x95": "a pickle. Load it in Python and pass the frame",
    b"\x80\x05\x95": "a pickle. Load it in Python and pass the frame",
    b"Obj\x01": "an Avro file. Pass a frame or a stream of its rows from Python",
    b"ORC\n": "an ORC file. From Python, pass pyarrow.dataset.dataset(path, format='orc')",
    b"PARE\x15": "an encrypted Parquet file. From Python, pass a pyarrow.dataset that holds the keys",
}


class Peeked:
    """A stream whose first bytes are known before it is read, and whose last are kept."""

    closed = False

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.head = self._unread = stream.read(8)
        self.tail = b""

    def read(self, size: int = -1) -> bytes:
        left = sys.maxsize if size < 0 else size
        pieces = [self._unread[:left]] if self._unread else []
        left, self._unread = left - len(self._unread[:left]), self._unread[left:]
        # In pieces, since a damaged stream may ask for more than any memory holds.
        while left and (piece := self._stream.read(min(left, _PIECE_BYTES))):
            pieces.append(piece)
            left -= len(piece)
        data = b"".join(pieces)
        self.tail = (self.tail + data[-8:])[-8:]
        return data

    def close(self) -> None:
        """Whoever opened the stream closes it."""


def _starting(head: bytes, table: dict[bytes, str]) -> str | None:
    return next((found for start, found in table.items() if head.startswith(start)), None)


@contextmanager
def opened(part: Part) -> Iterator[tuple[str, Any]]:
    """Give a file's format and its bytes, decompressed: seekable for the formats that have a footer."""
    with refusing_damage(part.name), ExitStack() as stack:
        file = _open_once(part, stack) if part.read_once else stack.enter_context(part.open())
        ending = os.path.splitext(part.location.path)[1].lower()
        # Each read of a store is a request, and each of a small file costs more than its bytes.
        if part.stamp.size <= _ONE_READ_BYTES and not part.read_once:
            content = file.read(part.stamp.size)
            stack.close()
            file, is_plainly_parquet = pa.BufferReader(content), content.startswith(b"PAR1")
        else:
            is_plainly_parquet = part.location.filesystem is not None and ending in _PARQUET_ENDINGS
        if is_plainly_parquet:
            yield PARQUET, file
            return
        stream = Peeked(file)
        if codec := _starting(stream.head, _CODECS):
            packed: Any = lzma.open(stream) if codec == "xz" else pa.CompressedInputStream(stream, codec)  # type: ignore[call-overload]  # noqa: SIM115
            stream = Peeked(stack.enter_context(packed))
        if not stream.head:
            raise InputError(f"{part.name} is empty. Its writer may have failed: write it again, or leave it out.")
        if unread := _starting(stream.head, _UNREAD):
            raise InputError(f"{part.name} is {unread}.")
        kind = _starting(stream.head, _FORMATS) or TEXT
        if kind == TEXT and ending in _PARQUET_ENDINGS + _ARROW_ENDINGS:
            raise damaged(part.name, f"it does not start as a {ending} file does")
        if kind in (TEXT, ARROW_STREAM):
            yield kind, stream
        elif codec or part.read_once:
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            yield kind, pa.PythonFile(copy, "r")
        else:
            yield kind, file


def _open_once(part: Part, stack: ExitStack) -> Any:
    if part.location != STANDARD_INPUT:
        return stack.enter_context(open(part.location.path, "rb"))
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe the data in, or name a file.")
    with suppress(OSError):
        # Redirected from a file, it can change as any other.
        if stat.S_ISREG((before := os.fstat(sys.stdin.fileno())).st_mode):
            stack.enter_context(checking(lambda: _check_standard_input(part, before)))
    return sys.stdin.buffer


def _check_standard_input(part: Part, before: os.stat_result) -> None:
    after = os.fstat(sys.stdin.fileno())
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise part.changed()


def part_batches(part: Part, request: Request) -> Iterator[Batch]:
    """Read a whole file of any format."""
    with opened(part) as (kind, data):
        arguments = data, request, part.name, part.folders
        if kind == PARQUET:
            from fastcm.sources.parquet import parquet_batches

            is_local = part.location.filesystem is None or part.stamp.size <= _ONE_READ_BYTES
            yield from parquet_batches(*arguments, is_local=is_local)
        elif kind == TEXT:
            from fastcm.sources.text import text_batches

            yield from text_batches(*arguments)
        else:
            from fastcm.sources import ipc

            readers = {ARROW_FILE: ipc.file_batches, ARROW_STREAM: ipc.stream_batches}
            yield from readers.get(kind, ipc.old_feather_batches)(*arguments)


def is_parquet(part: Part) -> bool:
    """Say whether a file can be read by row groups. Spark and Athena write some with no ending."""
    with refusing_damage(part.name), part.open() as file:
        return part.location.path.endswith(_PARQUET_ENDINGS) or file.read(4) == b"PAR1"
