"""The table of file formats, and telling a file's format from its first bytes."""

import bz2
import lzma
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import chain, dropwhile
from types import ModuleType
from typing import Any, Literal

import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request, Split
from fastcm.sources.columns.description import Description
from fastcm.sources.folders.input_file import InputFile, OpenFile, damaged, refusing_damage
from fastcm.sources.text import line_blocks, text_chunks


@dataclass
class Format:
    """`folder`/reader.py has `batches` and `describe`, which each take an `OpenFile` and the request.

    It may also have `splits`, to share a large file among threads, and `column_differs`, to judge a file unread.
    """

    name: str
    folder: str
    # What the reader gets: a seekable pyarrow file, a stream of bytes, or UTF-8 in pieces or in blocks of whole lines.
    access: Literal["file", "stream", "text", "lines"]
    # A pattern for the first 8 bytes, or for the first piece of text.
    start: bytes
    endings: tuple[str, ...] = ()

    @cached_property
    def reader(self) -> ModuleType:
        return import_module(f"fastcm.sources.{self.folder}.reader")


PARQUET = Format("Parquet", "parquet", "file", b"PAR1", (".parquet", ".pq", ".parq"))
_JSON_LINES = Format(
    "JSON Lines", "json", "lines", rb'\s*\{\s*["}][^\r\n]*(?<=\})\s*[\r\n]\s*\S', (".jsonl", ".ndjson")
)
_JSON_OBJECT = Format("JSON object", "json", "text", rb'\s*\{\s*["}]')
FORMATS = (
    PARQUET,
    Format("Arrow file", "arrow", "file", b"ARROW1", (".arrow", ".feather", ".ipc")),
    Format("Arrow stream", "arrow", "stream", b"\xff{4}", (".arrows",)),
    Format("Feather 1", "arrow", "file", b"FEA1\0"),
    Format("npz", "npy", "file", b"PK\x03\x04", (".npz",)),
    Format("npy", "npy", "stream", b"\x93NUMPY", (".npy",)),
    Format("JSON array", "json", "text", rb'\s*\[\s*(\{\s*["}]|\]\s*\Z)'),
    _JSON_LINES,
    _JSON_OBJECT,
    Format("CSV", "csv", "lines", b""),
)
_BINARY = [each for each in FORMATS if each.access in ("file", "stream")]
_TEXT = [each for each in FORMATS if each not in _BINARY]
_ONE_READ_BYTES = 2**17
_COMPRESSED_BYTES = 2**16
_PIECE_BYTES = 2**24
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"\xfd7zXZ": "xz"} | {
    b"BZh%d%s" % (level, block): "bz2" for level in range(1, 10) for block in (b"1AY&", b"\x17rE8")
}
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x80\x04\x95": "a pickle. Load it in Python and pass the frame",
    b"\x80\x05\x95": "a pickle. Load it in Python and pass the frame",
    b"Obj\x01": "an Avro file. Pass a frame or a stream of its rows from Python",
    b"ORC\n": "an ORC file. From Python, pass pyarrow.dataset.dataset(path, format='orc')",
    b"PARE\x15": "an encrypted Parquet file. From Python, pass a pyarrow.dataset that holds the keys",
}
_UNREAD_TEXT = {
    rb"(?i)(?:\s++|%[^\r\n]*+)*+@relation\s": "an ARFF file. Save it as CSV, or load it with scipy.io.arff",
    rb"(?s)\s*<.{0,1000}urn:schemas-microsoft-com:office:(spreadsheet|excel)": _UNREAD[b"\xd0\xcf\x11\xe0"],
}


class _PeekedStream:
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


class _JoinedStreams:
    """xz or bzip2 streams, one after another.

    `lzma.open` and `bz2.open` take a damaged later stream for the end, and pyarrow fails on an empty bzip2 stream.
    """

    def __init__(self, stream: _PeekedStream, codec: str) -> None:
        self._pieces = iter(lambda: stream.read(_COMPRESSED_BYTES), b"")
        self._padding = b"\0" if codec == "xz" else b""
        self._current: Any = lzma.LZMADecompressor() if codec == "xz" else bz2.BZ2Decompressor()

    def read(self, size: int) -> bytes:
        data = b""
        while not data:
            stored = b""
            if self._current.eof:
                rest = (piece.lstrip(self._padding) for piece in chain([self._current.unused_data], self._pieces))
                if not (stored := next(filter(None, rest), b"")):
                    break
                self._current = type(self._current)()
            elif self._current.needs_input and not (stored := next(self._pieces, b"")):
                raise EOFError("Compressed file ended before the end-of-stream marker was reached")
            data = self._current.decompress(stored, size)
        return data


