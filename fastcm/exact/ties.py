"""Find the scores that are worth a `--pin`: many rows have them, and they share a bin with other scores."""

import numpy as np

from fastcm.exact.plan import Plan
from fastcm.state.exact import TIES_KEPT
from fastcm.state.histograms import HIGH, LOW, NEGATIVES, POSITIVES

# A heavy tie has this share of its unit's rows and of its bin's, and this many rows.
_OF_UNIT, _OF_BIN, _FEWEST = 1 / 500, 1 / 4, 8


class Ties:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._found: list[tuple[int, int, float]] = []

    def look_in(self, unit: int, negatives: np.ndarray, positives: np.ndarray) -> None:
        """The halves are sorted."""
        # One half has at least half of a tie's rows, so two of these samples in a row fall on it.
        stride = self._least(unit) // 4
        samples = [half[::stride] for half in (negatives, positives)]
        scores = np.concatenate([each[1:][each[1:] == each[:-1]] for each in samples])
        if len(scores):
            scores = np.unique(scores)
            rows = sum(
                half.searchsorted(scores, "right") - half.searchsorted(scores) for half in (negatives, positives)
            )
            self.note(unit, scores, np.asarray(rows))

    def note(self, unit: int, scores: np.ndarray, rows: np.ndarray) -> None:
        if (heavy := rows >= self._least(unit)).any():
            bins = self._plan.histograms.of(unit)
            at, mass = bins[LOW].searchsorted(scores, "right") - 1, bins[NEGATIVES] + bins[POSITIVES]
            heavy &= (bins[LOW, at] != bins[HIGH, at]) & (
                rows / self._plan.rows[unit] >= _OF_BIN * mass[at] / mass.sum()
            )
            ranked = sorted(zip((-rows[heavy]).tolist(), (scores[heavy] + 0.0).tolist(), strict=True))
            self._found.extend([(unit, *tie) for tie in ranked[:TIES_KEPT]])

    def heaviest(self) -> np.ndarray:
        scores, previous, rank = np.full((TIES_KEPT, len(self._plan.rows)), np.nan), -1, 0
        for unit, _, score in sorted(self._found):
            previous, rank = unit, rank + 1 if unit == previous else 0
            if rank < TIES_KEPT:
                scores[rank, unit] = score
        return scores

    def _least(self, unit: int) -> int:
        return max(int(self._plan.rows[unit] * _OF_UNIT), _FEWEST)
