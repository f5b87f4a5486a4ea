"""Find each row's influence on a model's metrics, through its bin in a finished histogram."""

from functools import cached_property

import numpy as np

from fastcm.kernels.binning import BLOCK, index_bins, look_up, look_up_windows
from fastcm.kernels.jit import frozen
from fastcm.scan.windows import Windows, suits
from fastcm.state.histograms import LOW, pinned_scores
from fastcm.state.ragged import offsets_of
from fastcm.state.state import State

_WIDEST = 2**17


class Influences:
    """Its tables are built where they are first used, so that only the bins travel to a worker."""

    def __init__(self, state: State, values: np.ndarray) -> None:
        """`values` has the shape (label, bins, metric)."""
        assert state.histograms is not None
        self._scores, self._offsets = state.histograms.bins[LOW], state.histograms.offsets
        self._shifts, self._score_types = state.histograms.shifts, state.score_types
        self._pins = pinned_scores(state.settings.pins) if state.settings.pins else None
        self._values = np.pad(values, ((0, 0), (1, 0), (0, 0)))

    def look_up(
        self, labels: np.ndarray, scores: np.ndarray, offsets: np.ndarray, units: np.ndarray, out: np.ndarray
    ) -> int:
        """Fill the first columns of `out`, and count the rows with no bin. Group g has the histogram `units[g]`."""
        if units[0] or self._score_types != {scores.dtype.name} or self._windows is None:
            return self._by_hash(labels, scores, offsets, units, out)
        look_up_windows(labels, scores, *self._windows, out, np.zeros(2 * BLOCK, np.uint32))
        missed = np.flatnonzero(np.isnan(out[0, : len(labels)]))
        found = np.empty((2, len(missed)))
        strays = self._by_hash(frozen(labels[missed]), frozen(scores[missed]), np.array([0, len(missed)]), units, found)
        out[:, missed] = found
        return strays

    def _by_hash(
        self, labels: np.ndarray, scores: np.ndarray, offsets: np.ndarray, units: np.ndarray, out: np.ndarray
    ) -> int:
        scratch = np.zeros(2 * BLOCK, np.uint64), np.zeros(2 * BLOCK, np.uint32)
        shifts, values = frozen(self._shifts), frozen(self._values)
        return look_up(labels, scores, offsets, units, shifts, self._pins, self._index, values, out, scratch)

    @cached_property
    def _windows(self) -> tuple[tuple[np.unsignedinteger, ...], np.ndarray] | None:
        """For the whole, where windows hold most of its bins."""
        [score_type], bins, shift = self._score_types, int(self._offsets[1]), int(self._shifts[0])
        if self._pins is not None or not suits(np.dtype(score_type), shift):
            return None
        scores = self._scores[:bins].astype(score_type)
        windows = Windows(scores, shift, _WIDEST, weighted=False)
        return (
            (windows.packed, windows.spread(scores, self._values[:, 1 : bins + 1])) if windows.coverage > 0.8 else None
        )

    @cached_property
    def _index(self) -> tuple[np.ndarray, ...]:
        bits = np.frexp(3 * np.diff(self._offsets) + 1)[1].astype(np.int64)
        table_offsets = offsets_of(1 << bits)
        keys, table = np.zeros(len(self._scores) + 1, np.uint64), np.zeros(table_offsets[-1], np.uint32)
        index = self._offsets.copy(), table_offsets, bits, keys, table
        index_bins(frozen(self._scores), frozen(self._shifts), self._pins, index)
        return index
