"""Charts drawn with matplotlib, without pyplot and without changing its settings."""

import io
import warnings
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from fastcm.render.charts import Axis, Chart, Series, legend_of
from fastcm.render.columns import wrapped
from fastcm.render.model_charts import all_charts, chart_note
from fastcm.render.tables.cells import PAGE, Table
from fastcm.render.tables.outline import outline
from fastcm.render.text import shortened
from fastcm.render.view import View

_INK, _FAINT, _GRID = "#1c2430", "#5b6472", "#e6e9ee"
# Users' text is neither math nor TeX.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# A picture's size in inches, and its plotting area as shares of that: left, bottom, width, height.
_SIZE = (4.0, 3.1)
AREA = (0.165, 0.15, 0.805, 0.83)


class Picture(NamedTuple):
    svg: bytes
    axes: Axes

    def across(self, values: np.ndarray, dimension: int) -> np.ndarray:
        """Say how far along the plotting area values lie, from 0 to 1. NaN for those beyond it."""
        axis = (self.axes.xaxis, self.axes.yaxis)[dimension]
        scale, ends = axis.get_transform().transform, axis.get_view_interval()
        low, high = scale(ends)
        along = (scale(np.clip(values, *ends)) - low) / (high - low)
        return np.where((values < ends[0]) | (values > ends[1]), np.nan, along)


