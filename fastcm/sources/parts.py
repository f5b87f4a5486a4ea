"""One input file, and how damage to it is reported."""

import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.batch import FileStamp
from fastcm.sources.plan import Folders
from fastcm.storage import Location, reason


@dataclass(frozen=True, slots=True)
class Part:
    location: Location
    stamp: FileStamp
    folders: Folders = field(compare=False)
    # Standard input, a pipe or a device.
    read_once: bool = False

    @property
    def name(self) -> str:
        return self.location.name

    def open(self) -> pa.NativeFile:
        store, path = self.location.filesystem, self.location.path
        file = pa.OSFile(path.encode(errors="surrogateescape")) if store is None else store.open_input_file(path)
        if file.size() != self.stamp.size:
            file.close()
            raise InputError(f"{self.name} changed while it was being read. Run again when its writer has finished.")
        return file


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
