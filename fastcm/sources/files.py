"""Files as a source: which to read, and how to share them out."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, ClassVar, TypeVar

from fastcm.errors import InputError, listing
from fastcm.sources.batch import Batch, Request, Source, Split, Wanted
from fastcm.sources.dead_files import DeadFiles
from fastcm.sources.formats import PARQUET, is_parquet, opened, part_batches
from fastcm.sources.listing import STANDARD_INPUT, list_parts, partition_values
from fastcm.sources.parts import Part
from fastcm.sources.where import Condition, conditions
from fastcm.storage import REQUESTS_AT_ONCE, PathLike, redacted

# A smaller file is read whole, so its footer is parsed once.
LARGE_FILE_BYTES = 4 * 2**20
_GROUP_FILES = 32
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class FilesSplit:
    """Whole files, one after another."""

    parts: tuple[Part, ...]
    request: Request
    remote: ClassVar[bool] = True

    def batches(self) -> Iterator[Batch]:
        if len(self.parts) == 1 or self.parts[0].location.filesystem is None:
            for part in self.parts:
                yield from part_batches(part, self.request)
            return
        # Small objects cost more in waiting than in bytes.
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            readers = [part_batches(part, self.request) for part in self.parts]
            # Asking for a second batch takes most files to their end, and through the check that follows it.
            for first, rest in zip(pool.map(lambda reader: list(islice(reader, 2)), readers), readers, strict=True):
                yield from first
                yield from rest


@dataclass
class BatchSplit:
    batch: Batch

    def batches(self) -> Iterator[Batch]:
        yield self.batch


def source_name(paths: Sequence[PathLike]) -> str:
    names = [STANDARD_INPUT.name if path == "-" else redacted(str(path)) for path in paths]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"


def open_files(paths: Sequence[PathLike], request: Request, filesystem: Any = None) -> Source:
    name, dead = source_name(paths), DeadFiles()
    parts = list_parts(paths, dead, filesystem)
    for condition in conditions(request.where):
        parts = _selected(parts, condition, request, name)
        dead.unfinished = {
            path: folder
            for path, folder in dead.unfinished.items()
            if not condition.rules_out(partition_values(folder.child("_temporary")))
        }
    stamps = tuple(part.stamp for part in parts if not part.read_once)
    if len(stamps) < len(parts):
        return Source(name, _with_pipes(parts, request), stamps, notes=dead.notes())
    splits = _file_splits(parts, request)
    counts = [getattr(split, "rows", None) for split in splits]
    return Source(name, splits, stamps, None if None in counts else sum(filter(None, counts)), dead.notes())


def _with_pipes(parts: list[Part], request: Request) -> Iterator[Split]:
    for read_once, run in groupby(parts, lambda part: part.read_once):
        if read_once:
            yield from (BatchSplit(batch) for part in run for batch in part_batches(part, request))
        else:
            yield from _file_splits(list(run), request)


def _for_each(parts: list[Part], ask: Callable[[Part], _Answer]) -> list[_Answer]:
    if len(parts) > 1 and any(part.location.filesystem is not None for part in parts):
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(ask, parts))
    return list(map(ask, parts))


def _selected(parts: list[Part], condition: Condition, request: Request, name: str) -> list[Part]:
    """Leave out the files that their folders rule out, unless their own column of that name may say otherwise."""
    key = condition.column
    outside = [part for part in parts if condition.rules_out(part.folders)]
    # Opening every file would undo the gain, so a few tell whether this source repeats the key in its files.
    inside = islice((part for part in parts if key in part.folders and not condition.rules_out(part.folders)), 1)
    probes = list(dict.fromkeys([*outside[:1], *outside[-1:], *inside])) if outside else []
    if any(differs is not None for differs in _for_each(probes, lambda part: _differs(part, key, request))):
        verdicts = _for_each(outside, lambda part: _differs(part, key, request))
        outside = [part for part, differs in zip(outside, verdicts, strict=True) if not differs]
    if len(outside) == len(parts):
        values = listing(dict.fromkeys(part.folders[key] for part in parts))
        raise InputError(
            f"No rows to evaluate: --where {condition.text!r} leaves no file of {name}. {key} is {values}."
        )
    skipped = {part.stamp.path for part in outside}
    return [part for part in parts if part.stamp.path not in skipped]


def _differs(part: Part, key: str, request: Request) -> bool | None:
    """Say whether a file's own column may differ from its folder's value. None if it shows no such column."""
    if part.read_once:
        return True
    with suppress(InputError):
        with opened(part) as (kind, data):
            if kind == PARQUET:
                from fastcm.sources.parquet import column_differs

                return column_differs(data, key, part.folders[key])
        next(part_batches(replace(part, folders={}), replace(request, columns=(Wanted(key, "value"),), where=())), None)
        return True
    return None


def _file_splits(parts: list[Part], request: Request) -> list[Split]:
    """The splits keep the order of the listing, so the first bad file is the one that is reported."""
    large = [part for part in parts if part.stamp.size >= LARGE_FILE_BYTES]
    cut = iter(_for_each(large, lambda part: _large_file_splits(part, request, is_first=part is parts[0])))
    # Small files go in groups, but in enough groups to keep every thread busy.
    most = min(_GROUP_FILES, 1 + (len(parts) - len(large)) // 16)
    splits: list[Split] = []
    for is_large, run in groupby(parts, lambda part: part.stamp.size >= LARGE_FILE_BYTES):
        if is_large:
            splits += [split for _ in run for split in next(cut)]
        else:
            splits += [FilesSplit(group, request) for group in _groups(run, most)]
    return splits


def _large_file_splits(part: Part, request: Request, is_first: bool) -> list[Split]:
    try:
        if is_parquet(part):
            from fastcm.sources.parquet import parquet_splits

            return list(parquet_splits(part, request))
    except InputError:
        # A later file fails again in its turn.
        if is_first:
            raise
    return [FilesSplit((part,), request)]


def _groups(parts: Iterator[Part], most: int) -> Iterator[tuple[Part, ...]]:
    group: list[Part] = []
    for part in parts:
        group.append(part)
        if len(group) == most or sum(member.stamp.size for member in group) >= LARGE_FILE_BYTES:
            yield tuple(group)
            group = []
    if group:
        yield tuple(group)
