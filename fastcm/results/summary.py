"""The JSON of results, built by columns: each key holds its value for every result of a selection."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from fastcm.ragged import offsets_of
from fastcm.render.json_columns import Batches, Coded, Column, Columns, Ragged, Sparse, strict
from fastcm.results.deltas import Deltas
from fastcm.results.metric_table import MetricTable
from fastcm.results.selection import Selection

SCHEMA = 1
# A batch has at most so many slices, and so many of their classes.
_BATCH_SLICES, _BATCH_CLASSES = 1000, 10_000


def summaries(selection: Selection, deltas: Deltas | None = None, brief: bool = False) -> Columns:
    """The keys that the whole, slices, classes and operating points share. Brief ones have no classes and no matrix."""
    table, options, items = selection.table.cut(selection.items), selection.evaluation.options, selection.items
    is_undefined = np.isnan(table.value_matrix) if table.values else np.zeros((1, len(items)), bool)
    found = _identity(selection)
    found["rows"] = dict(selection.rows())
    if (thresholds := selection.thresholds()) is not None:
        found["threshold"] = thresholds
        if not selection.point and (rule := selection.evaluation.threshold_rule):
            found["threshold_rule"] = _constant(rule, items)
    found["metrics"] = _metrics(table) or _constant({}, items)
    found["undefined"] = _reasons(table.undefined_of, is_undefined, *(marked for _, marked, _ in table.reasons))
    if table.bounds:
        found["bounds"] = _ranges(table.bounds, table.bound_matrix)
    if options.ci:
        found["confidence"] = _constant(options.confidence, items)
        found["ci"] = _ranges(table.ci, table.interval_matrix) or _constant({}, items)
        lacks_interval = np.isnan(table.interval_matrix[:, 0]) if table.ci else is_undefined
        found["no_ci"] = _reasons(table.no_ci_of, is_undefined, lacks_interval)
    if deltas and deltas.values:
        found["delta"] = delta_columns(deltas, selection)
    if not brief and (gains := selection.gains()) is not None:
        found["gains"] = strict(gains)
    if points := selection.operating_points():
        found["operating_points"] = tuple(summaries(point, brief=brief) for point in points)
    if not brief and selection.has_matrix:
        found["confusion_matrix"] = matrices(selection)
    if not brief and selection.by_class:
        found["classes"] = Ragged(summaries(selection.classes()), offsets_of(selection.class_counts()))
    return found


def in_batches(slices: Selection, columns: Callable[[slice], Columns]) -> Batches:
    classes = int(slices.class_counts().max(initial=1))
    return Batches(columns, len(slices.items), max(1, min(_BATCH_SLICES, _BATCH_CLASSES // classes)))


def delta_columns(deltas: Deltas, selection: Selection) -> Column:
    deltas = deltas.only(selection.chosen).cut(selection.items)
    found: dict[str, Any] = {name: {"value": values} for name, values in _metrics(deltas).items()}
    extras = {
        "bounds": _ranges(deltas.bounds, deltas.bound_matrix),
        "ci": _ranges(deltas.ci, deltas.interval_matrix),
    }
    for key, tests in (("p_value", deltas.p_values), ("p_holm", deltas.p_holm)):
        extras[key] = {name: _where_defined(values) for name, values in tests.items()}
    for key, columns in extras.items():
        for name, column in columns.items():
            found[name][key] = column
    return found or _constant({}, selection.items)


def drift_columns(drift: MetricTable, items: np.ndarray) -> Columns:
    def short(named: Mapping[str, Any]) -> dict[str, Any]:
        return {name.removeprefix("drift."): held for name, held in named.items()}

    table = drift.cut(items)
    marks = np.isnan(table.value_matrix), *(marked for _, marked, _ in table.reasons)
    return short(_metrics(table)) | {
        "bounds": short(_ranges(table.bounds, table.bound_matrix)),
        "undefined": _reasons(lambda item: short(table.undefined_of(item)), *marks),
    }


def matrices(selection: Selection) -> Column:
    evaluation, table, items = selection.evaluation, selection.full_table, selection.items
    if selection.task.has_classes:
        return [evaluation.matrix(subset) for subset in selection.subsets.tolist()]
    cells = np.array([table.values[cell][items] for cell in ("tp", "fn", "fp", "tn")]).T.reshape(-1, 2, 2)
    reached = ~np.isnan(cells[:, 0, 0])
    cells[~reached] = 0
    sides = list(map(evaluation.sides, items)) if selection.of_classes else _constant(evaluation.sides(0), items)
    matrix: Columns = {"classes": sides, "counts": cells.astype(np.int64) if table.integers else cells}
    return matrix if reached.all() else Sparse(matrix, reached)


def _identity(selection: Selection) -> Columns:
    evaluation = selection.evaluation
    if selection.point:
        return {"rule": _constant(selection.point.name, selection.items)}
    if selection.of_classes:
        return {"class": list(map(evaluation.class_of, selection.items))}
    if selection.is_whole:
        found: Columns = {"schema": [SCHEMA], "task": [selection.task.name]}
        return found | {key: [tags] for key, tags in tagged(selection).items()}
    return {"by": list(map(evaluation.slices.by, selection.subsets.tolist()))}


def tagged(selection: Selection) -> dict[str, dict[str, str]]:
    tags = selection.evaluation.options.tag
    return {"tags": dict(tags)} if tags else {}


def _constant(value: Any, items: np.ndarray) -> Coded:
    return Coded([value], np.zeros(len(items), np.int8))


def _metrics(table: MetricTable) -> Columns:
    found: dict[str, Any] = dict(table.values)
    for name in table.integers:
        if np.isnan(counts := found[name]).any():
            found[name] = [None if count != count else int(count) for count in counts.tolist()]
        else:
            found[name] = counts.astype(np.int64)
    return found


def _ranges(names: Iterable[str], ends: np.ndarray) -> Columns:
    return dict(zip(names, map(_where_defined, ends.swapaxes(1, 2)), strict=True)) if len(ends) else {}


def _where_defined(values: np.ndarray) -> Column:
    undefined = np.isnan(values if values.ndim == 1 else values[:, 0])
    return Sparse(np.where(np.isnan(values), 0, values), ~undefined) if undefined.any() else values


def _reasons(reasons_of: Callable[[int], dict[str, str]], *marks: np.ndarray) -> Column:
    """Items that agree in every row of `marks` have the same reasons."""
    if marks[0].shape[-1] == 1:
        return [reasons_of(0)]
    packed = np.ascontiguousarray(np.packbits(np.vstack(marks), axis=0).T)
    _, firsts, codes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return Coded(list(map(reasons_of, firsts.tolist())), codes)
