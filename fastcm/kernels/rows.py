"""Kernels over whole rows: sorting them into groups, and measuring a row's scores for all classes."""

from typing import Any

import numpy as np

from fastcm.kernels.jit import kernel, summing_kernel

_BLOCK = 512


@kernel
def count_groups(groups: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(groups)):
        counts[np.uint32(groups[row])] += 1


@kernel
def scatter(groups: np.ndarray, cursors: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Copy each value to its group's cursor, which then advances."""
    for row in range(len(groups)):
        group = np.uint32(groups[row])
        cursor = cursors[group]
        out[np.uint64(cursor)] = values[row]
        cursors[group] = cursor + 1


@summing_kernel
def add_moments(values: np.ndarray, weights: Any, offsets: np.ndarray, out: np.ndarray) -> None:
    """Add each group's sums of w·x, w²·x and w²·x² to its row of `out`."""
    for group in range(len(offsets) - 1):
        for start in range(offsets[group], offsets[group + 1], _BLOCK):
            plain = heavy = squared = 0.0
            for row in range(np.uint64(start), np.uint64(min(start + _BLOCK, offsets[group + 1]))):
                w = 1.0 if weights is None else weights[row]
                plain += w * values[row]
                heavy += w * w * values[row]
                squared += (w * values[row]) ** 2
            out[group, 0] += plain
            out[group, 1] += heavy
            out[group, 2] += squared


@kernel
def measure_rows(truth: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """Measure rows whose scores lie class by class, in the shape (classes, rows).

    The rows of `out` become: the true class's score, the highest score, the class that has it, the classes ranked
    before the true one, the sum of the scores, and the squared error. The first class wins a tie.
    """
    classes, rows = scores.shape
    for start in range(0, rows, _BLOCK):
        first, count = np.uint64(start), np.uint64(_BLOCK if rows - start > _BLOCK else rows - start)
        for i in range(first, first + count):
            out[0, i] = scores[np.uint32(truth[i]), i]
            out[1, i], out[2, i], out[3, i], out[4, i], out[5, i] = -np.inf, 0.0, 0.0, 0.0, 0.0
        for k in range(classes):
            # Every value is loaded before a choice is made, since a loop with a conditional load does not vectorise.
            for i in range(count):
                score, top, best = np.float64(scores[k, first + i]), out[1, first + i], out[2, first + i]
                out[2, first + i] = best + (k - best if score > top else 0.0)
                out[1, first + i] = score if score > top else top
            for i in range(count):
                score, own, true_class = np.float64(scores[k, first + i]), out[0, first + i], truth[first + i]
                error = score - (1.0 if true_class == k else 0.0)
                out[3, first + i] += 1.0 if (score > own) | ((score == own) & (true_class > k)) else 0.0
                out[4, first + i] += score
                out[5, first + i] += error * error
