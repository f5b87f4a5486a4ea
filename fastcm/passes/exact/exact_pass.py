"""Add the exact values to a finished state. Only this module knows of states, settings and readers."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from fastcm.engines.threads import map_on_threads
from fastcm.float_types import fit_float32
from fastcm.passes.exact.external_sort import Budget, ExternalSort, SpilledRanges, share_out
from fastcm.passes.exact.first_pass import FirstPass
from fastcm.passes.exact.stretches import StretchBuffer, Summarizer
from fastcm.passes.spill.partitions import Columns, SpillWriter
from fastcm.passes.work import Work, memory_of
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources.batch import Batch
from fastcm.state.merger import distinct_slices
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows
from fastcm.statistics.exact import SORTED, ExactValues
from fastcm.statistics.rows import Rows

# The values (rows × classes) that are prepared at once, so that they stay in the cache.
_STEP = 2**17


def make_exact(work: Work) -> None:
    work.states = [_exact(distinct_slices(state), work, model) for model, state in enumerate(work.states)]


def _exact(state: State, work: Work, model: int) -> State:
    rules = [replace(rule, negated=state.settings.negates) for rule in work.points]
    first, summarizer = _first_pass(state), Summarizer(rules, work.options.max_fpr, state.score_types)
    found = summarizer.nothing
    if rows := int(first.rows.sum()):
        budget = share_out(memory_of(work.options), work.threads, rows, first.types)
        ranges = SpilledRanges(first.cut_units, first.cut_scores, first.types, budget.chunk_rows, budget.kept_bytes)
        with closing(ranges):
            work.job.run_here(_PartitionPass(work.scan, model, state, first.wanted, ranges, budget.threads))
            found = _sort_all(first, ranges, budget, summarizer, work.job.name)
    exact = {SORTED: first.wanted} | summarizer.arrays(found, len(first.wanted))
    # Exact values belong to the slices as they are shown, so those are the ones to save.
    return replace(state, parts={**state.parts, ExactValues.name: exact}, unjoined=None)


def _first_pass(state: State) -> FirstPass:
    assert state.histograms is not None
    settings = state.settings
    narrow = fit_float32(state.score_types) and settings.logits == settings.raw_logits
    unit_rows = np.repeat(state.rows[:, 0].astype(np.int64), settings.width)
    return FirstPass(state.histograms, unit_rows, np.float32 if narrow else np.float64, settings.weighted)


def _sort_all(
    first: FirstPass, ranges: SpilledRanges, budget: Budget, summarizer: Summarizer, source: str
) -> np.ndarray:
    def sort_one(number: int, check_stop: Callable[[], None]) -> np.ndarray:
        out, below = StretchBuffer(summarizer, budget.stretches, first.above(number), check_stop), first.below(number)
        ExternalSort(budget, out, check_stop).sort(ranges, number, below)
        found = out.finish(below)
        if not first.agrees(number, found[::-1]):
            raise OtherRows.of(source)
        return found

    numbers = reversed(range(len(first.cut_units)))
    return summarizer.folded(map_on_threads(sort_one, numbers, budget.threads, "fastcm-exact"))


class _PartitionPass:
    """Partition each row by range, once for each of its units. Only threads can run it: the workers share the spill."""

    def __init__(
        self, scan: ScanPass, model: int, state: State, wanted: np.ndarray, ranges: SpilledRanges, writers: int
    ) -> None:
        self.request, self.scan, self.model, self.state = scan.request, scan, model, state
        # By class and subset.
        self.wanted = wanted.reshape(state.subsets, -1).T
        self.ranges, self.step = ranges, max(1, min(ranges.chunk_rows // 4, _STEP) // state.settings.width)
        # However many threads read, only these hold rows.
        self.writers: queue.SimpleQueue[SpillWriter] = queue.SimpleQueue()
        for _ in range(writers):
            self.writers.put(SpillWriter(ranges))

    def start(self) -> "_Worker":
        return _Worker(self)

    def merge(self, parts: Sequence[None]) -> None:
        while not self.writers.empty():
            self.writers.get().flush()


class _Worker:
    def __init__(self, shared: _PartitionPass) -> None:
        self._shared, self._reader = shared, shared.scan.reader(state=shared.state)

    def add(self, batch: Batch) -> None:
        shared, rows = self._shared, self._reader.read(batch).rows
        if rows is None:
            return
        writer, cuts = shared.writers.get(), shared.ranges.cuts
        try:
            for start in range(0, len(rows), shared.step):
                for labels, columns in self._columns(rows.cut(start, start + shared.step).of_model(shared.model)):
                    writer.add(cuts.partition_numbers(labels, columns["score"], columns.get("unit")), columns)
        finally:
            shared.writers.put(writer)

    def finish(self) -> None:
        """What the writers still hold is flushed by the merge."""

    def _columns(self, rows: Rows) -> Iterator[tuple[np.ndarray, Columns]]:
        """Yield the labels and the columns of some classes, for the whole and then for each `--by`."""
        for first, labels, scores, _, weights, slices in rows.problems():
            classes = np.arange(first, first + len(labels), dtype=np.int32)[:, None]
            for subsets in (np.zeros(1, np.int32), *slices):
                kept = self._shared.wanted[first : first + len(labels), subsets]
                if kept.any() and labels.size:
                    columns = {"label": labels, "score": scores}
                    if "unit" in self._shared.ranges.types:
                        columns["unit"] = subsets * rows.settings.width + classes
                    if weights is not None:
                        columns["weight"] = weights
                    which = ... if kept.all() else np.broadcast_to(kept, labels.shape)
                    flat = {name: np.broadcast_to(part, labels.shape)[which].ravel() for name, part in columns.items()}
                    yield flat.pop("label"), flat
