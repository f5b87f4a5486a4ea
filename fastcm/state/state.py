"""The state: all that is kept of the rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.formulas.histograms import Histograms
from fastcm.options.labels import Label, is_usual_pair
from fastcm.options.point_rules import PointRule
from fastcm.options.refusals import Note
from fastcm.options.settings import Settings
from fastcm.options.spellings import SliceKey
from fastcm.options.table import Options
from fastcm.statistics.contract import STATISTICS, Axes
from fastcm.statistics.reading import Reading
from fastcm.statistics.ties import Ties, with_lone_ties
from fastcm.tasks import BINARY, MULTICLASS, UNDECIDED, Task


@dataclass(frozen=True)
class State:
    """Subset 0 is the whole and subset i + 1 is slice i. Unit s × width + k is class k of subset s, against the rest.

    Until a row has been counted there are no parts, and the settings lack what the columns decide.
    """

    settings: Settings
    # The classes that the confusion counts number, or the labels that a binary task with scores has seen.
    labels: tuple[Label, ...] = ()
    slices: tuple[SliceKey, ...] = ()
    # For each subset, the rows that were evaluated and those that were dropped.
    rows: np.ndarray = field(default_factory=lambda: np.zeros((1, 2)))
    # What each statistic collected, by its name.
    parts: Mapping[str, Any] = field(default_factory=dict)
    filtered: int = 0
    score_types: frozenset[str] = frozenset()
    # The keys that some file stored as text, whose values are never shown as numbers.
    text_keys: frozenset[str] = frozenset()
    notes: frozenset[Note] = frozenset()
    # Set where `distinct_slices` has joined slices. This one is saved and merged, since more rows may make NA a name.
    unjoined: "State | None" = None

    @property
    def task(self) -> Task:
        task: Task = self.settings.task
        return task if task != UNDECIDED else BINARY if is_usual_pair(self.labels) else MULTICLASS

    @property
    def subsets(self) -> int:
        return len(self.slices) + 1

    @property
    def axes(self) -> Axes:
        return Axes(self.settings, self.subsets, len(self.labels))

    @property
    def histograms(self) -> Histograms | None:
        """The bins as the scan made them, in which a score's bits give its bin."""
        return Histograms(**self.parts["histogram"]) if "histogram" in self.parts else None

    def reading(self, options: Options, ignored: Iterable[Label] = (), rule: PointRule | None = None) -> Reading:
        noted = frozenset(code for code, _ in self.notes)
        own = self.settings, self.task, self.labels, self.subsets, self.parts, self.score_types
        return Reading(*own, noted, options, frozenset(ignored), rule)

    def to_save(self) -> "State":
        parts = {name: part for name, part in self.parts.items() if STATISTICS[name].is_saved}
        if (plain := self.histograms) and self.settings.has_usual_bins:
            ties = with_lone_ties(plain, parts.get(Ties.name))
            parts |= {Ties.name: ties} if len(ties["units"]) else {}
        return replace(self, parts=parts, unjoined=self.unjoined and self.unjoined.to_save())

    def noting(self, notes: Iterable[Note]) -> "State":
        return replace(self, notes=self.notes.union(notes)) if notes else self

    def check_counted(self, source: str) -> None:
        if self.parts:
            return
        fates = {
            "were filtered out by --where or --ignore-label": self.filtered,
            "were dropped for a missing value": int(self.rows[0, 1]),
            "have the weight 0": int(self.rows[0, 0]),
        }
        why = ", and ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
        raise InputError(f"There are no rows to evaluate in {source}{f': {why}' if why else ''}.")
