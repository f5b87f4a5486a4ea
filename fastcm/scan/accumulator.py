"""The mutable side of a state: one for each thread, task or `Evaluator`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastcm.scan.counter import Counter
from fastcm.scan.reader import Reading, RowReader
from fastcm.scan.stores import histograms_of
from fastcm.sources.batch import Batch
from fastcm.state.pairs import Pairs
from fastcm.state.partial import Partial, Uncounted
from fastcm.state.state import SliceKey, State


class Accumulator:
    def __init__(self, reader: RowReader) -> None:
        self.reader = reader
        # The whole, then each `--by`.
        self._counters: list[Counter] = []
        self._score_types: set[str] = set()
        self._filtered = 0
        # For the whole and each `--by`: the rows of weight 0 and the dropped rows of each group.
        self._aside = [np.zeros((0, 2)) for _ in range(len(reader.slicers) + 1)]

    def add(self, batch: Batch) -> None:
        """Bad input leaves the accumulator as it was."""
        self.count(self.reader.read(batch))

    def count(self, reading: Reading) -> None:
        self._filtered += reading.filtered
        if reading.dropped is not None and reading.weightless is not None:
            self._set_aside([reading.weightless, reading.dropped])
        if reading.rows is None:
            return
        if not self._counters:
            assert self.reader.layout is not None
            self._counters = [Counter(self.reader.layout.settings, at > 0) for at in range(len(self._aside))]
        self._score_types.update(reading.score_types)
        self._counters[0].add(reading.rows, reading.score_types)
        if reading.groups:
            self._note_slices()
            for counter, groups in zip(self._counters[1:], reading.groups, strict=True):
                counter.add(reading.rows._replace(groups=groups), reading.score_types)

    def finish(self) -> Partial:
        """Copy out what has been counted. It is unsorted until it is merged. More rows may be added afterwards."""
        reader = self.reader
        slices: tuple[SliceKey, ...] = tuple(
            (number, values) for number, slicer in enumerate(reader.slicers) for values in slicer.slices()
        )
        self._set_aside([])
        uncounted = Uncounted(slices, np.concatenate(self._aside), self._filtered, frozenset(reader.text_keys))
        if not self._counters:
            return Partial(None, (uncounted,))
        assert reader.layout is not None and reader.labels is not None
        settings, counters = reader.layout.settings, self._counters
        self._note_slices()
        for counter in counters:
            counter.settle()
        sums = {name: np.concatenate([counter.sums[name] for counter in counters]) for name in counters[0].sums}
        sums["rows"] += uncounted.rows
        state = State(
            settings=settings,
            labels=tuple(reader.labels.numbers),
            slices=slices,
            sums=sums,
            pairs=self._pairs() if settings.counts_pairs else None,
            histograms=histograms_of([counter.held() for counter in counters]) if settings.scored else None,
            filtered=self._filtered,
            score_types=frozenset(self._score_types),
            text_keys=uncounted.text_keys,
            notes=reader.layout.notes,
        )
        return Partial(state)

    def _note_slices(self) -> None:
        budget = self._counters[0].settings.slice_budget(sum(map(len, self.reader.slicers)))
        for counter, slicer in zip(self._counters[1:], self.reader.slicers, strict=True):
            counter.groups, counter.budget = len(slicer), budget

    def _set_aside(self, kinds: Sequence[tuple[int, list[np.ndarray]]]) -> None:
        for at, groups in enumerate([1, *map(len, self.reader.slicers)]):
            if len(self._aside[at]) < groups:
                self._aside[at] = np.concatenate([self._aside[at], np.zeros((groups - len(self._aside[at]), 2))])
            for kind, (count, numbers) in enumerate(kinds):
                if count:
                    self._aside[at][:, kind] += np.bincount(numbers[at - 1], minlength=groups) if at else count

    def _pairs(self) -> Pairs:
        firsts = np.cumsum([0, *(counter.groups for counter in self._counters)])
        parts = [
            replace(counter.pairs, index=counter.pairs.index + np.array([[first], [0], [0]]))
            for counter, first in zip(self._counters, firsts, strict=False)
        ]
        return Pairs(np.hstack([part.index for part in parts]), np.hstack([part.mass for part in parts]))
