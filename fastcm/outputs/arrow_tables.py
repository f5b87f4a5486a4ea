"""An outcome as Arrow tables: every number in long form, the classes, and the curves."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from fastcm.checks.gates import Check
from fastcm.errors import InputError
from fastcm.estimates.selection import Selection
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.options.needs import CURVES, refuse_unmet
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.series import Series, changes_of, series_of
from fastcm.ragged import offsets_of, positions, rectangles
from fastcm.text import as_word


class _KeyColumns:
    """The columns `by`, `slice` and `class` for the subsets of a selection, and their `rank` in it."""

    def __init__(self, part: Selection) -> None:
        self._rank, keys = np.zeros(part.model.state.subsets, np.int64), part.by()
        self._rank[part.subsets] = np.arange(len(part.subsets))
        self._by = pa.array([",".join(by) or None for by in keys], pa.string())
        self._slice = pa.array([_slice_text(list(by.values())) for by in keys], pa.string())
        self._class = pa.array(map(as_word, part.model.classes) if part.model.task.has_classes else [], pa.string())

    def of(self, part: Selection, repeats: int | np.ndarray) -> dict[str, pa.Array]:
        ranks = np.repeat(self._rank[part.subsets], repeats)
        classes = pa.nulls(len(ranks), pa.string())
        if part.of_classes:
            classes = self._class.take(np.repeat(part.model.reading.cells.classes[part.items], repeats))
        return {"by": self._by.take(ranks), "slice": self._slice.take(ranks), "class": classes, "rank": ranks}


def _slice_text(values: Sequence[object]) -> str | None:
    return None if values in ([], [None]) else ",".join(map(as_word, values))


def long_table(outcome: Outcome) -> pa.Table:
    """Each slice's rows stay together."""
    if outcome.kind in ("leaderboard", "trend"):
        return _stacked(outcome, [(own.main.name, long_table(own)) for own in outcome.each()])
    part, every = outcome.main, outcome.main.with_slices()
    keys = _KeyColumns(every)
    sides = {f"{name}.": side for name, side in part.sides().items()} if outcome.is_paired else {"": part}
    pieces = [_rows(keys, series, prefix) for prefix, side in sides.items() for series in series_of(side)]
    pieces += [_rows(keys, series, "") for series in changes_of(every)] if outcome.is_paired else []
    table = pa.concat_tables(pieces).sort_by("rank").drop_columns("rank")
    table = table.append_column("verdict", pa.nulls(len(table), pa.string()))
    table = pa.concat_tables([table, pa.Table.from_pylist(list(_check_rows(outcome.checks, every)), table.schema)])
    for key, value in part.model.options.tag:
        while key in table.column_names:
            key = f"tag_{key}"
        table = table.append_column(key, pa.repeat(value, len(table)))
    return table


def _stacked(outcome: Outcome, tables: Sequence[tuple[str, pa.Table]]) -> pa.Table:
    """Of several models or steps, put each one's name in a first column. A tag of the same name makes way."""
    if outcome.kind == "result":
        return tables[0][1]
    column, pieces = "step" if outcome.kind == "trend" else "model", []
    for name, table in tables:
        names = [f"tag_{each}" if each == column else each for each in table.column_names]
        pieces.append(table.rename_columns(names).add_column(0, column, pa.repeat(name, len(table))))
    return pa.concat_tables(pieces, promote_options="default")


def _check_rows(checks: Sequence[Check], subsets: Selection) -> Iterator[dict[str, object]]:
    """A check's rule stands as its metric, so that it takes no other row's keys."""
    by_subset = zip(subsets.by(), subsets.rows()["evaluated"].tolist(), strict=True) if checks else ()
    rows_of = {tuple(by.items()): rows for by, rows in by_subset}
    for check in checks:
        by, value = check.get("by", {}), check["value"]
        row: dict[str, object] = {"by": ",".join(by) or None, "metric": check["rule"], "verdict": check["verdict"]}
        row["value"] = None if np.isnan(value) else value
        row |= zip(("lower", "upper"), check.get("bounds", ()), strict=False)
        row |= zip(("ci_lower", "ci_upper"), check.get("ci", ()), strict=False)
        # That of a gap has the keys alone.
        if isinstance(by, dict):
            row |= {"slice": _slice_text(list(by.values())), "rows": rows_of.get(tuple(by.items()), 0)}
        yield row


