"""Metrics at each of some steps, and their largest changes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Change(NamedTuple):
    line: int
    # The step, and the last one before it that has a value.
    step: int
    since: int


@dataclass(frozen=True)
class Timeline:
    # What a step is, such as "time:day", and the name of each.
    key: str
    steps: list[str]
    # The names of the slices. The whole has none, and comes first if it is there.
    lines: list[str]
    # By line and step.
    rows: np.ndarray
    # For each metric: its values, and the two ends of its intervals or else of its bounds, each by line and step.
    metrics: dict[str, np.ndarray]
    # The level of the intervals.
    confidence: float | None

    def largest_changes(self, metric: str, most: int, line: int | None = None) -> list[Change]:
        """Of one line or of all. A change counts by the root of its rows, since few rows move a metric by chance."""
        lines = np.arange(len(self.lines)) if line is None else np.array([line])
        values, rows = self.metrics[metric][0, lines], self.rows[lines]
        latest = np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(self.steps)), 0), axis=1)[:, :-1]
        before, rows_before = (np.take_along_axis(each, latest, 1) for each in (values, rows))
        with np.errstate(all="ignore"):
            sizes = np.abs(values[:, 1:] - before) / np.sqrt(1 / rows[:, 1:] + 1 / rows_before)
        sizes = np.nan_to_num(sizes, posinf=0)
        places = zip(*np.unravel_index(np.argsort(-sizes, axis=None, kind="stable")[:most], sizes.shape), strict=True)
        return [Change(lines[at], step + 1, latest[at, step]) for at, step in places if sizes[at, step]]

    def size_of(self, metric: str, change: Change) -> float:
        values = self.metrics[metric][0, change.line]
        return float(values[change.step] - values[change.since])

    def extent(self, metric: str, line: int) -> tuple[float, float] | None:
        """The range to draw. One wide interval is cut off, so that it does not flatten the line."""
        (values, low, high), finite = self.metrics[metric][:, line], np.isfinite(self.metrics[metric][0, line])
        if not finite.any():
            return None
        least, most = values[finite].min(), values[finite].max()
        reaches = np.nan_to_num(np.array([values - low, high - values])[:, finite], posinf=0)
        down, up = np.minimum(reaches.max(axis=1), 2 * np.median(reaches, axis=1))
        pad = 0.06 * (most - least + down + up) or abs(most) / 10 or 0.5
        return float(least - down - pad), float(most + up + pad)
