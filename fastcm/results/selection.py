"""Some results of one kind, read together: subsets or classes of subsets, perhaps at an operating point."""

from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.gains import gains
from fastcm.options.points import PointRule
from fastcm.ragged import positions
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable
from fastcm.tasks import BINARY, Task

_MASSES = ("rows", "positives")


class Selection(NamedTuple):
    evaluation: Evaluation
    # The subset of each result, and its item in `table`.
    subsets: np.ndarray
    items: np.ndarray
    of_classes: bool = False
    point: PointRule | None = None
    # The metrics of `--metrics`, or None for all.
    chosen: tuple[str, ...] | None = None

    @classmethod
    def of(cls, evaluation: Evaluation, subsets: Any) -> "Selection":
        numbers = np.asarray(subsets, np.int64)
        return cls(evaluation, numbers, numbers, chosen=evaluation.options.metrics)

    @property
    def task(self) -> Task:
        return BINARY if self.of_classes else self.evaluation.task

    @property
    def by_class(self) -> bool:
        """Whether these results have one for each class."""
        return self.task.has_classes and not self.evaluation.state.settings.is_wide

    @property
    def has_matrix(self) -> bool:
        settings, lacks_counts = self.evaluation.state.settings, self.evaluation.lacks_threshold and not self.point
        return not (self.task.label_per_class or settings.is_wide or settings.no_label or lacks_counts)

    @property
    def is_whole(self) -> bool:
        return not (self.of_classes or self.point) and len(self.subsets) == 1 and not self.subsets[0]

    @property
    def table(self) -> MetricTable:
        return self.full_table.only(self.chosen)

    @property
    def full_table(self) -> MetricTable:
        if self.point:
            return self.evaluation.point(self.point)[0]
        return self.evaluation.items if self.of_classes else self.evaluation.overall

    def in_full(self) -> "Selection":
        return self._replace(chosen=None)

    def cut(self, which: slice | np.ndarray) -> "Selection":
        return self._replace(subsets=self.subsets[which], items=self.items[which])

    def each(self) -> list["Selection"]:
        return [self.cut(slice(at, at + 1)) for at in range(len(self.items))]

    def slices(self) -> "Selection":
        subsets = self.evaluation.slices.order if self.is_whole else ()
        return Selection.of(self.evaluation, subsets)._replace(chosen=self.chosen)

    def slice_with(self, by: dict[str, Any]) -> "Selection":
        if not self.is_whole:
            raise KeyError("Only a whole result has slices. Give it all of the keys at once.")
        return Selection.of(self.evaluation, [self.evaluation.slices.find(by)])._replace(chosen=self.chosen)

    def class_counts(self) -> np.ndarray:
        offsets = self.evaluation.cells.offsets
        return (offsets[self.subsets + 1] - offsets[self.subsets]) * self.task.has_classes

    def classes(self) -> "Selection":
        """The classes of each subset, end to end."""
        counts = self.class_counts()
        items = np.r_[positions(self.evaluation.cells.offsets[self.subsets], counts)]
        return Selection(self.evaluation, np.repeat(self.subsets, counts), items, True, chosen=self.chosen)

    def operating_points(self) -> list["Selection"]:
        rules = () if self.task.has_classes or self.point else self.evaluation.options.at
        return [self._replace(point=rule) for rule in rules]

    def rows(self) -> dict[str, np.ndarray]:
        state = self.evaluation.state
        evaluated, dropped = state.rows[self.subsets].astype(np.int64).T
        if self.of_classes and state.task.label_per_class:
            unlabelled = state.parts["row_means"]["unlabelled"].flat[self.items].astype(np.int64)
            evaluated, dropped = evaluated - unlabelled, dropped + unlabelled
        filtered = np.where(self.subsets == 0, state.filtered, 0)
        read = evaluated + dropped + filtered
        return {"read": read, "evaluated": evaluated, "dropped": dropped, "filtered": filtered}

    def gains(self) -> list[list[dict[str, float]]] | None:
        """The bands of each binary problem, if they are asked for."""
        state, most = self.evaluation.state, self.evaluation.options.gains
        if not most or self.point or self.task.has_classes or state.histograms is None:
            return None
        found = []
        for item in self.items.tolist():
            if bands := gains(state.histograms.of(item), most, state.score_types):
                bands["threshold"] = state.settings.oriented(bands["threshold"])
                bands |= {name: bands[name].astype(np.int64) for name in _MASSES if not state.settings.weighted}
            columns = (column.tolist() for column in bands.values())
            found.append([dict(zip(bands, band, strict=True)) for band in zip(*columns, strict=True)])
        return found

    def thresholds(self) -> np.ndarray | None:
        """None when predictions or the highest score decide. NaN for an operating point out of reach."""
        if self.point:
            return self.evaluation.point(self.point)[1][self.items]
        threshold = self.evaluation.state.settings.as_given("threshold")
        return None if threshold is None else np.full(len(self.items), threshold)
