"""Metrics over time: at the steps of a trend, or in the slices whose key is a period."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from fastcm.estimates.selection import Selection
from fastcm.formulas.estimate import Estimate
from fastcm.outputs.charts.chart import COLOURS, GREY, RED, Axis, Chart, Trace, filled, legend_name
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables.cell_table import interval_title, written
from fastcm.outputs.tables.several_models import tracks_of
from fastcm.text import name_of, slice_name

_MOST_LINES = 200


class Timeline(NamedTuple):
    # What a step is, such as "time:day", and the name of each.
    key: str
    steps: list[str]
    # The names of the largest slices. The whole has none, and comes first if it is there.
    lines: list[str]
    line_count: int
    # For each metric: its values, and the two ends of its intervals or else of its bounds, each by line and step.
    metrics: dict[str, np.ndarray]
    # The line, the step and the metric of each finding.
    flagged: set[tuple[str, str, str]]
    band_name: str

    def charts(self) -> Iterator[Chart]:
        """Of the whole."""
        return filter(None, (self.chart(name, 0) for name in self.metrics if not self.lines[0]))

    def span(self, name: str, line: int) -> str:
        values = self.metrics[name][0, line]
        return f"{written(name, np.nanmin(values))} to {written(name, np.nanmax(values))}"

    def chart(self, name: str, line: int) -> Chart | None:
        (values, low, high), steps = self.metrics[name][:, line], np.arange(len(self.steps))
        if not (finite := np.isfinite(values)).any():
            return None
        # One wide interval is cut off, so that it does not flatten the line.
        reaches = np.nan_to_num(np.array([values - low, high - values])[:, finite], posinf=0)
        down, up = np.minimum(reaches.max(axis=1), 2 * np.median(reaches, axis=1))
        least, most = 0 if name == "rows" else values[finite].min() - down, values[finite].max() + up
        pad, colour = 0.06 * (most - least) or abs(most) / 10 or 0.5, GREY if name == "rows" else COLOURS[0]
        traces, notes = [Trace(steps, values, colour), Trace(steps, values, colour, "", "dots")], []
        if (high - low > (most - least) / 200).any():
            traces, notes = [*filled(steps, low, high, colour), *traces], [f"The band is the {self.band_name}."]
        if marked := [at for at, step in enumerate(self.steps) if (self.lines[line], step, name) in self.flagged]:
            traces.append(Trace(steps[marked], values[marked], RED, "", "flags"))
            notes.append("Large dots mark findings.")
        x = Axis(legend_name(self.key), 0, steps[-1], names=tuple(map(name_of, self.steps)))
        return Chart("history", f"{name} over time", x, Axis(name, least - pad, most + pad), traces, " ".join(notes))


class _Points(NamedTuple):
    """Some subsets of a model, or its whole and all slices; and the line and the step of each."""

    part: Selection
    lines: list[str]
    steps: np.ndarray | int


def timelines_of(outcome: Outcome) -> Iterator[Timeline]:
    """A result has one for each key of time. The keys that it is crossed with give the lines."""
    main, model = outcome.main, outcome.main.model
    if outcome.kind == "trend" and len(outcome.parts) > 1:
        lines = (list(map(slice_name, part.with_slices().by())) if main.is_whole else [""] for part in outcome.parts)
        points = list(map(_Points, outcome.parts, lines, count()))
        yield _timeline(outcome, outcome.key, [part.name for part in outcome.parts], points)
    if outcome.kind != "result" or not main.is_whole:
        return
    for key in model.slices.time_keys:
        keyed = {subset: by for subset in model.slices.order.tolist() if (by := model.slices.by(subset)).get(key)}
        names, steps = np.unique([str(by.pop(key)) for by in keyed.values()], return_inverse=True)
        if len(names) > 1:
            slices = main.of_subsets(np.array(list(keyed)))._replace(changes=None)
            yield _timeline(outcome, key, names.tolist(), [_Points(slices, [*map(slice_name, keyed.values())], steps)])


def _timeline(outcome: Outcome, key: str, steps: list[str], points: Sequence[_Points]) -> Timeline:
    sizes = Counter[str]()
    for part, names, _ in points:
        for line, rows in zip(names, part.with_slices().rows()["evaluated"].tolist(), strict=True):
            sizes[line] += rows
    largest = dict(sizes.most_common(_MOST_LINES + 1))
    lines = {line: at for at, line in enumerate(sorted(filter(largest.__contains__, sizes), key=bool))}
    each = [tracks_of(own.part, outcome.kind == "trend") for own in points]
    order = dict.fromkeys([*(name for own in sorted(each, key=len, reverse=True) for name in own), "rows"])
    # The last line takes those that are left out.
    tracks = {name: np.full((3, len(lines) + 1, len(steps)), np.nan) for name in order}
    for (part, names, own_steps), held in zip(points, each, strict=True):
        subsets = part.with_slices().subsets
        places = np.array([lines.get(name, -1) for name in names]), own_steps
        for name, own in (held | {"rows": Estimate(part.model.state.rows[:, 0])}).items():
            own = own.cut(subsets)
            tracks[name][:, *places] = np.vstack([own.values, own.ends() if own.ci is None else own.interval()])
    flagged = set()
    for finding in outcome.findings.listed:
        by = dict(finding.get("by", {}))
        step = finding.get("step") or str(by.pop(key, ""))
        flagged.add((slice_name(by), step, finding.get("metric", "")))
    band = interval_title(points[-1].part) if outcome.main.model.options.ci else "range of the proven bounds"
    shown = {name: own[:, :-1] for name, own in tracks.items()}
    return Timeline(key, steps, list(lines), len(sizes), shown, flagged, band)
