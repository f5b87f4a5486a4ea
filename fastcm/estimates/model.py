"""`Estimates`: every number of one model on some rows. Each block is computed when it is first wanted."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastcm.errors import InputError, listing
from fastcm.estimates.slices import Slices
from fastcm.estimates.trials import kinds_of_rows, trials_of
from fastcm.formulas import intervals
from fastcm.formulas.catalog import find, follows_threshold
from fastcm.formulas.counts import ratio
from fastcm.formulas.estimate import Block, Estimate, Listing, undefined
from fastcm.formulas.histograms import HIGH, LOW
from fastcm.formulas.points import THRESHOLD
from fastcm.options.class_names import check_count, check_named, shown_names
from fastcm.options.labels import Label, canonical
from fastcm.options.point_rules import PointRule, parse_point
from fastcm.options.refusals import Note
from fastcm.options.table import REPORT, Options
from fastcm.options.values import Json
from fastcm.state.coverage import DEFAULT_THRESHOLD, Run
from fastcm.state.file import Saved
from fastcm.state.merger import distinct_slices
from fastcm.state.state import State
from fastcm.statistics.calibration import whole_bands
from fastcm.statistics.histogram import Histogram
from fastcm.statistics.operating_points import at_point, operating_point, with_bounds

# Above this many classes, the matrix is left out.
_MATRIX_CLASSES = 1000
_NO_THRESHOLD = "the scores are no probabilities, and all lie on one side of the default threshold; pass --threshold"
_TOO_FEW = "too few rows, or rows too much alike, to tell the spread"
_UNSUITED = "no method gives this metric an interval that covers"


class Estimates:
    def __init__(
        self, state: State, runs: tuple[Run, ...], options: Options, notes: tuple[Note, ...] = (), level: float = 0
    ) -> None:
        """`notes` are warnings about the call. A baseline is given the `level` of the slices that it is set against."""
        self.state, self.runs, self.notes = distinct_slices(state), runs, notes
        self.options = options.only(REPORT)._replace(threads=options.threads)
        self.settings, self.task, self.slices = state.settings, state.task, Slices(self.state)
        ignored = (canonical(text) for run in runs for text in run.options.get("ignored labels", ()))
        self.reading = self.state.reading(
            self.options, ignored, parse_point(rule) if (rule := self.threshold_rule) else None
        )
        # Bonferroni's level, over the slices that gates judge.
        judged = np.count_nonzero(self.has_enough_rows[1:]) if options.simultaneous else 0
        self.slice_confidence = level or 1 - (1 - options.confidence) / max(int(judged), 1)
        self.has_bins = True
        self._points: dict[PointRule, tuple[np.ndarray, Block]] = {}

    def without_bins(self, warnings: tuple[Note, ...]) -> "Estimates":
        """A step of a trend keeps its numbers and its warnings, and not the bins that they came from."""
        _ = self.overall, self.problems, self.listings, self.trials, self.bands, list(map(self.at, self.options.at))
        step = copy(self)
        parts = {name: part for name, part in self.state.parts.items() if "bins" not in part}
        step.state = replace(self.state, parts=parts, unjoined=None)
        step.reading = step.state.reading(self.options, self.reading.ignored)
        step.notes, step.has_bins = warnings, False
        return step

    def check_has_bins(self) -> None:
        if not self.has_bins and Histogram().enabled(self.settings):
            raise InputError("A step of a trend keeps its metrics, and not its bins. Open its state with load().")

    def saved(self) -> Saved:
        self.check_has_bins()
        return Saved(self.state, self.runs, self.options)

    @cached_property
    def has_enough_rows(self) -> np.ndarray:
        return self.state.rows[:, 0] >= max(self.options.min_rows, 1)

    @cached_property
    def critical(self) -> np.ndarray:
        """The normal quantile of each subset's intervals."""
        levels = self.options.confidence, self.slice_confidence
        return np.repeat(list(map(intervals.critical, levels)), [1, len(self.state.slices)])

    @cached_property
    def overall(self) -> Block:
        """The metrics of each subset."""
        return self._at_threshold(_finished(self.reading.overall, self.critical))

    @cached_property
    def problems(self) -> Block:
        """The metrics of each binary problem: each subset of a binary task, or else each class in each subset."""
        if not self.task.has_classes:
            return self.overall
        return self._at_threshold(_finished(self.reading.problems, self.critical[self.reading.cells.subsets]))

    def at(self, rule: PointRule) -> Block:
        """The metrics of each binary problem at an operating point."""
        if rule not in self._points:
            self.check_has_bins()
            point = operating_point(self.reading, rule)
            block = _finished(at_point(self.reading, rule, point), self.critical[self.reading.cells.subsets])
            self._points[rule] = point, block
        return self._points[rule][1]

    def thresholds(self, rule: PointRule) -> np.ndarray:
        self.at(rule)
        return self.settings.oriented(self._points[rule][0][THRESHOLD])

    @cached_property
    def listings(self) -> list[Listing]:
        return self.reading.listings

    def estimate(self, name: str, point: PointRule | None = None) -> Estimate:
        """Any one metric of each subset, as a gate judges it. KeyError if there is no such."""
        evaluated, dropped = self.state.rows.T
        if point:
            own = self.at(point)[name]
            own = with_bounds(self.reading, point, self._points[point][0], name, own) if self.has_bins else own
        elif name == "rows":
            own = Estimate(evaluated, is_count=True)
        elif find(name).family == "rows":
            with np.errstate(invalid="ignore"):
                own = Estimate(ratio(dropped, evaluated + dropped))
        else:
            return self.overall[name]
        return _finished({name: own}, self.critical)[name]

    def whole_bins(self) -> tuple[np.ndarray, float, float]:
        """The bins of all classes of the whole, end to end, and their lowest and highest score."""
        bins = self.reading.bins.bins[:, : self.reading.bins.offsets[self.settings.width]]
        return bins, float(bins[LOW].min(initial=np.inf)), float(bins[HIGH].max(initial=-np.inf))

    @cached_property
    def lacks_threshold(self) -> bool:
        """Whether the scores are on a scale of their own, and all lie on one side of the one for probabilities."""
        settings, histograms = self.settings, self.reading.histograms
        is_default = any(run.options.get("threshold") == [DEFAULT_THRESHOLD] for run in self.runs)
        if not is_default or histograms is None or settings.threshold is None or settings.logits:
            return False
        _, low, high = self.whole_bins()
        return bool((settings.negates or low < 0 or high > 1) and not low < settings.threshold <= high)

    def _at_threshold(self, block: Block) -> Block:
        return undefined(block, filter(follows_threshold, block), self.lacks_threshold, _NO_THRESHOLD)

    @cached_property
    def main_metrics(self) -> list[str]:
        """Those that were asked for, or else those that the task and the options lead with."""
        leading = [name for name in self.overall if find(name).is_main or self.settings.no_label]
        names = self.options.metrics or (*self.task.main_metrics, *leading)
        return [name for name in names if name in self.overall]

    @cached_property
    def headline(self) -> str | None:
        """The metric that slices, models and steps are judged by. Precision would be a poor one for predictions."""
        usual = [name for name in ("gauc", self.task.main_metrics[0], "f1") if name in self.main_metrics]
        sort = self.options.sort
        names = [name for name in (sort, f"{sort}_macro", *usual, *self.main_metrics) if name in self.overall]
        return next((name for name in names if name and find(name).better), None)

    @cached_property
    def trials(self) -> np.ndarray:
        """For each subset, the tosses of a coin that are as noisy as its headline metric. 0 if it cannot be tested."""
        if self.headline is None:
            return np.zeros(self.state.subsets)
        return trials_of(self.reading, self.headline, self.overall[self.headline].values) * self.has_enough_rows

    @cached_property
    def bands(self) -> Block:
        """The calibration of the whole, in bands of equal rows. Empty unless the scores are probabilities."""
        return whole_bands(self.reading)

    def rows_behind(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each subset's rows (or groups) of the scarcest kind that a metric rests on, and that kind's share."""
        rows, shares, metric = self.state.rows[:, 0], np.ones(self.state.subsets), find(name)
        if metric.needs_labels and not (self.task.has_classes or self.settings.no_label):
            counts = self.reading.cells.counts
            kinds = [sum(getattr(counts, cell) for cell in kind) for kind in kinds_of_rows(metric)]
            shares = np.min(kinds, axis=0) / np.maximum(counts.total, np.finfo(float).tiny)
        return np.fmin(rows * shares, self.overall["groups"].values if self.settings.group else np.inf), shares

    @property
    def name(self) -> str:
        """Its columns, which name a model of a comparison."""
        return ", ".join(column for option in ("score", "pred") for column in self.runs[0].options.get(option, ()))

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        """The classes as they are shown. Those of a multilabel task are named by their places."""
        if self.task.label_per_class:
            return tuple(self._names.get(place, label) for place, label in enumerate(self.reading.classes))
        return tuple(map(self.shown, self.reading.classes))

    def shown(self, label: Label) -> Label:
        return self._names.get(label, label)

    @cached_property
    def _names(self) -> dict[Label, str]:
        return shown_names(self.options.class_names or ())

    def check_classes(self) -> None:
        if unknown := [label for label in self.options.background if label not in self.reading.classes]:
            raise InputError(
                f"--background {listing(unknown)} is none of the classes: {listing(self.reading.classes)}."
            )
        if names := self.options.class_names:
            declared = self.settings.classes
            if declared and (self.task.label_per_class or declared == tuple(range(len(declared)))):
                check_count(names, len(declared))
            else:
                check_named(names, [label for label in self.reading.classes if label not in self.reading.ignored])

    @property
    def threshold_rule(self) -> str | None:
        """The rule that picked the threshold. After a merge, none has been applied to all of the rows."""
        return self.runs[0].options.get("threshold rule", [None])[0] if len(self.runs) == 1 else None

    def items_of(self, subset: int) -> range:
        return range(*self.reading.cells.offsets[subset : subset + 2].tolist())

    def class_of(self, item: int) -> Label:
        return self.classes[self.reading.cells.classes[item]]

    def sides(self, item: int) -> list[Label]:
        """Name the positive and the negative class of a binary problem."""
        if not self.task.has_classes:
            return list(self._binary_sides)
        return [self.class_of(item), f"not {self.class_of(item)}"]

    @cached_property
    def _binary_sides(self) -> tuple[Label, Label]:
        known = self.state.labels if len(self.state.labels) > 1 else self.settings.classes or self.state.labels
        wanted = self.settings.positive
        others = [label for label in known if label != wanted]
        positive = next(
            (label for label in known if label == wanted),
            True if others[:1] == [False] and others[0] is False and wanted == 1 else wanted,
        )
        if len(others) == 1:
            return self.shown(positive), self.shown(others[0])
        negative = type(positive)(0) if positive == 1 and not others else f"not {self.shown(positive)}"
        return self.shown(positive), self.shown(negative)

    def matrix(self, subset: int) -> dict[str, Json]:
        """The confusion matrix of a multiclass task."""
        items = self.items_of(subset)
        found: dict[str, Json] = {"classes": [self.class_of(item) for item in items]}
        if len(items) <= _MATRIX_CLASSES:
            truth, pred, mass = self.pairs_of(subset)
            counts = np.zeros((len(items), len(items)), mass.dtype)
            counts[truth - items.start, pred - items.start] = mass
            found["counts"] = counts.tolist()
        return found

    def pairs_of(self, subset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items of the true and the predicted class, and the mass, of each pair of classes that occurs."""
        assert self.reading.confusion is not None and self.reading.cells.pair_items is not None
        within = np.arange(*np.searchsorted(self.reading.confusion.pairs[0], (subset, subset + 1)))
        within = within[self.reading.cells.pair_items[1, within] >= 0]
        mass = self.reading.confusion.mass[0, within]
        truth, pred = self.reading.cells.pair_items[:, within]
        return truth, pred, mass if self.settings.weighted else mass.astype(np.int64)


def _finished(block: Block, z: np.ndarray) -> Block:
    """Add the intervals, and what the catalog says."""
    found = {}
    for name, own in block.items():
        metric = find(name)
        found[name] = own._replace(
            ci=intervals.interval(name, own, z) if own.noise else None,
            limits=own.limits or metric.range,
            usual_reason=own.usual_reason or metric.undefined,
            no_ci=own.no_ci or (_TOO_FEW if own.noise else "" if metric.is_total else _UNSUITED),
        )
    return found
