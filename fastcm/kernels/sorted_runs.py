"""Exact ranking: split the scores by label, let NumPy sort each half, and walk the two sorted halves together.

The halves ascend and hold no NaN. A run is the rows that share a score.
"""

import numpy as np

from fastcm.kernels.jit import kernel


@kernel
def split_by_label(values: np.ndarray, positive: np.ndarray, halves: np.ndarray) -> int:
    """Fill `halves` with the negative rows' values, in order, then the positive rows', in reverse.

    Return the number of negatives.
    """
    front, back = np.uint64(0), np.uint64(values.size - 1)
    for row in range(values.size):
        # Writing to both ends spares a branch that no processor could predict. The spare copy is overwritten.
        halves[front] = halves[back] = values[row]
        step = np.uint64(positive[row])
        front += np.uint64(1) - step
        back -= step
    return int(np.int64(front))


@kernel
def merge_runs(
    negatives: np.ndarray,
    positives: np.ndarray,
    scores: np.ndarray,
    negative_mass: np.ndarray,
    positive_mass: np.ndarray,
) -> int:
    """Write the distinct scores, ascending, with the negative and positive mass of each. Return how many there are.

    The three outputs need room for every row.
    """
    n = p = runs = 0
    while n < negatives.size or p < positives.size:
        negative_first = p == positives.size or (n < negatives.size and negatives[n] < positives[p])
        score = negatives[n] if negative_first else positives[p]
        of_negatives = of_positives = 0.0
        while n < negatives.size and negatives[n] == score:
            of_negatives += 1
            n += 1
        while p < positives.size and positives[p] == score:
            of_positives += 1
            p += 1
        scores[runs], negative_mass[runs], positive_mass[runs] = score, of_negatives, of_positives
        runs += 1
    return runs


@kernel
def sum_placements(
    negatives: np.ndarray, positives: np.ndarray, negatives_above: int, positives_above: int
) -> tuple[float, float]:
    """Sum over unweighted positives, without writing the runs out: the negatives that outrank each, and its precision.

    A tied negative outranks by half. The halves may be a stretch of whole runs, with the given rows above it.
    """
    one, all_negatives, all_positives = np.uint64(1), np.uint64(negatives.size), np.uint64(positives.size)
    n = p = np.uint64(0)
    outranked_twice = 0
    precisions = lost = 0.0
    while p < all_positives:
        score, first = positives[p], p
        while n < all_negatives and negatives[n] < score:
            n += one
        false = negatives_above + np.int64(all_negatives - n)
        true = positives_above + np.int64(all_positives - p)
        while n < all_negatives and negatives[n] == score:
            n += one
        p += one
        while p < all_positives and positives[p] == score:
            p += one
        run = np.int64(p - first)
        outranked_twice += int(run * (false + negatives_above + np.int64(all_negatives - n)))
        # Kahan's sum: millions of like terms would otherwise drift past 1e-12.
        term = float(run * (true / (true + false))) - lost
        total = precisions + term
        lost, precisions = (total - precisions) - term, total
    return outranked_twice / 2, precisions
