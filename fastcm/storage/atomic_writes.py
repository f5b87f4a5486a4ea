"""Write a file whole or not at all."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from fastcm.errors import InputError
from fastcm.storage.locations import OBJECT_STORES, FileSystem, Location, PathLike, locate
from fastcm.storage.messages import failing_as, redacted

_ENDINGS = {
    **dict.fromkeys(("table", "curve"), "csv tsv parquet pq txt"),
    "report": "html htm",
    "save": "fcm zip",
    "junit": "xml",
    "markdown": "md markdown txt",
    "prometheus": "prom txt",
}
_OTHER_ENDINGS = (
    "json jsonl ndjson yaml yml toml tex pdf png jpg jpeg svg docx xls xlsx ods arrow feather ipc orc avro "
    "npy npz pkl pickle gz zst bz2 xz lz4"
)
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")


def check_ending(path: PathLike, output: str) -> None:
    """Refuse a name that promises another format than this output has."""
    name, own = redacted(os.fsdecode(path)), _ENDINGS[output].split()
    ending = os.path.splitext(name)[1][1:].lower()
    if ending not in own and ending in " ".join([*_ENDINGS.values(), _OTHER_ENDINGS]).split():
        choices = ".csv, .tsv or .parquet" if "csv" in own else f".{own[0]}"
        raise InputError(f"--{output} cannot write {name} as {ending.upper()}. End the name with {choices}.")


def check_writable(path: PathLike, filesystem: FileSystem = None) -> None:
    """Refuse now what `writing` would refuse after a long scan. Nothing is created."""
    location = locate(path, filesystem)
    entry = location.entry()
    if (entry and entry.is_folder) or os.fsdecode(path).endswith("/"):
        raise InputError(f"Cannot write {location.name}: it is a folder. Name a file.")
    if location.is_remote:
        if entry is None and _is_object(location):
            _check_bucket(location)
        return
    if _is_device(location):
        return
    target = location.resolved()
    folder = os.path.dirname(target)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise InputError(f"Cannot write {location.name}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK) or (entry and not os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {location.name}: Permission denied.")


def _is_object(location: Location) -> bool:
    return location.resolved().partition(":")[0] in OBJECT_STORES.values()


def _check_bucket(location: Location) -> None:
    bucket = location.path.partition("/")[0]
    # The right to write an object does not bring the right to look at its bucket.
    with suppress(OSError):
        if location.filesystem.get_file_info(bucket).type.name == "NotFound":
            raise InputError(f"Cannot write {location.name}: there is no bucket {bucket!r}. Create it first.")


@contextmanager
def writing(path: PathLike, filesystem: FileSystem = None) -> Iterator[BinaryIO]:
    """Give a binary file that appears at `path` whole, or not at all."""
    location = locate(path, filesystem)
    with failing_as("write", location.name):
        if location.is_remote:
            # pyarrow publishes whatever a stream holds when it is dropped, so none is opened until the end.
            buffer = _LastingBuffer()
            yield buffer
            _upload(location, buffer.getvalue())
        elif _is_device(location):
            with open(location.path, "ab") as device:
                yield device
        else:
            check_writable(path, filesystem)
            with _replacing(location.resolved()) as file:
                yield file


class _LastingBuffer(io.BytesIO):
    def close(self) -> None:
        """Keep the bytes when a writer closes its file."""


def _is_device(location: Location) -> bool:
    entry = location.entry()
    return bool(_DESCRIPTOR.fullmatch(location.path) or (entry and not entry.is_folder and entry.size is None))


def _draft_of(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".fastcm-{os.urandom(8).hex()}.tmp")


@contextmanager
def _replacing(target: str) -> Iterator[BinaryIO]:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = _draft_of(target)
    try:
        with open(draft, "xb", buffering=0) as raw:
            with suppress(OSError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            # The descriptor outlives the file object, which a writer may close.
            with open(raw.fileno(), "wb", closefd=False) as file:
                yield file
            os.fsync(raw)
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _upload(location: Location, content: bytes) -> None:
    store = location.filesystem
    if _is_object(location):
        with store.open_output_stream(location.path, compression=None) as stream:
            stream.write(content)
        return
    draft = _draft_of(location.path)
    if folder := os.path.dirname(draft).rstrip("/"):
        store.create_dir(folder)
    try:
        with store.open_output_stream(draft, compression=None) as stream:
            stream.write(content)
        store.move(draft, location.path)
    except BaseException:
        with suppress(OSError):
            store.delete_file(draft)
        raise
