"""Which data a state covers, so that no rows are merged twice."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import add
from typing import Any, NamedTuple

from fastcm.errors import InputError
from fastcm.options.point_rules import PointRule
from fastcm.options.table import Options
from fastcm.storage.table_stamp import TableStamp

# A file's resolved path, its size, and its modification time in nanoseconds.
Stamp = tuple[str, int, int]
# Among the options of a run that was given none.
DEFAULT_THRESHOLD = "the default"
# The options that tell apart two runs over the same files.
_DECIDING = ("label", "score", "pred", "where", "join")


class Join(NamedTuple):
    """What one `--join` found: the main source's rows with a match and with none, and its own rows that were none's."""

    name: str
    source: str
    matched: int
    unmatched: int
    unused: int

    @property
    def counts(self) -> dict[str, int]:
        return {"matched": self.matched, "unmatched": self.unmatched, "unused": self.unused}


@dataclass(frozen=True)
class Run:
    """One scan, or one `Evaluator`."""

    source: str
    # The columns that it read and its conditions, by option. They are a record only.
    options: dict[str, list[str]] = field(default_factory=dict)
    files: tuple[Stamp, ...] = ()
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    tables: tuple[TableStamp, ...] = ()
    joins: tuple[Join, ...] = ()

    @classmethod
    def read(cls, written: dict[str, Any]) -> "Run":
        tables = tuple(TableStamp._make([*fields, tuple(names)]) for *fields, names in written.get("tables", ()))
        joins = tuple(map(Join._make, written.get("joins", ())))
        return replace(cls(**written), files=tuple(map(tuple, written["files"])), tables=tables, joins=joins)

    @classmethod
    def of(
        cls,
        source: str,
        options: Options,
        files: Iterable[Stamp] = (),
        tables: tuple[TableStamp, ...] = (),
        joins: tuple[Join, ...] = (),
    ) -> "Run":
        used: dict[str, Iterable[object]] = {"label": options.label, "score": options.score, "pred": options.pred}
        used |= {
            name: [column] for name, column in {"weight": options.weight, **options.extra_columns}.items() if column
        }
        used |= {"where": options.where, "ignored labels": options.ignore_label}
        used |= {"join": [join.source for join in joins], "on": options.on}
        used["absent label"] = [] if options.absent_label is None else [options.absent_label]
        used["threshold rule"] = [options.threshold.name] if isinstance(options.threshold, PointRule) else []
        used["threshold"] = [DEFAULT_THRESHOLD] if options.threshold is None and not options.pred else []
        noted = {option: texts for option, values in used.items() if (texts := list(map(str, values)))}
        return cls(source, noted, tuple((*stamp,) for stamp in files), tables=tables, joins=joins)


def joins_of(runs: Iterable[Run]) -> list[Join]:
    """Those of one name are added up, under the first one's source."""
    totals: dict[str, Join] = {}
    for join in (join for run in runs for join in run.joins):
        old = totals.get(join.name, Join(join.name, join.source, 0, 0, 0))
        totals[join.name] = Join._make([*old[:2], *map(add, old.counts.values(), join.counts.values())])
    return list(totals.values())


def shared_files(runs: Iterable[Run], others: Collection[Run]) -> set[Stamp]:
    """The files of which both have read the same columns, under the same conditions."""
    shared: set[Stamp] = set()
    for run in runs:
        own = set(run.files)
        for other in others if own else ():
            if all(run.options.get(name) == other.options.get(name) for name in _DECIDING):
                shared |= own.intersection(other.files)
    return shared


class OverlapGuard:
    """Gathers the runs of states as they are merged, and refuses one that they cover already."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self._holder: dict[str | Stamp, str] = {}
        # By table and partition: each run that read it, and its stamp of that table.
        self._readers: dict[tuple[str, str], dict[str, TableStamp]] = {}

    def check(self, name: str, runs: Iterable[Run]) -> None:
        for run in runs:
            for mark in (*run.files, run.id):
                if mark in self._holder:
                    shared = f"a run over {run.source}" if isinstance(mark, str) else mark[0]
                    raise InputError(
                        f"{self._holder[mark]} and {name} overlap: both cover {shared}, so its rows would count twice. "
                        "If they hold different rows of it, pass --allow-overlap."
                    )
            for other in self._sharing_moved_rows(run):
                raise InputError(
                    f"{self._holder[other.id]} and {name} overlap: they cover {other.source} and {run.source}, and a "
                    "table keeps its rows when it compacts them. If they hold different rows, pass --allow-overlap."
                )

    def sharing_files(self, run: Run) -> Iterator[tuple[Run, str]]:
        """Yield each run so far that covers one of this run's files, with its path, or their rows in a table."""
        if held := {stamp for stamp in run.files if stamp in self._holder}:
            for other in self.runs.values():
                if shared := held.intersection(other.files):
                    yield other, min(shared)[0]
        yield from ((other, other.source) for other in self._sharing_moved_rows(run))

    def add(self, name: str, runs: Iterable[Run]) -> None:
        for run in runs:
            self.runs[run.id] = run
            self._holder.update(dict.fromkeys((*run.files, run.id), name))
            for table in run.tables:
                for partition in table.partitions:
                    self._readers.setdefault((table.id, partition), {})[run.id] = table

    def _sharing_moved_rows(self, run: Run) -> list[Run]:
        found = {
            other: self.runs[other]
            for ours in run.tables
            for partition in ours.partitions
            for other, theirs in self._readers.get((ours.id, partition), {}).items()
            if _has_moved(ours, theirs) or _has_moved(theirs, ours)
        }
        return list(found.values())


def _has_moved(earlier: TableStamp, later: TableStamp) -> bool:
    return later.moved_from <= earlier.version < later.moved_until
