"""The tables of metrics that follow from a state and the report options. Each is computed when first wanted."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.formulas.catalog import CATALOG, find, follows_threshold
from fastcm.formulas.counts import ratio
from fastcm.formulas.intervals import critical
from fastcm.options import unlabelled
from fastcm.options.class_names import check_count, check_named, shown_names
from fastcm.options.labels import Label, canonical
from fastcm.options.points import PointRule
from fastcm.options.table import Options
from fastcm.results.binary import binary_table, gated_table, point_table, threshold_means_nothing
from fastcm.results.by_group import counts_groups_twice
from fastcm.results.cells import Cells, cells_of
from fastcm.results.metric_table import MetricTable
from fastcm.results.overall import add_estimates, add_mean_iou, overall_table, row_mean_table
from fastcm.results.rules import ROW_METRICS, Rule
from fastcm.results.slices import Slices
from fastcm.state.coverage import DEFAULT_THRESHOLD, Run
from fastcm.state.file import Saved
from fastcm.state.state import State
from fastcm.statistics.histogram import Histogram

# Above this many classes, the matrix is left out.
_MATRIX_CLASSES = 1000
# With fewer rows of a class, a ranking metric's standard error is too unsure for the far tail of a simultaneous level.
_FEWEST = 5
_SIDES = ("tp", "fn"), ("fp", "tn")
_NOT_JOINED = "a group may have rows in several of the merged states; if none has, pass --accept groups_not_joined"
_NO_THRESHOLD = "the scores are no probabilities, and all lie on one side of the default threshold; pass --threshold"


def _slice_confidence(state: State, options: Options) -> float:
    """Bonferroni's level, over the slices that gates judge."""
    slices = np.count_nonzero(state.rows[1:, 0] >= max(options.min_rows, 1)) if options.simultaneous else 0
    return float(1 - (1 - options.confidence) / slices if slices > 1 else options.confidence)


