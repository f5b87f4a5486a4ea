"""The passes that an engine runs over the splits of a source: the scan that makes states, and a second reading."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcm.errors import InputError, listing
from fastcm.formulas.catalog import find
from fastcm.options import limits
from fastcm.options.labels import Label
from fastcm.options.layout import Layout, Widths, settle
from fastcm.options.needs import Demand
from fastcm.options.settings import Settings
from fastcm.options.table import MATCH, REPORT, SCAN, Options
from fastcm.scan.accumulator import UNIT_BYTES, StateAccumulator
from fastcm.scan.row_reader import Model, RowReader, request_for
from fastcm.sources.batch import Batch
from fastcm.state.merger import merge_states
from fastcm.state.state import State
from fastcm.statistics import STATISTICS
from fastcm.statistics.contract import OtherRows, Part, Placed, Statistic
from fastcm.statistics.rows import Rows


class Scanned(NamedTuple):
    # One for each model.
    states: list[State]
    # The widths of each model's rows and where they were first seen, for a merge in another process to check.
    first_seen: tuple[tuple[int, Widths, str], ...] = ()


class ScanPass:
    def __init__(
        self,
        options: Options,
        demands: Sequence[Demand] = (),
        models: Sequence[Model] = (),
        earlier: Settings | None = None,
    ) -> None:
        """`models` has each model's columns, if there are several.

        The scan ends at its first batch if its task does not meet the `demands`, or if it cannot join `earlier`.
        """
        # The joined sources do not travel with it.
        self.options = options.only(SCAN, MATCH, REPORT)._replace(metrics=None, join=(None,) * len(options.join))
        self.models, self.demands = tuple(models or [Model(options.score, options.pred)]), tuple(demands)
        # They travel with the pass, which makes a worker import, and so register, each of them.
        self.statistics = tuple(each.for_options(options) for each in STATISTICS.values())
        self.request = request_for(self.options, self.models)
        self.threads = 1
        # Each model's, once the rule of `--threshold` has picked them.
        self.thresholds: Sequence[float] = ()
        # For `--group`: what keeps the rows in the state, or else what gives each thread a function to hand them to.
        self.holding: Statistic | None = None
        self.tap: Callable[[RowReader], Callable[[Rows], None]] | None = None
        self._earlier, self._needs_bins = earlier, True
        # By model. The threads share it, so that a file of another width is refused by name.
        self._first: dict[int, tuple[Layout, str]] = {}

    def narrow_to(self, metrics: tuple[str, ...], skip: bool, keep_bins: bool = False) -> None:
        """Say that only these metrics will be read. With `skip`, statistics that none of them needs are left out.

        Otherwise the state can still be saved, and only the bins of many classes are, unless it is to `keep_bins`.
        """
        self.options, settings = self.options._replace(metrics=metrics), Settings.of(self.options)

        def is_needed(statistic: Statistic) -> bool:
            return any(statistic.serves(find(name), settings, self.options) for name in metrics)

        self._needs_bins = keep_bins or is_needed(STATISTICS["histogram"])
        if skip:
            kept = (each if is_needed(each) else each.for_checks() for each in self.statistics)
            self.statistics = tuple(filter(None, kept))

    def reader(
        self, labels_seen: Sequence[Label] = (), state: State | None = None, *, keys_groups: bool = False
    ) -> RowReader:
        """With the `state` of the same rows, it gives each slice the number that it has there."""
        return RowReader(self.options, self.models, self._layout_for, labels_seen, state, keys_groups)

    def start(self, labels_seen: Sequence[Label] = ()) -> StateAccumulator:
        reader = self.reader(labels_seen, keys_groups=bool(self.holding or self.tap))
        statistics = [*self.statistics, *filter(None, [self.holding])]
        return StateAccumulator(reader, statistics, self.tap(reader) if self.tap else None)

    def merge(self, parts: Sequence[Scanned | list[State]]) -> Scanned:
        scans = [part if isinstance(part, Scanned) else Scanned(part) for part in parts or [self.start().finish()]]
        for scan in scans:
            for seen in scan.first_seen:
                self._layout_for(*seen)
        states = [merge_states(each, self.threads) for each in zip(*(scan.states for scan in scans), strict=True)]
        return Scanned(states, tuple((model, first.widths, origin) for model, (first, origin) in self._first.items()))

    def _layout_for(self, model: int, widths: Widths, origin: str) -> Layout:
        if model not in self._first:
            threshold = self.thresholds[model] if self.thresholds else self.options.threshold
            layout = settle(
                self.options._replace(**self.models[model]._asdict(), threshold=threshold), widths, self.demands
            )
            settings = layout.settings
            is_large = settings.task.exclusive_classes and settings.keeps_bins and settings.width > limits.ALWAYS_BINNED
            if is_large and not self._needs_bins:
                layout = replace(layout, settings=settings._replace(bins=0))
            if model:
                self._check_alike(model, layout.settings)
            if self._earlier and (difference := self._earlier.difference(layout.settings)):
                raise InputError(f"These rows do not fit the earlier ones: {difference}.")
            self._first.setdefault(model, (layout, origin))
        layout, first_origin = self._first[model]
        if widths.classes != layout.widths.classes:
            own, first = (listing(each.classes or range(each.score)) for each in (widths, layout.widths))
            raise InputError(
                f"The scores are of {own} in {origin}, but of {first} in "
                f"{'earlier rows' if origin == first_origin else first_origin}."
            )
        for role, ours, theirs in zip(widths._fields, widths, layout.widths, strict=True):
            if ours != theirs:
                raise InputError(
                    f"The rows differ in length: --{role} has {ours} values a row in {origin}, but {theirs} in "
                    f"{'earlier rows' if origin == first_origin else first_origin}."
                )
        return layout

    def _check_alike(self, model: int, settings: Settings) -> None:
        """Models share their labels, so they need one task. Binary ones may lay out their scores differently."""
        first = self._first[0][0].settings
        if (first.task.has_classes or settings.task.has_classes) and (difference := first.difference(settings)):
            names = (", ".join(own.score or own.pred) for own in (self.models[0], self.models[model]))
            raise InputError(
                f"The models {' and '.join(map(repr, names))} do not fit each other: {difference}. "
                "Each needs a score for each of the same classes, which --classes can name."
            )


class SecondPass:
    """Collects one statistic that needs a finished state of the same rows. Its part is that and each subset's rows."""

    def __init__(self, first: ScanPass, state: State, statistic: Statistic, model: int | None = None) -> None:
        """The statistic is given the scores of one `model`, or else of all."""
        self.request, self.first, self.statistic, self.model = first.request, first, statistic, model
        self.state = State(state.settings, state.labels, state.slices)

    def start(self) -> "_SecondWorker":
        return _SecondWorker(self)

    def merge(self, parts: Sequence[tuple[Any, np.ndarray]]) -> tuple[Part, np.ndarray]:
        axes = self.state.axes
        placed = [Placed(part, np.arange(axes.subsets), np.arange(axes.labels)) for part, _ in parts]
        return self.statistic.merge(placed, axes, 1), sum((rows for _, rows in parts), np.zeros(axes.subsets))


class _SecondWorker:
    def __init__(self, work: SecondPass) -> None:
        self._reader, self._model = work.first.reader(work.state.labels, work.state), work.model
        self._accumulator, self._rows = work.statistic.start(work.state.settings), np.zeros(work.state.subsets)
        self.expected_bytes = work.state.subsets * work.state.settings.classes_a_slice * UNIT_BYTES

    def add(self, batch: Batch) -> None:
        checked = self._reader.read(batch)
        if checked.uncounted is not None:
            self._rows += checked.uncounted[:, 0]
        try:
            if checked.rows is not None:
                self._rows += checked.rows.counts()
                self._accumulator.add(checked.rows if self._model is None else checked.rows.of_model(self._model))
        except OtherRows:
            raise OtherRows.of(batch.origin) from None

    def finish(self) -> tuple[Any, np.ndarray]:
        return self._accumulator.freeze(len(self._rows)), self._rows
