"""Each array of an archive is a column, and so is each field of a record array. Nothing is ever unpickled."""

import ast
import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request, batch_rows
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.description import SAMPLE_ROWS, Description
from fastcm.sources.folders.input_file import OpenFile, damaged

_HEADER_LIMIT = 2**20
# By the ending of a member's name.
_OTHER_ARCHIVES = {
    ("xl/workbook.xml", "xl/workbook.bin"): "an Excel workbook. Save the sheet as CSV",
    ("META-INF/manifest.xml",): "an OpenDocument file. Save the sheet as CSV",
    ("/data.pkl",): "a PyTorch file, which is a pickle. Load it in Python and pass the tensors",
    ("state.json",): "a state that --save wrote. Read it with `fastcm merge`, or fastcm.load",
    ("",): "a zip archive. Unpack it",
}


class _Array:
    """An array in a stream, to be read once, some rows at a time."""

    def __init__(self, stream: Any, name: str, stack: ExitStack) -> None:
        self._stream, self._name, self._stack, self._done = stream, name, stack, 0
        try:
            major, _ = np.lib.format.read_magic(stream)
            size = min(int.from_bytes(stream.read(2 if major == 1 else 4), "little"), _HEADER_LIMIT)
            header = ast.literal_eval(stream.read(size).decode("utf-8" if major > 2 else "latin-1"))
            self.dtype, self.shape = np.lib.format.descr_to_dtype(header["descr"]), tuple(map(int, header["shape"]))
            self._is_by_column = header["fortran_order"] and len(self.shape) > 1
            if min(self.shape, default=0) < 0:
                raise ValueError(self.shape)
        except (ValueError, SyntaxError, TypeError, LookupError):
            raise damaged(name, "its header is not that of a NumPy array") from None
        self.row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])

    def check_readable(self) -> None:
        if self.dtype.hasobject:
            raise InputError(
                f"{self._name} holds Python objects, and fastcm never unpickles. Save numbers, or text as "
                "array.astype(str), or load it in Python and pass the arrays."
            )
        if not self.shape:
            raise InputError(f"{self._name} is a single value, not an array with one value a row.")

    def read(self, rows: int) -> np.ndarray:
        data = self._by_column(rows) if self._is_by_column else self._stream.read(rows * self.row_bytes)
        if len(data) < rows * self.row_bytes:
            raise damaged(self._name, f"it has fewer than the {self.shape[0]:,} rows that its header states")
        self._done += rows
        return np.ndarray((rows, *self.shape[1:]), self.dtype, data, order="F" if self._is_by_column else "C")

    def _by_column(self, rows: int) -> bytes:
        """A frame's `values` are saved column after column, and seeking within an archive reads it again."""
        if not self._done:
            self._copy = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._stream, self._copy)
            if self._copy.tell() < self.shape[0] * self.row_bytes:
                return b""
        pieces = []
        for column in range(math.prod(self.shape[1:])):
            self._copy.seek((column * self.shape[0] + self._done) * self.dtype.itemsize)
            pieces.append(self._copy.read(rows * self.dtype.itemsize))
        return b"".join(pieces)

    def check_ended(self) -> None:
        """This also makes an archive verify the member's checksum."""
        if self._stream.read(1):
            raise damaged(self._name, "more data follows its array")


@contextmanager
def _arrays(file: OpenFile) -> Iterator[dict[str, _Array]]:
    """Give the array that holds each column."""
    try:
        with ExitStack() as stack:
            yield _members(file, stack) if file.format == "npz" else _fields(file, stack)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise damaged(
            file.name, f"it starts as an .npz file, a zip archive or an Excel workbook does ({error})"
        ) from None


def _members(file: OpenFile, stack: ExitStack) -> dict[str, _Array]:
    archive = stack.enter_context(zipfile.ZipFile(file.data))
    names = archive.namelist()
    if not all(name.endswith(".npy") for name in names) or any(each.flag_bits & 1 for each in archive.infolist()):
        kinds = (kind for endings, kind in _OTHER_ARCHIVES.items() if any(name.endswith(endings) for name in names))
        raise InputError(f"{file.name} is {next(kinds)}.")
    return {
        name[:-4]: _Array(stack.enter_context(archive.open(name)), f"{file.name}, array {name[:-4]!r},", stack)
        for name in names
    }


def _fields(file: OpenFile, stack: ExitStack) -> dict[str, _Array]:
    array = _Array(file.data, file.name, stack)
    array.check_readable()
    if not array.dtype.names:
        raise InputError(
            f"{file.name} is one NumPy array with no named fields, so it has no columns. "
            "Save the arrays together, as numpy.savez(path, label=y, score=p) does."
        )
    return dict.fromkeys(array.dtype.names, array)


def _next_rows(file: OpenFile, columns: dict[str, _Array], rows: int) -> dict[str, np.ndarray]:
    read = {array: array.read(rows) for array in dict.fromkeys(columns.values())}
    return {name: read[array] if file.format == "npz" else read[array][name] for name, array in columns.items()}


def batches(file: OpenFile, request: Request) -> Iterator[Batch]:
    with _arrays(file) as arrays:
        decoder = BatchDecoder(list(arrays), request, file.name, file.partitions)
        columns = {name: arrays[name] for name in decoder.needed or list(arrays)[:1]}
        used = dict.fromkeys(columns.values())
        for array in used:
            array.check_readable()
        rows, *others = {array.shape[0] for array in used}
        if others:
            each = ", ".join(f"{name} has {array.shape[0]:,}" for name, array in columns.items())
            raise InputError(f"The arrays of {file.name} differ in length: {each} rows.")
        step = batch_rows(sum(array.row_bytes for array in used) / 8)
        for offset in range(0, rows, step):
            size = min(step, rows - offset)
            yield decoder.batch(_next_rows(file, columns, size), size, offset)
        for array in used:
            array.check_ended()


def describe(file: OpenFile, request: Request) -> Description:
    with _arrays(file) as arrays:
        types = {
            name: _type_name(array.dtype if file.format == "npz" else array.dtype[name], len(array.shape) - 1)
            for name, array in arrays.items()
            if array.shape
        }
        # An archive may also hold short arrays, such as the classes' names.
        rows = max((arrays[name].shape[0] for name in types), default=0)
        flat = {
            name: arrays[name]
            for name, kind in types.items()
            if arrays[name].shape[0] == rows and kind.startswith(("bool", "int", "uint", "float", "string"))
        }
        sample = [(name, values.tolist()) for name, values in _next_rows(file, flat, min(rows, SAMPLE_ROWS)).items()]
    return Description(file.format, list(types.items()), rows, sample)


def _type_name(dtype: np.dtype, axes: int) -> str:
    axes += dtype.ndim
    return "list<" * axes + ("string" if dtype.base.kind in "US" else dtype.base.name) + ">" * axes
