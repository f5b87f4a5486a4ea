"""Set two models side by side, row by row.

The kernels of decisions add to two arrays. `discordant` has the shape (items, 2, 4): the sums of w, and of w², over the
positives that only the baseline flags, those that only the candidate does, and the negatives likewise. `squares` has
the shape (subsets, metrics): the sum of w² × (the candidate's influence less the baseline's)².

A model's `slopes`, in the shape (items, cells, metrics), are what a row in each cell does to its subset's metrics.
"""

from typing import Any

import numpy as np

from fastcm.kernels.jit import helper, kernel

# So few bins that a byte holds a rank among them.
RANK_BLOCK = 128

# The cells are in the order TP, FP, FN, TN.
_FP, _FN = 1, 2


@helper
def _item_of(classes: np.ndarray, first: int, stop: int, side: int, wanted: Any) -> int:
    """Find a class among the items of a subset, or return -1."""
    if stop - first == side:
        return first + wanted if wanted < side else -1
    left = stop - first
    while left > 1:
        first += left // 2 * (classes[first + left // 2] <= wanted)
        left -= left // 2
    return first if left and classes[first] == wanted else -1


@helper
def _count(discordant: np.ndarray, item: int, kind: int | np.int64, w: float) -> None:
    discordant[item, 0, kind] += w
    discordant[item, 1, kind] += w * w


@kernel
def compare_classes(
    truth: np.ndarray,
    preds: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    subsets: np.ndarray,
    items: tuple[np.ndarray, np.ndarray, int],
    slopes: tuple[np.ndarray, np.ndarray],
    shift: np.ndarray,
    discordant: np.ndarray,
    squares: np.ndarray,
) -> bool:
    """For rows of one class each. Return False if a row has a class that its subset has no item for.

    `items` holds each subset's offset, each item's class, and the number of classes. A row is a true negative of nearly
    every class, so `shift` has the difference in influence of a row that is one of all, and the slopes are from there.
    """
    (offsets, classes, side), (old, new), (of_old, of_new) = items, preds, slopes
    for row in range(len(truth)):
        subset, w = subsets[row], 1.0 if weights is None else weights[row]
        first, stop = offsets[subset], offsets[subset + 1]
        own = _item_of(classes, first, stop, side, np.int64(truth[row]))
        was = _item_of(classes, first, stop, side, np.int64(old[row]))
        now = _item_of(classes, first, stop, side, np.int64(new[row]))
        # A prediction that names no class has the number `side`, and no item.
        if own < 0 or (was < 0 and old[row] != side) or (now < 0 and new[row] != side):
            return False
        if was != now and was >= 0:
            _count(discordant, was, 0 if was == own else 2, w)
        if was != now and now >= 0:
            _count(discordant, now, 1 if now == own else 3, w)
        # A right row is a true positive, and a wrong one a false positive and a false negative.
        old_wrong, new_wrong = np.int64(was != own), np.int64(now != own)
        for metric in range(squares.shape[1]):
            before = (was >= 0) * of_old[was, _FP * old_wrong, metric] + old_wrong * of_old[own, _FN, metric]
            after = (now >= 0) * of_new[now, _FP * new_wrong, metric] + new_wrong * of_new[own, _FN, metric]
            squares[subset, metric] += (w * (shift[subset, metric] + (after - before))) ** 2
    return True


@kernel
def compare_labels(
    labels: np.ndarray,
    flags: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    subsets: np.ndarray,
    slopes: tuple[np.ndarray, np.ndarray],
    discordant: np.ndarray,
    squares: np.ndarray,
) -> None:
    """For bytes in the shape (labels, rows). A label above 1 is unknown."""
    (width, rows), (old, new), (of_old, of_new) = labels.shape, flags, slopes
    moved = np.empty(squares.shape[1])
    for row in range(rows):
        subset, w = subsets[row], 1.0 if weights is None else weights[row]
        moved[:] = 0
        for label in range(width):
            if labels[label, row] > 1:
                continue
            item, negative = subset * width + label, 1 - np.int64(labels[label, row])
            was, now = np.int64(old[label, row]), np.int64(new[label, row])
            if was != now:
                _count(discordant, item, 2 * negative + now, w)
            for metric in range(len(moved)):
                moved[metric] += (
                    of_new[item, 2 - 2 * now + negative, metric] - of_old[item, 2 - 2 * was + negative, metric]
                )
        for metric in range(len(moved)):
            squares[subset, metric] += (w * moved[metric]) ** 2


@kernel
def gather_influences(
    labels: np.ndarray, bins: np.ndarray, starts: np.ndarray, ranks: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """For each label, `starts` has the first row in `table` of each block of bins, and `ranks` each bin's after that.

    The loop does nothing else, so that its cache misses overlap.
    """
    for row in range(len(labels)):
        label, at = labels[row], np.uint64(bins[row])
        place = np.uint64(starts[label, at // np.uint64(RANK_BLOCK)] + ranks[label, at])
        out[row, 0], out[row, 1] = table[place, 0], table[place, 1]


@kernel
def add_to_averages(
    labels: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
    influences: np.ndarray,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add up what the classes of each row do to the averages of the ranking metrics, from binary rows in order of unit.

    `origins` has the row that each came from, and `influences` the shape (binary rows, metric). `lines` has a
    slope and an intercept for each unit, label, metric and average, and `out` the shape (rows, metric, average).
    """
    for unit in range(len(offsets) - 1):
        for at in range(offsets[unit], offsets[unit + 1]):
            label, row = labels[at], np.uint32(origins[at])
            for metric in range(2):
                for average in range(2):
                    slope, intercept = lines[unit, label, metric, average, 0], lines[unit, label, metric, average, 1]
                    out[row, metric, average] += slope * influences[at, metric] + intercept
