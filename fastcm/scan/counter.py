"""Count rows into the sums, pairs and bins of the whole, or of the slices of one `--by`."""

from functools import lru_cache
from typing import Any

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.rows import add_moments
from fastcm.kernels.tally import CALIBRATION, CELLS, LOSSES, tally, tally_scratch
from fastcm.scan.measures import multiclass_measures, multilabel_measures
from fastcm.scan.problems import Problem, by_group, problems
from fastcm.scan.rows import RowBuffer, Rows, cut
from fastcm.scan.stores import BinStore, Held
from fastcm.scan.whole_store import WholeStore
from fastcm.spec.settings import Settings
from fastcm.state.histograms import rounded
from fastcm.state.pairs import add_pairs, count_pairs, no_pairs
from fastcm.state.state import empty_sums

# The values (rows × classes) that are counted at once: enough to spread the fixed costs, few enough for flat memory.
_FEWEST, _MOST = 2**15, 2**24
_WINDOWED_CLASSES = 64


@lru_cache
def _at_least(threshold: float, score_type: np.dtype) -> Any:
    """The lowest number of the scores' type that meets a threshold. Small integers come as float32, unrounded."""
    nearest = score_type.type(rounded(threshold, score_type))
    with np.errstate(over="ignore"):
        return nearest if float(nearest) >= threshold else np.nextafter(nearest, score_type.type(np.inf))


