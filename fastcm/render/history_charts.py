"""The whole over time, one chart a metric."""

import numpy as np

from fastcm.render import formats
from fastcm.render.charts import COLOURS, Axis, Chart, Series, legend_name
from fastcm.render.tables.cells import interval_title
from fastcm.render.timeline import Timeline

_MARKED = 3
_MARK_COLOUR = COLOURS[3]


def history_charts(timeline: Timeline) -> list[Chart]:
    if timeline.lines[0] or len(timeline.steps) < 2:
        return []
    steps = np.arange(len(timeline.steps))
    x = Axis(legend_name(timeline.key), 0, steps[-1], names=tuple(map(legend_name, timeline.steps)))
    found = []
    for name, tracks in timeline.metrics.items():
        if extent := timeline.extent(name, 0):
            values, ends = tracks[0, 0], tracks[1:, 0]
            series, notes = [Series("", steps, values, COLOURS[0], "track")], []
            if (ends[1] - ends[0] > (extent[1] - extent[0]) / 200).any():
                series.append(Series("", steps, ends, COLOURS[0], "band"))
                notes.append(f"The band is the {band_name(timeline, name)}.")
            if name.startswith("drift."):
                notes.append("Each step is set against the one before.")
            elif changes := timeline.largest_changes(name, _MARKED, 0):
                marked = np.array([change.step for change in changes])
                series.append(Series("", marked, values[marked], _MARK_COLOUR, "rings"))
                sizes = (formats.signed(formats.number(timeline.size_of(name, change))) for change in changes)
                told = ", ".join(f"{x.names[step]} ({size})" for step, size in zip(marked, sizes, strict=True))
                notes.append(f"Rings mark the largest changes: {told}.")
            found.append(Chart(f"{name} over time", x, Axis(name, *extent), series, " ".join(notes)))
    rows = Series("", steps, timeline.rows[0], COLOURS[-1], "track")
    return [*found, Chart("Rows over time", x, Axis("rows", 0, 1.05 * rows.y.max()), [rows], "The rows evaluated.")]


def band_name(timeline: Timeline, metric: str = "") -> str:
    if timeline.confidence and not metric.startswith("drift."):
        return interval_title({"confidence": timeline.confidence})
    return "range of the proven bounds"
