"""From paths, folders and globs to the files that hold data."""

import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from fastcm.errors import InputError, suggestion
from fastcm.sources.batch import FileStamp
from fastcm.sources.parts import Part
from fastcm.sources.plan import Folders
from fastcm.storage import HIDDEN, Entry, Location, PathLike, locate, matches

STANDARD_INPUT = Location("-", "standard input")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_READERS = {
    "Delta": "deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "Iceberg": "table.scan().to_arrow_batch_reader()",
    "Hudi": "spark.read.format('hudi').load(path)",
}


def list_parts(paths: Sequence[PathLike], filesystem: Any = None) -> list[Part]:
    """List each file once, however many times it is named."""
    parts: dict[str, Part] = {}
    checked: set[str] = set()
    for path in paths:
        if path == "-":
            parts["-"] = Part(STANDARD_INPUT, FileStamp("-", 0, 0), {}, read_once=True)
            continue
        pattern = locate(path, filesystem)
        found = matches(pattern)
        if not found:
            raise _not_found(pattern)
        files: list[tuple[Entry, str]] = []
        for entry in found:
            if entry.is_folder or entry.location != pattern:
                _refuse_table_above(entry.location if entry.is_folder else entry.location.parent(), checked)
            if not entry.is_folder:
                files.append((entry, entry.location.resolved()))
            elif entry.location.filesystem is None:
                files.extend(_walk_local(entry.location, entry.location.resolved(), set()))
            else:
                files.extend(_walk_remote(entry.location))
        if not files:
            raise InputError(f"{pattern.name} holds no data files. Names that start with _ or . are skipped.")
        for entry, resolved in files:
            stamp = FileStamp(resolved, entry.size or 0, entry.modified_ns)
            parts.setdefault(resolved, Part(entry.location, stamp, _folders(entry.location), entry.size is None))
    return list(parts.values())


def _not_found(pattern: Location) -> InputError:
    if any(sign in pattern.name for sign in "*?"):
        return InputError(f"No file matches {pattern.name}.")
    folder = pattern.parent()
    listable = pattern.filesystem is None and os.path.isdir(folder.path) and os.access(folder.path, os.R_OK)
    near = suggestion(pattern.base, folder.names()) if listable else ""
    return InputError(f"There is no file or folder {pattern.name}.{near}")


def _folders(location: Location) -> Folders:
    pairs = (name.partition("=") for name in location.name.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, _, value in pairs if key}


def _is_skipped(name: str) -> bool:
    # Hadoop marks each folder of a bucket with an empty object.
    return name.startswith(HIDDEN) or name.endswith("_$folder$")


def _walk_local(folder: Location, resolved: str, seen: set[str]) -> Iterator[tuple[Entry, str]]:
    if resolved in seen:
        return
    seen.add(resolved)
    names = folder.names()
    _refuse_table(folder, names)
    for name in names:
        if _is_skipped(name):
            continue
        child = folder.child(name)
        entry = child.entry()
        if entry is None:
            raise InputError(f"Cannot read {child.name}: it is a link to nothing, or was just removed.")
        real = child.resolved() if os.path.islink(child.path) else os.path.join(resolved, name)
        if entry.is_folder:
            yield from _walk_local(child, real, seen)
        elif entry.size is not None:
            yield entry, real


def _walk_remote(folder: Location) -> Iterator[tuple[Entry, str]]:
    # One listing of the whole tree, since each request is slow.
    for entry in folder.remote_entries(recursive=True):
        *above, name = entry.location.path[len(folder.path) :].strip("/").split("/")
        if any(map(_is_skipped, above)):
            continue
        if entry.is_folder:
            _refuse_table(entry.location.parent(), [name])
        elif not _is_skipped(name):
            yield entry, entry.location.resolved()


def _refuse_table(folder: Location, names: list[str]) -> None:
    kind = "Delta" if "_delta_log" in names else "Hudi" if ".hoodie" in names else None
    metadata = folder.child("metadata").entry() if "metadata" in names else None
    if metadata and metadata.is_folder and any(".metadata.json" in name for name in metadata.location.names()):
        kind = "Iceberg"
    if kind:
        raise InputError(
            f"{folder.name} is a table in the {kind} format, whose folder also holds deleted and replaced rows. "
            f"Pass the table's own reader from Python: fastcm.evaluate({_TABLE_READERS[kind]}, ...)."
        )


def _refuse_table_above(folder: Location, checked: set[str]) -> None:
    """A partition of a table, or a glob inside it, holds dead files too."""
    while folder.path not in checked:
        checked.add(folder.path)
        try:
            names = [name for name in ("_delta_log", ".hoodie", "metadata") if folder.child(name).entry()]
        except InputError:
            # Access is often granted to one prefix alone.
            return
        _refuse_table(folder, names)
        if "=" not in folder.base and folder.base != "data":
            return
        folder = folder.parent()
        if not folder.path:
            return
