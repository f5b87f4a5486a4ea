"""Expanding globs and walking folders."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from fastcm.errors import InputError, suggestion
from fastcm.sources.folders.dead_files import COPYING, DeadFiles, is_folder
from fastcm.sources.folders.input_file import STANDARD_INPUT, InputFile
from fastcm.sources.lakehouse.table_formats import ICEBERG, ICEBERG_METADATA, Snapshot, table_format
from fastcm.storage import FileSystem, Location, PathLike, concurrently, locate
from fastcm.storage.globs import matches
from fastcm.storage.locations import FOLDER_MARKER, Entry, is_hidden

if TYPE_CHECKING:
    from pyarrow import fs


def list_files(
    paths: Sequence[PathLike], dead: DeadFiles, filesystem: FileSystem = None
) -> tuple[list[InputFile], list[Snapshot]]:
    """List each live file and each table once, however many times it is named."""
    stores: dict[str, tuple[fs.FileSystem, str]] = {}
    # The shell's glob passes Hadoop's markers too.
    paths = [path for path in paths if not str(path).endswith(FOLDER_MARKER)] or paths
    places = [(STANDARD_INPUT if path == "-" else locate(path, filesystem, stores), path) for path in paths]
    found = concurrently(
        lambda pair: list(_found(pair[0], pair[1], dead)), places, any(place.is_remote for place, _ in places)
    )
    dead.look_above(each for items in found for each in items if isinstance(each, InputFile))
    tables: dict[str, Snapshot] = {}
    listed: dict[str, InputFile] = {}
    for (place, _), items in zip(places, found, strict=True):
        if not (live := [each for each in items if not isinstance(each, InputFile) or dead.keeps(each)]):
            raise InputError(
                f"{place.name} holds no data files. Names that start with _ or . are skipped, "
                "as are files that their writer has not committed."
            )
        for each in live:
            if isinstance(each, InputFile):
                listed.setdefault(each.stamp.path, each)
            elif (first := tables.setdefault(each.root, each)).version != each.version:
                raise InputError(f"{first.name} and {each.name} are two versions of one table. Name one of them.")
    return list(listed.values()), list(tables.values())


def _standard_input() -> InputFile:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe the data in, or name a file.")
    entry = None
    # Redirected from a file, it can change as any other. A program's own stream has no descriptor.
    with suppress(OSError):
        entry = STANDARD_INPUT.entry(sys.stdin.fileno())
    return InputFile.of(entry or Entry(STANDARD_INPUT, False, None, 0), "-")


def _found(pattern: Location, written: PathLike, dead: DeadFiles) -> Iterator[InputFile | Snapshot]:
    if pattern is STANDARD_INPUT:
        yield _standard_input()
        return
    if not (entries := matches(pattern)):
        raise _not_found(pattern)
    if entries[0].location == pattern and not entries[0].is_folder and (prefix := pattern.prefix()):
        if str(written).partition("?")[0].endswith("/"):
            entries = [prefix]
        elif not all(map(is_hidden, pattern.names())):
            dead.suspect("prefix_left_out", pattern)
    for entry in entries:
        if table := _table_at(entry):
            yield table
        elif not entry.is_folder:
            yield InputFile.of(entry, entry.location.resolved(), named=entry.location == pattern)
        elif not entry.location.is_remote:
            yield from _walk_local(entry.location, entry.location.resolved(), set(), dead)
        else:
            yield from _walk_remote(entry.location, dead)


def _table_at(entry: Entry) -> Snapshot | None:
    place = entry.location
    if not entry.is_folder:
        return ICEBERG.snapshot(place) if re.fullmatch(ICEBERG_METADATA, place.base) else None
    form = table_format(place, lambda marker: is_folder(place.child(marker)))
    return form.snapshot(place) if form else None


def _not_found(pattern: Location) -> InputError:
    if any(sign in pattern.name for sign in "*?"):
        return InputError(f"No file matches {pattern.name}.")
    folder = pattern.parent()
    listable = not pattern.is_remote and os.path.isdir(folder.path) and os.access(folder.path, os.R_OK)
    near = suggestion(pattern.base, folder.names()) if listable else ""
    return InputError(f"There is no file or folder {pattern.name}.{near}")


def _walk_local(folder: Location, resolved: str, seen: set[str], dead: DeadFiles) -> Iterator[InputFile]:
    if resolved in seen:
        return
    seen.add(resolved)
    names = folder.names()
    dead.listed(Location(resolved, resolved), names)
    for name in names:
        if is_hidden(name):
            continue
        child = folder.child(name)
        entry = child.entry()
        if entry is None and name.endswith(COPYING):
            continue
        if entry is None:
            raise InputError(f"Cannot read {child.name}: it is a link to nothing, or was just removed.")
        real = child.resolved() if os.path.islink(child.path) else f"{resolved.removesuffix('/')}/{name}"
        if entry.is_folder:
            yield from _walk_local(child, real, seen, dead)
        elif entry.size is not None:
            yield InputFile.of(entry, real)


def _walk_remote(folder: Location, dead: DeadFiles) -> Iterator[InputFile]:
    names: dict[tuple[str, ...], dict[str, None]] = {}
    # One listing of the whole tree, since each request is slow. It may leave the folders out.
    for entry in folder.remote_entries(recursive=True):
        steps = entry.location.path[len(folder.path) :].strip("/").split("/")
        for depth, name in enumerate(steps):
            names.setdefault(tuple(steps[:depth]), {})[name] = None
            if is_hidden(name):
                break
        else:
            if not entry.is_folder:
                yield InputFile.of(entry, entry.location.resolved())
    for above, inside in names.items():
        below = folder.child("/".join(above)) if above else folder
        dead.listed(Location(below.path, below.resolved(), below.filesystem), list(inside))
