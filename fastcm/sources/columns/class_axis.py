"""`--class-axis`: put the classes last, a batch at a time, so that flattening leaves a vector a row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import Batch
from fastcm.sources.columns.flat_column import FlatColumn, lists_in
from fastcm.sources.columns.from_numpy import object_array


def move_classes_last(batch: Batch, columns: Mapping[str, FlatColumn], label: str, axis: int) -> bool:
    """The columns with the most axes have that axis. Return whether the labels too have a value for each class."""
    blocks = {name: _blocks(batch, name, column) for name, column in columns.items()}
    axes = {name: max((block.ndim for block in own), default=0) for name, own in blocks.items()}
    if (most := max(axes.values())) and not (-most < axis < most):
        raise InputError(f"--class-axis is {axis}, but the scores of {batch.origin} have {most} axes, the rows first.")
    for name in (name for name in columns if axes[name] == most > 0):
        moved = [np.moveaxis(block, axis, -1) if block.ndim == most else block for block in blocks[name]]
        # A mask often has one channel there.
        if all(block.shape[-1] == 1 for block in moved):
            moved, axes[name] = [block[..., 0] if block.ndim == most else block for block in moved], most - 1
        columns[name].array = moved[0] if len(moved) == 1 else object_array([block[0] for block in moved])
    return axes[label] == most > 0


def _blocks(batch: Batch, name: str, column: FlatColumn) -> list[np.ndarray]:
    """All rows as one array, or else each as its own, since images may differ in size."""
    if column.lists(False) is None:
        return []
    if isinstance(column.array, np.ndarray) and column.array.ndim > 1:
        return [column.array]
    return [_block(column.array[row : row + 1], batch.place(row, name)) for row in range(batch.rows)]


def _block(values: Any, place: str) -> np.ndarray:
    shape = [1]
    while (lists := lists_in(values, False)) is not None and len(lists.lengths) and lists.lengths.max() >= 0:
        if np.ptp(lists.lengths):
            raise InputError(f"{place}: its lists differ in length. With --class-axis, each row is a whole array.")
        values, shape = lists.elements, [*shape, int(lists.lengths[0])]
    return np.asarray(values).reshape(shape) if len(shape) > 1 else object_array([None])
