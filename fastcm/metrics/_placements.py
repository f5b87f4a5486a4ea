"""The sums behind the unweighted ROC AUC and average precision, found without writing a curve out."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from math import fsum
from typing import NamedTuple

import numpy as np

from fastcm.engines.threads import usable_cores
from fastcm.kernels.buckets import bucket_scratch, deal, even_buckets, find_piles, place_in_bucket
from fastcm.kernels.jit import frozen
from fastcm.kernels.sorted_runs import sum_placements
from fastcm.metrics._ranks import as_floats, sorted_halves

_ROWS_TO_DEAL = 300_000
_BUCKET_ROWS = 20_000
# Dealing to more piles than this outgrows the cache.
_MOST_BUCKETS = 512
_LARGEST_COUNTED = 2**20
_SAMPLED_A_BUCKET = 32
_MOST_THREADS = 8


class Placements(NamedTuple):
    """The rows of each class and, summed over the positives, the negatives that outrank each and its precision."""

    negatives: int
    positives: int
    outranked: float
    precisions: float


def placements(positive: np.ndarray, scores: np.ndarray) -> Placements:
    scores = as_floats(scores)
    if scores.size < _ROWS_TO_DEAL:
        negatives, positives = sorted_halves(positive, scores)
        return Placements(negatives.size, positives.size, *sum_placements(negatives, positives, 0, 0))
    threads = _threads(scores.size)
    # No pool is kept between calls, since it would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        dealt, sizes = _deal(frozen(positive), frozen(scores), pool, threads)
        above = sizes[::-1].cumsum(axis=0)[::-1] - sizes
        buckets = np.column_stack([sizes.sum(axis=1).cumsum(), sizes, above])[sizes[:, 1] > 0].tolist()
        shares = pool.map(lambda thread: _place(dealt, buckets[thread::threads]), range(threads))
        sums = [pair for share in shares for pair in share]
    all_negatives, all_positives = sizes.sum(axis=0).tolist()
    return Placements(all_negatives, all_positives, fsum(pair[0] for pair in sums), fsum(pair[1] for pair in sums))


def _threads(rows: int) -> int:
    cores = usable_cores()
    # joblib sets this in its workers, so that together they do not ask for more cores than there are.
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(allowed) if allowed.isdecimal() else cores, _MOST_THREADS, rows // _ROWS_TO_DEAL))


def _deal(
    positive: np.ndarray, scores: np.ndarray, pool: ThreadPoolExecutor, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores by bucket and then by label, and the negatives and positives of each bucket."""
    count = min(scores.size // _BUCKET_ROWS, _MOST_BUCKETS)
    buckets = even_buckets(scores[:: scores.size // (count * _SAMPLED_A_BUCKET) | 1], count)
    parts, labels, piles = (
        np.array_split(rows, threads) for rows in (scores, positive, np.empty(scores.size, np.uint16))
    )
    sizes = np.zeros((threads, 2 * count), np.int64)
    list(pool.map(find_piles, parts, labels, repeat(buckets), piles, sizes))
    # Within a pile, each thread writes after the one before it.
    places = np.ascontiguousarray(sizes.T.cumsum().reshape(-1, threads).T - sizes)
    dealt = np.empty_like(scores)
    list(pool.map(deal, parts, piles, places, repeat(dealt)))
    return dealt, sizes.sum(axis=0).reshape(count, 2)


def _place(dealt: np.ndarray, buckets: list[list[int]]) -> list[tuple[float, float]]:
    """Return the two sums of each bucket, given as its end, its rows of each class, and those above it."""
    scratch = bucket_scratch(min(dealt.size, _LARGEST_COUNTED), dealt.dtype)
    sums = []
    for end, negatives, positives, false_above, true_above in buckets:
        scores, counted = dealt[end - negatives - positives : end], False
        if scores.size <= _LARGEST_COUNTED:
            counted, outranked, precisions = place_in_bucket(
                scores, float(scores.min()), float(scores.max()), negatives, false_above, true_above, scratch
            )
        if not counted:
            lower, upper = scores[:negatives], scores[negatives:]
            lower.sort()
            upper.sort()
            outranked, precisions = sum_placements(frozen(lower), frozen(upper), false_above, true_above)
        sums.append((outranked, precisions))
    return sums
