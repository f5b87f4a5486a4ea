"""Take a bucket's sorted rows from the highest down, and show them to the formulas as stretches of true ties."""

from collections.abc import Callable

import numpy as np

from fastcm.exact.budget import STRETCH
from fastcm.exact.findings import Columns, Findings, Formulas
from fastcm.exact.records import Outside, Records, masses
from fastcm.formulas.runs import Run
from fastcm.kernels.descending import COMPLETE, JOINABLE, NOTHING, walk_down
from fastcm.state.histograms import HIGH, LOW, NEGATIVES, POSITIVES


class Sweep:
    """The entries fill from the end. Each unit starts a new stretch, and how its rows arrive changes no entry."""

    def __init__(self, formulas: Formulas, stretches: int, above: Outside, check_stop: Callable[[], None]) -> None:
        self._findings, self._join, self._check_stop = Findings(formulas), formulas.may_join, check_stop
        self._entries = np.empty((NEGATIVES + len(above.mass), stretches * STRETCH))
        self._owners = np.empty(stretches, np.int64)
        # What lies above the entries that are held.
        self._above = above
        self._free, self._unit, self._last = stretches * STRETCH, -1, NOTHING

    def add(self, unit: int, negatives: Records, positives: Records, below: np.ndarray) -> None:
        """`below` is the unit's mass under these rows."""
        self._turn_to(unit)
        while True:
            weights = None if negatives.weights is None else (negatives.weights, positives.weights)
            n, p, free, self._last = walk_down(
                negatives.scores, positives.scores, weights, self._join, self._entries, self._free, self._last
            )
            self._fill_to(free)
            if not (n or p):
                return
            negatives, positives = negatives.part(slice(n)), positives.part(slice(p))
            self._show(Outside(unit, below + masses(negatives, positives)))

    def add_tie(self, unit: int, score: float, mass: np.ndarray, below: np.ndarray) -> None:
        """Like `add`, for rows that share one score."""
        self._turn_to(unit)
        joining = self._join and self._last != NOTHING and not mass[POSITIVES - NEGATIVES]
        if not (joining and self._last == JOINABLE):
            if not self._free:
                self._show(Outside(unit, below + mass))
            self._fill_to(self._free - 1)
            self._entries[:, self._free] = 0
        self._entries[LOW, self._free] = score + 0.0
        self._entries[NEGATIVES:, self._free] += mass
        self._last = JOINABLE if joining else COMPLETE

    def finish(self, below: Outside) -> Columns:
        self._turn_to(-1)
        if self._free < self._entries.shape[1]:
            self._show(below)
        return self._findings.finish()

    def _turn_to(self, unit: int) -> None:
        if unit != self._unit:
            start = self._free - self._free % STRETCH
            self._entries[:, start : self._free] = 0
            self._free, self._unit, self._last = start, unit, NOTHING

    def _fill_to(self, free: int) -> None:
        self._owners[free // STRETCH : self._free // STRETCH] = self._unit
        self._free = free

    def _show(self, below: Outside) -> None:
        self._check_stop()
        first, self._free = self._free // STRETCH, self._entries.shape[1]
        owners, bins = self._owners[first:], self._entries.reshape(len(self._entries), -1, STRETCH)[:, first:]
        bins[HIGH] = bins[LOW]
        mass = bins[NEGATIVES:].sum(axis=-1)
        # Each side is a sum of its own, never a total less the other, so that a small one keeps its digits.
        higher = np.triu(owners[:, None] == owners, 1)
        over, under = (
            (mass[:, None] * side).sum(axis=-1) + outside.mass[:, None] * (owners == outside.unit)
            for side, outside in ((higher, self._above), (higher.T, below))
        )
        self._findings.add(owners, Run(bins, over[..., None], under[..., None]), mass)
        self._above = Outside(owners[0], over[:, 0] + mass[:, 0])
