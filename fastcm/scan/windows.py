"""Dense entries for the busiest keys of one histogram, where a row's slot is a subtraction and needs no search."""

import numpy as np

from fastcm.kernels.binning import BLOCK, fill_windows
from fastcm.scan.problems import Problem
from fastcm.scan.rows import RowBuffer

# Windows begin and end at multiples of 2^FOLDS, so that they can be folded that many times.
_FOLDS = 4
_GRAIN = 2**_FOLDS
# Counts in float32 stop at 2^24.
_MOST_ROWS = 2**24
_NEGATIVE, _UPPER_HALF = 0, 2
_CACHE_LINE = 64


# Windows shift a float32's own bits. That gives the bins of its float64 bits while only the mantissa is shifted away,
# except for the subnormal numbers, which are left out.
_FLOAT32_SHIFTS = range(29, 53)
_FLOAT32_NORMAL = 2**23


def suits(score_type: np.dtype, shift: int) -> bool:
    return shift in _FLOAT32_SHIFTS if score_type == np.float32 else shift > 0


class Windows:
    """One window for each region, over the run of at most `widest` keys that holds most of a sample."""

    def __init__(self, sample: np.ndarray, shift: int, widest: int, weighted: bool) -> None:
        self.shift, self.score_type = shift, sample.dtype
        self.rows = 0
        self._folds = 0
        self._slots = np.zeros(2 * BLOCK, np.uint32)
        # For each region: the first key, the number of keys and the first entry. The entries before take the misses.
        self._table = np.zeros((4, 3), f"u{sample.itemsize}")
        self._own_shift = shift - (_FLOAT32_SHIFTS.start if sample.dtype == np.float32 else 0)
        lowest = (_FLOAT32_NORMAL >> self._own_shift) + _GRAIN - 1 if sample.dtype == np.float32 else 0
        self._size = _GRAIN
        regions, keys = self._keys(sample)
        for region in np.flatnonzero(np.bincount(regions)):
            found = np.sort(keys[regions == region])
            held = np.searchsorted(found, found + widest) - np.arange(len(found))
            at = int(held.argmax())
            low, high = int(found[at]), int(found[at + held[at] - 1])
            margin = (high - low) // 16
            first = max(low - margin, lowest) & -_GRAIN
            size = max(high + margin - first + _GRAIN, 0) & -_GRAIN
            self._table[region] = first, size, self._size
            self._size += size
        self.coverage = self._share_inside(regions, keys)
        self.packed = self._pack()
        self._blank = np.array(
            [-np.inf, -np.inf, *[0] * (6 if weighted else 2)], np.float64 if weighted else sample.dtype
        )
        self._entries: np.ndarray | None = None

    def covers(self, sample: np.ndarray) -> float:
        return self._share_inside(*self._keys(sample))

    def spread(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Lay out the values of the bins with these scores by entry, along the second axis. Other entries are NaN."""
        regions, keys = self._keys(scores)
        first, size, start = self._table.astype(np.int64)[regions].T
        inside = (keys >= first) & (keys - first < size)
        spread = np.full((len(values), self._size, *values.shape[2:]), np.nan)
        spread[:, (start + keys - first)[inside]] = values[:, inside]
        return spread

    def can_take(self, scores: np.ndarray) -> bool:
        return scores.dtype == self.score_type and self.rows + len(scores) <= _MOST_ROWS

    def fill(self, problem: Problem, missed: RowBuffer) -> None:
        """Add the rows that fall in a window, and append the others to `missed`, which has room."""
        if self._entries is None:
            self._entries = self._new_entries(self._size)
            self._entries.reshape(-1, _GRAIN * len(self._blank))[:] = np.tile(self._blank, _GRAIN)
        self.rows += len(problem.scores)
        labels, scores, _, weights, _ = problem
        spare = missed.arrays[0], missed.arrays[1], missed.arrays[3]
        missed.size = fill_windows(labels, scores, weights, self.packed, self._entries, self._slots, spare, missed.size)

    def coarsen(self, budget: int) -> bool:
        """Fold pairs of neighbours while more than `budget` are occupied. Return False if they cannot fold as far."""
        while self._entries is not None and len(self._entries) > budget and np.count_nonzero(self._occupied()) > budget:
            if self._folds == _FOLDS or not suits(self.score_type, self.shift + 1):
                return False
            folded = self._new_entries(len(self._entries) // 2)
            for field, values in enumerate(self._entries.T):
                (np.maximum if field < 2 else np.add)(values[::2], values[1::2], out=folded[:, field])
            self._entries, self._table = folded, self._table >> 1
            self.shift, self._own_shift, self._folds = self.shift + 1, self._own_shift + 1, self._folds + 1
            self.packed = self._pack()
        return True

    def used(self) -> list[np.ndarray]:
        """The occupied entries of each window, in ascending order."""
        if self._entries is None:
            return []
        occupied, found = self._occupied(), []
        for region, (_, size, start) in enumerate(self._table.tolist()):
            places = start + np.flatnonzero(occupied[start : start + size])
            found.append(self._entries.take(places[::-1] if region in (_NEGATIVE, _UPPER_HALF) else places, axis=0))
        return found

    def _new_entries(self, count: int) -> np.ndarray:
        """Aligned, so that no entry lies across two cache lines."""
        memory = np.empty(count * self._blank.nbytes + _CACHE_LINE, np.uint8)
        aligned = memory[-memory.ctypes.data % _CACHE_LINE :][: len(memory) - _CACHE_LINE]
        return aligned.view(self._blank.dtype).reshape(count, -1)

    def _keys(self, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        regions = (sample >= 0).astype(np.int8) + (sample > 0.5) + (sample > 1)
        bits = np.abs(np.where(regions == _UPPER_HALF, 1 - sample, sample)).view(f"i{sample.itemsize}")
        return regions, bits.astype(np.int64) >> self._own_shift

    def _share_inside(self, regions: np.ndarray, keys: np.ndarray) -> float:
        first, size, _ = self._table.T
        return int(np.count_nonzero(keys.astype(first.dtype) - first[regions] < size[regions])) / len(keys)

    def _pack(self) -> tuple[np.unsignedinteger, ...]:
        return self._table.dtype.type(self._own_shift), *self._table.ravel()

    def _occupied(self) -> np.ndarray:
        assert self._entries is not None
        occupied = np.maximum(self._entries[:, 0], self._entries[:, 1]) > -np.inf
        occupied[0] = False
        return occupied
