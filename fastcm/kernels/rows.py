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
        stop = min(start + _BLOCK, rows)
        true_class = truth[start:stop]
        own, top, best = out[0, start:stop], out[1, start:stop], out[2, start:stop]
        ahead, total, error = out[3, start:stop], out[4, start:stop], out[5, start:stop]
        for i in range(stop - start):
            own[i] = scores[true_class[i], start + i]
            top[i] = -np.inf
            best[i] = ahead[i] = total[i] = error[i] = 0.0
        for k in range(classes):
            column = scores[k, start:stop]
            for i in range(len(column)):
                best[i] = k if column[i] > top[i] else best[i]
                top[i] = column[i] if column[i] > top[i] else top[i]
            for i in range(len(column)):
                ahead[i] += (column[i] > own[i]) | ((column[i] == own[i]) & (k < true_class[i]))
            for i in range(len(column)):
                total[i] += column[i]
                error[i] += (np.float64(column[i]) - (k == true_class[i])) ** 2
