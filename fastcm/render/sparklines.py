"""Each slice over time. There may be a thousand small charts, so they are SVG paths for the page to hold."""

from typing import Any, NamedTuple

import numpy as np

from fastcm.render import formats
from fastcm.render.history_charts import band_name
from fastcm.render.text import name_of, printable
from fastcm.render.timeline import Timeline

WIDTH, HEIGHT = 1000, 250
_MOST_SLICES, _MOST_METRICS = 200, 5


class Sparkline(NamedTuple):
    line: str
    band: str
    # The place of the largest change, and its size and step.
    mark: str
    change: str
    # The range of the values.
    span: str


def slice_grid(timeline: Timeline) -> dict[str, Any] | None:
    """One row a slice, and one column a metric."""
    slices = [line for line, name in enumerate(timeline.lines) if name]
    if not slices or len(timeline.steps) < 2:
        return None
    shown = sorted(sorted(slices, key=lambda line: -timeline.rows[line].sum())[:_MOST_SLICES])
    metrics = [name for name, held in timeline.metrics.items() if np.isfinite(held[0, shown]).any()][:_MOST_METRICS]
    note = (
        f"From {name_of(timeline.steps[0])} to {name_of(timeline.steps[-1])}, each on its own scale. The band is the "
        f"{band_name(timeline)}, and the dot marks the largest change."
    )
    if len(shown) < len(slices):
        note += f" These are the {len(shown):,} largest slices; --table or --json has them all."
    return {
        "title": f"Slices by {printable(timeline.key)}",
        "metrics": metrics,
        "rows": [(printable(timeline.lines[at]), [_sparkline(timeline, name, at) for name in metrics]) for at in shown],
        "note": note,
        "box": f"0 0 {WIDTH} {HEIGHT}",
    }


def _sparkline(timeline: Timeline, metric: str, line: int) -> Sparkline | None:
    if not (extent := timeline.extent(metric, line)):
        return None
    tracks = timeline.metrics[metric][:, line]
    x = np.linspace(0, WIDTH, len(timeline.steps))
    y, low, high = HEIGHT * np.clip((extent[1] - tracks) / (extent[1] - extent[0]), 0, 1)
    # A stroke of no length is a dot, so that a step between two gaps shows.
    path = "".join(f"M{_points(x[run], y[run])}h0" for run in _runs(y))
    band = "".join(
        f"M{_points(x[run], low[run])} {_points(x[run][::-1], high[run][::-1])}z" for run in _runs(low + high)
    )
    values = tracks[0, np.isfinite(tracks[0])]
    span = f"{formats.number(values.min())} to {formats.number(values.max())}"
    for change in timeline.largest_changes(metric, 1, line):
        size = formats.signed(formats.number(timeline.size_of(metric, change)))
        mark = f"M{_points(x[[change.step]], y[[change.step]])}h0"
        return Sparkline(path, band, mark, f"{size} at {name_of(timeline.steps[change.step])}", span)
    return Sparkline(path, band, "", "", span)


def _runs(values: np.ndarray) -> list[slice]:
    """The stretches with no NaN."""
    edges = np.flatnonzero(np.diff(~np.isnan(values), prepend=False, append=False))
    return list(map(slice, edges[::2], edges[1::2]))


def _points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(map(str, np.column_stack([x, y]).round().astype(int).ravel().tolist()))
