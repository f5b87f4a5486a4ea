"""Paths and URIs: finding, reading and writing files, with no credential in any message."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, BinaryIO, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from fastcm.errors import InputError

PathLike = str | os.PathLike[str]
_Answer = TypeVar("_Answer")

# Hadoop marks each folder of a bucket with an empty object.
FOLDER_MARKER = "_$folder$"
_REQUESTS_AT_ONCE = 16
# These publish an object only when its upload is complete.
_OBJECT_STORES = {"s3": "s3", "gcs": "gs", "abfs": "abfs"}

_SECRET = r"([^/@:\s]*):(?!\d+/)([^@\s]*)@"
_URI = re.compile(rf"([a-zA-Z][\w+.-]+://)(?:{_SECRET})?([^/?]*)(.*?)(\?\w[\w-]*=.*)?", re.DOTALL)
# An address that starts with a server, and not with a bucket.
_SERVER = re.compile(r"(s?(web)?hdfs|viewfs|s?ftp|ssh|smb|https?)://.*|.*:\d+|[^@]*\.core\.windows\.net", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")


def is_hidden(name: str) -> bool:
    """Writers keep their logs, checksums and unfinished parts under such names. `_fold=1` is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(FOLDER_MARKER)


def redacted(text: str) -> str:
    """Remove the keys, passwords and query of every URI in a text."""
    if "://" not in text:
        return text
    return re.sub(r"(://[^\n]*?)\?\w[\w-]*=[^\s'\"]*", r"\1", re.sub(f"://{_SECRET}", "://", text))


def reason(error: BaseException) -> str:
    """Say in one line what a library or the system reported."""
    text = os.strerror(error.errno) if isinstance(error, OSError) and (error.errno or 0) > 0 else str(error)  # type: ignore[arg-type]
    return " ".join(redacted(text).split())[:400].rstrip(".") or type(error).__name__


@contextmanager
def failing_as(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action} {name}: {reason(error)}.") from None


def concurrently(ask: Callable[[Any], _Answer], items: Sequence[Any], is_remote: bool) -> list[_Answer]:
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
        return f"{_OBJECT_STORES.get(kind, kind)}://{self.path}"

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


def _remote_entry(location: Location, info: Any) -> Entry:
    return Entry(location, not info.is_file, info.size or 0, info.mtime_ns or 0)


def locate(path: PathLike, filesystem: Any = None, stores: dict[str, Any] | None = None) -> Location:
    """Calls that share `stores` connect to each bucket once."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise InputError(f"Expected a path, not {type(path).__name__}.") from None
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    uri = _URI.fullmatch(text)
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
    return Location(inside.lstrip("/") if store.type_name in _OBJECT_STORES else inside, address, store)


def _path_of(uri: re.Match[str], filesystem: Any) -> str:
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
    # The working folder may have been removed, which an absolute path survives.
    with failing_as("find", address):
        path, address = _with_slashes(path), _with_slashes(address)
        return Location(path if os.path.isabs(path) else _with_slashes(os.path.join(os.getcwd(), path)), address)


def _on_filesystem(path: str, address: str, filesystem: Any) -> Location:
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


def matches(pattern: Location) -> list[Entry]:
    """Find what a path or a glob names. A name that exists is never read as a glob."""
    if entry := pattern.entry():
        return [entry]
    parts: list[str] = []
    while _WILDCARD.search(pattern.name) and pattern.base:
        parts.insert(0, pattern.base)
        pattern = pattern.parent()
    start = pattern.entry() if parts else None
    return list(_matches_below(start, parts)) if start else []


def _matches_below(entry: Entry, parts: list[str], is_listed: bool = False) -> Iterator[Entry]:
    """A listing shows an object and a folder of one name apart, and a look-up shows only the object."""
    if not parts:
        yield entry
        return
    folder = entry.location
    if not (entry.is_folder or (not is_listed and folder.prefix())):
        return
    part, *rest = parts
    is_glob = bool(_WILDCARD.search(part))
    # A store's listing describes its objects, which spares a request for each.
    listed: dict[str, list[Entry]] = {}
    for each in folder.remote_entries(recursive=False) if is_glob and folder.is_remote else ():
        listed.setdefault(each.location.base, []).append(each)
    names = [part] if not is_glob else list(listed) if folder.is_remote else folder.names()
    if part == "**":
        yield from _matches_below(entry, rest or ["*"])
        rest = parts if rest else []
        names = names if rest else []
    for name in [part] if part in names else names:
        if name == part or (fnmatchcase(name, part) and (is_hidden(part) or not is_hidden(name))):
            child = folder.child(name)
            if name in listed:
                for each in listed[name]:
                    yield from _matches_below(each, rest, is_listed=True)
            elif found := child.entry():
                yield from _matches_below(found, rest)
            elif name != part:
                raise InputError(f"Cannot read {child.name}: it is a link to nothing, or was just removed.")


def expand(pattern: PathLike, filesystem: Any = None) -> list[str]:
    """Return the paths that a glob matches, sorted. Any other path comes back as it is."""
    location, text = locate(pattern, filesystem), os.fsdecode(pattern)
    if not _WILDCARD.search(location.name):
        return [text]
    uri = _URI.fullmatch(text)
    found = sorted({entry.location.address for entry in matches(location) if not entry.is_folder})
    if not found:
        raise InputError(f"No file matches {location.name}.")
    return [address + ((uri and uri[6]) or "") for address in found]


def read_bytes(path: PathLike, filesystem: Any = None) -> bytes:
    return locate(path, filesystem).read()


def check_writable(path: PathLike, filesystem: Any = None) -> None:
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
    return location.resolved().partition(":")[0] in _OBJECT_STORES.values()


def _check_bucket(location: Location) -> None:
    bucket = location.path.partition("/")[0]
    # The right to write an object does not bring the right to look at its bucket.
    with suppress(OSError):
        if location.filesystem.get_file_info(bucket).type.name == "NotFound":
            raise InputError(f"Cannot write {location.name}: there is no bucket {bucket!r}. Create it first.")


@contextmanager
def writing(path: PathLike, filesystem: Any = None) -> Iterator[BinaryIO]:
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
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o666)
        try:
            with suppress(OSError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            # The descriptor outlives the file object, which a writer may close.
            with open(descriptor, "wb", closefd=False) as file:
                yield file
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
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
