"""Rows that are ready to count, and a buffer that gathers them into larger runs."""

from typing import Any, NamedTuple

import numpy as np

# In a multilabel task: the row has no value for this label.
UNKNOWN = 2


class Rows(NamedTuple):
    """The rows are the last axis of each array. With several classes or labels, those are the first."""

    # 1 for a positive row (bytes), or the class's number where pairs are counted.
    truth: np.ndarray
    # float32 or float64.
    scores: Any
    pred: Any
    # float64, above 0.
    weights: Any
    # The slice of each row, within one `--by`; None for the whole.
    groups: Any = None


class RowBuffer:
    def __init__(self, like: Rows, capacity: int) -> None:
        self.size = 0
        self._allocate(like, capacity)

    def _allocate(self, like: Rows, capacity: int) -> None:
        self.capacity = capacity
        self.arrays = [None if part is None else np.empty((*part.shape[:-1], capacity), part.dtype) for part in like]

    def append(self, rows: Rows) -> None:
        """Copy rows in. They must fit."""
        place = slice(self.size, self.size + rows.truth.shape[-1])
        for array, part in zip(self.arrays, rows):  # noqa: B905 (strict costs as much as a small copy)
            if array is not None:
                array[..., place] = part
        self.size = place.stop

    def make_room(self, rows: int) -> None:
        if self.size + rows > self.capacity:
            capacity, held = 2 * (self.size + rows), self.drain()
            self._allocate(held, capacity)
            self.append(held)

    def drain(self) -> Rows:
        """Return the rows, which stay valid until the next `append`."""
        size, self.size = self.size, 0
        return cut(Rows(*self.arrays), slice(size))  # type: ignore[arg-type]


def cut(rows: Rows, which: slice) -> Rows:
    return Rows._make(None if part is None else part[..., which] for part in rows)
