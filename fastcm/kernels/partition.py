"""A counting sort of rows by their partition numbers."""

import numpy as np

from fastcm.kernels.jit import kernel
from fastcm.kernels.prefetch import prefetch


@kernel
def count_partitions(numbers: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(numbers)):
        sizes[np.uint32(numbers[row])] += 1


@kernel
def scatter(numbers: np.ndarray, cursors: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Copy each value to its partition's cursor, which then advances."""
    for row in range(len(numbers)):
        number = np.uint32(numbers[row])
        cursor = cursors[number]
        out[np.uint64(cursor)] = values[row]
        cursors[number] = cursor + 1


@kernel
def find_places(numbers: np.ndarray, cursors: np.ndarray, out: np.ndarray) -> None:
    """Note where `scatter` would put each row, for rows of several columns."""
    for row in range(len(numbers)):
        number = np.uint32(numbers[row])
        cursor = cursors[number]
        out[row], cursors[number] = cursor, cursor + 1


@kernel
def put(places: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    line = np.uint32(64 // out.itemsize)
    for row in range(len(places)):
        # The processor follows only a few partitions by itself.
        prefetch(out, places[row] + line)
        out[places[row]] = values[row]
