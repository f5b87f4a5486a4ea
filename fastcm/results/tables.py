"""Results as Arrow tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastcm.errors import InputError
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.ragged import offsets_of, positions, rectangles
from fastcm.results import disparities
from fastcm.results.metric_table import MetricTable
from fastcm.results.paired import baseline_items
from fastcm.results.selection import Selection


class KeyColumns:
    """The columns `by`, `slice` and `class` for the subsets of a selection, and their `rank` in it."""

    def __init__(self, selection: Selection) -> None:
        evaluation = selection.evaluation
        self._rank = np.zeros(evaluation.state.subsets, np.int64)
        self._rank[selection.subsets] = np.arange(len(selection.subsets))
        keys = [evaluation.slices.by(subset) for subset in selection.subsets.tolist()]
        self._by = pa.array([",".join(by) or None for by in keys], pa.string())
        self._slice = pa.array([_slice_text(list(by.values())) for by in keys], pa.string())
        self._class = pa.array(map(_text, evaluation.classes) if evaluation.task.has_classes else [], pa.string())

    def of(self, selection: Selection, repeats: int | np.ndarray) -> dict[str, Any]:
        ranks = np.repeat(self._rank[selection.subsets], repeats)
        classes = pa.nulls(len(ranks), pa.string())
        if selection.of_classes:
            classes = self._class.take(np.repeat(selection.evaluation.cells.classes[selection.items], repeats))
        return {"by": self._by.take(ranks), "slice": self._slice.take(ranks), "class": classes, "rank": ranks}


def _with_slices(result: Selection) -> Selection:
    return Selection.of(result.evaluation, [0, *result.evaluation.slices.order]) if result.is_whole else result


def _text(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _slice_text(values: list[Any]) -> str | None:
    return None if values in ([], [None]) else ",".join(map(_text, values))


def metric_table(
    results: dict[str, Selection],
    deltas: MetricTable | None,
    class_deltas: MetricTable | None = None,
    drift: MetricTable | None = None,
    checks: Sequence[dict[str, Any]] = (),
) -> pa.Table:
    """`results` has each model's result under the prefix of its metrics. Each slice's rows stay together."""
    selections = {prefix: _with_slices(result) for prefix, result in results.items()}
    first, *others = selections.values()
    keys = KeyColumns(first)
    deltas, class_deltas = (each and each.only(first.chosen) for each in (deltas, class_deltas))
    pieces = [piece for prefix, selection in selections.items() for piece in _pieces(keys, selection, prefix)]
    if deltas is not None:
        pieces.insert(len(pieces) if others else 1, _rows(keys, [first, *others][-1], deltas, "delta."))
    if class_deltas is not None:
        classes = others[-1].classes()
        shared = baseline_items(first.evaluation, classes.evaluation)[classes.items] >= 0
        pieces.append(_rows(keys, classes.cut(shared), class_deltas, "delta."))
    if drift is not None:
        pieces.append(_rows(keys, first, drift, ""))
    table = pa.concat_tables(pieces).sort_by("rank").drop_columns("rank")
    table = table.append_column("verdict", pa.nulls(len(table), pa.string()))
    last = [row for prefix, result in results.items() for row in _disparity_rows(result, prefix)]
    last += _check_rows(checks, first) if checks else ()
    table = pa.concat_tables([table, pa.Table.from_pylist(last, table.schema)]) if last else table
    for key, value in first.evaluation.options.tag:
        while key in table.column_names:
            key = f"tag_{key}"
        table = table.append_column(key, pa.repeat(value, len(table)))
    return table


def stacked(column: str, tables: Iterable[tuple[str, pa.Table]]) -> pa.Table:
    """Put each table's name in a first column. A tag of the same name makes way."""
    pieces = []
    for name, table in tables:
        names = [f"tag_{each}" if each == column else each for each in table.column_names]
        pieces.append(table.rename_columns(names).add_column(0, column, pa.repeat(name, len(table))))
    return pa.concat_tables(pieces, promote_options="default")


def _disparity_rows(result: Selection, prefix: str) -> Iterator[dict[str, Any]]:
    """Those that `--metrics` names. They belong to a `--by`, and to none of its slices."""
    named = tuple(name for name in result.chosen or () if "." in name)
    for entry in disparities.listed(result.evaluation, named) if named and result.is_whole else ():
        for kind, name in (each.split(".") for each in named):
            value = entry[kind][name]
            yield {
                "by": ",".join(entry["by"]),
                "metric": f"{prefix}{kind}.{name}",
                "value": None if np.isnan(value) else value,
            }


