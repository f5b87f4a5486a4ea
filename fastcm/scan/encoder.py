"""Give each row the number of its value, with one look-up in a table."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.row_sums import renumber
from fastcm.sources.batch import Column

# Whole numbers within a span this wide are looked up in a table, with no sort.
_TABLE = 2**22


class Numbering(dict[Any, int]):
    """Numbers names in the order that they come."""

    def __init__(self, known: Iterable[Hashable] = ()) -> None:
        super().__init__((name, number) for number, name in enumerate(known))

    def number(self, name: Hashable) -> int:
        return self.setdefault(name, len(self))

    def truncate(self, count: int) -> None:
        while len(self) > count:
            self.popitem()


class Encoder:
    """Remembers the number of each value of a column, across batches. It asks only for values that some row has."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._levels: Sequence[Any] = ()
        self._table = np.empty(0, np.int32)
        # Each row group brings a dictionary of its own, mostly of the same texts.
        self._texts: dict[str, int] = {}

    def encode(self, column: Column, number_of: Callable[[Any], int]) -> np.ndarray:
        """The column has no nulls."""
        codes, levels, first = (
            self._factor(column.values) if column.levels is None else (column.values, column.levels, 0)
        )
        if levels is not self._levels:
            known = map(self._texts.get, levels, repeat(-1)) if self._texts and column.levels else None
            self._table = np.full(len(levels), -1, np.int32) if known is None else np.fromiter(known, np.int32)
            self._levels = levels
        numbers, codes = np.empty(codes.shape, np.int32), frozen(codes.reshape(-1))
        if renumber(codes, first, self._table, numbers.reshape(-1)):
            fresh = np.flatnonzero(self._table < -1).tolist()
            self._table[fresh] = -1
            self._table[fresh] = found = [number_of(levels[code]) for code in fresh]
            self._texts |= {
                levels[code]: at for code, at in zip(fresh, found, strict=True) if type(levels[code]) is str
            }
            renumber(codes, first, self._table, numbers.reshape(-1))
        return numbers

    def _factor(self, values: np.ndarray) -> tuple[np.ndarray, Sequence[Any], int]:
        """Return codes, their levels, and the code of the first level."""
        if values.dtype.kind == "b":
            return values.astype(np.uint8), (False, True), 0
        if values.dtype.kind in "iuf" and values.size:
            low, high = values.min().item(), values.max().item()
            if max(-low, high) < 2**53 and high - low < _TABLE:
                whole = values if values.dtype.char in "Bbil" and values.dtype.isnative else values.astype(np.int64)
                if values.dtype.kind != "f" or np.array_equal(whole, values):
                    levels = self._span(int(low), int(high))
                    return whole, levels, levels.start
        distinct, codes = np.unique(values, return_inverse=True)
        return codes.reshape(values.shape), list(distinct) if values.dtype.kind in "mM" else distinct.tolist(), 0

    def _span(self, low: int, high: int) -> range:
        if isinstance(self._levels, range) and low in self._levels and high in self._levels:
            return self._levels
        margin = high - low + 16
        return range(0 if 0 <= low < margin else low - margin, high + margin)
