"""Which charts an outcome has, and those of classes and of changes."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastcm.estimates.selection import Selection
from fastcm.findings.summary import ranked
from fastcm.formulas.catalog import find
from fastcm.formulas.counts import compute
from fastcm.outputs.charts import score_charts
from fastcm.outputs.charts.chart import COLOURS, GREY, Axis, Chart, Trace, guide, legend_name, legend_names
from fastcm.outputs.charts.score_charts import Curve
from fastcm.outputs.charts.threshold_counts import ThresholdCounts
from fastcm.outputs.charts.timeline import timelines_of
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables.cell_table import interval_title
from fastcm.text import slice_name

_MOST_INTERVALS, _MOVED_SLICES = 24, 2
# Closer together at the strict end, where the curves are steep.
_RATES = np.linspace(0, 1, 201) ** 2


def charts_of(outcome: Outcome, kind: str | None = None) -> list[Chart]:
    """All that its options call for, or else those of one kind. Hard predictions have no curves."""
    if outcome.is_paired:
        found = [*_changes(outcome), *_of_models(_drawn_models(outcome), kind)]
    else:
        found = [*_of_one_model(outcome, kind), *(chart for line in timelines_of(outcome) for chart in line.charts())]
    return [chart for chart in found if not chart.is_empty and kind in (None, chart.kind)]


def chart_note(outcome: Outcome) -> str:
    part, most = outcome.main, len(COLOURS)
    if part.model.reading.histograms is None:
        return ""
    if outcome.is_paired:
        return f"Curves are drawn for the baseline and the best {most - 1} candidates." * (len(outcome.models) > most)
    classes = len(part.model.items_of(part.subsets.item())) * part.has_classes
    note = "Each class is taken against the rest. " * part.task.exclusive_classes
    note += f"Curves are drawn for the {most} with the most true rows, of {classes:,}." * (classes > most)
    return note.strip()


def _drawn_models(outcome: Outcome) -> dict[str, Selection]:
    models = outcome.models
    best = [part.name for part in ranked(outcome.parts)] if outcome.kind == "leaderboard" else models
    return {name: models[name] for name in list(dict.fromkeys([next(iter(models)), *best]))[: len(COLOURS)]}


def _curves(names: Sequence[str], parts: Sequence[Selection]) -> list[Curve]:
    """Each part is one binary problem."""
    held = [part.model.reading.bins.of(part.items.item()) for part in parts if part.model.reading.histograms]
    return [Curve(name, colour, bins) for name, colour, bins in zip(names, COLOURS, held, strict=False) if bins.size]


def _of_curves(curves: Sequence[Curve], parts: Sequence[Selection], kind: str | None) -> Iterator[Chart]:
    """`parts` has each model."""
    model, of_classes = parts[0].model, parts[0].has_classes
    two_sided = [curve for curve in curves if curve.positives.any() and curve.negatives.any()]
    yield from (score_charts.roc(two_sided), score_charts.precision_recall(two_sided))
    listed = [listing.block for part in parts for listing in part.listings() if "mean_score" in listing.block]
    bands = listed or score_charts.bands_of(curves, model.settings, model.options.calibration)
    names = [""] if listed and of_classes else [curve.name for curve in curves]
    yield score_charts.calibration(names, bands, bool(listed) and of_classes)
    yield score_charts.distribution(curves, model.settings)
    yield score_charts.by_threshold(curves, model.settings, of_classes)
    yield from [] if of_classes else [score_charts.strict_roc(two_sided)]
    yield from score_charts.gains_and_lift(two_sided) if kind or model.options.gains else ()


def _of_one_model(outcome: Outcome, kind: str | None) -> Iterator[Chart]:
    part, settings = outcome.main, outcome.main.model.settings
    if part.has_classes:
        classes = part.classes()[0]
        largest = classes.largest(len(COLOURS))
        curves = _curves(legend_names(largest.class_names()), largest.each())
    else:
        curves = _curves([""], [part])
    if curves and not settings.no_label:
        yield from _of_curves(curves, [part], kind)
    elif not part.distances:
        yield score_charts.distribution(curves, settings, "Scores")
    if part.has_classes and outcome.kind != "trend":
        yield _class_scatter(classes)
    if part.distances and part.changes and part.changes.baseline_bins and (settings.no_label or not kind):
        (before, places), findings = part.changes.baseline_bins, outcome.findings.listed
        moved = [each["by"] for each in findings if each.get("metric") in part.distances and "by" in each]
        for by in [{}, *moved[:_MOVED_SLICES]]:
            subset = part.model.slices.find(by) if by else part.subsets.item()
            title = f"Scores where {legend_name(slice_name(by))}" if by else "Scores, now and before"
            if places[subset] >= 0:
                old, new = before.of(places[subset]), part.model.reading.bins.of(subset)
                sides = ("baseline", GREY, old), ("now", COLOURS[0], new)
                yield score_charts.distribution([Curve(*side) for side in sides if side[2].size], settings, title)


def _of_models(models: dict[str, Selection], kind: str | None) -> Iterator[Chart]:
    names, parts = legend_names(list(models)), list(models.values())
    if not parts[0].has_classes:
        yield from _of_curves(curves, parts, kind) if (curves := _curves(names, parts)) else ()
    elif parts[0].model.reading.histograms:
        yield _mean_roc(names, parts)
        yield score_charts.calibration(names, [own.block for part in parts for own in part.listings()], True)


def _class_scatter(classes: Selection) -> Chart:
    x, y = (classes.block[name].values[classes.items] for name in ("recall", "precision"))
    distinct = np.unique([x, y], axis=1)
    traces = [Trace(distinct[0], distinct[1], COLOURS[0], "", "dots")]
    if len(x) <= len(COLOURS):
        named = enumerate(zip(COLOURS, legend_names(classes.class_names()), strict=False))
        traces = [Trace(x[[at]], y[[at]], colour, name, "flags") for at, (colour, name) in named]
    noun, traces = classes.model.task.nouns[0], [trace for trace in traces if not np.isnan(trace.x + trace.y).all()]
    caption = f"One dot for each {noun} where both are defined."
    return Chart("", f"Precision and recall by {noun}", Axis("recall"), Axis("precision"), traces, caption)


def _changes(outcome: Outcome) -> Iterator[Chart]:
    main, half = outcome.main, _MOST_INTERVALS // 2
    if outcome.kind == "leaderboard":
        colours, best = dict(zip(_drawn_models(outcome), COLOURS, strict=False)), ranked(outcome.parts)[: 2 * half]
        rows = [(part.name, colours.get(part.name, GREY), part) for part in best]
        note = f" The best {len(best)} are shown." * (len(best) < len(outcome.parts))
        note += " The intervals are not corrected for the number of candidates."
        for name in [name for name in dict.fromkeys([main.model.headline, *main.model.main_metrics]) if name][:2]:
            yield _intervals(f"Change in {name}", name, rows, note)
    elif main.has_classes:
        classes = main.classes()[0]
        gains = classes.deltas["f1"].values[classes.items]
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(~np.isnan(gains))]
        shown = classes.cut(np.r_[order[:half], order[-half:]] if len(order) > 2 * half else order)
        rows = [(str(name), COLOURS[1], part) for name, part in zip(shown.class_names(), shown.each(), strict=True)]
        note = " Only the greatest gains and losses are shown." * (len(rows) < len(order))
        yield _intervals(f"Change in f1 by {main.task.nouns[0]}", "f1", rows, note)


def _intervals(title: str, name: str, rows: Sequence[tuple[str, str, Selection]], note: str) -> Chart:
    """Each row has a label, a colour and a comparison."""
    traces: list[Trace] = []
    for label, (_, colour, part) in zip(legend_names([row[0] for row in rows]), rows, strict=True):
        delta, height = part.deltas[name].cut(part.items), np.full(2, -len(traces) / 2)
        ends = np.where(np.isnan(delta.interval()), delta.values, delta.interval())[:, 0]
        if np.isfinite(ends).all():
            traces += [Trace(ends, height, colour, label, "row"), Trace(delta.values, height[:1], colour, "", "flags")]
    reach = np.concatenate([[0], *(trace.x for trace in traces)])
    pad, better = 0.05 * np.ptp(reach) or 0.01, find(name).better
    x, y = Axis("candidate minus baseline", reach.min() - pad, reach.max() + pad), Axis("", 0.5 - len(traces) / 2, 0.8)
    caption = f"Each line is a paired {interval_title(rows[0][2])}." if rows else ""
    caption += f" {better.capitalize()} is better.{note}" if better else note
    return Chart("", title, x, y, [guide((0, 0), (y.low, y.high)), *traces], caption)


def _mean_roc(names: Sequence[str], parts: Sequence[Selection]) -> Chart:
    traces = [guide((0, 1), (0, 1))]
    for name, colour, part in zip(names, COLOURS, parts, strict=False):
        recalls = []
        for bins in (ThresholdCounts(part.model.reading.bins.of(item)) for item in part.classes()[0].items):
            if bins.positives.any() and bins.negatives.any():
                fpr, recall = (np.append(0, compute(each, bins.counts)[::-1]) for each in ("fpr", "recall"))
                recalls.append(np.interp(_RATES, fpr, recall))
        traces += [Trace(np.append(0, _RATES), np.append(0, np.mean(recalls, 0)), colour, name)] if recalls else []
    caption = f"The mean recall of the {parts[0].task.nouns[1]} at each false positive rate."
    return Chart("roc", "Mean ROC", Axis("false positive rate"), Axis("recall"), traces, caption)
