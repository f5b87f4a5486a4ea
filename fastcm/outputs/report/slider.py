"""The stops of the report's threshold slider. All their figures are worked out here; the page only shows them."""

from typing import NamedTuple

import numpy as np

from fastcm import figures
from fastcm.estimates.selection import Selection
from fastcm.formulas.catalog import family
from fastcm.formulas.counts import CELLS, Counts, compute
from fastcm.outputs.charts.threshold_counts import ThresholdCounts
from fastcm.outputs.tables.cell_table import written
from fastcm.text import name_of, plural, printable

MOST_STOPS = 1000
METRICS = ("precision", "recall", "f1", "specificity", "fpr", "npv", "accuracy", "balanced_accuracy", "mcc", "kappa")


class Stops(NamedTuple):
    # The threshold, the four cells and some metrics at each stop; and, as text, those that are shown.
    values: dict[str, np.ndarray]
    texts: dict[str, list[str]]
    start: int
    # Places that a button jumps to, by their captions.
    shortcuts: dict[str, int]
    metrics: tuple[str, ...]
    # The positive and the negative class.
    sides: list[str]
    # Backticks mark code.
    note: str


def stops_of(part: Selection) -> Stops | None:
    """Of a binary result with labels and scores."""
    model, item = part.model, part.items.item()
    has_bins = model.reading.histograms and model.reading.bins.of(item).size
    if part.task.has_classes or model.settings.no_label or not has_bins:
        return None
    # Thresholds are worked with as the bins have them.
    bins, oriented = ThresholdCounts(model.reading.bins.of(item)), model.settings.oriented
    points = {rule.name: oriented(model.thresholds(rule).item(item)) for rule in model.options.at[:20]}
    wanted = {printable(name): threshold for name, threshold in points.items() if threshold == threshold}
    places = bins.spread_out(MOST_STOPS - len(wanted) - 1)
    places = np.union1d(places, np.flatnonzero(np.isin(bins.thresholds, list(wanted.values()))))
    table = np.vstack([bins.thresholds[places], *bins.counts_at(places)])
    if np.inf in wanted.values() and bins.highest[-1] < np.inf:
        # A point that flags nothing lies above all bins.
        table = np.column_stack([table, [np.inf, 0, 0, bins.positives.sum(), bins.negatives.sum()]])
    again = "Pass one to `--threshold` to get them again."
    if (given := part.thresholds()) is None:
        again = "Unlike the confusion matrix, they come from the scores. Pass one to `--threshold`, with no `--pred`."
    elif not np.isnan(own := [oriented(given.item()), *(part.block[cell].values[item] for cell in CELLS)]).any():
        # The result's own threshold may cut through a bin, but its counts are known.
        table = table[:, table[0] != own[0]]
        table = np.insert(table, np.searchsorted(table[0], own[0]), own, axis=1)
        wanted = {f"threshold {figures.in_full(given.item())}": own[0]} | wanted

    of_counts = {metric.name for metric in family("counts") if not metric.needs} - set(CELLS)
    metrics = tuple(name for name in model.options.metrics or METRICS if name in of_counts)
    values = {name: compute(name, Counts(*table[1:])) for name in (*CELLS, *metrics, "precision", "recall", "fpr")}
    values["threshold"] = oriented(table[0])
    texts = {
        name: [written(name, value) for value in values[name].tolist()] for name in ("threshold", *CELLS, *metrics)
    }
    shortcuts = {caption: int(np.searchsorted(table[0], at)) for caption, at in wanted.items() if at in table[0]}
    count = table.shape[1]
    note = f"{plural(count, 'threshold')} with exact counts. {again} The marks on the plots are at this threshold."
    start = next(iter(shortcuts.values()), count // 2)
    return Stops(values, texts, start, shortcuts, metrics, list(map(name_of, model.sides(item))), note)
