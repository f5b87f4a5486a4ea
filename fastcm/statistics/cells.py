"""The four cells of every binary problem in a state: each subset's, or each class's in each subset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcm.formulas.counts import Counts
from fastcm.options.labels import Label
from fastcm.options.settings import Settings
from fastcm.tasks import Task


class SparseConfusion(NamedTuple):
    # One column a pair, sorted: subset, true class, predicted class.
    pairs: np.ndarray
    # The sums of w and of w².
    mass: np.ndarray


@dataclass(frozen=True)
class Cells:
    """The items of subset g lie between `offsets[g]` and `offsets[g + 1]`. With scores they are the state's units."""

    counts: Counts
    squares: Counts
    offsets: np.ndarray
    # The subset and the class of each item.
    subsets: np.ndarray
    classes: np.ndarray
    # For a multiclass task: the items of each pair's true and predicted class; -1 for a prediction that names none.
    pair_items: np.ndarray | None = None

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum over each subset's items."""
        sums, filled = np.zeros(len(self.offsets) - 1), self.offsets[1:] > self.offsets[:-1]
        if filled.any():
            sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return sums

    def keys(self, classes: int) -> np.ndarray:
        """Ascending numbers that name each item alike in all models of one scan."""
        return self.subsets * max(classes, 1) + self.classes

    def effective_rows(self, *names: str) -> np.ndarray:
        """Kish's number for some of the cells together: the rows, if all weigh the same."""
        mass, mass2 = (np.sum([getattr(sums, name) for name in names], axis=0) for sums in (self.counts, self.squares))
        return np.divide(mass, mass2, out=np.zeros(len(mass)), where=mass2 > 0) * mass


def cells_of(
    settings: Settings,
    task: Task,
    labels: Sequence[Label],
    count: int,
    pairs: SparseConfusion | None,
    part: Mapping[str, np.ndarray] | None,
) -> Cells:
    """Of `count` subsets, from the pairs of classes or else from the part `cells`. Too many classes have neither."""
    width = settings.width
    if pairs is not None and task.exclusive_classes:
        return _against_the_rest(pairs, len(labels), count, bool(settings.classes))
    if pairs is not None:
        subset, truth, pred = pairs.pairs
        negative = np.array([label != settings.positive for label in labels], np.int64)
        # A prediction that names no class is wrong.
        cleared = np.where(pred < len(labels), negative.take(pred, mode="clip"), 1 - negative[truth])
        places = (2 * cleared + negative[truth]) * count + subset
        sums = np.array([np.bincount(places, mass, 4 * count) for mass in pairs.mass]).reshape(2, 4, -1)
    elif part is not None:
        sums = part["sums"].reshape(-1, 2, 4).transpose(1, 2, 0)
    else:
        sums, width = np.empty((2, 4, 0)), 0
    subsets, classes = np.divmod(np.arange(count * width), max(width, 1))
    counts, squares = np.ascontiguousarray(sums, np.float64)
    return Cells(Counts(*counts), Counts(*squares), np.arange(count + 1) * width, subsets, classes)


def _against_the_rest(pairs: SparseConfusion, side: int, count: int, are_declared: bool) -> Cells:
    """A subset has every declared class, or else only those that its rows have."""
    subset, keys = pairs.pairs[0], pairs.pairs[0] * side + pairs.pairs[1:]
    units = np.arange(count * side) if are_declared else np.unique(keys)
    truth, pred = items = np.searchsorted(units, keys)
    subsets, classes = np.divmod(units, side)
    pred[pairs.pairs[2] == side] = -1
    right = truth == pred

    def split(mass: np.ndarray) -> Counts:
        tp, fp, fn = (
            np.bincount(item[which], mass[which], len(units)).astype(np.float64)
            for item, which in ((truth, right), (pred, ~right & (pred >= 0)), (truth, ~right))
        )
        return Counts(tp, fp, fn, np.maximum(np.bincount(subset, mass, count)[subsets] - tp - fp - fn, 0))

    # What is left of the total can be a rounding error where it should be nothing.
    has_rest = split(np.ones(len(subset))).tn > 0
    counts, squares = (found._replace(tn=found.tn * has_rest) for found in map(split, pairs.mass))
    return Cells(counts, squares, np.searchsorted(subsets, np.arange(count + 1)), subsets, classes, items)
