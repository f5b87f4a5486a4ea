"""Sparse confusion matrices: the weight of each (group, true class, predicted class) that occurs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastcm.spec import limits

_SIDE = limits.CLASSES


@dataclass(frozen=True)
class Pairs:
    # One column a pair, sorted: group, true class, predicted class.
    index: np.ndarray
    # The sums of w and of w².
    mass: np.ndarray

    def renumbered(self, groups: np.ndarray, classes: np.ndarray) -> "Pairs":
        """Map the numbers of the groups and the classes. The result is unsorted until it is added up."""
        return Pairs(np.stack([groups[self.index[0]], *classes[self.index[1:]]]), self.mass)


def no_pairs() -> Pairs:
    return Pairs(np.empty((3, 0), np.int64), np.empty((2, 0)))


def add_pairs(parts: Sequence[Pairs]) -> Pairs:
    group, truth, pred = np.concatenate([part.index for part in parts], axis=1)
    keys, target = np.unique((group * _SIDE + truth) * _SIDE + pred, return_inverse=True)
    mass = np.concatenate([part.mass for part in parts], axis=1)
    return Pairs(
        np.stack([keys // _SIDE**2, keys // _SIDE % _SIDE, keys % _SIDE]),
        np.stack([np.bincount(target, row, len(keys)) for row in mass]).astype(np.float64),
    )


def count_pairs(offsets: np.ndarray, truth: np.ndarray, pred: np.ndarray, weights: np.ndarray | None) -> Pairs:
    """Count rows that are sorted by group. Group g lies between `offsets[g]` and `offsets[g + 1]`."""
    side, groups = int(max(truth.max(), pred.max())) + 1, len(offsets) - 1
    cells = (truth * side + pred).astype(np.int64)
    if groups > 1:
        cells += np.repeat(np.arange(groups) * side**2, np.diff(offsets))
    if groups * side**2 <= 2 * len(cells):
        keys = np.arange(groups * side**2)
    else:
        keys, cells = np.unique(cells, return_inverse=True)
    if weights is None:
        mass = np.tile(np.bincount(cells, minlength=len(keys)).astype(np.float64), (2, 1))
    else:
        # The high bits add up exactly, so that a long run of equal weights does not drift.
        high = (np.ascontiguousarray(weights).view(np.int64) & -(2**29)).view(np.float64)
        of_high, of_low, of_squares = (
            np.bincount(cells, part, len(keys)) for part in (high, weights - high, weights**2)
        )
        mass = np.stack([of_high + of_low, of_squares])
    keys = keys[used := mass[0] > 0]
    return Pairs(np.stack([keys // side**2, keys // side % side, keys % side]), mass[:, used])
