"""The rows of one or more units, as they are stored and sorted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.rows import count_groups, scatter
from fastcm.state.ragged import offsets_of

_SPARE_BITS, _FEW = 29, 256


class Records(NamedTuple):
    """Parallel arrays, or their types. `units` is None when only one unit is sorted, and `weights` without weights."""

    scores: Any
    units: Any
    weights: Any

    @classmethod
    def empty(cls, types: "Records", count: int) -> "Records":
        return cls._make(None if kind is None else np.empty(count, kind) for kind in types)

    def part(self, which: Any) -> "Records":
        return Records._make(None if column is None else column[which] for column in self)

    def columns(self) -> Iterator[Any]:
        return (column for column in self if column is not None)

    def put(self, start: int, others: "Records") -> None:
        for column, values in zip(self.columns(), others.columns(), strict=True):
            column[start : start + len(values)] = values

    def mass(self) -> tuple[float, float]:
        """The sums of w and of w²."""
        if self.weights is None:
            return len(self.scores), len(self.scores)
        return self.weights.sum(), np.square(self.weights).sum()

    def deal(self, places: np.ndarray, count: int, out: "Records") -> np.ndarray:
        """Copy the records to `out` in the order of their places, from 0 to `count`. Return the places' offsets."""
        places, sizes = frozen(places), np.zeros(count, np.int64)
        count_groups(places, sizes)
        offsets = offsets_of(sizes)
        for column, target in zip(self.columns(), out.columns(), strict=True):
            bits = f"u{column.itemsize}"
            scatter(places, offsets[:-1].copy(), frozen(column).view(bits), target.view(bits))
        return offsets

    def sort(self) -> None:
        """Sort the records of one unit by score, in place."""
        if self.weights is None:
            self.scores.sort()
        else:
            order = _order(self.scores)
            self.scores[:], self.weights[:] = self.scores.take(order), self.weights.take(order)


def _order(scores: np.ndarray) -> np.ndarray:
    """`argsort`, at the speed of `sort` for float32: as a float64, a score has room in its low bits for its index."""
    if scores.itemsize > 4 or not _FEW < len(scores) < 2**_SPARE_BITS:
        return scores.argsort()
    # An index would turn an infinity into NaN.
    keys = np.clip(scores, -(2.0**200), 2.0**200, dtype=np.float64)
    bits = keys.view(np.int64)
    bits |= np.arange(len(keys), dtype=np.int32)
    keys.sort()
    bits &= 2**_SPARE_BITS - 1
    return bits


class Outside(NamedTuple):
    """What a unit holds beyond one end of a range: the sums of w for negatives and positives, then those of w²."""

    unit: int
    mass: np.ndarray

    def of(self, unit: int) -> np.ndarray:
        return self.mass if unit == self.unit else np.zeros(len(self.mass))


def masses(negatives: Records, positives: Records) -> np.ndarray:
    """The mass fields of a bin that holds these rows."""
    sums = np.array([negatives.mass(), positives.mass()], np.float64).T.ravel()
    return sums[:2] if negatives.weights is None else sums
