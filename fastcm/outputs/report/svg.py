"""Charts as SVG for the page to hold. matplotlib would take longer than most scans."""

from typing import NamedTuple

import numpy as np

from fastcm.outputs.charts.chart import Axis, Chart, Trace

# The plotting area, in the units of its paths.
WIDTH, HEIGHT = 3220, 2570


class Tick(NamedTuple):
    place: int
    text: str
    # Names at the two ends stay within the plotting area.
    anchor: str


def ticks(axis: Axis, is_upward: bool) -> list[Tick]:
    texts = axis.ticks()
    anchors = {0: "start", axis.high: "end"} if max(map(len, axis.names), default=0) > 4 else {}
    places = placed(axis, np.array(list(texts)), is_upward).tolist()
    return [
        Tick(round(place), text, anchors.get(at, "middle"))
        for place, (at, text) in zip(places, texts.items(), strict=True)
    ]


def placed(axis: Axis, values: np.ndarray, is_upward: bool) -> np.ndarray:
    """What lies far beyond the area is drawn nearer, and clipped."""
    along = np.clip(axis.along(values), -5, 6)
    return HEIGHT * (1 - along) if is_upward else WIDTH * along


def path(trace: Trace, chart: Chart) -> str:
    """A stroke of no length is a dot."""
    points = np.column_stack([placed(chart.x, trace.x, False), placed(chart.y, trace.y, True)])
    defined = ~np.isnan(points).any(axis=1)
    starts = ~np.append(False, defined[:-1]) | (trace.style in ("dots", "flags"))
    pieces = zip(starts[defined].tolist(), points[defined].round().astype(int).tolist(), strict=True)
    return "".join(f"M{x} {y}h0" if start else f"L{x} {y}" for start, (x, y) in pieces)


def marks(chart: Chart, stops: dict[str, np.ndarray]) -> list[list[int]]:
    """Where the slider's mark lies at each stop, along each axis that it follows; -1 for nowhere."""
    found = []
    for is_upward, (axis, name) in enumerate(zip((chart.x, chart.y), chart.follows, strict=False)):
        along, places = axis.along(stops[name]), placed(axis, stops[name], bool(is_upward))
        found.append(np.where((along >= 0) & (along <= 1), places.round(), -1).astype(int).tolist())
    return found