def _rows(keys: _KeyColumns, series: Series, prefix: str) -> pa.Table:
    part, block, rules, is_across, _ = series
    groupings = [",".join(each) for each in part.model.slices.keys]
    count = len(groupings) if is_across else len(part.items)
    items, size = np.repeat(np.arange(count), len(block)), count * len(block)
    columns, rows = keys.of(part, size if is_across else len(block)), pa.nulls(size, pa.int64())
    if is_across:
        columns |= {"by": pa.array(groupings).take(items), "rank": np.full(size, np.iinfo(np.int64).max)}
    else:
        rows = part.rows()["evaluated"][items]
    columns["rule"] = pa.array(rules, pa.string()).take(items) if rules else pa.nulls(size, pa.string())
    metrics = pa.array([prefix + name for name in block], pa.string())
    columns["metric"] = metrics.take(np.tile(np.arange(len(block)), count))
    numbers = np.full((5, count, len(block)), np.nan)
    for at, own in enumerate(block.values()):
        numbers[0, :, at] = own.values
        numbers[1:3, :, at] = np.nan if own.bounds is None else own.bounds
        numbers[3:, :, at] = np.nan if own.ci is None else own.interval()
    for name, values in zip(("value", "lower", "upper", "ci_lower", "ci_upper"), numbers.reshape(5, -1), strict=True):
        columns[name] = _nullable(values)
    return pa.table(columns | {"rows": rows})


def _nullable(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def _by_model(outcome: Outcome) -> list[tuple[str, Selection]]:
    return [(part.name, part) for part in outcome.parts] if outcome.kind == "trend" else list(outcome.models.items())


def class_table(outcome: Outcome) -> pa.Table:
    """One row a class, and one column a metric."""
    if not outcome.main.has_classes:
        raise InputError("A table of classes needs a multiclass or multilabel result, with its metrics by class.")
    tables = []
    for name, part in _by_model(outcome):
        classes = part.classes()[0]
        own = {"class": list(map(as_word, classes.class_names())), "support": classes.sizes()}
        own |= {key: _nullable(each.values) for key, each in classes.chosen(classes.block).items()}
        tables.append((name, pa.table(own)))
    return _stacked(outcome, tables)


def curve_table(outcome: Outcome) -> pa.Table:
    """The two sides of a binary comparison are named in the column `class`."""
    curves = [(name, _curves(part)) for name, part in _by_model(outcome)]
    if outcome.kind == "comparison" and not outcome.main.model.task.has_classes:
        return pa.concat_tables(curve.set_column(2, "class", pa.repeat(side, len(curve))) for side, curve in curves)
    return _stacked(outcome, curves)


def _curves(part: Selection) -> pa.Table:
    """One row for each threshold that the bins hold, the most positive first."""
    model, every = part.model, part.with_slices()
    model.check_has_bins()
    refuse_unmet([CURVES], model.options, model.settings)
    units = every.classes()[0] if every.task.has_classes else every
    offsets = model.reading.bins.offsets
    sizes = np.diff(offsets)[units.items]
    bins = model.reading.bins.bins[:, positions(offsets[units.items], sizes)]
    starts = offsets_of(sizes)
    found = np.empty((5, starts[-1]))
    for some, block in rectangles(bins, starts):
        cumulative = CumulativeBins(block)
        held = np.arange(block.shape[-1]) < sizes[some, None]
        descending = np.array([cumulative.low, *cumulative.counts])[..., ::-1]
        found[:, positions(starts[some], sizes[some])] = descending[:, held]
    counts = Counts(*found[1:])
    columns = _KeyColumns(every).of(units, sizes) | {"threshold": model.settings.oriented(found[0])}
    columns |= zip(counts._fields, found[1:] if model.settings.weighted else found[1:].astype(np.int64), strict=True)
    columns |= {name: _nullable(compute(name, counts)) for name in ("precision", "recall", "fpr")}
    return pa.table(columns).drop_columns("rank")
