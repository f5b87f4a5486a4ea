"""The stops of the report's threshold slider. All their figures are worked out here; the page only shows them."""

from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.catalog import family
from fastcm.formulas.counts import CELLS, Counts, compute
from fastcm.render import formats
from fastcm.render.tables.cells import written
from fastcm.render.tables.whole import asked_of, has_binary_matrix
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
    metrics: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        texts = {
            name: [written(name, value) for value in self.values[name].tolist()] for name in (*CELLS, *self.metrics)
        }
        return texts | {"threshold": [formats.in_full(value) for value in self.values["threshold"].tolist()]}


def note(view: View, stop_count: int) -> str:
    """Backticks mark code."""
    counted = f"{formats.plural(stop_count, 'threshold')}, {'each ' * (stop_count > 1)}with exact counts."
    again = "Pass one to `--threshold` to get them again."
    if view.summary.get("threshold") is None:
        again = (
            "These come from the scores, and the confusion matrix above from `--pred`. "
            "To get them again, pass one to `--threshold` and leave out `--pred`."
        )
    return f"{counted} {again} The marks on the plots are at this threshold."


def stops(view: View) -> Stops | None:
    """Return the stops of a binary result with scores."""
    summary = view.summary
    if not has_binary_matrix(summary) or not view.histograms:
        return None
    bins = ThresholdCounts(*view.histograms.values())
    points = [point for point in summary.get("operating_points", ()) if point["threshold"] is not None][:20]
    # Thresholds are worked with as the bins have them.
    sign = -1.0 if view.negated else 1.0
    wanted = {point["rule"]: sign * float(point["threshold"]) for point in points}
    places = bins.spread_out(MOST_STOPS - len(wanted) - 1)
    places = np.union1d(places, np.flatnonzero(np.isin(bins.thresholds, list(wanted.values()))))
    table = np.vstack([bins.thresholds[places], *bins.counts_at(places)])
    if not table.size:
        return None

    if np.inf in wanted.values() and bins.highest[-1] < np.inf:
        # A point that flags nothing lies above all bins.
        table = np.column_stack([table, [np.inf, 0, 0, bins.positives.sum(), bins.negatives.sum()]])
    if summary.get("threshold") is not None:
        threshold = sign * float(summary["threshold"])
        # The result's own threshold may cut through a bin, but its counts are known.
        own = [threshold, *(formats.as_float(summary["metrics"][cell]) for cell in CELLS)]
        table = table[:, table[0] != threshold]
        table = np.insert(table, np.searchsorted(table[0], threshold), own, axis=1)
        wanted = {f"threshold {formats.in_full(summary['threshold'])}": threshold} | wanted

    counts = Counts(*table[1:])
    of_counts = {metric.name for metric in family("counts") if not metric.needs} - set(CELLS)
    metrics = tuple(name for name in asked_of(summary).metrics or METRICS if name in of_counts)
    values = {"threshold": sign * table[0] + 0.0} | {name: compute(name, counts) for name in (*CELLS, *metrics)}
    # The marks on the plots follow these.
    values |= {name: compute(name, counts) for name in ("precision", "recall", "fpr")}
    shortcuts = {caption: int(np.searchsorted(table[0], at)) for caption, at in wanted.items() if at in table[0]}
    return Stops(values, next(iter(shortcuts.values()), table.shape[1] // 2), shortcuts, metrics)
