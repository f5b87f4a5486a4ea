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

    def of(self, group: int) -> "Pairs":
        first, last = np.searchsorted(self.index[0], (group, group + 1))
        return Pairs(self.index[:, first:last], self.mass[:, first:last])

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
