"""Files as a source: which to read, and how to share them out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from typing import ClassVar

from fastcm.errors import InputError, listing
from fastcm.sources.batch import Batch, BatchSplit, ColumnRequest, Request, Source, Split
from fastcm.sources.columns.partition_values import partition_name
from fastcm.sources.columns.where import Condition, conditions
from fastcm.sources.folders.dead_files import DeadFiles
from fastcm.sources.folders.file_list import list_files
from fastcm.sources.folders.input_file import STANDARD_INPUT, InputFile
from fastcm.sources.formats import file_batches, file_splits, opened
from fastcm.sources.kinds import is_a
from fastcm.sources.lakehouse.table_formats import TABLE_FORMATS, DataFile, Snapshot
from fastcm.sources.snapshots import live_files, open_snapshot
from fastcm.storage import FileSystem, PathLike, concurrently, redacted

# A smaller file is read whole, so its footer is parsed once.
LARGE_FILE_BYTES = 4 * 2**20
# So is one among many, up to this size: they balance the threads uncut, and no thread waits for all their footers.
_MANY_FILES, _HUGE_FILE_BYTES = 64, 64 * 2**20
_FILES_PER_SPLIT = 32


@dataclass(frozen=True)
class FilesSplit:
    """Whole files, one after another."""

    files: list[InputFile]
    request: Request
    remote: ClassVar[bool] = True

    def batches(self) -> Iterator[Batch]:
        readers = [file_batches(file, self.request) for file in self.files]
        # Small objects cost more in waiting than in bytes. Two batches take most to their end, and through its check.
        ahead = 2 if len(readers) > 1 and is_remote(self.files) else 0
        starts = concurrently(lambda reader: list(islice(reader, ahead)), readers, bool(ahead))
        for start, rest in zip(starts, readers, strict=True):
            yield from start
            yield from rest


def is_remote(files: list[InputFile]) -> bool:
    return any(file.location.is_remote for file in files)


def source_name(paths: Sequence[PathLike]) -> str:
    names = [STANDARD_INPUT.name if path == "-" else redacted(str(path)) for path in paths]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"


def open_files(paths: Sequence[PathLike], request: Request, filesystem: FileSystem = None) -> Source:
    dead = DeadFiles(conditions(request.where))
    files, tables = list_files(paths, dead, filesystem)
    notes = dead.notes(request.accept)
    # The state keeps the name, and so each table's version.
    name = ", ".join([source_name(paths)] * bool(files) + [table.name for table in tables])
    return replace(_source(name, files, tables, request), notes=notes)


def open_table_object(table: object, request: Request, filesystem: FileSystem = None) -> Source:
    form = next(each for each in TABLE_FORMATS if each.table_class and is_a(table, each.table_class))
    snapshot = form.snapshot_of(table, filesystem)
    return _source(snapshot.name, [], [snapshot], request)


def _source(name: str, files: list[InputFile], tables: list[Snapshot], request: Request) -> Source:
    files, live = _selected(name, files, tables, request)
    snapshots = [open_snapshot(table, own, request) for table, own in live.items() if own]
    streams = [each.stream for each in snapshots if each.stream is not None]
    # A table's file counts once, and as the table's, though it was also named.
    of_tables = {file.stamp.path: file for each in snapshots for file in each.files}
    files = [file for file in files if file.stamp.path not in of_tables]
    stamps = tuple(file.stamp for file in (*files, *of_tables.values()) if not file.read_once)
    files += [file for each in snapshots if each.stream is None for file in each.files]
    versions = tuple(each.stamp for each in snapshots)
    if streams or any(file.read_once for file in files):
        return Source(name, chain(_splits(files, request), *streams), stamps, tables=versions)
    splits = list(_splits(files, request))
    counts = [getattr(split, "rows", None) for split in splits]
    return Source(name, splits, stamps, None if None in counts else sum(filter(None, counts)), tables=versions)


def _selected(
    name: str, files: list[InputFile], tables: list[Snapshot], request: Request
) -> tuple[list[InputFile], dict[Snapshot, list[DataFile]]]:
    """Return the files that `--where` leaves, and those of each table. One file in all is enough."""
    live = {table: live_files(table, conditions(request.where)) for table in tables}
    if not (files or any(live.values())):
        raise InputError(f"No rows to evaluate: {name} has none that meet --where.")
    for condition in conditions(request.where):
        key = condition.column
        before: list[InputFile | DataFile] = [*files, *chain(*live.values())]
        files = _not_ruled_out(files, condition, request)
        live = {table: [file for file in live[table] if not condition.rules_out(file.partitions)] for table in live}
        if not (files or any(live.values())):
            values = listing(dict.fromkeys(partition_name(file.partitions[key]) for file in before))
            raise InputError(
                f"No rows to evaluate: --where {condition.text!r} leaves no file of {name}. {key} is {values}."
            )
    return files, live


def _not_ruled_out(files: list[InputFile], condition: Condition, request: Request) -> list[InputFile]:
    """Leave out the files that their folders rule out, unless their own column of that name may say otherwise."""
    key = condition.column
    condition.check_spellings({file.partitions.get(key) for file in files})
    differs = partial(_differs, key, request)
    outside = [file for file in files if condition.rules_out(file.partitions)]
    # Opening every file would undo the gain, so a few tell whether this source repeats the key in its files.
    inside = islice((file for file in files if key in file.partitions and not condition.rules_out(file.partitions)), 1)
    probes = list(dict.fromkeys([*outside[:1], *outside[-1:], *inside])) if outside else []
    if any(verdict is not None for verdict in concurrently(differs, probes, is_remote(probes))):
        verdicts = concurrently(differs, outside, is_remote(outside))
        outside = [file for file, verdict in zip(outside, verdicts, strict=True) if not verdict]
    skipped = set(outside)
    return [file for file in files if file not in skipped]


def _differs(key: str, request: Request, file: InputFile) -> bool | None:
    """Say whether a file's own column may differ from its folder's value. None if it shows no such column."""
    if file.read_once:
        return True
    with suppress(InputError), opened(file, request) as (reader, content):
        if hasattr(reader, "column_differs"):
            return reader.column_differs(content, key)
        only_key = replace(request, columns=(ColumnRequest(key, "value"),), where=())
        next(reader.batches(content._replace(partitions={}), only_key), None)
        return True
    return None


def _splits(files: list[InputFile], request: Request) -> Iterator[Split]:
    """The splits keep the order of the listing, so the first bad file is the one that is reported."""
    request = replace(request, input_bytes=sum(file.stamp.size for file in files))
    least = max(LARGE_FILE_BYTES, min(request.input_bytes // _MANY_FILES, _HUGE_FILE_BYTES))
    large = [file for file in files if file.stamp.size >= least and not file.read_once]
    found = concurrently(lambda file: _large_file_splits(file, request, file is files[0]), large, is_remote(large))
    cut = dict(zip(large, found, strict=True))
    # Small files share a split, but there are enough splits to keep every thread busy.
    most = min(_FILES_PER_SPLIT, 1 + (len(files) - len(large)) // 16)
    for is_small, run in groupby(files, lambda file: not file.read_once and file not in cut):
        if is_small:
            yield from (FilesSplit(some, request) for some in _packed(run, most))
        else:
            for file in run:
                yield from map(BatchSplit, file_batches(file, request)) if file.read_once else cut[file]


def _large_file_splits(file: InputFile, request: Request, is_first: bool) -> list[Split]:
    try:
        return file_splits(file, request) or [FilesSplit([file], request)]
    except InputError:
        if is_first:
            raise
        # It fails again in its turn.
        return [FilesSplit([file], request)]


def _packed(files: Iterator[InputFile], most: int) -> Iterator[list[InputFile]]:
    some, size = [], 0
    for file in files:
        some.append(file)
        size += file.stamp.size
        if len(some) == most or size >= LARGE_FILE_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some
