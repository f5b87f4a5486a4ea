"""Where checked rows came from. It is worked out only for the few that a statistic picks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.options.labels import Label, canonical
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
        return list(self.batch.row_numbers(self._in_batch(picked)).tolist())

    def labels(self, picked: np.ndarray) -> list[Label | None]:
        column = self.batch.columns[self.label]
        values = column.values[self._in_batch(picked)].ravel().tolist()
        label_of = {value: canonical(column.levels[value] if column.levels else value) for value in set(values)}
        return [label_of[value] for value in values]

    def kept(self, picked: np.ndarray) -> list[dict[str, Any]]:
        rows = self._in_batch(picked)
        columns = {column.name: _values(self.batch.columns[column], rows) for column in self.keep}
        return [{name: values[at] for name, values in columns.items()} for at in range(len(rows))]

    def _in_batch(self, picked: np.ndarray) -> np.ndarray:
        return picked + self.start if self.counted is None else np.flatnonzero(self.counted)[picked + self.start]


def _values(column: Column, rows: np.ndarray) -> list[Any]:
    """As JSON values."""
    from fastcm.sources.columns.kept import as_json

    column = column.taken(rows)
    values: Any = column.values if column.missing is None else np.ma.masked_array(column.values, column.missing)
    if (levels := column.levels) is not None:
        values = [None if code is None else levels[code] for code in values.ravel().tolist()]
    return [as_json(value, column.untyped) for value in values]
