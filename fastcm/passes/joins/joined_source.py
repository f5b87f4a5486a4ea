"""A source with the columns of `--join` added, for every pass to read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fastcm.engines.protocols import Progress
from fastcm.errors import InputError
from fastcm.options.table import Options
from fastcm.passes.joins.local_join import join_here
from fastcm.passes.joins.sides import sides_of
from fastcm.sources.batch import Request
from fastcm.sources.kinds import source_kind
from fastcm.state.coverage import Join
from fastcm.text import plural


@contextmanager
def joined(
    source: object, request: Request, options: Options, progress: Progress | None
) -> Iterator[tuple[object, tuple[Join, ...]]]:
    sides = sides_of(source, request, options)
    kinds = {source_kind(side.source) for side in sides}
    with ExitStack() as cleanup:
        if not (frames := kinds & {"Spark frame", "Dask frame"}):
            source, joins = join_here(sides, request, options, progress, cleanup)
        elif len(kinds) > 1:
            raise InputError(f"A {min(frames)} is joined where it lies, so read every source of --join as one.")
        else:
            from fastcm.passes.joins.frame_joins import join_frames

            source, joins = join_frames(sides, options, cleanup)
        try:
            yield source, tuple(joins)
        except InputError as error:
            for side, join in zip(sides[1:], joins, strict=True):
                lacks = [name for name in options.label if (name, "value") in side.columns and repr(name) in str(error)]
                if lacks and join.unmatched and options.absent_label is None and "is null" in str(error):
                    hint = "If it lists only the positives, label the rest with --absent-label 0."
                    error.args = (f"{error} {join.source} has no match for {plural(join.unmatched, 'row')}. {hint}",)
            raise
