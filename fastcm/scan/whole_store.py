"""The working histogram of one class over the whole data: windows for most rows, and the hashed store for the rest."""

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.scan.problems import Problem
from fastcm.scan.rows import RowBuffer, Rows
from fastcm.scan.stores import BinStore, Held
from fastcm.scan.windows import Windows, suits
from fastcm.spec.settings import Settings
from fastcm.state.histograms import least_shift

_WAITING_ROWS, _RETIRED_PIECES = 2**17, 512
_WIDEST = 2**19


def _sample(scores: np.ndarray, size: int) -> np.ndarray:
    return scores[:: max(1, len(scores) // size)]


def _rows(problem: Problem) -> Rows:
    return Rows(problem.labels, problem.scores, None, problem.weights)


class WholeStore:
    """The shift only ever rises to one that some of the rows provably need, so the final bins are never too coarse."""

    def __init__(self, settings: Settings) -> None:
        self._budget, self._weighted = settings.bins, settings.weighted
        self._store = BinStore(settings)
        self._store.grow(1)
        self._windows: Windows | None = None
        # Entries from earlier windows, and rows that no window took. Both wait for the hashed store.
        self._retired: list[np.ndarray] = []
        self._waiting: RowBuffer | None = None
        self._score_type = None
        self._rows = self._checked_at = self._rest_until = 0
        self._drifting = False

    def add(self, problem: Problem, budget: int, last: bool = False) -> None:
        scores = problem.scores
        if not len(scores):
            return
        if not self._rows and not last and len(scores) > self._budget:
            self._store.shifts[0] = least_shift(_sample(scores, 2 * self._budget), self._budget, self._store.pins)
            self._checked_at = len(scores)
        self._rows += len(scores)
        waiting, windows = self._room_for(problem), self._windows_for(scores)
        if windows is None:
            waiting.append(_rows(problem))
        else:
            before = waiting.size
            windows.fill(problem, waiting)
            self._drifting |= 4 * (waiting.size - before) > len(scores)
            if self._rows >= 2 * self._checked_at:
                self._check(windows)
        if waiting.size >= max(_WAITING_ROWS, 8 * len(self._store.entries)):
            self._hash()

    def held(self, groups: int) -> Held:
        if self._waiting and self._waiting.size:
            self._hash(with_retired=False)
        entries = np.concatenate(
            [self._store.entries, *self._retired, *(self._windows.used() if self._windows else ())]
        )
        return Held(entries, np.array([0, len(entries)]), self._store.shifts.copy())

    def _room_for(self, problem: Problem) -> RowBuffer:
        if self._waiting is None or problem.scores.dtype != self._score_type:
            if self._waiting is not None:
                self._hash()
            self._waiting, self._score_type = RowBuffer(_rows(problem), 0), problem.scores.dtype
        self._waiting.make_room(len(problem.scores))
        return self._waiting

    def _check(self, windows: Windows) -> None:
        self._checked_at = self._rows
        within_budget = windows.coarsen(self._budget)
        self._store.shifts[0] = max(self._store.shifts[0], windows.shift)
        if not within_budget or windows.shift < self._store.shifts[0]:
            self._retire()

    def _windows_for(self, scores: np.ndarray) -> Windows | None:
        windows = self._windows
        if windows and (
            not windows.can_take(scores) or (self._drifting and windows.covers(_sample(scores, 64)) < 0.75)
        ):
            self._retire()
        shift = int(self._store.shifts[0])
        possible = suits(scores.dtype, shift) and self._store.pins is None
        if self._windows is None and possible and self._rows > self._rest_until:
            sample = _sample(scores, 256 if self._drifting else 4096)
            windows = Windows(sample, shift, min(2 * self._budget, _WIDEST), self._weighted)
            if windows.coverage >= 0.5:
                self._windows = windows
            else:
                self._rest_until = self._rows + self._rows // 2
            # Windows that keep missing a fair share are the best there are, and no sign of drift.
            self._drifting &= windows.coverage > 0.9
        return self._windows

    def _retire(self) -> None:
        assert self._windows is not None
        self._retired += self._windows.used()
        self._windows = None
        if sum(map(len, self._retired)) > 2 * self._budget or len(self._retired) > _RETIRED_PIECES:
            self._hash()

    def _hash(self, with_retired: bool = True) -> None:
        if with_retired and self._retired:
            self._store.entries = np.concatenate([self._store.entries, *self._retired])
            self._store.offsets, self._retired = np.array([0, len(self._store.entries)]), []
        assert self._waiting is not None
        rows = self._waiting.drain()
        weights = frozen(rows.weights) if self._weighted else None
        problem = Problem(frozen(rows.truth), frozen(rows.scores), None, weights, np.array([0, len(rows.truth)]))
        self._store.add(problem, self._budget, last=True)