def _starting(head: bytes, table: dict[bytes, str]) -> str | None:
    return next((found for start, found in table.items() if head.startswith(start)), None)


def _binary_format(head: bytes) -> Format | None:
    return next((each for each in _BINARY if re.match(each.start, head)), None)


def _format_by_start(data: pa.NativeFile) -> Format | None:
    head = data.read(8)
    data.seek(0)
    return _binary_format(head)


def _format_by_ending(file: InputFile) -> Format | None:
    return next((each for each in _BINARY if file.location.path.lower().endswith(each.endings)), None)


@contextmanager
def opened(file: InputFile, request: Request) -> Iterator[tuple[ModuleType, OpenFile]]:
    """Give the reader of a file's format, and the file as that reader takes it."""
    with refusing_damage(file.name), ExitStack() as stack:
        # Each read of a store is a request, and each of a small file costs more than its bytes.
        if file.stamp.size <= _ONE_READ_BYTES and not file.read_once:
            content = file.read()
            data, form, is_local = pa.BufferReader(content), _binary_format(content), True
        else:
            data, is_local = stack.enter_context(file.open()), not file.location.is_remote
            form = _format_by_ending(file) if not is_local else None if file.read_once else _format_by_start(data)
        # Parquet is the usual case, and is spared a second look.
        if form is not PARQUET:
            form, data = _recognised(file, data, request, stack)
        yield form.reader, OpenFile(form.name, data, file.name, file.partitions, is_local, file.table_schema)


def _recognised(file: InputFile, data: Any, request: Request, stack: ExitStack) -> tuple[Format, Any]:
    stream = _PeekedStream(data)
    if (codec := _starting(stream.head, _CODECS)) in ("xz", "bz2"):
        stream = _PeekedStream(_JoinedStreams(stream, codec))
    elif codec:
        stream = _PeekedStream(stack.enter_context(pa.CompressedInputStream(stream, codec)))
    if form := _binary_format(stream.head):
        if form.access == "file" and (codec or file.read_once):
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            data = pa.PythonFile(copy, "r")
        return form, data if form.access == "file" else stream
    if unread := _starting(stream.head, _UNREAD):
        raise InputError(f"{file.name} is {unread}.")
    ending = os.path.splitext(file.location.path)[1].lower()
    if stream.head and _format_by_ending(file):
        raise damaged(file.name, f"it does not start as a {ending} file does")
    first, chunks = text_chunks(stream, request.encoding, file.name)
    if unread := next((kind for start, kind in _UNREAD_TEXT.items() if re.match(start, first)), None):
        raise InputError(f"{file.name} is {unread}.")
    form = next(each for each in _TEXT if ending in each.endings or re.match(each.start, first))
    # Among other files, one ended line is a part with one row, though its vectors may look like columns.
    if form is _JSON_OBJECT and request.input_bytes > file.stamp.size and re.fullmatch(rb"[^\n]*\n", first):
        form = _JSON_LINES
    return form, chunks if form.access == "text" else dropwhile(bytes.isspace, line_blocks(chunks, file.name))


def file_batches(file: InputFile, request: Request) -> Iterator[Batch]:
    with opened(file, request) as (reader, content):
        yield from reader.batches(content, request)


def describe(file: InputFile, request: Request, with_sample: bool) -> Description:
    with opened(file, request) as (reader, content):
        found = reader.describe(content, request)
        return found._replace(sample=list(found.sample) if with_sample else [])


def file_splits(file: InputFile, request: Request) -> list[Split] | None:
    """Cut a file into splits, if its format allows that. Spark and Athena write Parquet with no ending."""
    with refusing_damage(file.name):
        if (form := _format_by_ending(file)) is None:
            with file.open() as data:
                form = _format_by_start(data)
        return form.reader.splits(file, request) if form and hasattr(form.reader, "splits") else None
