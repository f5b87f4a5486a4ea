"""Put rows in the order of their scores, for `--exact` and for `fastcm.metrics`."""

import numpy as np

from fastcm.kernels.exact_ranks import PREFIXES, find_partitions, index_keys, score_prefixes
from fastcm.kernels.jit import frozen

_FEW_ROWS = 256


class ScoreRanges:
    """Ranges of (unit, score). Range i runs from cut i up to cut i + 1, and the first takes all that is lower too."""

    def __init__(self, cut_scores: np.ndarray, cut_units: np.ndarray, *, one_unit: bool) -> None:
        self.scores, self.units, self.partitions = cut_scores, cut_units, 2 * len(cut_scores)
        # A score's prefix tells the lowest range that it can be in, so only the cuts that share it are searched.
        prefixes = np.full(len(cut_scores) - 1, PREFIXES - 1, np.int32)
        if one_unit:
            score_prefixes(frozen(cut_scores[1:]), prefixes)
        self._lowest = np.arange(len(cut_scores), dtype=np.int16).repeat(np.diff([-1, *prefixes, PREFIXES - 1]))
        self._step = (1 << int(np.unique_counts(prefixes).counts.max(initial=0)).bit_length()) // 2
        self._cuts = (
            np.append(cut_scores, np.full(2 * self._step, np.nan, cut_scores.dtype)),
            np.append(cut_units, np.full(2 * self._step, np.iinfo(np.int32).max)).astype(np.int32),
        )

    def partition_numbers(self, labels: np.ndarray, scores: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        """Each half of a range is a partition: 2 × range + label."""
        scores, numbers = frozen(np.asarray(scores, self.scores.dtype)), np.empty(len(labels), np.uint16)
        units = None if units is None else frozen(np.asarray(units, np.int32))
        find_partitions(frozen(labels), scores, units, self._cuts, self._lowest, self._step, numbers)
        return numbers


def stable_sort(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending order that leaves ties as they come, and the scores in it."""
    if len(scores) <= _FEW_ROWS:
        order = scores.argsort(kind="stable")
        return order, scores.take(order)
    # Sorting words that hold a score's leading bits and its index is many times faster than an indirect sort.
    order, index_bits = np.empty(len(scores), np.int64), (1 << len(scores).bit_length()) - 1
    index_keys(frozen(scores), index_bits, order)
    order.sort()
    order &= index_bits
    ranked = scores.take(order)
    if (ranked[1:] < ranked[:-1]).any():
        # Some scores differ only in the bits that were dropped. A merge sort is quick on what is nearly in order.
        moves = ranked.argsort(kind="stable")
        return order.take(moves), ranked.take(moves)
    return order, ranked
