"""The two passes of a comparison: count both models, then set each row's part in one against its part in the other."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.tally import tally_differences
from fastcm.scan.accumulator import Accumulator
from fastcm.scan.counting import Counting
from fastcm.scan.influences import Influences
from fastcm.scan.problems import by_group
from fastcm.scan.reader import RowReader, request_for
from fastcm.scan.rows import Rows, cut
from fastcm.sources.batch import Batch
from fastcm.spec.options import ScanOptions
from fastcm.state.histograms import rounded
from fastcm.state.paired import WIDTH, changed
from fastcm.state.partial import Partial
from fastcm.state.state import State

_BINARY_ONLY = dict.fromkeys(
    ("multiclass", "multilabel"),
    "A comparison takes binary models. To compare one class against the rest, pass --task binary and --positive.",
)
# A run of this many rows, with their influences, stays in the cache.
_RUN = 2**16


class CountingBoth:
    def __init__(self, baseline: ScanOptions, candidate: ScanOptions) -> None:
        self._sides = Counting(baseline, _BINARY_ONLY), Counting(candidate, _BINARY_ONLY)
        self._scores = (*baseline.score, *candidate.score)
        self.request = request_for(replace(baseline, score=self._scores))

    def reader(self, number: int) -> RowReader:
        """It drops the rows that lack either model's score."""
        side = self._sides[number]
        others = [name for name in self._scores if name not in side.options.score]
        return RowReader(side.options, side.layout_for, others)

    def readers(self) -> list[RowReader]:
        return [self.reader(0), self.reader(1)]

    def start(self) -> "_Both":
        return _Both([Accumulator(reader) for reader in self.readers()])

    def merge(self, parts: Sequence[list[Partial]]) -> list[Partial]:
        return [side.merge([part[at] for part in parts]) for at, side in enumerate(self._sides)]


class _Both:
    def __init__(self, sides: list[Accumulator]) -> None:
        self._sides = sides

    def add(self, batch: Batch) -> None:
        for side in self._sides:
            side.add(batch)

    def finish(self) -> list[Partial]:
        return [side.finish() for side in self._sides]


class Pairing:
    """Its part is an array of `state.paired` sums."""

    def __init__(self, first: CountingBoth, states: Sequence[State], influences: Sequence[np.ndarray]) -> None:
        """`influences` has, for each model, each bin's influence on two metrics, in the shape (label, bins, metric)."""
        self.request, self.first, self.settings = first.request, first, states[0].settings
        self.models = [Influences(*side) for side in zip(states, influences, strict=True)]
        self.group_of = {key: group for group, key in enumerate(states[0].slices, 1)}
        self.spellings = states[0].spellings()

    def start(self) -> "_Pairer":
        return _Pairer(self)

    def merge(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return sum(parts, np.zeros((len(self.group_of) + 1, WIDTH)))


class _Pairer:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing, self._readers = pairing, pairing.first.readers()
        self._readers[0].spelling_as(pairing.spellings)
        self._sums = pairing.merge([])
        self._influences = np.empty((2, 2, 0))
        # For each `--by`, the state's group of each slice that the reader has numbered.
        self._groups = [np.empty(0, np.int64) for _ in self._readers[0].slicers]

    def add(self, batch: Batch) -> None:
        old, new = (reader.read(batch) for reader in self._readers)
        if old.rows is None or new.rows is None:
            return
        rows = old.rows._replace(pred=new.rows.scores)
        baseline, candidate = (
            rounded(self._pairing.settings.threshold or 0, side.score_types[0]) for side in (old, new)
        )
        for start in range(0, len(rows.truth), _RUN):
            self._add(cut(rows, slice(start, start + _RUN)), np.zeros(1, np.int64), (baseline, candidate), batch)
        for number, slicer in enumerate(self._readers[0].slicers):
            if len(self._groups[number]) < len(slicer):
                self._groups[number] = np.array(
                    [self._pairing.group_of.get((number, values), -1) for values in slicer.slices()]
                )
            self._add(rows._replace(groups=old.groups[number]), self._groups[number], (baseline, candidate), batch)

    def _add(self, rows: Rows, groups: np.ndarray, thresholds: tuple[float, float], batch: Batch) -> None:
        if groups.min() < 0:
            raise changed(batch.origin)
        rows, offsets = by_group(rows, len(groups))
        labels, old, new = map(frozen, rows[:3])
        weights = None if rows.weights is None else frozen(rows.weights)
        if self._influences.shape[-1] < len(labels):
            self._influences = np.empty((2, 2, len(labels) + _RUN // 32))
        influences = self._influences
        for model, scores, out in zip(self._pairing.models, (old, new), influences, strict=True):
            if model.look_up(labels, scores, offsets, groups, out):
                raise changed(batch.origin)
        sums, logits = np.zeros((len(groups), WIDTH)), self._pairing.settings.logits or None
        tally_differences(labels, old, new, weights, logits, offsets, thresholds, influences, sums)
        # A null and a word for it are two slices to the reader, but one group.
        np.add.at(self._sums, groups, sums)

    def finish(self) -> np.ndarray:
        return self._sums
