"""The mutable side of a state: one for each thread, task or `Evaluator`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.options.refusals import Note, refuse_unless_accepted
from fastcm.options.settings import Settings
from fastcm.scan.interrupts import uninterrupted
from fastcm.scan.row_reader import Checked, RowReader
from fastcm.sources.batch import Batch
from fastcm.state.state import State
from fastcm.statistics.contract import Accumulator, Statistic, grown
from fastcm.statistics.rows import Rows

# The values (rows × classes) that are counted at once: enough to spread the fixed costs, few enough for flat memory.
_FEWEST, _USUAL, _MOST = 2**15, 2**18, 2**22
# Measured: a bin with its share of the windows and of the rows that wait; and the sums and the name of a unit.
_BIN_BYTES, UNIT_BYTES = 100, 4096


class StateAccumulator:
    def __init__(self, reader: RowReader, statistics: Sequence[Statistic], tap: Callable[[Rows], None] | None) -> None:
        """`tap` is handed all rows that are counted, with every model's scores."""
        self.reader, self._statistics, self._tap = reader, statistics, tap
        # For each model: the accumulator of each statistic, and the types of its scores.
        self._models: list[tuple[dict[str, Accumulator], set[str]]] = []
        self._rows, self._filtered = np.zeros((1, 2)), 0
        self._buffer = _RowBuffer()
        self._notes: set[Note] = set()

    @property
    def rows(self) -> int:
        return int(self._rows[0, 0]) + self._buffer.size

    @property
    def expected_bytes(self) -> int:
        sums = self.reader.slicer.subsets * UNIT_BYTES
        models = (layout.settings for layout in self.reader.layouts)
        return sum(own.classes_a_slice * (sums + own.keeps_bins * own.bins * _BIN_BYTES) for own in models)

    def add(self, batch: Batch) -> None:
        self._take(self.reader.read(batch) if batch.fault is None else self._read_faulty(batch, batch.fault))

    def add_all_or_none(self, batch: Batch) -> None:
        """Bad input or an interrupt leaves no part of the batch. What cannot be undone runs on another thread."""
        buffer, plain = self._buffer, self.reader.read_plain(batch)
        if plain is not None and buffer.takes(plain):
            # The reader has learned nothing, and the buffer takes the rows by setting its size.
            buffer.append(plain)
            return
        mark, waiting, begun = self.reader.mark(), buffer.size, False

        def take() -> None:
            nonlocal begun
            begun = True
            self._take(checked)

        try:
            checked = self.reader.read(batch)
            if checked.rows is not None and len(checked.rows) == batch.rows and buffer.takes(checked.rows):
                buffer.append(checked.rows)
            else:
                uninterrupted(take)
        except BaseException:
            if not begun and buffer.size == waiting:
                self.reader.restore(mark)
            raise

    def finish(self) -> list[State]:
        """Return each model's state, to be merged before more rows are added."""
        self._flush()
        reader, slices = self.reader, self.reader.slicer.slices()
        shared: dict[str, Any] = {"slices": slices, "filtered": self._filtered, "text_keys": reader.slicer.text_keys}
        shared["rows"] = grown(self._rows, len(slices) + 1)
        if not self._models:
            return [State(Settings.of(reader.options), **shared) for _ in reader.models]
        return [
            State(
                settings=layout.settings,
                labels=reader.labels_seen(),
                parts={name: accumulator.freeze(len(slices) + 1) for name, accumulator in accumulators.items()},
                score_types=frozenset(score_types),
                notes=layout.notes.union(self._notes),
                **shared,
            )
            for layout, (accumulators, score_types) in zip(reader.layouts, self._models, strict=True)
        ]

    def _read_faulty(self, batch: Batch, fault: Note) -> Checked:
        try:
            checked = self.reader.read(batch)
        except InputError:
            # The fault is the likelier cause.
            refuse_unless_accepted([fault], self.reader.options.accept)
            raise
        if checked.rows is not None:
            self._notes.update(refuse_unless_accepted([fault], self.reader.options.accept))
        return checked

    def _take(self, checked: Checked) -> None:
        self._filtered += checked.filtered
        if checked.uncounted is not None:
            self._rows = grown(self._rows, len(checked.uncounted))
            self._rows[: len(checked.uncounted)] += checked.uncounted
        if (rows := checked.rows) is None:
            return
        # A count goes over all subsets, and calls on each class.
        width = rows.settings.width
        run = min(max(_USUAL // width, 4 * rows.subsets, 2**13), max(_MOST // width, 1))
        if len(rows) >= (fewest := run if rows.subsets > _FEWEST // 4 else run // 8) or rows.places:
            runs = -(-len(rows) // (2 * run))
            for number in range(runs):
                self._count(rows.cut(len(rows) * number // runs, len(rows) * (number + 1) // runs))
            return
        if not self._buffer.takes(rows):
            self._flush()
            self._buffer.prepare(rows, fewest, run + fewest)
        self._buffer.append(rows)

    def _flush(self) -> None:
        if self._buffer.size:
            self._count(self._buffer.drain(self.reader.slicer.subsets))

    def _count(self, rows: Rows) -> None:
        if not self._models:
            for settings in (layout.settings for layout in self.reader.layouts):
                enabled = [statistic for statistic in self._statistics if statistic.enabled(settings)]
                self._models.append(({statistic.name: statistic.start(settings) for statistic in enabled}, set()))
        self._rows = grown(self._rows, rows.subsets)
        self._rows[: rows.subsets, 0] += rows.counts()
        if self._tap:
            self._tap(rows)
        for model, (accumulators, score_types) in enumerate(self._models):
            own = rows.of_model(model)
            score_types.update(*own.score_types)
            for accumulator in accumulators.values():
                accumulator.add(own)


class _RowBuffer:
    """Gathers small batches of one kind into a longer run."""

    def __init__(self) -> None:
        self.size = self._longest = self._capacity = 0
        self._rows: Any = None

    def prepare(self, like: Rows, longest: int, capacity: int) -> None:
        self._longest = longest
        if capacity > self._capacity or not self._is_alike(like):
            self._rows = like.map(lambda array: np.empty((*array.shape[:-1], capacity), array.dtype))
            self._arrays, self._dtypes, self._capacity = self._rows.arrays(), _dtypes(like), capacity

    def takes(self, rows: Rows) -> bool:
        count = rows.label.shape[-1]
        return count < self._longest and self.size + count <= self._capacity and self._is_alike(rows)

    def append(self, rows: Rows) -> None:
        place = slice(self.size, self.size + rows.label.shape[-1])
        for array, part in zip(self._arrays, rows.arrays()):  # noqa: B905 (strict costs as much as a small copy)
            array[..., place] = part
        self.size = place.stop

    def drain(self, subsets: int) -> Rows:
        """Return the rows, which stay valid until the next `append`."""
        size, self.size = self.size, 0
        rows: Rows = self._rows.map(lambda array: array[..., :size])
        rows.subsets = subsets
        return rows

    def _is_alike(self, rows: Rows) -> bool:
        # Small integers come as float32, though they are judged as float64.
        return rows.score_types == self._rows.score_types and _dtypes(rows) == self._dtypes


def _dtypes(rows: Rows) -> list[np.dtype]:
    return [scores.dtype for scores in rows.scores]
