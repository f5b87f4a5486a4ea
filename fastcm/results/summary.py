"""The JSON of results, built by columns: each key holds its value for every result of a selection."""

import math
from typing import Any

from fastcm.results.deltas import Deltas
from fastcm.results.selection import Selection

SCHEMA = 1
Columns = dict[str, list[Any]]


def strict(value: Any) -> Any:
    """Copy data into what strict JSON can hold: NaN as null, and an infinity as text."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else None if value != value else str(value)
    if kind is dict:
        return {key: held if type(held) is float and held - held == 0 else strict(held) for key, held in value.items()}
    return [held if type(held) is int else strict(held) for held in value] if kind in (list, tuple) else value


def records(columns: Columns) -> list[dict[str, Any]]:
    found = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    for record in found:
        if not record.get("confusion_matrix", True):
            del record["confusion_matrix"]
    return found


def summaries(selection: Selection, deltas: Deltas | None = None, brief: bool = False) -> Columns:
    """The keys that the whole, slices, classes and operating points share. Brief ones have no classes and no matrix."""
    table, options, items = selection.table, selection.evaluation.options, selection.items.tolist()
    found = _identity(selection)
    found["rows"] = records({name: counts.tolist() for name, counts in selection.rows().items()})
    if (thresholds := selection.thresholds()) is not None:
        found["threshold"] = strict(thresholds.tolist())
    found["metrics"] = [strict(table.metrics_of(item)) for item in items]
    found["undefined"] = [table.undefined_of(item) for item in items]
    if table.bounds:
        found["bounds"] = [table.bounds_of(item) for item in items]
    if options.ci:
        found["confidence"] = [options.confidence] * len(items)
        found["ci"] = [table.ci_of(item) for item in items]
        found["no_ci"] = [table.no_ci_of(item) for item in items]
    if deltas and deltas.values:
        found["delta"] = [strict(deltas.of(item)) for item in items]
    if points := [records(summaries(point, brief=brief)) for point in selection.operating_points()]:
        found["operating_points"] = [list(of_one) for of_one in zip(*points, strict=True)]
    if not brief:
        found["confusion_matrix"] = selection.matrices()
    if not brief and selection.task.has_classes:
        found["classes"] = [records(summaries(subset.classes())) for subset in selection.each()]
    return found


def _identity(selection: Selection) -> Columns:
    evaluation = selection.evaluation
    if selection.point:
        return {"rule": [selection.point.name] * len(selection.items)}
    if selection.of_classes:
        return {"class": [evaluation.class_of(item) for item in selection.items.tolist()]}
    if selection.is_whole:
        return {"schema": [SCHEMA], "task": [selection.task.name]}
    return {"by": [evaluation.slices.by(subset) for subset in selection.subsets.tolist()]}
