"""The join of Spark or Dask frames, by their own engine."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from fastcm.engines.dask_graphs import DASK_FRAME, columns_in_use
from fastcm.engines.spark import SPARK_FRAME, quoted
from fastcm.errors import InputError, listing
from fastcm.options.table import Options
from fastcm.passes.joins.sides import Side, frame_columns, no_match, repeated_key
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.kinds import source_kind
from fastcm.state.coverage import Join

if TYPE_CHECKING:
    import dask.dataframe as dd
    from distributed import Client
    from pyspark.sql import DataFrame

# A copy of a joined frame's first key, which is null where a row has no match.
_MATCH = "fastcm match"


def join_frames(sides: Sequence[Side], options: Options, cleanup: ExitStack) -> tuple[Any, list[Join]]:
    engine = _Spark(cleanup) if source_kind(sides[0].source) == "Spark frame" else _Dask(options.executor)
    on, joins = list(options.on), []
    frame = engine.selected(sides[0], _names(sides[0], on, engine.name))
    for side in sides[1:]:
        source, names = f"{engine.name} {side.name!r}", _names(side, on, engine.name)
        other = engine.selected(side, names | {_MATCH: names[on[0]]})
        for key in on:
            if len(kinds := {engine.kind(each, key) for each in (frame, other)}) > 1:
                raise InputError(f"The key {key!r} has the types {listing(sorted(kinds))}. Cast one to the other.")
        labels = [name for name in options.label if name in names and options.absent_label is not None]
        if twice := engine.repeated(other, on):
            raise repeated_key(source, listing(twice))
        frame, (rows, matched, their_rows, used) = engine.joined(frame, other, on, labels, str(options.absent_label))
        if rows and their_rows and not matched:
            raise no_match(engine.name, source, "")
        nested = [each.name for each in side.columns if each.name in options.label and each.name not in names]
        if nested and options.absent_label is not None and matched < rows:
            raise InputError(
                f"--absent-label fills whole columns of {source}, and {nested[0]!r} is a part of one. "
                "Select it as a column of its own."
            )
        joins.append(Join(side.name, source, matched, rows - matched, their_rows - used))
    return frame, joins


def _names(side: Side, on: list[str], origin: str) -> dict[str, str]:
    """For each column that the joined frame takes from this one: its name there, and its name here."""
    found = BatchDecoder(frame_columns(side.source), side.request, f"{origin} {side.name}".strip()).references
    names = {key: key for key in on}
    for name, own in side.columns.items():
        names[name.name.removesuffix(own.name) + found[own].column] = found[own].column
    return names


class _Spark:
    name = SPARK_FRAME

    def __init__(self, cleanup: ExitStack) -> None:
        from pyspark.sql import functions

        self._sql, self._cleanup = functions, cleanup

    def _column(self, name: str) -> Any:
        return self._sql.col(quoted(name))

    def selected(self, side: Side, names: dict[str, str]) -> "DataFrame":
        return side.source.select(*(self._column(own).alias(name) for name, own in names.items()))

    def kind(self, frame: "DataFrame", key: str) -> str:
        kind: str = frame.schema[key].dataType.simpleString()
        return "integer" if kind.endswith("int") else kind

    def repeated(self, frame: "DataFrame", on: list[str]) -> Sequence[object]:
        counts = frame.dropna(subset=on).groupBy(on).agg(self._sql.count("*").alias(_MATCH))
        return (counts.where(self._column(_MATCH) > 1).head() or ())[:-1]

    def joined(
        self, frame: "DataFrame", other: "DataFrame", on: list[str], labels: list[str], absent: str
    ) -> "tuple[DataFrame, list[int]]":
        is_match = self._column(_MATCH).isNotNull()
        frame = frame.join(other.dropna(subset=on), on, "left").persist()
        self._cleanup.callback(frame.unpersist)
        matches = frame.where(is_match).select(on)
        counts = [each.count() for each in (frame, matches, other, matches.distinct())]
        for name in labels:
            frame = frame.withColumn(
                name, self._sql.when(is_match, self._column(name).cast("string")).otherwise(absent)
            )
        return frame.drop(_MATCH), counts


class _Dask:
    name = DASK_FRAME

    def __init__(self, client: "Client | None") -> None:
        import dask

        self._dask, self._options = dask, {} if client is None else {"scheduler": client}
        self._is_cluster = client is not None or dask.config.get("scheduler", None) == "dask.distributed"

    def selected(self, side: Side, names: dict[str, str]) -> "dd.DataFrame":
        frame = columns_in_use(side.source, side.request)
        # An index with the name of a key would make the merge ambiguous.
        frame = frame.rename(columns={key: str(key) for key in frame.columns}).reset_index(drop=True)
        frame = frame.assign(**{name: frame[own] for name, own in names.items() if name != own})[list(names)]
        # Otherwise a row with no match would turn a column of integers into floats.
        nullable = {"i": "Int64", "u": "UInt64"} if side.name else {}
        return frame.astype({name: nullable[kind.kind] for name, kind in frame.dtypes.items() if kind.kind in nullable})

    def kind(self, frame: "dd.DataFrame", key: str) -> str:
        kind = frame.dtypes[key]
        return {"O": "text", "U": "text", "i": "integer", "u": "unsigned integer"}.get(kind.kind, str(kind))

    def repeated(self, frame: "dd.DataFrame", on: list[str]) -> Sequence[object]:
        keys = frame[on].dropna().shuffle(on, shuffle_method="p2p" if self._is_cluster else None)
        first = keys.map_partitions(lambda part: part[part.duplicated()].head(1)).compute(**self._options)
        return [value for key in on for value in first[key].head(1).tolist()]

    def joined(
        self, frame: "dd.DataFrame", other: "dd.DataFrame", on: list[str], labels: list[str], absent: str
    ) -> "tuple[dd.DataFrame, list[int]]":
        method = "p2p" if self._is_cluster else None
        # Dask warns of keys whose types differ, though only in width or in taking nulls.
        frame = frame.astype({key: other.dtypes[key] for key in on if other.dtypes[key].kind in "iu"})
        frame = frame.merge(other.dropna(subset=on), "left", on, shuffle_method=method)
        # One machine may not hold it.
        frame = frame.persist(**self._options) if self._is_cluster else frame
        matches = frame[frame[_MATCH].notnull()][on]
        sized = frame, matches, other, matches.drop_duplicates(shuffle_method=method)
        counts = list(map(int, self._dask.compute(*(each.shape[0] for each in sized), **self._options)))
        filled = {name: frame[name].astype("string").where(frame[_MATCH].notnull(), absent) for name in labels}
        return frame.assign(**filled).drop(columns=_MATCH), counts
