"""Files as a source: which to read, and how to share them out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar

from fastcm.errors import InputError, listing
from fastcm.sources.batch import Batch, Request, Source, Split
from fastcm.sources.formats import is_parquet, part_batches
from fastcm.sources.listing import STANDARD_INPUT, list_parts
from fastcm.sources.parts import Part
from fastcm.sources.where import conditions
from fastcm.storage import PathLike, redacted

# A smaller file is read whole, so its footer is parsed once.
LARGE_FILE_BYTES = 4 * 2**20
_GROUP_FILES = 32
REQUESTS_AT_ONCE = 16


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
        with ThreadPoolExecutor(REQUESTS_AT_ONCE // 2) as pool:
            readers = [part_batches(part, self.request) for part in self.parts]
            for first, rest in zip(pool.map(lambda reader: next(reader, None), readers), readers, strict=True):
                if first is not None:
                    yield first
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
    name = source_name(paths)
    parts = _selected(list_parts(paths, filesystem), request, name)
    files = [part for part in parts if not part.read_once]
    splits, rows = _file_splits(files, request)
    stamps = tuple(part.stamp for part in files)
    if len(files) == len(parts):
        return Source(name, splits, stamps, rows)
    return Source(name, _with_pipes(splits, [part for part in parts if part.read_once], request), stamps)


def _with_pipes(splits: list[Split], pipes: list[Part], request: Request) -> Iterator[Split]:
    for part in pipes:
        yield from map(BatchSplit, part_batches(part, request))
    yield from splits


def _selected(parts: list[Part], request: Request, name: str) -> list[Part]:
    for condition in conditions(request.where):
        key = condition.column
        kept = [part for part in parts if key not in part.folders or condition.holds_for_text(part.folders[key])]
        if not kept:
            values = listing(dict.fromkeys(part.folders[key] for part in parts))
            raise InputError(
                f"No rows to evaluate: --where {condition.text!r} leaves no file of {name}. {key} is {values}."
            )
        parts = kept
    return parts


def _file_splits(parts: list[Part], request: Request) -> tuple[list[Split], int | None]:
    large = [part for part in parts if part.stamp.size >= LARGE_FILE_BYTES]
    if len(large) > 1 and any(part.location.filesystem is not None for part in large):
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            cut = list(pool.map(lambda part: _large_file_splits(part, request), large))
    else:
        cut = [_large_file_splits(part, request) for part in large]
    splits = [split for file_splits in cut for split in file_splits]
    small = [part for part in parts if part.stamp.size < LARGE_FILE_BYTES]
    splits += [FilesSplit(group, request) for group in _groups(small)]
    counts = [getattr(split, "rows", None) for split in splits]
    return splits, None if None in counts else sum(filter(None, counts))


def _large_file_splits(part: Part, request: Request) -> list[Split]:
    if not is_parquet(part):
        return [FilesSplit((part,), request)]
    from fastcm.sources.parquet import parquet_splits

    return list(parquet_splits(part, request))


def _groups(parts: list[Part]) -> Iterator[tuple[Part, ...]]:
    """Group small files, but into enough groups to keep every thread busy."""
    most = min(_GROUP_FILES, 1 + len(parts) // 16)
    group: list[Part] = []
    for part in parts:
        group.append(part)
        if len(group) == most or sum(member.stamp.size for member in group) >= LARGE_FILE_BYTES:
            yield tuple(group)
            group = []
    if group:
        yield tuple(group)
