"""The four cells of every binary problem in a state: each subset's, or each class's in each subset."""

from dataclasses import dataclass

import numpy as np

from fastcm.formulas.counts import Counts
from fastcm.state.state import State
from fastcm.statistics.confusion import SparseConfusion


@dataclass(frozen=True)
class Cells:
    """The items of subset g lie between `offsets[g]` and `offsets[g + 1]`. With scores they are the state's units."""

    counts: Counts
    squares: Counts
    offsets: np.ndarray
    # The subset and the class of each item.
    subsets: np.ndarray
    classes: np.ndarray
    # For a multiclass task: the items of each pair's true and predicted class.
    pair_items: np.ndarray | None = None

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum over each subset's items."""
        sums, filled = np.zeros(len(self.offsets) - 1), self.offsets[1:] > self.offsets[:-1]
        if filled.any():
            sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return sums


def cells_of(state: State) -> Cells:
    if state.settings.is_wide:
        nothing, no_items = Counts(*np.empty((4, 0))), np.empty(0, np.int64)
        return Cells(nothing, nothing, np.zeros(state.subsets + 1, np.int64), no_items, no_items)
    if state.confusion is not None and state.task.exclusive_classes:
        return _against_the_rest(state, state.confusion)
    if state.confusion is None:
        sums = state.parts["cells"]["sums"].reshape(-1, 2, 4).transpose(1, 2, 0)
    else:
        subset, truth, pred = state.confusion.pairs
        negative = np.array([label != state.settings.positive for label in state.labels], np.int64)
        places = (2 * negative[pred] + negative[truth]) * state.subsets + subset
        sums = np.array([np.bincount(places, mass, 4 * state.subsets) for mass in state.confusion.mass]).reshape(
            2, 4, -1
        )
    width = state.settings.width
    subsets, classes = np.divmod(np.arange(state.subsets * width), width)
    counts, squares = np.ascontiguousarray(sums, np.float64)
    return Cells(Counts(*counts), Counts(*squares), np.arange(state.subsets + 1) * width, subsets, classes)


def _against_the_rest(state: State, pairs: SparseConfusion) -> Cells:
    """A subset has every declared class, or else only those that its rows have."""
    side = len(state.labels)
    subset, keys = pairs.pairs[0], pairs.pairs[0] * side + pairs.pairs[1:]
    units = np.arange(state.subsets * side) if state.settings.classes else np.unique(keys)
    truth, pred = items = np.searchsorted(units, keys)
    subsets, classes = np.divmod(units, side)
    right = truth == pred

    def split(mass: np.ndarray) -> Counts:
        tp, fp, fn = (
            np.bincount(item[which], mass[which], len(units)).astype(np.float64)
            for item, which in ((truth, right), (pred, ~right), (truth, ~right))
        )
        return Counts(tp, fp, fn, np.maximum(np.bincount(subset, mass, state.subsets)[subsets] - tp - fp - fn, 0))

    # What is left of the total can be a rounding error where it should be nothing.
    has_rest = split(np.ones(len(subset))).tn > 0
    counts, squares = (found._replace(tn=found.tn * has_rest) for found in map(split, pairs.mass))
    return Cells(counts, squares, np.searchsorted(subsets, np.arange(state.subsets + 1)), subsets, classes, items)
