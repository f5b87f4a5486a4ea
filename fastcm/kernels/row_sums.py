"""Kernels over whole rows: numbering and summing them by slice, and measuring all of a row's scores."""

import numpy as np

from fastcm.kernels.jit import kernel

_BLOCK = 512


@kernel
def renumber(codes: np.ndarray, first: int, table: np.ndarray, out: np.ndarray) -> bool:
    """Look up each code, less `first`. Where the table has -1, mark that with -2 and return True."""
    signs = np.int32(0)
    for row in range(len(codes)):
        out[row] = number = table[np.uint64(codes[row] - first)]
        signs = np.int32(signs | number)
    for row in range(len(codes) if signs < 0 else 0):
        if out[row] < 0:
            table[np.uint64(codes[row] - first)] = -2
    return bool(signs < 0)


@kernel
def add_by_slice(values: np.ndarray, slices: np.ndarray, sums: np.ndarray) -> None:
    """Add each value to its slice's sum, and what that rounds away to the second column."""
    for row in range(len(slices)):
        own = np.uint32(slices[row])
        before = sums[own, 0]
        sums[own, 0] = after = before + values[row]
        sums[own, 1] += values[row] - (after - before) if after < np.inf else 0.0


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
