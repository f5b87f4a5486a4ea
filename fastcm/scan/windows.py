"""The quick way into one large histogram: dense windows over the busiest keys, where a row needs no search."""

import numpy as np

from fastcm.kernels.binning import BLOCK, fill_windows
from fastcm.kernels.jit import frozen
from fastcm.scan.problems import Problem
from fastcm.scan.stores import BinStore
from fastcm.spec.settings import Settings

_SAMPLE = 4096
_FIRST_ROUND = 2**17
# Counts in float32 stop at 2^24.
_LONGEST_ROUND = 2**23
_WIDEST = 2**19


class WindowedStore(BinStore):
    """Works in rounds. A round ends by moving the windows and the rows that missed them into the store."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.grow(1)
        self._budget = settings.bins
        self._round = _FIRST_ROUND // 4
        self._left = _FIRST_ROUND
        self._windows: np.ndarray | None = None
        self._dense = self.entries
        self._missed: list[Problem] = []
        self._misses = 0
        self._score_type = np.dtype(np.float32)
        self._slots = np.empty(BLOCK, np.uint32)
        self._missed_rows = np.empty(0, np.uint32)

    def add(self, problem: Problem, budget: int) -> None:
        """Take at most 2^23 rows."""
        if problem.scores.dtype != self._score_type:
            self.settled()
            self._score_type = problem.scores.dtype
        labels, scores, _, weights, offsets = problem
        missed: np.ndarray | slice = slice(None)
        if self._windows is not None:
            if len(self._missed_rows) <= len(scores):
                self._missed_rows = np.empty(len(scores) + 1, np.uint32)
            shift, listed = np.uint64(self.shifts[0]), self._missed_rows
            missed = listed[
                : fill_windows(labels, scores, weights, shift, self._windows, self._dense, self._slots, listed)
            ]
        weights = None if weights is None else weights[missed].copy()
        self._missed.append(Problem(labels[missed].copy(), scores[missed].copy(), None, weights, offsets))
        self._misses += len(self._missed[-1].labels)
        self._left -= len(scores)
        if self._left <= 0 or self._misses >= max(_FIRST_ROUND, 8 * len(self.entries)) or len(self._missed) > 512:
            shift = self.shifts[0]
            self.settled()
            self._round = min(self._round * (4 if self.shifts[0] != shift else 16), _LONGEST_ROUND)
            self._left = self._round
            self._plan(scores)

    def settled(self) -> BinStore:
        if self._missed:
            if self._windows is not None:
                dense = self._dense[1:]
                used = dense.take(np.flatnonzero(np.maximum(dense[:, 0], dense[:, 1]) > -np.inf), axis=0)
                self.entries = np.concatenate([self.entries, used])
                self.offsets = np.array([0, len(self.entries)])
            labels, scores, _, weights = (
                None if parts[0] is None else frozen(np.concatenate(parts))
                for parts in list(zip(*self._missed, strict=True))[:4]
            )
            super().add(Problem(labels, scores, None, weights, np.array([0, self._misses])), self._budget)  # type: ignore[arg-type]
            self._missed, self._misses = [], 0
        self._windows = None
        return self

    def _plan(self, recent: np.ndarray) -> None:
        """Give each region the window that holds most of a sample, if together they hold at least half of it."""
        if self.pins is not None or not self.shifts[0]:
            return
        sample = recent[:: max(1, len(recent) // _SAMPLE)].astype(np.float64)
        regions = (sample >= 0).astype(np.int8) + (sample > 0.5) + (sample > 1)
        keys = np.abs(np.where(regions == 2, 1 - sample, sample)).view(np.int64) >> self.shifts[0]
        windows, entries, covered = np.zeros((4, 3), np.uint64), 1, 0
        for region in np.flatnonzero(np.bincount(regions)):
            found = np.sort(keys[regions == region])
            held = np.searchsorted(found, found + min(2 * self._budget, _WIDEST)) - np.arange(len(found))
            first = int(held.argmax())
            size = int(found[first + held[first] - 1] - found[first]) + 1
            windows[region] = found[first], size, entries
            entries, covered = entries + size, covered + int(held[first])
        if 2 * covered >= len(sample):
            weighted = self.entries.shape[1] == 8
            self._dense = np.zeros((entries, self.entries.shape[1]), np.float64 if weighted else recent.dtype)
            self._dense[:, 0] = self._dense[:, 1] = -np.inf
            self._windows = windows
