"""Paths and URIs, and the files and folders that they name."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar
from urllib.parse import quote, unquote

from fastcm.errors import InputError
from fastcm.storage.messages import SECRET, failing_as, reason, redacted

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from pyarrow import fs

PathLike = str | os.PathLike[str]
# One of pyarrow or of fsspec, or None for the one that a path names.
FileSystem: TypeAlias = "fs.FileSystem | AbstractFileSystem | None"
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

# Hadoop marks each folder of a bucket with an empty object.
FOLDER_MARKER = "_$folder$"
_REQUESTS_AT_ONCE = 16
# These publish an object only when its upload is complete.
OBJECT_STORES = {"s3": "s3", "gcs": "gs", "abfs": "abfs"}
URI = re.compile(rf"([a-zA-Z][\w+.-]+://)(?:{SECRET})?([^/?]*)(.*?)(\?\w[\w-]*=.*)?", re.DOTALL)
# An address that starts with a server, and not with a bucket.
_SERVER = re.compile(r"(s?(web)?hdfs|viewfs|s?ftp|ssh|smb|https?)://.*|.*:\d+|[^@]*\.core\.windows\.net", re.IGNORECASE)


def is_hidden(name: str) -> bool:
    """Writers keep their logs, checksums and unfinished parts under such names. `_fold=1` is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(FOLDER_MARKER)


