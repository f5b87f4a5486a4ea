"""Results as Arrow tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastcm.errors import InputError
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.options.points import PointRule
from fastcm.ragged import positions, rectangles
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable


class Captions:
    """The columns `by`, `slice` and `class` for some subsets, in the order given."""

    def __init__(self, evaluation: Evaluation, subsets: Sequence[int], item: int | None = None) -> None:
        self.evaluation, self.subsets = evaluation, np.array(subsets)
        offsets = evaluation.cells.offsets
        sizes = np.diff(offsets)[self.subsets]
        self.items = (
            np.arange(offsets[-1])[positions(offsets[self.subsets], sizes)] if item is None else np.array([item])
        )
        self.rank = np.zeros(evaluation.state.subsets, np.int64)
        self.rank[self.subsets] = np.arange(len(subsets))
        keys = [evaluation.slices.by(subset) for subset in subsets]
        self._by = pa.array([",".join(by) or None for by in keys], pa.string())
        self._slice = pa.array([_slice_text(list(by.values())) for by in keys], pa.string())
        self._class = pa.array(
            [] if not evaluation.task.has_classes else list(map(_text, evaluation.classes)), pa.string()
        )

    def of(self, places: np.ndarray, are_items: bool) -> dict[str, Any]:
        cells = self.evaluation.cells
        ranks = self.rank[cells.subsets[places] if are_items else places]
        classes = (
            self._class.take(cells.classes[places])
            if are_items and len(self._class)
            else pa.nulls(len(ranks), pa.string())
        )
        return {"by": self._by.take(ranks), "slice": self._slice.take(ranks), "class": classes, "rank": ranks}


def _text(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _slice_text(values: list[Any]) -> str | None:
    return None if values in ([], [None]) else ",".join(map(_text, values))


def metric_table(parts: Sequence[pa.Table]) -> pa.Table:
    """Join parts, keeping each slice's rows together."""
    return pa.concat_tables(parts).sort_by("rank").drop_columns("rank")


def metric_parts(
    captions: Captions,
    points: Sequence[PointRule],
    deltas: MetricTable | None = None,
    *,
    own: bool = True,
    of_subsets: bool = True,
    prefix: str = "",
) -> Iterator[pa.Table]:
    evaluation = captions.evaluation
    if own and of_subsets:
        yield table_rows(captions, evaluation.overall, False, prefix)
        if deltas is not None:
            yield table_rows(captions, deltas, False, "delta.")
    if own and (evaluation.task.has_classes or not of_subsets):
        yield table_rows(captions, evaluation.items, True, prefix)
    for rule in points:
        table, thresholds = evaluation.point(rule)
        for part in (MetricTable({"threshold": thresholds}), table):
            yield table_rows(captions, part, True, prefix, rule.name)


def table_rows(
    captions: Captions, table: MetricTable, of_items: bool, prefix: str, rule: str | None = None
) -> pa.Table:
    places = captions.items if of_items else captions.subsets
    names, nothing = list(table.values), np.full((2, len(places)), np.nan)
    numbers = np.array(
        [
            [
                table.values[name][places],
                *(table.bounds[name][:, places] if name in table.bounds else nothing),
                *(table.interval(name)[:, places] if name in table.ci else nothing),
            ]
            for name in names
        ]
    )
    columns = captions.of(np.repeat(places, len(names)), of_items)
    columns["rule"] = pa.repeat(pa.scalar(rule, pa.string()), numbers[:, 0].size)
    columns["metric"] = pa.array([prefix + name for name in names]).take(np.tile(np.arange(len(names)), len(places)))
    for at, heading in enumerate(("value", "lower", "upper", "ci_lower", "ci_upper")):
        columns[heading] = _nullable(numbers[:, at].T.ravel())
    return pa.table(columns)


def _nullable(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def curve_table(captions: Captions) -> pa.Table:
    """One row for each threshold that the bins hold, the highest first."""
    state = captions.evaluation.state
    if state.histograms is None:
        raise InputError("A curve needs scores, and there are only predictions. Evaluate with --score.")
    offsets = state.histograms.offsets
    sizes = np.diff(offsets)[captions.items]
    bins = state.histograms.bins[:, positions(offsets[captions.items], sizes)]
    starts = np.append(0, np.cumsum(sizes))
    found = np.empty((5, starts[-1]))
    for units, block in rectangles(bins, starts):
        run = CumulativeBins(block)
        held = np.arange(block.shape[-1]) < sizes[units, None]
        found[:, positions(starts[units], sizes[units])] = np.array([run.low, *run.counts])[..., ::-1][:, held]
    counts = Counts(*found[1:])
    columns = captions.of(np.repeat(captions.items, sizes), True) | {"threshold": found[0]}
    columns |= {
        name: cell if state.settings.weighted else cell.astype(np.int64) for name, cell in counts._asdict().items()
    }
    columns |= {name: _nullable(compute(name, counts)) for name in ("precision", "recall", "fpr")}
    return pa.table(columns).drop_columns("rank")
