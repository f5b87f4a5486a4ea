"""Labels and predictions of a multiclass task that come as a 1 among 0s."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcm.errors import InputError, listing
from fastcm.options.labels import TOKEN_LISTS, Label, canonical
from fastcm.options.layout import multiclass_classes
from fastcm.options.table import Options
from fastcm.scan.batch_columns import absent, width_of
from fastcm.scan.label_encoder import has_label
from fastcm.sources.batch import Batch, Column, ColumnRequest, any_marked


class OneHot(NamedTuple):
    """The columns of the labels or of the predictions, as they were read."""

    name: str
    columns: list[Column]
    # The rows that are not one-hot. They matter only if they are counted.
    faulty: np.ndarray

    def check(self, batch: Batch, counted: np.ndarray | None) -> None:
        faulty = self.faulty if counted is None else self.faulty & counted
        if not faulty.any():
            return
        row = int(faulty.argmax())
        values = [
            canonical(value if column.levels is None else column.levels[value])
            for column in self.columns
            for value in np.atleast_1d(column.values[row])
        ]
        if set(values) <= {0, 1}:
            advice = "If a row may have several labels or none, pass --task multilabel."
        elif any(isinstance(value, float) for value in values):
            advice = "Scores go in --score. For soft labels, pass the class of the highest."
        else:
            advice = TOKEN_LISTS
        raise InputError(
            f"{batch.place(row, self.name)} is not one-hot (one 1 among 0s): it holds {listing(values)}. {advice}"
        )


def joined(names: Sequence[str]) -> ColumnRequest:
    """The one column that stands for these once they are decoded."""
    return ColumnRequest(", ".join(names), "value")


def decoded(batch: Batch, roles: Sequence[Sequence[str]], options: Options) -> tuple[Batch, dict[str, OneHot]]:
    """Return the batch with one class a row for each role's columns, and what was one-hot, by its joined name."""
    found = {}
    for names in roles:
        columns = [batch.columns[ColumnRequest(name, "value")] for name in names]
        if (width := width_of(columns)) > 1:
            column, faulty = _classes_of(columns, multiclass_classes(options, width), options.ignore_label)
            batch = replace(batch, columns=batch.columns | {joined(names): column})
            found[joined(names).name] = OneHot(joined(names).name, columns, faulty)
    return batch, found


def _classes_of(columns: list[Column], classes: Sequence[Label], ignored: Sequence[Label]) -> tuple[Column, np.ndarray]:
    def marked(labels: Sequence[Label]) -> np.ndarray:
        return np.column_stack([has_label(column, labels) for column in columns])

    hot = marked([1])
    faulty = (hot.sum(axis=1) != 1) | ~(hot | marked([0])).all(axis=1)
    # A faulty row has a level of its own, so that --ignore-label cannot take it for a class.
    codes, levels = np.where(faulty, len(classes), hot.argmax(axis=1)), [*classes, ""]
    if padding := [label for label in ignored if label not in (0, 1)]:
        codes[marked(padding).all(axis=1)] = len(levels)
        levels.append(padding[0])
    gaps = [gap for column in columns if (gap := absent(column)) is not None]
    return Column(codes, any_marked(np.asarray(np.column_stack(gaps).any(axis=1))) if gaps else None, levels), faulty