def concurrently(ask: Callable[[_Item], _Answer], items: Sequence[_Item], is_remote: bool) -> list[_Answer]:
    """Map a function, on several threads if each call waits for a store."""
    if not is_remote or len(items) < 2:
        return list(map(ask, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(ask, items))


class Entry(NamedTuple):
    location: "Location"
    is_folder: bool
    # None for a pipe or a device.
    size: int | None
    modified_ns: int
    # 0 on a store.
    inode: int = 0


@dataclass(frozen=True, slots=True)
class Location:
    """A file or folder: local when `filesystem` is None, else on that pyarrow filesystem."""

    path: str
    # As the user wrote it, up to the query.
    address: str = field(repr=False)
    filesystem: Any = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        return redacted(self.address) or "."

    @property
    def base(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_remote(self) -> bool:
        return self.filesystem is not None

    def child(self, name: str) -> "Location":
        path, address = (f"{head.removesuffix('/')}/{name}" if head else name for head in (self.path, self.address))
        return Location(path, address, self.filesystem)

    def parent(self) -> "Location":
        path, address = (os.path.dirname(text) for text in (self.path, self.address))
        return Location(path, address, self.filesystem)

    def resolved(self) -> str:
        """The same text for every way of naming one file."""
        if self.filesystem is None:
            return _with_slashes(os.path.realpath(self.path))
        protocol = getattr(getattr(getattr(self.filesystem, "handler", None), "fs", None), "protocol", None)
        kind = protocol[0] if isinstance(protocol, tuple | list) else protocol or self.filesystem.type_name
        return f"{OBJECT_STORES.get(kind, kind)}://{self.path}"

    def entry(self, descriptor: int | None = None) -> Entry | None:
        """Describe what is here, if anything is, or the local file that was opened from here."""
        with failing_as("read", self.name):
            if self.filesystem is not None:
                info = self.filesystem.get_file_info(self.path)
                if info.type.name == "NotFound":
                    return None
                # Some writers mark a folder with an empty object of its name.
                return (info.size == 0 and info.is_file and self.prefix()) or _remote_entry(self, info)
            try:
                status = os.stat(self.path if descriptor is None else descriptor)
            except (FileNotFoundError, NotADirectoryError):
                return None
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        return Entry(self, stat.S_ISDIR(status.st_mode), size, status.st_mtime_ns, status.st_ino)

    def prefix(self) -> Entry | None:
        """Describe the folder that has the name of this object, as only a store allows."""
        # Access is often granted to objects alone.
        with suppress(InputError):
            if self.is_remote and self.remote_entries(recursive=False):
                return Entry(self, True, 0, 0)
        return None

    def read(self) -> bytes:
        opener = self.filesystem.open_input_file if self.filesystem else lambda path: open(path, "rb")  # noqa: SIM115
        with failing_as("read", self.name), opener(self.path) as file:
            return file.read()

    def names(self) -> list[str]:
        """List a folder, sorted."""
        if self.filesystem is not None:
            return [entry.location.base for entry in self.remote_entries(recursive=False)]
        with failing_as("list", self.name):
            return sorted(os.listdir(self.path))

    def remote_entries(self, recursive: bool) -> list[Entry]:
        from pyarrow.fs import FileSelector

        with failing_as("list", self.name):
            infos = self.filesystem.get_file_info(FileSelector(self.path, recursive=recursive))
        skip = len(self.path.strip("/"))
        below = sorted(((info.path.strip("/")[skip:].lstrip("/"), info) for info in infos), key=lambda pair: pair[0])
        folders = {name if not info.is_file else name.rpartition("/")[0] for name, info in below}
        return [
            _remote_entry(self.child(name), info)
            for name, info in below
            if name and not (info.is_file and not info.size and name in folders)
        ]


def _remote_entry(location: Location, info: "fs.FileInfo") -> Entry:
    return Entry(location, not info.is_file, info.size or 0, info.mtime_ns or 0)


def locate(
    path: PathLike, filesystem: FileSystem = None, stores: "dict[str, tuple[fs.FileSystem, str]] | None" = None
) -> Location:
    """Calls that share `stores` connect to each bucket once."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise InputError(f"Expected a path, not {type(path).__name__}.") from None
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    uri = URI.fullmatch(text)
    if uri and uri[1].lower() == "file://":
        text, uri = unquote(uri[5]), None
    address = (text.removesuffix(uri[6] or "") if uri else text).rstrip("/") or "/"
    if filesystem is not None:
        return _on_filesystem(_path_of(uri, filesystem).rstrip("/") if uri else address, address, filesystem)
    if uri is None:
        return _local(os.path.expanduser(address), address)
    from pyarrow import ArrowException, fs

    scheme, user, secret, host, inside, query = uri.groups("")
    keys = f"{user}:{quote(unquote(secret), safe='')}@" if user or secret else ""
    # Only the bucket is parsed as a URI, so a key keeps its spaces, wildcards and percent signs.
    bucket, stores = f"{re.sub('^s3[an]:', 's3:', scheme)}{keys}{host}/{query}", {} if stores is None else stores
    try:
        store, root = stores[bucket] = stores.get(bucket) or fs.FileSystem.from_uri(bucket)
    except (ArrowException, OSError) as error:
        raise InputError(
            f"Cannot open {redacted(address)}: {reason(error)}. Addresses may start with s3://, gs:// or abfs://; "
            "for other stores, pass filesystem= in Python."
        ) from None
    inside = (root.rstrip("/") + inside).rstrip("/")
    return Location(inside.lstrip("/") if store.type_name in OBJECT_STORES else inside, address, store)


def _path_of(uri: re.Match[str], filesystem: "fs.FileSystem | AbstractFileSystem") -> str:
    """A bucket is part of the path on a filesystem, and a server is not."""
    scheme, host, inside = uri[1], uri[4], uri[5]
    spec = getattr(getattr(filesystem, "handler", None), "fs", filesystem)
    protocols = getattr(spec, "protocol", ())
    if scheme.removesuffix("://") in ([protocols] if isinstance(protocols, str) else protocols):
        return spec._strip_protocol(scheme + host + inside)
    return inside if _SERVER.fullmatch(scheme + host) else host.partition("@")[0] + inside


def _with_slashes(path: str) -> str:
    """Windows takes either separator, and partitions and globs are cut at this one."""
    return path.replace(os.sep, "/")


def _local(path: str, address: str) -> Location:
    with failing_as("find", address):
        try:
            absolute = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        except FileNotFoundError:
            raise InputError(f"Cannot find {address}: the working folder has been deleted.") from None
    return Location(_with_slashes(absolute), _with_slashes(address))


def _on_filesystem(path: str, address: str, filesystem: "fs.FileSystem | AbstractFileSystem") -> Location:
    from pyarrow import fs

    if not isinstance(filesystem, fs.FileSystem):
        if not hasattr(filesystem, "_strip_protocol"):
            raise InputError(f"filesystem takes a pyarrow or fsspec filesystem, not {type(filesystem).__name__}.")
        if "local" in filesystem.protocol:
            return _local(os.path.expanduser(path), address)
        path, filesystem = filesystem._strip_protocol(path), fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    while isinstance(filesystem, fs.SubTreeFileSystem):
        path, filesystem = filesystem.base_path + path.lstrip("/"), filesystem.base_fs
    if isinstance(filesystem, fs.LocalFileSystem):
        return _local(path, address)
    return Location(path, address, filesystem)


def read_bytes(path: PathLike, filesystem: FileSystem = None) -> bytes:
    return locate(path, filesystem).read()
