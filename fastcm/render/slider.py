"""The stops of the report's threshold slider. All their figures are worked out here; the page only shows them."""

from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.counts import CELLS, Counts, compute
from fastcm.render import formats
from fastcm.render.tables.cells import written
from fastcm.render.tables.whole import has_binary_matrix
from fastcm.render.thresholds import ThresholdCounts
from fastcm.render.view import View

MOST_STOPS = 1000
METRICS = ("precision", "recall", "f1", "specificity", "fpr", "npv", "accuracy", "balanced_accuracy", "mcc", "kappa")


class Stops(NamedTuple):
    # The threshold, the four cells and the shown metrics, at each stop.
    values: dict[str, np.ndarray]
    start: int
    # Places that a button jumps to, by their captions.
    shortcuts: dict[str, int]

    def as_json(self) -> dict[str, Any]:
        texts = {name: [written(name, value) for value in self.values[name].tolist()] for name in (*CELLS, *METRICS)}
        return texts | {"threshold": [formats.in_full(value) for value in self.values["threshold"].tolist()]}


def stops(view: View) -> Stops | None:
    """Return the stops of a binary result with scores."""
    summary = view.summary
    if not has_binary_matrix(summary) or not view.histograms:
        return None
    bins = ThresholdCounts(*view.histograms.values())
    points = [point for point in summary.get("operating_points", ()) if point["threshold"] is not None][:20]
    wanted = {point["rule"]: float(point["threshold"]) for point in points}
    places = bins.spread_out(MOST_STOPS - len(wanted) - 1)
    places = np.union1d(places, np.flatnonzero(np.isin(bins.thresholds, list(wanted.values()))))
    table = np.vstack([bins.thresholds[places], *bins.counts_at(places)])
    if not table.size:
        return None

    if np.inf in wanted.values() and bins.highest[-1] < np.inf:
        # A point that flags nothing lies above all bins.
        table = np.column_stack([table, [np.inf, 0, 0, bins.positives.sum(), bins.negatives.sum()]])
    if summary.get("threshold") is not None:
        threshold = float(summary["threshold"])
        # The result's own threshold may cut through a bin, but its counts are known.
        own = [threshold, *(formats.as_float(summary["metrics"][cell]) for cell in CELLS)]
        table = table[:, table[0] != threshold]
        table = np.insert(table, np.searchsorted(table[0], threshold), own, axis=1)
        wanted = {f"threshold {formats.in_full(threshold)}": threshold} | wanted

    counts = Counts(*table[1:])
    values = {"threshold": table[0]} | {name: compute(name, counts) for name in (*CELLS, *METRICS)}
    shortcuts = {caption: int(np.searchsorted(table[0], at)) for caption, at in wanted.items() if at in table[0]}
    return Stops(values, next(iter(shortcuts.values()), table.shape[1] // 2), shortcuts)
