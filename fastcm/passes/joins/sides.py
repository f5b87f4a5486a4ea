"""The sources of a join, and which of them gives each column."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from fastcm.engines.protocols import batches_of
from fastcm.errors import InputError, listing
from fastcm.options.joins import named_sources
from fastcm.options.table import Options
from fastcm.sources import open_source
from fastcm.sources.batch import ColumnRequest, Request
from fastcm.sources.columns.decoder import candidates, requested_columns
from fastcm.sources.columns.where import conditions
from fastcm.sources.folders.dead_files import DeadFiles
from fastcm.sources.folders.file_list import list_files
from fastcm.sources.kinds import source_kind
from fastcm.storage import FileSystem


@dataclass
class Side:
    """The main source, which has no name, or a joined one."""

    name: str
    source: Any
    request: Request
    # Each column that it gives, as the call names it and as the source does.
    columns: dict[ColumnRequest, ColumnRequest] = field(default_factory=dict)


def sides_of(source: object, request: Request, options: Options) -> list[Side]:
    """The main one comes first. It keeps its own conditions, and the others' are judged after the join."""
    joined = [Side(*each, replace(request, where=(), names=None)) for each in named_sources(options.join, options.on)]
    sides, keys = [main := Side("", source, request), *joined], [ColumnRequest(key, "id") for key in options.on]
    wanted = requested_columns(request, {})
    names = [*options.on, *(column.name for column in wanted)]
    held = {side.name: _held(side, names, options) for side in sides}
    for column in wanted:
        prefix, _, rest = column.name.partition(".")
        if rest and (named := [side for side in joined if side.name == prefix]):
            named[0].columns[column] = column._replace(name=rest)
            continue
        owners = [side for side in sides if column.name in held[side.name]]
        if len(owners) > 1 and owners[0] is not main:
            choices = listing(f"{side.name}.{column.name}" for side in owners)
            raise InputError(f"Several joined sources have a column {column.name!r}. Name one of {choices}.")
        # Where none has it, the main source says so.
        [*owners, main][0].columns[column] = column
    for side in joined:
        if not side.columns:
            raise InputError(
                f"--join {side.name!r} gives no column that is in use. Name one as {side.name}.COL, since a plain "
                "COL is the main source's if that has it too, or is a pipe."
            )
        # A column of `--keep` holds on to its whole array, so it is joined as any other value.
        side.columns |= {name: own._replace(role="value") for name, own in side.columns.items() if own.role == "kept"}
        own = tuple(dict.fromkeys([*side.columns.values(), *keys]))
        plain = frozenset(own.name for column, own in side.columns.items() if column.name in request.keys)
        renamed = {column.name: own.name for column, own in side.columns.items()}
        tags = request.tags and request.tags._replace(columns=tuple(renamed.get(c, "") for c in request.tags.columns))
        side.request = replace(side.request, columns=own, keys=plain, tags=tags)
    if options.absent_label is not None and any(column.name in options.label for column in main.columns):
        raise InputError(f"--absent-label needs a label from a joined source, such as --label '{joined[0].name}.COL'.")
    own = tuple(dict.fromkeys([*(column for column in request.columns if column in main.columns), *keys]))
    where = tuple(each.text for each in conditions(request.where) if each.column_request in main.columns)
    main.request = replace(request, columns=own, where=where)
    return sides


def _held(side: Side, names: list[str], options: Options) -> set[str]:
    """Which of the names a source has, or may have. No row of it is used up."""
    source, kind = side.source, source_kind(side.source)
    if kind in ("Spark frame", "Dask frame"):
        return {name for name in names if candidates(name, frame_columns(source))}
    if kind == "batches" and not isinstance(source, list | tuple):
        rest: Iterator[Mapping[str, object]] = iter(source)
        source = list(islice(rest, 1))
        side.source = chain(source, rest)
    # Every reader refuses a column that it lacks before its first batch, and lists those that it has.
    columns = tuple(ColumnRequest(name, "kept") for name in (*names, "\0"))
    try:
        opened = open_source(source, replace(side.request, columns=columns, where=()), options.filesystem)
        if kind != "paths" or isinstance(opened.splits, list) or not _has_pipe(source, options.filesystem):
            next(batches_of(opened.splits), None)
    except InputError as lack:
        held = {name for name in names if lack.columns and candidates(name, *lack.columns)}
        if not held >= set(options.on):
            raise
        return held
    return set(names)


def frame_columns(frame: Any) -> list[str]:
    from fastcm.engines.dask_graphs import column_keys

    return list(map(str, column_keys(frame) if source_kind(frame) == "Dask frame" else frame.columns))


def _has_pipe(paths: Any, filesystem: FileSystem) -> bool:
    files, _ = list_files(paths if isinstance(paths, list | tuple) else [paths], DeadFiles(()), filesystem)
    return any(file.read_once for file in files)


def repeated_key(source: str, evidence: str) -> InputError:
    return InputError(
        f"A key of --on stands twice in {source}: {evidence}. A join would multiply rows, so keep one row a key, or "
        "add to --on the column that tells them apart."
    )


def no_match(main: str, joined: str, evidence: str) -> InputError:
    return InputError(f"No key of --on in {main} has a match in {joined}{evidence}. Write the keys alike in both.")
