"""From paths, folders and globs to the files that hold data."""

import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from fastcm.errors import InputError, suggestion
from fastcm.sources.batch import FileStamp
from fastcm.sources.dead_files import COPYING, DeadFiles
from fastcm.sources.parts import Part
from fastcm.sources.plan import Folders
from fastcm.storage import HIDDEN, Entry, Location, PathLike, locate, matches

STANDARD_INPUT = Location("-", "standard input")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def list_parts(paths: Sequence[PathLike], dead: DeadFiles, filesystem: Any = None) -> list[Part]:
    """List each live file once, however many times it is named."""
    found = [_found(path, filesystem, dead) for path in paths]
    live = iter(judged([file for _, files in found for file in files], dead))
    parts: dict[str, Part] = {}
    for pattern, files in found:
        kept = [part for part, _ in files if next(live)]
        if not kept:
            raise InputError(
                f"{pattern.name} holds no data files. Names that start with _ or . are skipped, "
                "as are files that their writer has not committed."
            )
        for part in kept:
            parts.setdefault(part.stamp.path, part)
    return list(parts.values())


def _found(path: PathLike, filesystem: Any, dead: DeadFiles) -> tuple[Location, list[tuple[Part, bool]]]:
    """Return a path's files, each with whether it was named by itself."""
    if path == "-":
        return STANDARD_INPUT, [(Part(STANDARD_INPUT, FileStamp("-", 0, 0), {}, read_once=True), True)]
    pattern = locate(path, filesystem)
    entries = matches(pattern)
    if not entries:
        raise _not_found(pattern)
    files: list[tuple[Entry, str]] = []
    for entry in entries:
        if not entry.is_folder:
            files.append((entry, entry.location.resolved()))
        elif entry.location.filesystem is None:
            files.extend(_walk_local(entry.location, entry.location.resolved(), set(), dead))
        else:
            files.extend(_walk_remote(entry.location, dead))
    named = not entries[0].is_folder and entries[0].location == pattern
    return pattern, [(Part.of(entry, real, partition_values(entry.location)), named) for entry, real in files]


def judged(files: list[tuple[Part, bool]], dead: DeadFiles) -> list[bool]:
    """Say which files to read, of those found and those named by themselves."""
    places = [part.stamp.path.rpartition("/") for part, _ in files]
    folders: dict[str, Location] = {}
    for (part, _), (real, _, _) in zip(files, places, strict=True):
        if real not in folders and not part.read_once:
            store = part.location.filesystem
            folders[real] = Location(real or "/" if store is None else part.location.parent().path, real, store)
    dead.look_above(folders.values())
    dead.note_jobs(folders.values())
    return [
        part.read_once or dead.keeps(folders[real], name, named)
        for (part, named), (real, _, name) in zip(files, places, strict=True)
    ]


def _not_found(pattern: Location) -> InputError:
    if any(sign in pattern.name for sign in "*?"):
        return InputError(f"No file matches {pattern.name}.")
    folder = pattern.parent()
    listable = pattern.filesystem is None and os.path.isdir(folder.path) and os.access(folder.path, os.R_OK)
    near = suggestion(pattern.base, folder.names()) if listable else ""
    return InputError(f"There is no file or folder {pattern.name}.{near}")


def partition_values(location: Location) -> Folders:
    pairs = (name.partition("=") for name in location.name.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, _, value in pairs if key}


def _is_skipped(name: str) -> bool:
    # Hadoop marks each folder of a bucket with an empty object.
    return name.startswith(HIDDEN) or name.endswith("_$folder$")


def _walk_local(folder: Location, resolved: str, seen: set[str], dead: DeadFiles) -> Iterator[tuple[Entry, str]]:
    if resolved in seen:
        return
    seen.add(resolved)
    names = folder.names()
    dead.listed(Location(resolved, resolved), names)
    for name in names:
        if _is_skipped(name):
            continue
        child = folder.child(name)
        entry = child.entry()
        if entry is None and name.endswith(COPYING):
            continue
        if entry is None:
            raise InputError(f"Cannot read {child.name}: it is a link to nothing, or was just removed.")
        real = child.resolved() if os.path.islink(child.path) else os.path.join(resolved, name)
        if entry.is_folder:
            yield from _walk_local(child, real, seen, dead)
        elif entry.size is not None:
            yield entry, real


def _walk_remote(folder: Location, dead: DeadFiles) -> Iterator[tuple[Entry, str]]:
    names: dict[tuple[str, ...], dict[str, None]] = {}
    # One listing of the whole tree, since each request is slow. It may leave the folders out.
    for entry in folder.remote_entries(recursive=True):
        steps = entry.location.path[len(folder.path) :].strip("/").split("/")
        for depth, name in enumerate(steps):
            names.setdefault(tuple(steps[:depth]), {})[name] = None
            if _is_skipped(name):
                break
        else:
            if not entry.is_folder:
                yield entry, entry.location.resolved()
    for above, inside in names.items():
        below = folder.child("/".join(above)) if above else folder
        dead.listed(Location(below.path, below.resolved(), below.filesystem), list(inside))
