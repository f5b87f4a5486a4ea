"""The plots that set models against each other, and their place among the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastcm.formulas.counts import compute
from fastcm.render.charts import COLOURS, Axis, Chart, Series, charts, gains_charts, legend_name, overlay_note
from fastcm.render.explanations import known
from fastcm.render.history_charts import history_charts
from fastcm.render.tables.cells import Summary, interval_title
from fastcm.render.tables.class_changes import gained_and_lost
from fastcm.render.tables.leaderboard import judged_metrics, ranked
from fastcm.render.tables.whole import task_of
from fastcm.render.thresholds import ThresholdCounts
from fastcm.render.view import View

_MOST_INTERVALS = 24
# Closer together at the strict end, where the curves are steep.
_RATES = np.linspace(0, 1, 201) ** 2


def all_charts(view: View) -> list[Chart]:
    summary, drawn = view.summary, _drawn_models(view)
    if not drawn:
        return charts(view) + [chart for timeline in view.timelines for chart in history_charts(timeline)]
    colours, found = dict(zip(drawn, COLOURS, strict=False)), []
    if "candidates" in summary:
        entries = ranked(summary)[:_MOST_INTERVALS]
        rows = [(entry["name"], colours.get(entry["name"], COLOURS[-1]), entry) for entry in entries]
        note = f" The best {len(rows)} are shown." if len(rows) < len(summary["candidates"]) else ""
        note += " The intervals are not corrected for the number of candidates."
        found = [_changes(summary, f"Change in {name}", name, rows, note) for name in judged_metrics(summary)]
    elif "classes" in summary:
        rows = [(part["class"], COLOURS[1], part) for part in gained_and_lost(summary["classes"], _MOST_INTERVALS)]
        note = " Only the greatest gains and losses are shown." if len(rows) < len(summary["classes"]) else ""
        found = [_changes(summary, f"Change in f1 by {task_of(summary).nouns[0]}", "f1", rows, note)]
    if view.class_histograms:
        found.append(_mean_roc(view, colours))
    curves = {name: view.histograms[name] for name in drawn if name in view.histograms}
    results = summary if "candidate" in summary else {each["name"]: each["candidate"] for each in summary["candidates"]}
    bands = {legend_name(name): results.get(name, summary["baseline"]).get("gains") for name in drawn}
    found += charts(replace(view, summary={}, histograms=curves)) + gains_charts(bands if all(bands.values()) else {})
    return [chart for chart in found if chart.series]


def chart_note(view: View) -> str:
    drawn = _drawn_models(view)
    if len(drawn) < len(view.histograms or view.class_histograms) and drawn:
        return f"Curves are drawn for the baseline and the best {len(drawn) - 1} candidates."
    return overlay_note(view)


def _drawn_models(view: View) -> list[str]:
    if "candidates" not in view.summary:
        return ["baseline", "candidate"] if "candidate" in view.summary else []
    names = dict.fromkeys([view.about["baseline"], *(entry["name"] for entry in ranked(view.summary))])
    return list(names)[: len(COLOURS)]


def _changes(summary: Summary, title: str, name: str, rows: Sequence[tuple[str, str, Summary]], note: str) -> Chart:
    """Each row has a label, a colour and a comparison."""
    series: list[Series] = []
    for label, colour, part in rows:
        delta = part["delta"][name]
        low, high = delta.get("ci", [delta["value"]] * 2)
        if np.isfinite(ends := np.array([low, delta["value"], high], float)).all():
            series.append(Series(legend_name(label), ends, np.full(3, -len(series)), colour, "interval"))
    reach = np.concatenate([[0], *(line.x for line in series)])
    pad, metric = 0.05 * np.ptp(reach) or 0.01, known(name)
    x = Axis("candidate minus baseline", reach.min() - pad, reach.max() + pad)
    y = Axis("", 0.5 - len(series), 0.8)
    better = f" {metric.better.capitalize()} is better." if metric and metric.better else ""
    caption = f"Each line is a paired {interval_title(summary)}.{better}{note}"
    return Chart(title, x, y, series, caption, (np.zeros(2), np.array([y.low, y.high])))


def _mean_roc(view: View, colours: dict[str, str]) -> Chart:
    series = []
    for name, colour in colours.items():
        recalls = []
        for bins in map(ThresholdCounts, view.class_histograms[name]):
            if bins.positives.any() and bins.negatives.any():
                counts = bins.counts_at(np.arange(len(bins.thresholds))[::-1])
                fpr, recall = (np.append(0, compute(each, counts)) for each in ("fpr", "recall"))
                recalls.append(np.interp(_RATES, fpr, recall))
        if recalls:
            series.append(Series(legend_name(name), np.append(0, _RATES), np.append(0, np.mean(recalls, 0)), colour))
    noun, diagonal = task_of(view.summary).nouns[1], np.array([0.0, 1.0])
    caption = f"The mean recall of the {noun} at each false positive rate. The dotted line is a model that guesses."
    return Chart("Mean ROC", Axis("false positive rate"), Axis("recall"), series, caption, (diagonal, diagonal))
