"""Number the distinct values of a column, across batches."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from fastcm.sources.batch import Column

# Whole numbers within a span this wide are looked up in a table, with no sort.
_TABLE = 2**22


class Coder:
    """Numbers names in the order that they appear. Only names that some row has get a number."""

    def __init__(self, known: Iterable[Hashable] = ()) -> None:
        self.numbers: dict[Any, int] = {name: number for number, name in enumerate(known)}
        self._levels: Sequence[Any] = ()
        self._table = np.empty(0, np.int32)

    def number(self, name: Hashable) -> int:
        return self.numbers.setdefault(name, len(self.numbers))

    def code(self, column: Column, name_of: Callable[[Any], Hashable]) -> np.ndarray:
        """Return the number of each row's name. The column has no nulls."""
        codes, levels = (column.values, column.levels) if column.levels is not None else self._factor(column.values)
        if levels is not self._levels:
            self._levels, self._table = levels, np.full(len(levels), -1, np.int32)
        numbers = self._table.take(codes)
        if numbers.size and numbers.min() < 0:
            used = np.zeros(len(self._table), bool)
            used[codes] = True
            fresh = np.flatnonzero(used & (self._table < 0))
            self._table[fresh] = [self.number(name_of(levels[code])) for code in fresh.tolist()]
            numbers = self._table.take(codes)
        return numbers

    def since(self, count: int) -> list[Any]:
        """The names that came after the first `count`."""
        return list(islice(reversed(self.numbers), len(self.numbers) - count))[::-1]

    def truncate(self, count: int) -> None:
        """Forget all but the first names."""
        for name in self.since(count):
            del self.numbers[name]
        self.reinterpret()

    def reinterpret(self) -> None:
        """Note that the values of the next column may stand for other names than they did."""
        self._levels = ()

    def _factor(self, values: np.ndarray) -> tuple[np.ndarray, Sequence[Any]]:
        if values.dtype.kind == "b":
            return values.astype(np.uint8), (False, True)
        if values.dtype.kind in "iuf" and values.size:
            low, high = values.min().item(), values.max().item()
            if max(-low, high) < 2**53 and high - low < _TABLE:
                whole = values.astype(np.int64, copy=False)
                if values.dtype.kind != "f" or np.array_equal(whole, values):
                    levels = self._span(int(low), int(high))
                    return whole - levels.start if levels.start else whole, levels
        distinct, codes = np.unique(values, return_inverse=True)
        return codes.reshape(values.shape), list(distinct) if values.dtype.kind in "mM" else distinct.tolist()

    def _span(self, low: int, high: int) -> range:
        if isinstance(self._levels, range) and low in self._levels and high in self._levels:
            return self._levels
        margin = high - low + 16
        return range(0 if 0 <= low < margin else low - margin, high + margin)
