"""The four cells of every binary problem in a state: each group's, or each class's in each group."""

from dataclasses import dataclass

import numpy as np

from fastcm.formulas.counts import Counts
from fastcm.state.pairs import Pairs
from fastcm.state.state import State


@dataclass(frozen=True)
class Cells:
    """The items of group g lie between `offsets[g]` and `offsets[g + 1]`. With scores they are the state's units."""

    counts: Counts
    squares: Counts
    offsets: np.ndarray
    # The group and the class of each item.
    groups: np.ndarray
    classes: np.ndarray
    # For a multiclass task: the items of each pair's true and predicted class.
    pair_items: np.ndarray | None = None

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum over each group's items."""
        sums, filled = np.zeros(len(self.offsets) - 1), self.offsets[1:] > self.offsets[:-1]
        if filled.any():
            sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return sums


def cells_of(state: State) -> Cells:
    if state.pairs is not None and state.task == "multiclass":
        return _against_the_rest(state, state.pairs)
    if state.pairs is None:
        sums = state.sums["cells"].reshape(-1, 2, 4).transpose(1, 2, 0)
    else:
        group, truth, pred = state.pairs.index
        negative = np.array([label != state.settings.positive for label in state.labels], np.int64)
        places = (2 * negative[pred] + negative[truth]) * state.groups + group
        sums = np.array([np.bincount(places, mass, 4 * state.groups) for mass in state.pairs.mass]).reshape(2, 4, -1)
    width = state.settings.width
    groups, classes = np.divmod(np.arange(state.groups * width), width)
    counts, squares = np.ascontiguousarray(sums, np.float64)
    return Cells(Counts(*counts), Counts(*squares), np.arange(state.groups + 1) * width, groups, classes)


def _against_the_rest(state: State, pairs: Pairs) -> Cells:
    """A group has every declared class, or else only those that its rows have."""
    side = len(state.labels)
    group, keys = pairs.index[0], pairs.index[0] * side + pairs.index[1:]
    units = np.arange(state.groups * side) if state.settings.classes else np.unique(keys)
    truth, pred = items = np.searchsorted(units, keys)
    groups, classes = np.divmod(units, side)
    right = truth == pred

    def split(mass: np.ndarray) -> Counts:
        tp, fp, fn = (
            np.bincount(item[which], mass[which], len(units)).astype(np.float64)
            for item, which in ((truth, right), (pred, ~right), (truth, ~right))
        )
        return Counts(tp, fp, fn, np.maximum(np.bincount(group, mass, state.groups)[groups] - tp - fp - fn, 0))

    # What is left of the total can be a rounding error where it should be nothing.
    has_rest = split(np.ones(len(group))).tn > 0
    counts, squares = (found._replace(tn=found.tn * has_rest) for found in map(split, pairs.mass))
    return Cells(counts, squares, np.searchsorted(groups, np.arange(state.groups + 1)), groups, classes, items)