def _check_rows(checks: Sequence[dict[str, Any]], subsets: Selection) -> Iterator[dict[str, Any]]:
    """A check's rule stands as its metric, so that it takes no other row's keys."""
    by_subset = zip(subsets.subsets.tolist(), subsets.rows()["evaluated"].tolist(), strict=True)
    rows_of = {tuple(subsets.evaluation.slices.by(subset).items()): rows for subset, rows in by_subset}
    for check in checks:
        by, value = check.get("by", {}), check["value"]
        row = {"by": ",".join(by) or None, "metric": check["rule"], "verdict": check["verdict"]}
        row["value"] = None if np.isnan(value) else value
        row |= zip(("lower", "upper"), check.get("bounds", ()), strict=False)
        row |= zip(("ci_lower", "ci_upper"), check.get("ci", ()), strict=False)
        # That of a gap has the keys alone.
        if isinstance(by, dict):
            row |= {"slice": _slice_text(list(by.values())), "rows": rows_of.get(tuple(by.items()), 0)}
        yield row


def _pieces(keys: KeyColumns, selection: Selection, prefix: str) -> Iterator[pa.Table]:
    if selection.point:
        yield _rows(keys, selection, MetricTable({"threshold": selection.evaluation.point(selection.point)[1]}), prefix)
    yield _rows(keys, selection, selection.table, prefix)
    for within in [selection.classes()] if selection.task.has_classes else selection.operating_points():
        yield from _pieces(keys, within, prefix)


def _rows(keys: KeyColumns, selection: Selection, table: MetricTable, prefix: str) -> pa.Table:
    table, count, rule = table.cut(selection.items), len(selection.items), selection.point and selection.point.name
    names = list(table.values)
    columns = keys.of(selection, len(names))
    columns["rule"] = pa.repeat(pa.scalar(rule, pa.string()), count * len(names))
    columns["metric"] = pa.array([prefix + name for name in names], pa.string()).take(
        np.tile(np.arange(len(names)), count)
    )
    columns["value"] = _nullable(table.value_matrix.T.ravel())
    for start, held, matrix in (("", table.bounds, table.bound_matrix), ("ci_", table.ci, table.interval_matrix)):
        ends = np.full((2, count, len(names)), np.nan)
        for name, pair in zip(held, matrix, strict=True):
            ends[..., names.index(name)] = pair
        columns |= {f"{start}lower": _nullable(ends[0].ravel()), f"{start}upper": _nullable(ends[1].ravel())}
    return pa.table(columns | {"rows": np.repeat(selection.rows()["evaluated"], len(names))})


def _nullable(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def curve_table(result: Selection) -> pa.Table:
    """One row for each threshold that the bins hold, the most positive first."""
    state, selection = result.evaluation.state, _with_slices(result)
    units = selection.classes() if selection.task.has_classes else selection
    result.evaluation.check_has_bins()
    if state.histograms is None:
        if state.settings.is_wide:
            raise InputError(f"With {state.settings.width:,} classes nothing is kept by class, so there are no curves.")
        raise InputError("A curve needs scores, and there are only predictions. Evaluate with --score.")
    if state.settings.no_label:
        raise InputError("A curve needs labels, and a run with --no-label has none.")
    offsets = state.histograms.offsets
    sizes = np.diff(offsets)[units.items]
    bins = state.histograms.bins[:, positions(offsets[units.items], sizes)]
    starts = offsets_of(sizes)
    found = np.empty((5, starts[-1]))
    for some, block in rectangles(bins, starts):
        cumulative = CumulativeBins(block)
        held = np.arange(block.shape[-1]) < sizes[some, None]
        descending = np.array([cumulative.low, *cumulative.counts])[..., ::-1]
        found[:, positions(starts[some], sizes[some])] = descending[:, held]
    counts = Counts(*found[1:])
    columns = KeyColumns(selection).of(units, sizes) | {"threshold": state.settings.oriented(found[0])}
    columns |= {
        name: cell if state.settings.weighted else cell.astype(np.int64) for name, cell in counts._asdict().items()
    }
    columns |= {name: _nullable(compute(name, counts)) for name in ("precision", "recall", "fpr")}
    return pa.table(columns).drop_columns("rank")
