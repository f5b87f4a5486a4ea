"""What the first pass's bins tell: which units need sorting, and where to cut them into ranges."""

from typing import NamedTuple

import numpy as np

from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES, Histograms

_RANGE_ROWS, _MOST_RANGES = 2**16, 128
# Two passes add up the same weights in different orders.
_WEIGHT_TOLERANCE = 1e-9


class MassBeyond(NamedTuple):
    """What a unit holds beyond one end of a range: the sums of w for negatives and positives, then those of w²."""

    unit: int
    mass: np.ndarray

    def of(self, unit: int) -> np.ndarray:
        return self.mass if unit == self.unit else np.zeros(len(self.mass))


class FirstPass:
    def __init__(self, histograms: Histograms, unit_rows: np.ndarray, score_type: type, weighted: bool) -> None:
        self.histograms = histograms
        self._bins, self._offsets = bins, offsets = histograms.bins, histograms.offsets
        # The units that have a bin of several scores.
        self.wanted = offsets[1:] > offsets[:-1]
        self.wanted[self.wanted] = np.logical_or.reduceat(bins[LOW] != bins[HIGH], offsets[:-1][self.wanted])
        # At most: rows of weight 0 and unknown labels are among them.
        self.rows = unit_rows * self.wanted
        self.types: dict[str, np.dtype] = {"score": np.dtype(score_type)}
        if np.count_nonzero(self.wanted) > 1:
            self.types["unit"] = np.dtype(np.int32)
        if weighted:
            self.types["weight"] = np.dtype(np.float64)
        # The first bin of each range, and then the end of the last.
        self._edges = np.append(self._first_bins(), offsets[-1])
        self.cut_units = np.searchsorted(offsets, self._edges[:-1], "right") - 1
        self.cut_scores = bins[LOW, self._edges[:-1]]

    def below(self, number: int) -> MassBeyond:
        unit = self.cut_units[number]
        return MassBeyond(unit, self._bins[NEGATIVES:, self._offsets[unit] : self._edges[number]].sum(axis=-1))

    def above(self, number: int) -> MassBeyond:
        edge = self._edges[number + 1]
        unit = int(np.searchsorted(self._offsets, edge - 1, "right")) - 1
        return MassBeyond(unit, self._bins[NEGATIVES:, edge : self._offsets[unit + 1]].sum(axis=-1))

    def agrees(self, number: int, summaries: np.ndarray) -> bool:
        """Whether the bins too give the range the units of these ascending summaries, and their two masses."""
        units, mass = summaries["unit"], [summaries["negatives"], summaries["positives"]]
        start, stop = self._edges[number : number + 2]
        ends = np.clip(self._offsets, start, stop) - start
        held = np.flatnonzero(ends[1:] > ends[:-1])
        expected = np.add.reduceat(self._bins[NEGATIVES : POSITIVES + 1, start:stop], ends[held], axis=-1)
        wanted, tolerance = self.wanted[held], _WEIGHT_TOLERANCE if "weight" in self.types else 0
        return np.array_equal(units, held[wanted]) and np.allclose(mass, expected[:, wanted], tolerance, 0)

    def _first_bins(self) -> np.ndarray:
        ends = np.cumsum(self.rows)
        count = min(-(-ends[-1] // _RANGE_ROWS), _MOST_RANGES)
        firsts = []
        for row in np.arange(count) * ends[-1] // max(count, 1):
            unit = int(np.searchsorted(ends, row, "right"))
            bins = self.histograms.of(unit)
            mass = np.cumsum(bins[NEGATIVES] + bins[POSITIVES])
            share = 1 - (ends[unit] - row) / self.rows[unit]
            firsts.append(self._offsets[unit] + np.searchsorted(mass, share * mass[-1]))
        return np.unique(np.array(firsts, np.int64))
