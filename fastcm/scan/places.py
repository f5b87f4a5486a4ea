"""Where checked rows came from. It is worked out only for the few that a statistic picks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.options.labels import canonical
from fastcm.sources.batch import Batch, Column, ColumnRequest


class BatchPlaces(NamedTuple):
    batch: Batch
    # The batch's rows that were counted; None for all.
    counted: np.ndarray | None
    label: ColumnRequest
    keep: Sequence[ColumnRequest]
    # The counted rows that come before these.
    start: int = 0

    @property
    def origin(self) -> str:
        return self.batch.origin

    @property
    def first_row(self) -> int:
        return self.batch.offset + 1

    def after(self, rows: int) -> "BatchPlaces":
        return self._replace(start=self.start + rows)

    def rows(self, picked: np.ndarray) -> list[int]:
        return list((self._in_batch(picked) + self.first_row).tolist())

    def labels(self, picked: np.ndarray) -> list[Any]:
        column = self.batch.columns[self.label]
        return [canonical(label) for label in _values(column, self._in_batch(picked), flat=True)]

    def kept(self, picked: np.ndarray) -> list[dict[str, Any]]:
        rows = self._in_batch(picked)
        columns = {column.name: _values(self.batch.columns[column], rows) for column in self.keep}
        return [{name: values[at] for name, values in columns.items()} for at in range(len(rows))]

    def _in_batch(self, picked: np.ndarray) -> np.ndarray:
        return picked + self.start if self.counted is None else np.flatnonzero(self.counted)[picked + self.start]


def _values(column: Column, rows: np.ndarray, flat: bool = False) -> list[Any]:
    """As JSON values, a vector as a list."""
    column = column.taken(rows)
    values = column.values
    present = np.ones(values.shape, bool) if column.missing is None else ~column.missing
    found = np.full(values.shape, None)
    if column.levels is not None:
        found[present] = [_plain(column.levels[code]) for code in values[present].tolist()]
    elif values.dtype.kind == "M":
        found[present] = np.datetime_as_string(values[present], "auto").tolist()
    else:
        found[present] = values[present].tolist()
    return list((found.ravel() if flat else found).tolist())


def _plain(level: Any) -> Any:
    return level if isinstance(level, str | int | float) else str(level)
