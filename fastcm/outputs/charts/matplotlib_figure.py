"""Charts drawn with matplotlib, without pyplot and without changing its settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastcm.errors import InputError, listing
from fastcm.outputs.charts.chart import GREY, Chart, Trace
from fastcm.outputs.charts.gallery import chart_note, charts_of
from fastcm.outputs.fixed_width import wrapped
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables.cell_table import Table
from fastcm.outputs.tables.one_model import matrix_table
from fastcm.text import told_apart

KINDS = ("roc", "pr", "calibration", "gains", "scores", "confusion")
_INK, _GRID = "#1c2430", "#e6e9ee"
_MOST_CLASSES, _MOST_WRITTEN = 50, 20
# Users' text is neither math nor TeX.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_STYLES: dict[str, dict[str, Any]] = {
    "dashed": {"linestyle": "--", "linewidth": 1.1},
    "guide": {"linestyle": ":", "linewidth": 1},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3.5, "markeredgewidth": 0},
    "flags": {"linestyle": "", "marker": "o", "markersize": 7, "markeredgewidth": 0},
}


def figure(outcome: Outcome) -> Figure:
    """Every chart and, for hard predictions, the confusion matrix."""
    has_curves = outcome.kind == "trend" or outcome.main.model.reading.histograms
    panels: list[Chart | Table] = [*([] if has_curves else _matrices(outcome)), *charts_of(outcome)]
    columns = min(max(len(panels), 1), 3)
    side, rows = _side(panels), -(-max(len(panels), 1) // columns)
    canvas = Figure((side * columns, (side - 0.4) * rows), layout="constrained", facecolor="white")
    for place, panel in enumerate(panels, 1):
        _draw(axes := canvas.add_subplot(rows, columns, place), panel)
        if isinstance(panel, Chart):
            caption = "\n".join(wrapped(panel.caption, 70))
            axes.annotate(caption, (0, 0), (0, -36), "axes fraction", "offset points", va="top", size=7.5, color=GREY)
    if note := chart_note(outcome):
        canvas.suptitle(note, size=9, color=GREY)
    return canvas


def one_plot(outcome: Outcome, kind: str, axes: Axes | None) -> Figure:
    if kind not in KINDS:
        raise InputError(f"There is no plot {kind!r}. The kinds are {listing(KINDS)}.")
    panels: Sequence[Chart | Table] = _matrices(outcome)[-1:] if kind == "confusion" else charts_of(outcome, kind)
    if not panels:
        raise InputError(
            f"This result has no {kind} plot: it lacks the labels, the scores or the probabilities for one."
        )
    axes = axes or Figure((_side(panels), _side(panels) - 0.6), layout="constrained", facecolor="white").add_subplot()
    _draw(axes, panels[0])
    return axes.figure.figure


def _matrices(outcome: Outcome) -> list[Table]:
    models = outcome.models if outcome.kind != "leaderboard" else {outcome.main.name: outcome.main}
    tables = (matrix_table(part, _MOST_CLASSES, name or "Confusion matrix", True) for name, part in models.items())
    return [table for table in tables if table and table.rows]


def _side(panels: Sequence[Chart | Table]) -> float:
    return 7 if any(isinstance(panel, Table) and len(panel.rows) > 10 for panel in panels) else 4.6


def _draw(axes: Axes, panel: Chart | Table) -> None:
    axes.set_title(panel.title, loc="left", size=10.5, weight="bold", color=_INK, **_LITERAL)
    if isinstance(panel, Table):
        _draw_matrix(axes, panel)
        return
    for trace in panel.traces:
        _draw_trace(axes, trace, min(8, 220 / len(panel.traces)))
    axes.set(xscale=panel.x.scale, yscale=panel.y.scale, xlim=panel.x.limits(), ylim=panel.y.limits(), axisbelow=True)
    for drawn, axis in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        drawn.set_label_text(axis.label, size=9, color=_INK, **_LITERAL)
        drawn.set_ticks(list(ticks := axis.ticks()), list(ticks.values()), **_LITERAL)
    axes.minorticks_off()
    axes.grid(True, color=_GRID, linewidth=0.7)
    axes.tick_params(labelsize=8, colors=GREY, length=0)
    axes.spines[:].set_color(_GRID)
    if labels := panel.legend:
        # Labels are set afterwards, since matplotlib drops those that start with an underscore.
        legend = axes.legend([Line2D([], [], color=colour) for colour in labels], ["-"] * len(labels), fontsize=8)
        for text, label in zip(legend.get_texts(), labels.values(), strict=True):
            text.set(text=label, **_LITERAL)


def _draw_trace(axes: Axes, trace: Trace, type_size: float) -> None:
    if trace.style == "fill":
        axes.fill(trace.x, trace.y, color=trace.colour, alpha=0.18, linewidth=0)
    else:
        axes.plot(trace.x, trace.y, color=trace.colour, **_STYLES.get(trace.style, {"linewidth": 1.5}))
    if trace.style == "row":
        place = (0.015, trace.y[0]), (0, type_size / 2), axes.get_yaxis_transform(), "offset points"
        axes.annotate(trace.label, *place, size=type_size, color=_INK, va="bottom", **_LITERAL)


def _draw_matrix(axes: Axes, table: Table) -> None:
    """Shaded by each cell's share of its true class."""
    shares = np.array([[cell.share for cell in row[1:]] for row in table.rows])
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="upper")
    for truth, row in enumerate(table.rows if len(shares) <= _MOST_WRITTEN else ()):
        for predicted, cell in enumerate(row[1:]):
            colour, size = "white" if shares[truth, predicted] > 0.55 else _INK, 11 if len(shares) < 5 else 7
            axes.text(predicted, truth, cell.text, ha="center", va="center", size=size, color=colour)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(shares) > 2 else {}
    axes.set_xticks(range(len(shares)), told_apart(table.header[1:], 24), size=8, **slant, **_LITERAL)
    axes.set_yticks(range(len(shares)), told_apart([row[0].text for row in table.rows], 24), size=8, **_LITERAL)
    axes.set_xlabel("\n".join(["prediction", *table.notes]), size=9, color=_INK)
    axes.set_ylabel("truth", size=9, color=_INK)
    axes.tick_params(colors=_INK, length=0)
    axes.grid(False)
