"""Turn labels into small codes, and count the pairs of two coded columns."""

import numpy as np

from fastcm.kernels.jit import kernel

# Whole numbers that span fewer values than this have distinct codes, and those seen fit in one word.
NARROW = 64
_LIMIT = 2**62


@kernel
def narrow_labels(labels: np.ndarray, codes: np.ndarray) -> tuple[bool, int, int, int]:
    """Write each label modulo `NARROW` into `codes`.

    Return whether all labels are whole numbers within ±2^62, the lowest, the highest, and a bit for each code seen.
    """
    strays, lowest, highest, seen = 0, _LIMIT, -_LIMIT, 0
    for row in range(labels.size):
        label = labels[row]
        whole = int(np.int64(label if (label > -_LIMIT) & (label < _LIMIT) else labels.dtype.type(0)))
        strays |= whole != label
        lowest = min(lowest, whole)
        highest = max(highest, whole)
        code = whole & (NARROW - 1)
        seen |= 1 << code
        codes[row] = code
    return strays == 0, lowest, highest, seen


@kernel
def cross_tabulate(first: np.ndarray, second: np.ndarray, weights: np.ndarray | None, table: np.ndarray) -> None:
    """Add each row's weight to `table[first, second]`. The codes are unsigned and within the table."""
    for row in range(first.size):
        table[first[row], second[row]] += 1 if weights is None else weights[row]
