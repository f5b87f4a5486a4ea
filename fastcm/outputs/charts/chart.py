"""A chart as plain data: its axes, and what is drawn between them. The report and matplotlib only lay it out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fastcm.text import name_of, shortened, told_apart

COLOURS = ("#1f6fc5", "#e07b00", "#1a9169", "#c8385a", "#7a55c7", "#8a6a3b", "#14a3b8", "#5b6472")
GREY, RED = COLOURS[-1], COLOURS[3]


class Axis(NamedTuple):
    label: str
    low: float = 0
    high: float = 1
    scale: Literal["linear", "log", "logit"] = "linear"
    # If it counts steps from 0: their names.
    names: tuple[str, ...] = ()

    def limits(self) -> tuple[float, float]:
        """Leave a little room, so that a line along the edge shows."""
        if self.scale == "logit":
            return self.low, self.high
        if self.scale == "log":
            room = (self.high / self.low) ** 0.02
            return self.low / room, self.high * room
        room = 0.02 * (self.high - self.low)
        return self.low - room, self.high + room

    @np.errstate(all="ignore")
    def along(self, values: np.ndarray) -> np.ndarray:
        """Where values lie, from 0 to 1 between the limits."""
        spaced = np.append(values, self.limits())
        if self.scale != "linear":
            spaced = np.log(np.maximum(spaced, 0)) - (np.log1p(-np.minimum(spaced, 1)) if self.scale == "logit" else 0)
        return (spaced[:-2] - spaced[-2]) / (spaced[-1] - spaced[-2])

    def ticks(self) -> dict[float, str]:
        if self.names:
            names = told_apart(self.names, 20)
            most = min(max(2, 42 // (max(map(len, names)) + 3)), len(names))
            return {at: names[at] for at in np.linspace(0, len(names) - 1, most).round().astype(int).tolist()}
        low, high = self.limits()
        if self.scale == "linear":
            unit = 10.0 ** np.floor(np.log10((high - low) / 6))
            step = next(unit * times for times in (1, 2, 5, 10) if (high - low) / (unit * times) <= 6)
            places = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
            return {at: f"{at + 0.0:,.12g}" for at in places.tolist()} if self.label else {}
        if self.scale == "logit":
            skip = int(-np.log10(low * (1 - high)) // 6) + 1
            small = 10.0 ** -np.arange(skip, 13, skip)
            places = np.array([*small[::-1], 0.5, *(1 - small)])
        else:
            first, last = np.floor(np.log10([low, high]))
            powers = 10.0 ** np.arange(last, first - 1, -((last - first) // 7 + 1))[::-1]
            places = np.outer(powers, [1, 3]).ravel() if high / low < 200 else powers
        return {at: _tick_text(at) for at in places.tolist() if low <= at <= high}


def _tick_text(value: float) -> str:
    if 0 < 1 - value < 5e-4:
        return f"1−{_tick_text(1 - value)}"
    return f"{value:g}" if 5e-4 < value < 1e4 else f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e")


class Trace(NamedTuple):
    """NaN leaves a gap. A "guide" is dotted, "flags" are large dots, and a "row" has its label above it."""

    x: np.ndarray
    y: np.ndarray
    colour: str = GREY
    label: str = ""
    style: Literal["line", "dashed", "guide", "fill", "dots", "flags", "row"] = "line"


class Chart(NamedTuple):
    # Its name in `plot`.
    kind: str
    title: str
    x: Axis
    y: Axis
    traces: list[Trace]
    caption: str
    # What the slider's mark follows on each axis: a count metric, the threshold, or nothing.
    follows: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return all(trace.style == "guide" for trace in self.traces)

    @property
    def legend(self) -> dict[str, str]:
        """The label of each colour."""
        return {trace.colour: trace.label for trace in self.traces if trace.label and trace.style != "row"}


def guide(x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray) -> Trace:
    return Trace(np.array(x, float), np.array(y, float), style="guide")


def as_steps(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hold each y over the stretch that ends at its x. There is one x more, for the start."""
    return np.repeat(x, 2)[1:-1], np.repeat(y, 2)


def filled(x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> list[Trace]:
    """One area for each stretch where both edges are defined."""
    edges = np.flatnonzero(np.diff(~np.isnan(low + high), prepend=False, append=False))
    spans = map(slice, edges[::2], edges[1::2])
    return [Trace(np.r_[x[at], x[at][::-1]], np.r_[low[at], high[at][::-1]], colour, "", "fill") for at in spans]


def legend_names(labels: Sequence[object]) -> list[str]:
    return told_apart(list(map(name_of, labels)), 32)


def legend_name(label: object) -> str:
    return shortened(name_of(label), 32)
