"""One input file, and how damage or a change to it is reported."""

import lzma
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.batch import FileStamp, Partitions
from fastcm.sources.folders.local_file import open_local
from fastcm.storage import Location, reason
from fastcm.storage.locations import Entry

STANDARD_INPUT = Location("-", "standard input")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MACHINE = platform.node()


def partition_values(location: Location) -> Partitions:
    pairs = (name.partition("=") for name in location.name.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, _, value in pairs if key}


class OpenFile(NamedTuple):
    """What a format's reader is given."""

    format: str
    # Decompressed, and in the form that the format's entry asks for.
    data: Any
    name: str
    partitions: Partitions
    # Reading it takes no request to a store.
    is_local: bool
    table_schema: pa.Schema | None = None


@dataclass(frozen=True, slots=True)
class InputFile:
    location: Location
    stamp: FileStamp
    partitions: Partitions = field(compare=False)
    # By itself, and not through a folder or a glob.
    named: bool
    # Standard input, a pipe or a device.
    read_once: bool
    inode: int
    # Where the file was listed. Another machine may number a shared file differently.
    machine: str
    # For a file of a table, the columns in use as the table declares them.
    table_schema: pa.Schema | None = field(default=None, compare=False)

    @classmethod
    def of(cls, entry: Entry, resolved: str, named: bool = False) -> "InputFile":
        location, stamp = entry.location, FileStamp(resolved, entry.size or 0, entry.modified_ns)
        read_once = entry.size is None or location == STANDARD_INPUT
        return cls(location, stamp, partition_values(location), named, read_once, entry.inode, _MACHINE)

    @property
    def name(self) -> str:
        return self.location.name

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Give the file as it was listed, and refuse it if it is another, before reading or after."""
        with self._opening() as data:
            # On a store a full check is a request, so the one that follows the reading must do.
            if not self.location.is_remote or data.size() != self.stamp.size:
                self.check(data)
            with unchanged([self], data):
                yield data

    def read(self) -> bytes:
        with self._opening() as data:
            content = data.read(self.stamp.size)
            self.check(data)
        return content

    def _opening(self) -> Any:
        store, path = self.location.filesystem, self.location.path
        if self.read_once:
            return nullcontext(sys.stdin.buffer) if self.location == STANDARD_INPUT else open(path, "rb")
        return open_local(path) if store is None else store.open_input_file(path)

    def check(self, data: Any) -> None:
        """Refuse a file that has changed since it was listed. An open local file outlives its name."""
        if self.read_once and not self.stamp.size:
            return
        # Nearly always the case, and twice for each of many files.
        if isinstance(data, pa.OSFile):
            now = os.fstat(data.fileno())
            if (now.st_size, now.st_mtime_ns, now.st_ino) == (self.stamp.size, self.stamp.modified_ns, self.inode):
                return
        entry = self.location.entry(None if data is None or self.location.is_remote else data.fileno())
        if not (entry and self._matches(entry)):
            raise InputError(f"{self.name} changed while it was being read. Run again when its writer has finished.")

    def _matches(self, entry: Entry) -> bool:
        # A store may list a time more finely than it states it for one object, or state none.
        slack = 10**9 - 1 if self.location.is_remote else 0
        listed, modified = self.stamp.modified_ns, entry.modified_ns
        is_rewritten = listed and modified and abs(modified - listed) > slack
        is_replaced = entry.inode != self.inode and self.machine == _MACHINE
        return (entry.size or 0) == self.stamp.size and not is_rewritten and not is_replaced


@contextmanager
def unchanged(files: Iterable[InputFile], data: Any = None) -> Iterator[None]:
    """Check files after reading, and after a failure too: a file that changes looks damaged."""
    try:
        yield
    except BaseException as error:
        # A reader that is interrupted or abandoned has nothing to vouch for.
        files = files if isinstance(error, Exception) else ()
        raise
    finally:
        for file in files:
            file.check(data)


def damaged(name: str, fault: str) -> InputError:
    return InputError(f"{name} is damaged or incomplete: {fault}. Write it again, or leave it out.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turn what a decoder or a store raises into a refusal that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError) as error:
        text = reason(error)
        if "decrypt" in text.lower():
            raise InputError(
                f"A column in use of {name} is encrypted. From Python, pass a pyarrow.dataset that holds the keys."
            ) from None
        if getattr(error, "errno", None) or isinstance(error, pa.ArrowNotImplementedError) or "AWS Error" in text:
            raise InputError(f"Cannot read {name}: {text}.") from None
        raise damaged(name, text) from None