class Evaluation:
    def __init__(
        self, state: State, runs: tuple[Run, ...], options: Options, beside: "Evaluation | None" = None
    ) -> None:
        """A baseline takes the levels of its intervals from the evaluation that it stands `beside`."""
        self.state, self.runs, self.options = state, runs, options
        self.slice_confidence: float = beside.slice_confidence if beside else _slice_confidence(state, options)
        self.task = state.task
        self.slices = Slices(replace(state, parts={}, unjoined=None))
        self._points: dict[PointRule, tuple[MetricTable, np.ndarray]] = {}
        self._gated: dict[PointRule, MetricTable] = {}

    def drop_bins(self) -> None:
        """Compute the tables now, and keep only those."""
        _ = self.overall, self.lacks_threshold, [self.point(rule) for rule in self.options.at]
        parts = {name: part for name, part in self.state.parts.items() if name != Histogram.name}
        self.state = replace(self.state, parts=parts, unjoined=None)

    def check_has_bins(self) -> None:
        if self.state.histograms is None and Histogram().enabled(self.state.settings):
            raise InputError("A step of a trend keeps its metrics, and not its bins. Open its state with load().")

    def saved(self) -> Saved:
        self.check_has_bins()
        return Saved(self.state, self.runs, self.options)

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.state)

    @cached_property
    def _binary(self) -> tuple[MetricTable, dict[str, np.ndarray]]:
        table, errors = binary_table(self.state, self.cells, self.options)
        if self.state.settings.no_label:
            values, ci = (
                {name: held[name] for name in unlabelled.METRICS if name in held} for held in (table.values, table.ci)
            )
            table = MetricTable(values, ci=ci, reasons=table.reasons)
        return self._at_threshold(table), errors

    @cached_property
    def lacks_threshold(self) -> bool:
        is_default = any(run.options.get("threshold") == [DEFAULT_THRESHOLD] for run in self.runs)
        return is_default and threshold_means_nothing(self.state)

    def _at_threshold(self, table: MetricTable) -> MetricTable:
        if self.lacks_threshold:
            items = np.ones(len(next(iter(table.values.values()))), bool)
            table.undefine(filter(follows_threshold, table.values), items, _NO_THRESHOLD)
        return table

    @cached_property
    def _strict(self) -> "Evaluation | None":
        """The same at the level of the slices' intervals, if that is another."""
        if self.slice_confidence == self.options.confidence:
            return None
        options = self.options.replace(confidence=self.slice_confidence, simultaneous=False)
        return Evaluation(self.state, self.runs, options)

    @cached_property
    def critical(self) -> np.ndarray:
        """The normal quantile of each subset's intervals."""
        return np.repeat(
            [critical(self.options.confidence), critical(self.slice_confidence)], [1, len(self.state.slices)]
        )

    def _with_slice_intervals(self, table: MetricTable, strict: MetricTable, whole: int) -> MetricTable:
        """Keep the intervals of the first `whole` items."""
        ci = {name: np.hstack([ends[:, :whole], strict.ci[name][:, whole:]]) for name, ends in table.ci.items()}
        if ranked := [name for name in ci if name in CATALOG and CATALOG[name].family == "ranking"]:
            c, squares = self.cells.counts, self.cells.squares
            few = (c.tp + c.fn) ** 2 < _FEWEST * (squares.tp + squares.fn)
            few |= (c.fp + c.tn) ** 2 < _FEWEST * (squares.fp + squares.tn)
            few[:whole] = False
            ci |= {name: np.where(few, np.nan, ci[name]) for name in ranked}
        return replace(table, ci=ci)

    @cached_property
    def items(self) -> MetricTable:
        """The metrics of each binary problem: each subset of a binary task, or else each class in each subset."""
        if self._strict:
            return self._with_slice_intervals(self._binary[0], self._strict.items, len(self.items_of(0)))
        return self._binary[0]

    @cached_property
    def overall(self) -> MetricTable:
        return self._with_slice_intervals(self._overall(), self._strict.overall, 1) if self._strict else self._overall()

    def _overall(self) -> MetricTable:
        if self.state.settings.is_wide:
            return row_mean_table(self.state, self.options)
        if not self.task.has_classes:
            table = replace(self.items, values=dict(self.items.values), ci=dict(self.items.ci))
            table.reasons = list(table.reasons)
            add_mean_iou(table, self.state, self.cells, self.options)
            add_estimates(table, self.state, self.options)
        else:
            table = overall_table(self.state, self.cells, self.averaged, *self._binary, self.options)
        if counts_groups_twice(self.state, self.options):
            of_groups = [name for name in table.values if find(name).family == "groups"]
            table.undefine(of_groups, np.ones(self.state.subsets, bool), _NOT_JOINED)
        return self._at_threshold(table)

    @cached_property
    def row_metrics(self) -> MetricTable:
        evaluated, dropped = self.state.rows.T
        with np.errstate(invalid="ignore"):
            return MetricTable(
                {"rows": evaluated, "dropped_share": ratio(dropped, evaluated + dropped)}, integers=("rows",)
            )

    def point(self, rule: PointRule) -> tuple[MetricTable, np.ndarray]:
        """The metrics of each binary problem at an operating point, and its thresholds."""
        if rule not in self._points:
            table, thresholds = point_table(self.state, rule, self.options)
            if self._strict:
                table = self._with_slice_intervals(table, self._strict.point(rule)[0], self.state.settings.width)
            self._points[rule] = table, thresholds
        return self._points[rule]

    def table_for(self, rule: Rule) -> MetricTable:
        if rule.metric in ROW_METRICS:
            return self.row_metrics
        if rule.point and rule.point not in self._gated:
            self._gated[rule.point] = gated_table(self.state, rule.point, self.options, self.point(rule.point)[0])
        return self._gated[rule.point] if rule.point else self.overall

    def rows_behind(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each subset's rows (or groups) of the scarcest kind that a metric rests on, and that kind's share."""
        rows, shares = self.state.rows[:, 0], np.ones(self.state.subsets)
        if not (self.task.has_classes or name in ROW_METRICS or self.state.settings.no_label):
            counts, among = self.cells.counts._asdict(), find(name).among
            kinds = [sum(counts[cell] for cell in kind) for kind in ([among] if among else _SIDES)]
            shares = np.min(kinds, axis=0) / np.maximum(self.cells.counts.total, np.finfo(float).tiny)
        return np.fmin(rows * shares, self.overall.values.get("groups", np.inf)), shares

    @cached_property
    def class_labels(self) -> tuple[Label, ...]:
        """The classes as the rows have them."""
        return self.state.settings.classes or self.state.labels

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        """The classes as they are shown. Those of a multilabel task are named by their places."""
        if self.task.label_per_class:
            return tuple(self._names.get(place, label) for place, label in enumerate(self.class_labels))
        return tuple(map(self.shown, self.class_labels))

    def shown(self, label: Label) -> Label:
        return self._names.get(label, label)

    @cached_property
    def _names(self) -> dict[Label, str]:
        return shown_names(self.options.class_names or ())

    def check_class_names(self) -> None:
        if names := self.options.class_names:
            declared = self.state.settings.classes
            if declared and (self.task.label_per_class or declared == tuple(range(len(declared)))):
                check_count(names, len(declared))
            else:
                check_named(names, [label for label in self.class_labels if label not in self.ignored])

    @cached_property
    def ignored(self) -> frozenset[Label]:
        """The labels of `--ignore-label`."""
        return frozenset(canonical(text) for run in self.runs for text in run.options.get("ignored labels", ()))

    @cached_property
    def averaged(self) -> np.ndarray:
        """Mark the items that averages run over: all but an ignored label's, unless a merged run kept its rows."""
        cells = self.cells
        if not self.task.exclusive_classes or not self.ignored:
            return np.ones(len(cells.classes), bool)
        counted = np.array([label not in self.ignored for label in self.class_labels])
        counted[cells.classes[cells.counts.tp + cells.counts.fn > 0]] = True
        return counted[cells.classes]

    @property
    def threshold_rule(self) -> str | None:
        """The rule that picked the threshold. After a merge, none has been applied to all of the rows."""
        return self.runs[0].options.get("threshold rule", [None])[0] if len(self.runs) == 1 else None

    def items_of(self, subset: int) -> range:
        return range(*self.cells.offsets[subset : subset + 2].tolist())

    def class_of(self, item: int) -> Label:
        return self.classes[self.cells.classes[item]]

    def sides(self, item: int) -> list[Label]:
        """Name the positive and the negative class of a binary problem."""
        if not self.task.has_classes:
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
            return self.shown(positive), self.shown(others[0])
        negative = type(positive)(0) if positive == 1 and not others else f"not {self.shown(positive)}"
        return self.shown(positive), self.shown(negative)

    def matrix(self, subset: int) -> dict[str, Any]:
        """The confusion matrix of a multiclass task."""
        items = self.items_of(subset)
        found: dict[str, Any] = {"classes": [self.class_of(item) for item in items]}
        if len(items) <= _MATRIX_CLASSES:
            truth, pred, mass = self.pairs_of(subset)
            counts = np.zeros((len(items), len(items)), mass.dtype)
            counts[truth - items.start, pred - items.start] = mass
            found["counts"] = counts.tolist()
        return found

    def pairs_of(self, subset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items of the true and the predicted class, and the mass, of each pair that occurs."""
        assert self.state.confusion is not None and self.cells.pair_items is not None
        within = slice(*np.searchsorted(self.state.confusion.pairs[0], (subset, subset + 1)))
        mass = self.state.confusion.mass[0, within]
        truth, pred = self.cells.pair_items[:, within]
        return truth, pred, mass if self.state.settings.weighted else mass.astype(np.int64)
