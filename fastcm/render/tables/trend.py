"""The tables of a trend."""

from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables.cells import (
    Cell,
    Layout,
    Summary,
    Table,
    count_cell,
    delta_cell,
    interval_title,
    legend,
    metric_cell,
    without_empty_columns,
    written,
)
from fastcm.render.tables.drift import drift_cell
from fastcm.render.text import name_of, printable
from fastcm.render.timeline import Change, Timeline
from fastcm.render.view import View

_ON_SCREEN = 5


def sections(view: View, layout: Layout) -> dict[str, list[Table | None]]:
    [timeline] = view.timelines
    names = [name for name in timeline.metrics if not name.startswith("drift.")]
    return {
        "Steps": [_steps(view.summary["steps"], timeline, names, layout)],
        "Largest changes": [_largest(timeline, name, 10 if layout.detailed else 5) for name in names[:1]],
    }


def _steps(steps: list[Summary], timeline: Timeline, names: list[str], layout: Layout) -> Table:
    """The first metric's interval has a column of its own, so that a step takes one line of a screen."""
    first, others = names[:1], names[1 : None if layout.detailed else _ON_SCREEN]
    rows = []
    for at, step in enumerate(steps):
        row = [Cell(name_of(step["name"])), count_cell(step["rows"]["evaluated"])]
        for name in first:
            value, change = _cell(step, at, timeline, name, True), delta_cell(step, name)
            row += [value._replace(interval=""), Cell(value.interval, tone="faint")]
            row.append(change._replace(margin="", interval=""))
        row.append(drift_cell(step, "psi"))
        rows.append(row + [_cell(step, at, timeline, name, layout.detailed) for name in others])
    leading = [caption for name in first for caption in (name, interval_title(steps[-1]), "change")]
    header = ["step", "rows", *leading, "drift.psi", *others]
    return Table("Steps", *without_empty_columns(header, rows), legend(steps[-1], rows), "listing")


def _cell(step: Summary, at: int, timeline: Timeline, name: str, with_interval: bool) -> Cell:
    """A gap, or a metric at an operating point, is not among the step's `metrics`."""
    value = timeline.metrics[name][0, 0, at].item()
    if name in step["metrics"] or value != value:
        return metric_cell(step, name, with_interval)
    return Cell(written(name.partition("[")[0], value), value)


def _largest(timeline: Timeline, name: str, most: int) -> Table:
    rows = [_change_row(timeline, name, change) for change in timeline.largest_changes(name, most)]
    header = ["step", "slice", "rows", "before", "after", "change"]
    notes = ["Ranked by the change times the root of its rows."]
    return Table(f"Largest changes in {name}", header, rows, notes, named=(0, 1))


def _change_row(timeline: Timeline, name: str, change: Change) -> list[Cell]:
    (before, after), low, high = timeline.metrics[name][:, change.line, [change.since, change.step]].tolist()
    cell, metric = Cell(formats.signed(written(name, after - before)), after - before), known(name)
    if timeline.confidence and metric and metric.better and (low[1] > high[0] or high[1] < low[0]):
        cell = cell._replace(tone="good" if (after > before) == (metric.better == "higher") else "bad")
    return [
        Cell(name_of(timeline.steps[change.step])),
        Cell(printable(timeline.lines[change.line]) or "all"),
        count_cell(int(timeline.rows[change.line, change.step])),
        *(Cell(written(name, value), value) for value in (before, after)),
        cell,
    ]