class Counter:
    def __init__(self, settings: Settings, sliced: bool, long_runs: bool = False) -> None:
        self.settings = settings
        self.groups = 0 if sliced else 1
        self.budget = settings.bins
        self.sums = empty_sums(settings, self.groups)
        # What the kernel sums for each class and group. It reaches `sums` when the counter settles.
        self._tallies = np.zeros((settings.width, self.groups, CALIBRATION.start + settings.calibration_bins))
        self._raw_logits = settings.raw_logits or None
        self.pairs = no_pairs()
        self._windowed = windowed = settings.width <= _WINDOWED_CLASSES and not sliced and settings.scored
        self.stores = [
            WholeStore(settings) if windowed else BinStore(settings)
            for _ in range(settings.width if settings.scored else 0)
        ]
        self._buffer: RowBuffer | None = None
        self._run = _FEWEST if windowed else max(4 * _FEWEST // settings.width, 1024)
        if long_runs and windowed and settings.width == 1:
            self._run *= 8
        self._last = False
        self._kind: tuple[Any, ...] = ()
        self._thresholds: list[float] = []
        self._scratch = tally_scratch(settings.calibration_bins)

    def buffer_for(self, rows: Rows, score_types: tuple[str, ...]) -> RowBuffer | None:
        """The buffer, if all that `add` would do is to append these rows to it."""
        buffer = self._buffer
        if buffer is None or (score_types, None if rows.scores is None else rows.scores.dtype) != self._kind:
            return None
        return buffer if rows.truth.shape[-1] < min(buffer.capacity - buffer.size, self._run) else None

    def add(self, rows: Rows, score_types: tuple[str, ...]) -> None:
        kind = (score_types, None if rows.scores is None else rows.scores.dtype)
        if kind != self._kind:
            self.flush()
            self._kind, self._buffer = kind, None
            self._thresholds = [rounded(self.settings.threshold or 0, stored) for stored in score_types]
        count, buffer = rows.truth.shape[-1], self._buffer
        if buffer is not None and count < min(buffer.capacity - buffer.size, self._run):
            buffer.append(rows)
            return
        start = 0
        while start < count:
            buffer = self._buffer
            if count - start >= self._run and (buffer is None or not buffer.size):
                stop = min(count, start + 8 * self._run, start + max(_MOST // 2 // self.settings.width, self._run))
                self._count(rows if stop - start == count else cut(rows, slice(start, stop)))
            else:
                if buffer is None or (not buffer.size and buffer.capacity < self._run):
                    buffer = self._buffer = RowBuffer(rows, self._run)
                stop = min(count, start + buffer.capacity - buffer.size)
                buffer.append(cut(rows, slice(start, stop)))
                if buffer.size == buffer.capacity:
                    self.flush()
            start = stop

    def flush(self) -> None:
        if self._buffer is not None and self._buffer.size:
            self._count(self._buffer.drain())

    def settle(self) -> None:
        """Bring the sums, pairs and stores up to date, with a place for every group."""
        self._last = True
        self.flush()
        self._last = False
        self._grow()
        for name, part in (("cells", CELLS), ("losses", LOSSES), ("calibration", CALIBRATION)):
            if name in self.sums:
                self.sums[name] = self._tallies[..., part].swapaxes(0, 1).reshape(self.sums[name].shape)

    def held(self) -> list[Held]:
        return [store.held(self.groups) for store in self.stores]

    def _grow(self) -> None:
        if more := self.groups - len(self.sums["rows"]):
            fresh = empty_sums(self.settings, more)
            self.sums = {name: np.concatenate([held, fresh[name]]) for name, held in self.sums.items()}
            self._tallies = np.pad(self._tallies, ((0, 0), (0, more), (0, 0)))

    def _count(self, rows: Rows) -> None:
        settings = self.settings
        self._grow()
        rows, offsets = by_group(rows, self.groups)
        self.sums["rows"][:, 0] += offsets[1:] - offsets[:-1]
        if settings.task == "multiclass" and settings.scored:
            rows = self._count_multiclass(rows, offsets)
        elif settings.task == "multilabel":
            self._add_moments(multilabel_measures(rows, self._thresholds), rows.weights, offsets)
        if settings.counts_pairs:
            self.pairs = add_pairs([self.pairs, count_pairs(offsets, rows.truth, rows.pred, rows.weights)])
        if settings.scored or settings.task == "multilabel":
            for number, problem in enumerate(problems(settings, rows, offsets)):
                self._count_problem(number, problem)
                if settings.task == "multilabel":
                    self.sums["unlabelled"][:, number] += np.diff(offsets - problem.offsets)
        if not self._windowed:
            self._lengthen_runs()

    def _lengthen_runs(self) -> None:
        settings = self.settings
        # Each count goes over all that is held, so the more that is, the longer the runs.
        held = 4 * self.pairs.mass.shape[1] + 4 * self.groups * settings.width
        held += sum(len(store.entries) for store in self.stores if isinstance(store, BinStore))
        while self._run * settings.width < min(4 * held, _MOST // 2) and self._run < _MOST // 8:
            self._run *= 2

    def _count_problem(self, number: int, problem: Problem) -> None:
        if problem.scores is not None:
            sums = self._tally(problem, self._thresholds[number], self._raw_logits)
            self.stores[number].add(problem, self.budget, self._last)
        else:
            sums = np.zeros(self._tallies.shape[1:])
        if problem.pred is not None:
            sums[:, CELLS] = self._tally(problem._replace(scores=frozen(problem.pred.astype(np.float32))), 0.5)[
                :, CELLS
            ]
        self._tallies[number] += sums

    def _count_multiclass(self, rows: Rows, offsets: np.ndarray) -> Rows:
        """Add what needs all of a row's scores. Return the rows with probabilities and predictions."""
        measured = multiclass_measures(self.settings, rows, self._kind[0])
        self._add_moments(measured.values, rows.weights, offsets)
        right = frozen((measured.best == rows.truth).view(np.uint8))
        weights = None if rows.weights is None else frozen(rows.weights)
        top_label = Problem(right, frozen(measured.confidence), None, weights, offsets)
        self.sums["top_calibration"] += self._tally(top_label, 0.5)[:, CALIBRATION]
        return rows._replace(scores=measured.probabilities, pred=measured.best if rows.pred is None else rows.pred)

    def _tally(self, problem: Problem, threshold: float, logits: bool | None = None) -> np.ndarray:
        # Fresh sums for each run keep the rounding of long sums small.
        sums = np.zeros(self._tallies.shape[1:])
        labels, scores, _, weights, offsets = problem
        tally(labels, scores, weights, logits, offsets, _at_least(threshold, scores.dtype), sums, self._scratch)
        return sums

    def _add_moments(self, measures: list[np.ndarray], weights: Any, offsets: np.ndarray) -> None:
        weights = None if weights is None else frozen(weights)
        for number, values in enumerate(measures):
            moments = np.zeros((self.groups, 3))
            add_moments(frozen(values.astype(np.float64, copy=False)), weights, offsets, moments)
            self.sums["moments"][:, number] += moments
