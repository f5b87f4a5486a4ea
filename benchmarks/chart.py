"""The README's chart, from a run's figures."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from layouts import LAYOUTS

PANELS = {"layouts[whole]": "The whole", "layouts[by country]": "By country"}
WRITERS = {"spark": "Spark", "duckdb": "DuckDB"}
TOOLS = {
    "fastcm: all metrics, with bounds": "#1f6fb2",
    "DuckDB: counts in equal bins": "#6b7680",
    "scikit-learn: five metrics": "#d9822b",
}


def rates(figures, benchmark):
    """Million rows a second: a row for each tool, a column for each layout."""
    ours, *speed_ups = (
        np.array([figures.get((benchmark, f"{layout}: {what}"), {"value": np.nan})["value"] for layout in LAYOUTS])
        for what in ("rows a second", "speed-up over DuckDB", "speed-up over scikit-learn")
    )
    return np.array([ours, *(ours / speed_ups)]) / 1e6


def draw(figures, path):
    """Draw nothing if the run left the benchmarks out."""
    if not all((benchmark, "least speed-up over DuckDB") in figures for benchmark in PANELS):
        return
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    figure.suptitle("Million rows a second, on 20M rows of Parquet in four writers' layouts", x=0.01, ha="left")
    places = np.arange(len(LAYOUTS))
    for axes, (benchmark, title) in zip(figure.subplots(1, 2, sharex=True, sharey=True), PANELS.items(), strict=True):
        for number, ((tool, color), found) in enumerate(zip(TOOLS.items(), rates(figures, benchmark), strict=True)):
            bars = axes.barh(places + 0.27 * (number - 1), found, height=0.27, color=color, label=tool)
            axes.bar_label(bars, fmt=lambda rate: f"{rate:.{int(rate < 10)}f}", padding=3, fontsize=8)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_yticks(places, [WRITERS.get(layout, layout) for layout in LAYOUTS])
        axes.margins(x=0.1)
        axes.tick_params(left=False)
        axes.xaxis.set_visible(False)
        axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    with matplotlib.rc_context({"svg.hashsalt": "fastcm", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
