"""What the first pass's bins tell: which units need sorting, and where to cut them into buckets of like size."""

import numpy as np

from fastcm.exact.records import Outside, Records
from fastcm.state.histograms import HIGH, LOW, NEGATIVES, POSITIVES
from fastcm.state.state import State

_BUCKET_ROWS, _MOST_BUCKETS = 2**16, 128
# Two passes add up the same weights in different orders.
_WEIGHT_TOLERANCE = 1e-9


class Plan:
    def __init__(self, state: State) -> None:
        assert state.histograms is not None
        settings = state.settings
        self.histograms = state.histograms
        self._bins, self._offsets = bins, offsets = state.histograms.bins, state.histograms.offsets
        # The units that have a bin of several scores.
        self.wanted = offsets[1:] > offsets[:-1]
        self.wanted[self.wanted] = np.logical_or.reduceat(bins[LOW] != bins[HIGH], offsets[:-1][self.wanted])
        # At most: rows of weight 0 and unknown labels are among them.
        self.rows = np.repeat(state.sums["rows"][:, 0].astype(np.int64), settings.width) * self.wanted
        narrow = state.score_types <= {"float16", "float32"} and settings.logits == settings.raw_logits
        self.types = Records(
            np.dtype(np.float32 if narrow else np.float64),
            np.dtype(np.int32) if np.count_nonzero(self.wanted) > 1 else None,
            np.dtype(np.float64) if settings.weighted else None,
        )
        # The first bin of each bucket, and then the end of the last.
        self._edges = np.append(self._first_bins(), offsets[-1])
        self.cut_units = np.searchsorted(offsets, self._edges[:-1], "right") - 1
        self.cut_scores = bins[LOW, self._edges[:-1]]

    def below(self, bucket: int) -> Outside:
        unit = self.cut_units[bucket]
        return Outside(unit, self._bins[NEGATIVES:, self._offsets[unit] : self._edges[bucket]].sum(axis=-1))

    def above(self, bucket: int) -> Outside:
        edge = self._edges[bucket + 1]
        unit = int(np.searchsorted(self._offsets, edge - 1, "right")) - 1
        return Outside(unit, self._bins[NEGATIVES:, edge : self._offsets[unit + 1]].sum(axis=-1))

    def agrees(self, bucket: int, units: np.ndarray, mass: np.ndarray) -> bool:
        """Whether the bins too give the bucket these ascending units, with this negative and positive mass."""
        start, stop = self._edges[bucket : bucket + 2]
        ends = np.clip(self._offsets, start, stop) - start
        held = np.flatnonzero(ends[1:] > ends[:-1])
        expected = np.add.reduceat(self._bins[NEGATIVES : POSITIVES + 1, start:stop], ends[held], axis=-1)
        wanted, tolerance = self.wanted[held], 0 if self.types.weights is None else _WEIGHT_TOLERANCE
        return np.array_equal(units, held[wanted]) and np.allclose(mass, expected[:, wanted], tolerance, 0)

    def _first_bins(self) -> np.ndarray:
        ends = np.cumsum(self.rows)
        count = min(-(-ends[-1] // _BUCKET_ROWS), _MOST_BUCKETS)
        firsts = []
        for row in np.arange(count) * ends[-1] // max(count, 1):
            unit = int(np.searchsorted(ends, row, "right"))
            bins = self.histograms.of(unit)
            mass = np.cumsum(bins[NEGATIVES] + bins[POSITIVES])
            share = 1 - (ends[unit] - row) / self.rows[unit]
            firsts.append(self._offsets[unit] + np.searchsorted(mass, share * mass[-1]))
        return np.unique(np.array(firsts, np.int64))
