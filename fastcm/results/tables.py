"""Results as Arrow tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastcm.errors import InputError
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.runs import Run
from fastcm.results.evaluation import Evaluation
from fastcm.results.sheet import Sheet
from fastcm.spec.questions import PointRule
from fastcm.state.ragged import positions, rectangles


class Captions:
    """The columns `by`, `slice` and `class` for some groups, in the order given."""

    def __init__(self, evaluation: Evaluation, groups: Sequence[int], item: int | None = None) -> None:
        self.evaluation, self.groups = evaluation, np.array(groups)
        offsets = evaluation.cells.offsets
        sizes = np.diff(offsets)[self.groups]
        self.items = (
            np.arange(offsets[-1])[positions(offsets[self.groups], sizes)] if item is None else np.array([item])
        )
        self.rank = np.zeros(evaluation.state.groups, np.int64)
        self.rank[self.groups] = np.arange(len(groups))
        keys = [evaluation.slices.by(group) for group in groups]
        self._by = pa.array([",".join(by) or None for by in keys], pa.string())
        self._slice = pa.array([_slice_text(list(by.values())) for by in keys], pa.string())
        self._class = pa.array([] if evaluation.task == "binary" else list(map(_text, evaluation.classes)), pa.string())

    def of(self, places: np.ndarray, are_items: bool) -> dict[str, Any]:
        cells = self.evaluation.cells
        ranks = self.rank[cells.groups[places] if are_items else places]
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
    captions: Captions, points: Sequence[PointRule], *, own: bool = True, of_groups: bool = True, prefix: str = ""
) -> Iterator[pa.Table]:
    evaluation = captions.evaluation
    if own and of_groups:
        yield sheet_rows(captions, evaluation.groups, False, prefix)
        if evaluation.delta is not None:
            yield sheet_rows(captions, evaluation.delta, False, "delta.")
    if own and (evaluation.task != "binary" or not of_groups):
        yield sheet_rows(captions, evaluation.items, True, prefix)
    for rule in points:
        sheet, thresholds = evaluation.point(rule)
        for part in (Sheet({"threshold": thresholds}), sheet):
            yield sheet_rows(captions, part, True, prefix, rule.text)


def sheet_rows(captions: Captions, sheet: Sheet, of_items: bool, prefix: str, rule: str | None = None) -> pa.Table:
    places = captions.items if of_items else captions.groups
    names, nothing = list(sheet.values), np.full((2, len(places)), np.nan)
    numbers = np.array(
        [
            [
                sheet.values[name][places],
                *(sheet.bounds[name][:, places] if name in sheet.bounds else nothing),
                *(sheet.interval(name)[:, places] if name in sheet.ci else nothing),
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
        run = Run(block)
        held = np.arange(block.shape[-1]) < sizes[units, None]
        found[:, positions(starts[units], sizes[units])] = np.array([run.low, *run.counts])[..., ::-1][:, held]
    counts = Counts(*found[1:])
    columns = captions.of(np.repeat(captions.items, sizes), True) | {"threshold": found[0]}
    columns |= {
        name: cell if state.settings.weighted else cell.astype(np.int64) for name, cell in counts._asdict().items()
    }
    columns |= {name: _nullable(compute(name, counts)) for name in ("precision", "recall", "fpr")}
    return pa.table(columns).drop_columns("rank")
