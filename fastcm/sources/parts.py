"""One input file, and how damage to it is reported."""

import lzma
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.batch import FileStamp
from fastcm.sources.plan import Folders
from fastcm.storage import Entry, Location, reason

_MACHINE = platform.node()


@dataclass(frozen=True, slots=True)
class Part:
    location: Location
    stamp: FileStamp
    folders: Folders = field(compare=False)
    # Standard input, a pipe or a device.
    read_once: bool = False
    inode: int = 0
    # Where the file was listed. Another machine may number a shared file differently.
    machine: str = _MACHINE

    @classmethod
    def of(cls, entry: Entry, resolved: str, folders: Folders) -> "Part":
        stamp = FileStamp(resolved, entry.size or 0, entry.modified_ns)
        return cls(entry.location, stamp, folders, entry.size is None, entry.inode, _MACHINE)

    @property
    def name(self) -> str:
        return self.location.name

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Give the file as it was listed, and refuse it if it is another, before reading or after."""
        store, path = self.location.filesystem, self.location.path
        with pa.OSFile(path.encode(errors="surrogateescape")) if store is None else store.open_input_file(path) as file:
            if store is None:
                self.check(file)
            elif file.size() != self.stamp.size:
                raise self.changed()
            with checking(lambda: self.check(file)):
                yield file

    def check(self, file: pa.NativeFile | None = None) -> None:
        """Refuse a file that has changed since it was listed. An open local file outlives its name."""
        if self.location.filesystem is None and file is not None:
            status = os.fstat(file.fileno())
            size, modified, inode = status.st_size, status.st_mtime_ns, status.st_ino
        elif entry := self.location.entry():
            size, modified, inode = entry.size or 0, entry.modified_ns, entry.inode
        else:
            raise self.changed()
        # A store may list a time more finely than it states it for one object, or state none.
        slack = 0 if self.location.filesystem is None else 10**9 - 1
        is_rewritten = modified and self.stamp.modified_ns and abs(modified - self.stamp.modified_ns) > slack
        if size != self.stamp.size or is_rewritten or (inode != self.inode and self.machine == _MACHINE):
            raise self.changed()

    def changed(self) -> InputError:
        return InputError(f"{self.name} changed while it was being read. Run again when its writer has finished.")


@contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Run a check after reading, and after a failure too: a file that changes looks damaged."""
    try:
        yield
    except Exception:
        check()
        raise
    check()


def damaged(name: str, fault: str) -> InputError:
    return InputError(f"{name} is damaged or incomplete: {fault}. Write it again, or leave it out.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turn what a decoder or a store raises into a refusal that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError) as error:
        text = reason(error)
        if getattr(error, "errno", None) or isinstance(error, pa.ArrowNotImplementedError) or "AWS Error" in text:
            raise InputError(f"Cannot read {name}: {text}.") from None
        raise damaged(name, text) from None