def figure(view: View) -> Figure:
    """Draw the curves or, for hard predictions, the confusion matrix."""
    drawn = all_charts(view)
    confusion = [] if view.histograms or view.class_histograms else outline(view, PAGE).get("Confusion", [])
    # The most confused pairs stand in only where the matrix is too large to keep.
    tables = [table for table in confusion if table.kind == "matrix"] or confusion
    panels = max(1, len(tables) + len(drawn))
    columns = min(panels, 3)
    rows = -(-panels // columns)
    side = 7 if any(len(table.rows) > 10 for table in tables) else 4.6
    canvas = Figure((side * columns, (side - 0.4) * rows), layout="constrained", facecolor="white")
    for place, table in enumerate(tables, 1):
        (_draw_matrix if table.kind == "matrix" else _draw_pairs)(canvas.add_subplot(rows, columns, place), table)
    for place, chart in enumerate(drawn, len(tables) + 1):
        axes = canvas.add_subplot(rows, columns, place)
        _draw(axes, chart)
        _entitle(axes, chart.title)
        caption = "\n".join(wrapped(chart.caption, 70))
        axes.annotate(caption, (0, 0), (0, -36), "axes fraction", "offset points", va="top", size=7.5, color=_FAINT)
        if labels := legend_of(chart):
            # Labels are set afterwards, since matplotlib drops those that start with an underscore.
            handles = [Line2D([], [], color=colour) for colour in labels]
            legend = axes.legend(handles, ["-"] * len(labels), fontsize=8, facecolor="white", edgecolor=_GRID)
            for text, label in zip(legend.get_texts(), labels.values(), strict=True):
                text.set(text=label, color=_INK, **_LITERAL)
    if note := chart_note(view):
        canvas.suptitle(note, size=9, color=_FAINT)
    return canvas


def picture(chart: Chart) -> Picture:
    """Draw one chart for a page, which adds the title and the legend as text."""
    canvas = Figure(_SIZE)
    axes = canvas.add_axes(AREA)
    _draw(axes, chart)
    svg = io.BytesIO()
    # The browser sets the text, since it has fonts for scripts that matplotlib's lack.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        # The explicit box keeps a user's `savefig.bbox` from moving the plotting area.
        canvas.savefig(svg, format="svg", facecolor="white", bbox_inches=canvas.bbox_inches, metadata={"Date": None})
    return Picture(svg.getvalue(), axes)


def _draw(axes: Axes, chart: Chart) -> None:
    axes.set(xscale=chart.x.scale, yscale=chart.y.scale, facecolor="white", axisbelow=True)
    axes.set(xlim=_limits(chart.x), ylim=_limits(chart.y))
    for drawn, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        drawn.set_label_text(axis.label, size=9, color=_INK)
        drawn.set_minor_locator(NullLocator())
        if axis.scale != "linear":
            drawn.set_major_locator(FixedLocator(_ticks(axis)))
            drawn.set_major_formatter(FuncFormatter(_tick_text))
    if names := chart.x.names:
        _name_steps(axes, [shortened(name, 20) for name in names])
    axes.grid(True, color=_GRID, linewidth=0.7)
    axes.tick_params(labelsize=8, colors=_FAINT, length=0)
    for spine in axes.spines.values():
        spine.set_color(_GRID)
    if chart.guide:
        axes.plot(*chart.guide, color=_FAINT, linestyle=":", linewidth=1)
    for series in chart.series:
        _draw_series(axes, chart, series)
    if rows := [series.y[0] for series in chart.series if series.style == "interval"]:
        axes.set_yticks(rows, [""] * len(rows))
        axes.locator_params(axis="x", nbins=5)


def _name_steps(axes: Axes, names: list[str]) -> None:
    """As many as fit. The outer ones stay within the plotting area."""
    room = max(2, 42 // (max(map(len, names)) + 3))
    places = np.linspace(0, len(names) - 1, min(room, len(names))).round().astype(int).tolist()
    axes.set_xticks(places, [names[at] for at in places], **_LITERAL)
    axes.xaxis.label.set(**_LITERAL)
    for at, label in zip(places, axes.get_xticklabels(), strict=True):
        if len(names[at]) > 4 and at in (0, len(names) - 1):
            label.set_horizontalalignment("right" if at else "left")


def _draw_series(axes: Axes, chart: Chart, series: Series) -> None:
    x, y, colour = series.x, series.y, series.colour
    if series.style == "dots":
        few = len(x) < 100
        axes.plot(x, y, "o", color=colour, markersize=6 if few else 3, alpha=0.8 if few else 0.4, markeredgewidth=0)
    elif series.style == "interval":
        axes.plot(x, y, "o-", color=colour, markersize=4.5, markevery=[1], linewidth=1.8)
        size, backing = min(8, 110 / len(chart.series)), {"facecolor": "white", "edgecolor": "none", "pad": 0}
        place = axes.get_yaxis_transform()
        axes.annotate(
            series.label,
            (0.015, y[0]),
            (0, size / 3),
            place,
            "offset points",
            size=size,
            color=_INK,
            va="bottom",
            bbox=backing,
            zorder=1.9,
            **_LITERAL,
        )
    elif series.style == "track":
        axes.plot(x, y, "o-", color=colour, markersize=3 if len(x) < 60 else 1.2, linewidth=1.2)
    elif series.style == "band":
        axes.fill_between(x, *y, color=colour, alpha=0.18, linewidth=0)
    elif series.style == "rings":
        axes.plot(x, y, "o", color=colour, markersize=9, markerfacecolor="none")
    elif series.style == "marked":
        beyond = (x < chart.x.low) | (y < chart.y.low)
        axes.plot(x[~beyond], y[~beyond], "o-", color=colour, markersize=3.5, linewidth=1.2)
        edge = np.maximum(x[beyond], chart.x.low), np.maximum(y[beyond], chart.y.low)
        axes.plot(*edge, "o", color=colour, markersize=4, markerfacecolor="white")
    else:
        drawstyle = "default" if series.style == "line" else "steps-pre"
        linestyle, linewidth = ("--", 1.1) if series.dashed else ("-", 1.5)
        axes.plot(x, y, color=colour, drawstyle=drawstyle, linestyle=linestyle, linewidth=linewidth)
        if series.style == "area":
            axes.fill_between(x, y, step="pre", color=colour, alpha=0.18, linewidth=0)


def _limits(axis: Axis) -> tuple[float, float]:
    """Leave a little room, so that a line along the edge shows."""
    if axis.scale == "logit":
        return axis.low, axis.high
    if axis.scale == "log":
        room = (axis.high / axis.low) ** 0.02
        return axis.low / room, axis.high * room
    room = 0.02 * (axis.high - axis.low)
    return axis.low - room, axis.high + room


def _ticks(axis: Axis) -> list[float]:
    if axis.scale == "logit":
        reach = np.log10(1 / axis.low) + np.log10(1 / (1 - axis.high))
        step = int(reach // 6) + 1
        small = 10.0 ** -np.arange(step, 13, step)
        return [*small[::-1], 0.5, *(1 - small)]
    first, last = np.floor(np.log10([axis.low, axis.high]))
    powers = 10.0 ** np.arange(last, first - 1, -((last - first) // 7 + 1))[::-1]
    return list(np.outer(powers, [1, 3]).ravel() if axis.high / axis.low < 200 else powers)


def _tick_text(value: float, _: int) -> str:
    if 0 < 1 - value < 5e-4:
        return f"1−{_tick_text(1 - value, 0)}"
    return f"{value:g}" if 5e-4 < value < 1e4 else f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e")


def _entitle(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", size=10.5, weight="bold", color=_INK, **_LITERAL)


def _draw_matrix(axes: Axes, table: Table) -> None:
    shares = np.array([[cell.share for cell in row[1:]] for row in table.rows])
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="upper")
    size = 11 if len(shares) < 5 else 7
    for truth, row in enumerate(table.rows):
        for predicted, cell in enumerate(row[1:]):
            colour = "white" if shares[truth, predicted] > 0.55 else _INK
            axes.text(predicted, truth, cell.text, ha="center", va="center", size=size, color=colour)
    places = range(len(shares))
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(shares) > 2 else {}
    axes.set_xticks(places, [shortened(text, 24) for text in table.header[1:]], size=8, **slant, **_LITERAL)
    axes.set_yticks(places, [shortened(row[0].text, 24) for row in table.rows], size=8, **_LITERAL)
    axes.set_xlabel("\n".join(["prediction", *table.notes]), size=9, color=_INK)
    axes.set_ylabel("truth", size=9, color=_INK)
    axes.tick_params(colors=_INK, length=0)
    axes.grid(False)
    _entitle(axes, table.title)


def _draw_pairs(axes: Axes, table: Table) -> None:
    places = range(len(table.rows))
    axes.barh(places, [float(row[2].value or 0) for row in table.rows])
    names = [f"{shortened(row[0].text, 24)} → {shortened(row[1].text, 24)}" for row in table.rows]
    axes.set_yticks(places, names, size=8, **_LITERAL)
    axes.set_xlabel("count, actual → predicted", size=9, color=_INK)
    axes.tick_params(colors=_INK)
    axes.invert_yaxis()
    _entitle(axes, table.title)
