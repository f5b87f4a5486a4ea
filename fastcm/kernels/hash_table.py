"""A hash table of rows by their keys, which are well mixed. An entry is a row's number, or -1."""

import numpy as np

from fastcm.kernels.jit import helper, kernel


@helper
def _slot(table: np.ndarray, keys: np.ndarray, checks: np.ndarray, key: np.uint64, check: np.uint32) -> np.uint64:
    """Where the key is, or would go. The table's length is a power of two."""
    last = np.uint64(len(table) - 1)
    slot = key & last
    while table[slot] >= 0 and (keys[table[slot]] != key or checks[table[slot]] != check):
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def enter_keys(table: np.ndarray, keys: np.ndarray, checks: np.ndarray) -> tuple[int, int]:
    """Return the first two rows that have the same key, or -1 twice."""
    for row in range(len(keys)):
        slot = _slot(table, keys, checks, keys[row], checks[row])
        if table[slot] >= 0:
            return table[slot], row
        table[slot] = row
    return -1, -1


@kernel
def find_keys(
    table: np.ndarray, keys: np.ndarray, checks: np.ndarray, wanted: tuple[np.ndarray, np.ndarray], out: np.ndarray
) -> None:
    for row in range(len(out)):
        out[row] = table[_slot(table, keys, checks, wanted[0][row], wanted[1][row])]
