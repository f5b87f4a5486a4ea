"""The mutable side of a state: one for each thread, task or `Evaluator`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastcm.scan.counter import Counter
from fastcm.scan.interrupts import uninterrupted
from fastcm.scan.reader import Reading, RowReader
from fastcm.scan.rows import RowBuffer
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
        self.count(self.reader.read(batch))

    def add_all_or_none(self, batch: Batch) -> None:
        """Bad input or an interrupt leaves no part of the batch. What cannot be undone runs on another thread."""
        reading = self.reader.read_plain(batch)
        rows = reading.rows if reading and self._counters else None
        if reading and rows and (buffer := self._counters[0].buffer_for(rows, reading.score_types)):
            # The reader has learned nothing, and the buffer takes the rows by setting its size.
            buffer.append(rows)
            return
        mark, filtered, aside = self.reader.mark(), self._filtered, self._aside
        counted: list[bool] = []
        sizes: list[tuple[RowBuffer, int]] = []
        try:
            reading = reading or self.reader.read_any(batch)
            for counter in self._counters if reading.rows else ():
                if buffer := counter.buffer_for(reading.rows, reading.score_types):  # type: ignore[arg-type]
                    sizes.append((buffer, buffer.size))
            if len(sizes) == len(aside) or reading.rows is None:
                self.count(reading)
            else:
                uninterrupted(partial(self._count_and_say, reading, counted))
        except BaseException:
            if not counted:
                self.reader.restore(mark)
                self._filtered, self._aside = filtered, aside
                for buffer, size in sizes:
                    buffer.size = size
            raise

    def _count_and_say(self, reading: Reading, counted: list[bool]) -> None:
        counted.append(True)
        # Longer runs spread the cost of the thread.
        self.count(reading, long_runs=True)

    def count(self, reading: Reading, long_runs: bool = False) -> None:
        self._filtered += reading.filtered
        if reading.dropped is not None and reading.weightless is not None:
            self._set_aside([reading.weightless, reading.dropped])
        if reading.rows is None:
            return
        if not self._counters:
            assert self.reader.layout is not None
            self._counters = [Counter(self.reader.layout.settings, at > 0, long_runs) for at in range(len(self._aside))]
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
        uncounted = Uncounted(slices, np.concatenate(self._aside), self._filtered, reader.text_keys)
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
        # New arrays, so that the old ones can be put back.
        self._aside = [rows.copy() for rows in self._aside]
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
