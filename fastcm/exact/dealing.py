"""The second pass: deal every row into the buckets, once for each unit that it belongs to."""

import queue
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastcm.exact.buckets import Buckets, Dealer
from fastcm.exact.records import Records
from fastcm.scan.problems import softmax
from fastcm.scan.reader import RowReader
from fastcm.scan.rows import UNKNOWN, Rows, cut
from fastcm.sources.batch import Batch, Request
from fastcm.state.paired import changed
from fastcm.state.state import State

# The values (rows × classes) that are prepared at once, so that they stay in the cache.
_STEP = 2**17


class Dealing:
    """A pass for the local engine alone, since its workers share the buckets."""

    def __init__(
        self,
        request: Request,
        new_reader: Callable[[], RowReader],
        state: State,
        wanted: np.ndarray,
        buckets: Buckets,
        dealers: int,
    ) -> None:
        self.request, self.new_reader, self.settings = request, new_reader, state.settings
        self.group_of = {key: group for group, key in enumerate(state.slices, 1)}
        # By class and group.
        self.wanted = wanted.reshape(state.groups, -1).T
        self.tagged = buckets.types.units is not None
        self.step = max(1, min(buckets.chunk // 4, _STEP) // self.settings.width)
        # However many threads read, only these hold rows.
        self.dealers: queue.SimpleQueue[Dealer] = queue.SimpleQueue()
        for _ in range(dealers):
            self.dealers.put(Dealer(buckets))

    def start(self) -> "_Worker":
        return _Worker(self)

    def merge(self, parts: Sequence[None]) -> None:
        while not self.dealers.empty():
            self.dealers.get().flush()


class _Worker:
    def __init__(self, dealing: Dealing) -> None:
        self._dealing, self._reader = dealing, dealing.new_reader()
        # For each `--by`, the state's group of each slice that the reader has numbered.
        self._groups = [np.empty(0, np.int32) for _ in self._reader.slicers]
        self._slices_wanted = dealing.wanted[:, 1:].any()

    def add(self, batch: Batch) -> None:
        dealing, reading = self._dealing, self._reader.read(batch)
        if reading.rows is None:
            return
        slices = reading.groups if self._slices_wanted else []
        if slices:
            self._place_slices(batch)
        dealer = dealing.dealers.get()
        try:
            for start in range(0, reading.rows.truth.shape[-1], dealing.step):
                step = slice(start, start + dealing.step)
                groups = [of_slice.take(numbers[step]) for of_slice, numbers in zip(self._groups, slices, strict=False)]
                for labels, records in self._records(cut(reading.rows, step), groups):
                    dealer.add(labels, records)
        finally:
            dealing.dealers.put(dealer)

    def finish(self) -> None:
        """What the dealers still hold is flushed by the merge."""

    def _place_slices(self, batch: Batch) -> None:
        for number, slicer in enumerate(self._reader.slicers):
            if len(self._groups[number]) < len(slicer):
                groups = [self._dealing.group_of.get((number, values), -1) for values in slicer.slices()]
                if -1 in groups:
                    raise changed(batch.origin)
                self._groups[number] = np.array(groups, np.int32)

    def _records(self, rows: Rows, slices: list[np.ndarray]) -> Iterator[tuple[np.ndarray, Records]]:
        """Yield the labels and the records of all classes, for the whole and then for each `--by`."""
        dealing, settings = self._dealing, self._dealing.settings
        classes = np.arange(settings.width, dtype=np.int32)[:, None]
        labels, scores = np.atleast_2d(rows.truth, rows.scores)
        if settings.task == "multiclass":
            labels = (labels == classes).view(np.uint8)
            scores = softmax(scores)[0] if settings.logits else scores
        for groups in (np.zeros(1, np.int32), *slices):
            kept = dealing.wanted[:, groups]
            if settings.task == "multilabel":
                kept = kept & (labels != UNKNOWN)
            if kept.any():
                units = groups * settings.width + classes if dealing.tagged else None
                which = None if kept.all() else np.broadcast_to(kept, labels.shape)
                flat = Records._make(
                    None if part is None else _flat(part, labels.shape, which) for part in (scores, units, rows.weights)
                )
                yield _flat(labels, labels.shape, which), flat


def _flat(values: np.ndarray, shape: tuple[int, ...], which: np.ndarray | None) -> np.ndarray:
    values = np.broadcast_to(values, shape)
    return values.reshape(-1) if which is None else values[which]
