"""Everything that follows from a state and the questions asked of it. Each part is computed when first wanted."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.counts import ratio
from fastcm.results.binary import binary_sheet, point_sheet
from fastcm.results.cells import Cells, cells_of
from fastcm.results.overall import overall_sheet
from fastcm.results.rules import TALLIES, Rule
from fastcm.results.sheet import Sheet
from fastcm.results.slices import Slices
from fastcm.spec.labels import Label, canonical
from fastcm.spec.questions import PointRule, Questions
from fastcm.state.coverage import Run
from fastcm.state.state import State

# Above this many classes, the matrix is left out.
_MATRIX_CLASSES = 1000


class MissingSlice(NamedTuple):
    """A slice of the baseline that has no evaluated row here."""

    by: dict[str, Any]
    baseline_rows: int
    # Its group here, if it has dropped rows.
    group: int | None


class Evaluation:
    # Set by whoever compares it. The default is the class's, since a pickled evaluation may lack it.
    missing_slices: tuple[MissingSlice, ...] = ()

    def __init__(self, state: State, runs: tuple[Run, ...], asked: Questions) -> None:
        self.state, self.runs, self.asked = state, runs, asked
        self.task = state.task
        self.slices = Slices(state)
        # Set by whoever compares or judges it.
        self.delta: Sheet | None = None
        self.checks: list[dict[str, Any]] = []
        self.notes: list[tuple[str, str]] = sorted(state.notes)
        self._points: dict[PointRule, tuple[Sheet, np.ndarray]] = {}

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.state)

    @cached_property
    def _binary(self) -> tuple[Sheet, dict[str, np.ndarray]]:
        return binary_sheet(self.state, self.cells, self.asked)

    @property
    def items(self) -> Sheet:
        """The metrics of each binary problem: each group of a binary task, or else each class in each group."""
        return self._binary[0]

    @cached_property
    def groups(self) -> Sheet:
        if self.task == "binary":
            return self.items
        return overall_sheet(self.state, self.cells, self.averaged, *self._binary, self.asked)

    @cached_property
    def tallies(self) -> Sheet:
        evaluated, dropped = self.state.sums["rows"].T
        with np.errstate(invalid="ignore"):
            return Sheet({"rows": evaluated, "dropped_share": ratio(dropped, evaluated + dropped)}, whole=("rows",))

    def point(self, rule: PointRule) -> tuple[Sheet, np.ndarray]:
        """The metrics of each binary problem at an operating point, and its thresholds."""
        if rule not in self._points:
            self._points[rule] = point_sheet(self.state, rule, self.asked)
        return self._points[rule]

    def sheet_for(self, rule: Rule) -> Sheet:
        return self.tallies if rule.metric in TALLIES else self.point(rule.point)[0] if rule.point else self.groups

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        return self.state.settings.classes or self.state.labels

    @cached_property
    def ignored(self) -> frozenset[Label]:
        """The labels of `--ignore-label`."""
        return frozenset(canonical(text) for run in self.runs for text in run.options.get("ignored labels", ()))

    @cached_property
    def averaged(self) -> np.ndarray:
        """Mark the items that averages run over: all but an ignored label's, unless a merged run kept its rows."""
        cells = self.cells
        if self.task != "multiclass" or not self.ignored:
            return np.ones(len(cells.classes), bool)
        counted = np.array([label not in self.ignored for label in self.classes])
        counted[cells.classes[cells.counts.tp + cells.counts.fn > 0]] = True
        return counted[cells.classes]

    def items_of(self, group: int) -> range:
        return range(*self.cells.offsets[group : group + 2].tolist())

    def class_of(self, item: int) -> Label:
        return self.classes[self.cells.classes[item]]

    def sides(self, item: int) -> list[Label]:
        """Name the positive and the negative class of a binary problem."""
        if self.task == "binary":
            return list(self._binary_sides)
        return [self.class_of(item), f"not {self.class_of(item)}"]

    @cached_property
    def _binary_sides(self) -> tuple[Label, Label]:
        known = self.state.labels if len(self.state.labels) > 1 else self.state.settings.classes or self.state.labels
        wanted = self.state.settings.positive
        others = [label for label in known if label != wanted]
        positive = next(
            (label for label in known if label == wanted),
            True if others[:1] == [False] and others[0] is False and wanted == 1 else wanted,
        )
        if len(others) == 1:
            return positive, others[0]
        return positive, type(positive)(0) if positive == 1 and not others else f"not {positive}"

    def matrix(self, group: int) -> dict[str, Any]:
        """The confusion matrix of a multiclass task."""
        items = self.items_of(group)
        found: dict[str, Any] = {"classes": [self.class_of(item) for item in items]}
        if len(items) <= _MATRIX_CLASSES:
            truth, pred, mass = self.pairs_of(group)
            counts = np.zeros((len(items), len(items)), mass.dtype)
            counts[truth - items.start, pred - items.start] = mass
            found["counts"] = counts.tolist()
        return found

    def pairs_of(self, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items of the true and the predicted class, and the mass, of each pair that occurs."""
        assert self.state.pairs is not None and self.cells.pair_items is not None
        within = slice(*np.searchsorted(self.state.pairs.index[0], (group, group + 1)))
        mass = self.state.pairs.mass[0, within]
        truth, pred = self.cells.pair_items[:, within]
        return truth, pred, mass if self.state.settings.weighted else mass.astype(np.int64)
