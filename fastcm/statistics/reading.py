"""A state as its statistics read it out: their parts, the options of the report, and what several of them share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastcm.formulas.catalog import find, in_order
from fastcm.formulas.estimate import NO_ROWS, Block, Listing, undefined
from fastcm.formulas.histograms import HIGH, LOW, Histograms
from fastcm.options.labels import Label
from fastcm.options.point_rules import PointRule
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.cells import Cells, SparseConfusion, cells_of
from fastcm.statistics.contract import STATISTICS, Part, Statistic
from fastcm.statistics.ties import Ties, parted
from fastcm.tasks import Task

_NOT_PROBABILITIES = "scores lie outside [0, 1]; pass --logits if they are logits"
_NEGATED = "with --direction lower, the scores are not the probability of a positive"


@dataclass(frozen=True)
class Reading:
    settings: Settings
    task: Task
    labels: tuple[Label, ...]
    subsets: int
    parts: Mapping[str, Part]
    score_types: frozenset[str]
    # The codes of the state's own warnings.
    noted: frozenset[str]
    options: Options
    # The labels of `--ignore-label`.
    ignored: frozenset[Label] = frozenset()
    # The rule that picked the threshold on these rows.
    threshold_rule: PointRule | None = None

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.settings.classes or self.labels

    @cached_property
    def confusion(self) -> SparseConfusion | None:
        return SparseConfusion(**self.parts["class_pairs"]) if "class_pairs" in self.parts else None

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.settings, self.task, self.labels, self.subsets, self.confusion, self.parts.get("cells"))

    @cached_property
    def histograms(self) -> Histograms | None:
        if "histogram" not in self.parts:
            return None
        plain = Histograms(**self.parts["histogram"])
        return parted(plain, self.parts[Ties.name]) if Ties.name in self.parts else plain

    @property
    def bins(self) -> Histograms:
        """For those who know that there are some."""
        assert self.histograms is not None
        return self.histograms

    @cached_property
    def averaged(self) -> np.ndarray:
        """Mark the problems that averages run over. An ignored label is among them if a merged run kept its rows."""
        cells, background = self.cells, self.options.background
        if not self.task.exclusive_classes or not (self.ignored or background):
            return np.ones(len(cells.classes), bool)
        counted = np.array([label not in self.ignored for label in self.classes])
        counted[cells.classes[cells.counts.tp + cells.counts.fn > 0]] = True
        counted &= [label not in background for label in self.classes]
        return counted[cells.classes]

    @cached_property
    def outside_unit_interval(self) -> np.ndarray:
        """Mark the problems with a score that no probability has."""
        if self.histograms is None or self.settings.logits:
            return np.zeros(len(self.cells.classes), bool)
        bins, offsets, _ = self.histograms
        outside = offsets[1:] > offsets[:-1]
        outside[outside] = (bins[LOW, offsets[:-1][outside]] < 0) | (bins[HIGH, offsets[1:][outside] - 1] > 1)
        return outside

    @property
    def subsets_outside(self) -> np.ndarray:
        """Mark the subsets with such a problem."""
        return self.cells.total(self.outside_unit_interval * 1.0) > 0

    def of_probabilities(self, block: Block, outside: np.ndarray) -> Block:
        """Leave metrics defined only where the scores are probabilities."""
        negates = self.settings.negates
        return undefined(block, block, outside | negates, _NEGATED if negates else _NOT_PROBABILITIES)

    @cached_property
    def problems(self) -> Block:
        """The metrics of each binary problem."""
        block = self._gathered(lambda statistic, part: statistic.compute_problems(part, self))
        estimated = (name for name in block if not find(name).is_total)
        return self.revised(undefined(block, estimated, self.cells.counts.total == 0, NO_ROWS))

    @cached_property
    def overall(self) -> Block:
        """The metrics of each subset."""
        block = self._gathered(lambda statistic, part: statistic.compute(part, self))
        if not self.task.has_classes:
            block = {**self.problems, **self.revised(block)}
        elif not self.settings.is_wide:
            block = undefined(block, block, self.cells.total(self.cells.counts.total) == 0, NO_ROWS)
        return {name: block[name] for name in in_order(block)}

    @cached_property
    def listings(self) -> list[Listing]:
        return [listing for statistic, part in self._statistics for listing in statistic.listings(part, self)]

    def revised(self, block: Block, point: PointRule | None = None) -> Block:
        for statistic, part in self._statistics:
            block = statistic.revise(part, self, block, point)
        return block

    @property
    def _statistics(self) -> list[tuple[Statistic, Part]]:
        return [
            (each, self.parts[key]) for each in STATISTICS.values() if (key := each.source or each.name) in self.parts
        ]

    @np.errstate(all="ignore")
    def _gathered(self, compute: Callable[[Statistic, Part], Block]) -> Block:
        block = {name: own for pair in self._statistics for name, own in compute(*pair).items()}
        return {
            name: block[name] for name in in_order(block) if not (self.settings.no_label and find(name).needs_labels)
        }
