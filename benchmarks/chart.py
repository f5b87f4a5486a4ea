"""The README's chart, from a run's figures."""

import matplotlib
from matplotlib.figure import Figure

BENCHMARK = "throughput[10000000]"
WORK = {
    "polars": "65,536 equal bins; no bounds",
    "DuckDB": "65,536 equal bins; no bounds",
    "rapidstats": "3 metrics, exact",
    "scikit-learn": "5 metrics, exact",
}


def draw(figures, path):
    """Draw nothing if the run left the benchmark out."""
    found = {what: figure["value"] for (name, what), figure in figures.items() if name == BENCHMARK}
    if not found:
        return
    ours = found["rows a second"]
    rates = {"fastcm\nall metrics, with bounds": ours, "fastcm, one thread": found["rows a second on one thread"]}
    peers = {f"{peer}\n{work}": ours / found[f"speed-up over {peer}"] for peer, work in WORK.items()}
    rates |= dict(sorted(peers.items(), key=lambda item: -item[1]))

    figure = Figure(figsize=(7.5, 3.1), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(rates), [rate / 1e6 for rate in rates.values()], color=["#1f6fb2"] * 2 + ["#9aa4ad"] * 4)
    axes.bar_label(bars, [f"{rate / 1e6:.3g}" for rate in rates.values()], padding=4)
    axes.set_title("Million rows a second, on 10M rows in memory", loc="left")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.tick_params(left=False, labelsize=9)
    axes.xaxis.set_visible(False)
    axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "fastcm", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
