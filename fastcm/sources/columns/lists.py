"""A column of lists, in one form whether Arrow, NumPy or Python held them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fastcm.sources.batch import BadValue, Column, RawArray, Role, null_column, ragged

# The length of a null list.
NULL = -1


class Lists(NamedTuple):
    lengths: np.ndarray
    # Those of all lists, end to end.
    elements: RawArray

    def rows(self) -> np.ndarray:
        """The row of each element."""
        return np.repeat(np.arange(len(self.lengths)), np.maximum(self.lengths, 0))

    @contextmanager
    def faults_by_row(self) -> Iterator[None]:
        """Report a bad element at the row of its list."""
        try:
            yield
        except BadValue as bad:
            raise BadValue(bad.fault, None if bad.row is None else int(self.rows()[bad.row])) from None

    def vectors(self, decode: Callable[[RawArray, Role], Column], role: Role) -> Column:
        width, missing = int(self.lengths[0]), None
        if (self.lengths != width).any():
            missing = self.lengths == NULL
            width = one_width(self.lengths, missing)
        if width == NULL:
            return null_column(len(self.lengths), role)
        with self.faults_by_row():
            flat = decode(self.elements, role)
        if flat.values.ndim > 1:
            raise BadValue("it holds lists of lists. Give one value or one vector a row, or for tokens, --flatten.")
        shape = len(self.lengths) if missing is None else np.count_nonzero(~missing), width
        holes = None if flat.missing is None else flat.missing.reshape(shape)
        column = Column(flat.values.reshape(shape), holes, flat.levels)
        return column if missing is None else column.taken(np.cumsum(~missing) - 1, missing)


def one_width(lengths: np.ndarray, missing: np.ndarray | None) -> int:
    width = int(lengths[0 if missing is None else missing.argmin()])
    odd = lengths != width if missing is None else (lengths != width) & ~missing
    if odd.any():
        raise ragged(int(lengths[odd.argmax()]), width, int(odd.argmax()))
    return width
