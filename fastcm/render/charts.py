"""What each plot shows: its points, its axes and its caption. `plots` draws them."""

import heapq
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from fastcm.formulas.counts import compute
from fastcm.formulas.histograms import NEGATIVES, POSITIVES
from fastcm.render import formats
from fastcm.render.tables.whole import has_labels, task_of
from fastcm.render.text import name_of, shortened
from fastcm.render.thresholds import ThresholdCounts
from fastcm.render.view import View

COLOURS = ("#1f6fc5", "#e07b00", "#1a9169", "#c8385a", "#7a55c7", "#8a6a3b", "#14a3b8", "#5b6472")
_POINTS = 400
_STEPS = 50
_CALIBRATION_BANDS = 20
_MOST_MARKS = 50


class Axis(NamedTuple):
    label: str
    low: float = 0
    high: float = 1
    scale: Literal["linear", "log", "logit"] = "linear"
    # If it counts steps from 0: their names.
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Series:
    label: str
    x: np.ndarray
    y: np.ndarray
    colour: str
    # "steps" holds each y over the stretch that ends at its x. "area" does too, and shades it.
    # An "interval" has its two ends with the value between them, and its label beside it.
    # A "track" is a line that has gaps, and a "band" has two rows of y.
    style: Literal["line", "steps", "area", "marked", "dots", "interval", "track", "band", "rings"] = "line"
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    caption: str
    # A dotted line to judge by: its xs and ys.
    guide: tuple[np.ndarray, np.ndarray] | None = None
    # What the slider's mark follows on each axis: a count metric, the threshold, or nothing.
    follows: tuple[str, ...] = ()


class _Curve(NamedTuple):
    name: str
    colour: str
    bins: ThresholdCounts
    # The bins that are drawn.
    places: np.ndarray

    def metric(self, name: str) -> np.ndarray:
        return compute(name, self.bins.counts_at(self.places))

    @property
    def thresholds(self) -> np.ndarray:
        return self.bins.thresholds[self.places]


def charts(view: View) -> list[Chart]:
    """Return the plots that the result can have. Hard predictions have no curves."""
    curves = _curves(view)
    found: list[Chart] = []
    if not has_labels(view.summary):
        # The plot of drift has them too.
        alone = () if "" in view.drifted else view.histograms.values()
        found = [_scores("Scores", {"scores": bins}, view) for bins in alone]
    elif curves:
        scores = _axis_of(curves, view)
        by_score = [_distribution(curves, scores), _by_threshold(curves, scores, of_classes="classes" in view.summary)]
        ranked = [curve for curve in curves if curve.bins.positives.any() and curve.bins.negatives.any()]
        found = [
            _roc(ranked),
            _precision_recall(ranked),
            *(map(_mirrored, by_score) if view.negated else [_calibration(curves, view.logits), *by_score]),
        ]
        if "classes" not in view.summary:
            found.append(_strict_roc(ranked))
        if bands := view.summary.get("gains"):
            found += gains_charts({"": bands})
    if "classes" in view.summary:
        found.append(_class_scatter(view))
    for name, (before, now) in view.drifted.items():
        title = f"Drift where {legend_name(name)}" if name else "Drift of the scores"
        found.append(_scores(title, {"baseline": before, "now": now}, view))
    return [chart for chart in found if chart.series]


def gains_charts(by_model: dict[str, list[dict[str, Any]]]) -> list[Chart]:
    gains, lifts = [], []
    for (name, bands), colour in zip(by_model.items(), COLOURS, strict=False):
        share, recall, lift = np.array([[band[key] for band in bands] for key in ("share", "recall", "lift")], float)
        if not np.isnan(lift).any():
            style: Any = "marked" if len(bands) <= _MOST_MARKS else "line"
            gains.append(Series(name, np.append(0, share), np.append(0, recall), colour, style))
            lifts.append(Series(name, share, lift, colour, style))
    x, ends = Axis("share of the rows, from the most positive score"), np.array([0.0, 1.0])
    y = Axis("lift", 0, 1.05 * max((line.y.max() for line in lifts), default=1))
    guess = "The dotted line is a model that guesses."
    return [
        Chart(
            "Gains", x, Axis("recall"), gains, f"The share of the positives down to each band. {guess}", (ends, ends)
        ),
        Chart("Lift", x, y, lifts, f"How many times a random pick's positives that is. {guess}", (ends, np.ones(2))),
    ]


def _mirrored(chart: Chart) -> Chart:
    """Turn a chart over negated scores back."""
    x, series = Axis(chart.x.label, -chart.x.high, -chart.x.low), [replace(line, x=-line.x) for line in chart.series]
    return replace(chart, x=x, series=series, caption=chart.caption.replace("at least", "at most"))


def overlay_note(view: View) -> str:
    if "classes" not in view.summary or not view.histograms:
        return ""
    note = "Each class is taken against the rest." if task_of(view.summary).exclusive_classes else ""
    if len(view.histograms) > len(COLOURS):
        note += f" Curves are drawn for the {len(COLOURS)} with the most true rows, of {len(view.histograms):,}."
    return note.strip()


def _curves(view: View) -> list[_Curve]:
    filled = {name: bins for name, bins in view.histograms.items() if bins[NEGATIVES].any() or bins[POSITIVES].any()}
    chosen = set(heapq.nlargest(len(COLOURS), filled, key=lambda name: filled[name][POSITIVES].sum()))
    drawn = {name: ThresholdCounts(bins) for name, bins in filled.items() if name in chosen}
    alone = len(view.histograms) == 1 and "classes" not in view.summary
    return [
        _Curve("" if alone else legend_name(name), colour, bins, bins.spread_out(_POINTS))
        for (name, bins), colour in zip(drawn.items(), COLOURS, strict=False)
    ]


def legend_name(label: object) -> str:
    return shortened(name_of(label), 32)


def _are_probabilities(curves: list[_Curve]) -> bool:
    return all(curve.bins.thresholds[0] >= 0 and curve.bins.highest[-1] <= 1 for curve in curves)


def _axis_of(curves: list[_Curve], view: View) -> Axis:
    scores = _score_axis(curves, view.logits or view.negated)
    return scores._replace(label="score") if view.negated and not view.logits else scores


def _score_axis(curves: list[_Curve], logits: bool) -> Axis:
    """Span nearly all the rows of both labels, on a scale that spreads them out."""
    label = "logit" if logits else "score"
    groups = [(curve.bins, side) for curve in curves for side in (curve.bins.negatives, curve.bins.positives)]

    def across(share: float, inside: tuple[float, float] = (-np.inf, np.inf)) -> np.ndarray:
        within = [(bins, side * (bins.thresholds > inside[0]) * (bins.highest < inside[1])) for bins, side in groups]
        scores = np.array([bins.quantile(side, share) for bins, side in within])
        return np.clip(scores[~np.isnan(scores)], -1e100, 1e100)

    if not len(across(0.5)):
        return Axis(label)
    low, high = across(0.001).min(), across(0.999).max()
    probabilities = not logits and _are_probabilities(curves)
    if probabilities and across(0.5).max() > 0.98 and len(across(0.5, (0, 1))):
        nearest, farthest = across(0.01, (0, 1)).min(), across(0.99, (0, 1)).max()
        return Axis(
            f"{label} (logit scale)", np.clip(nearest / 2, 1e-12, 0.1), np.clip(farthest, 0.99, 1 - 1e-12), "logit"
        )
    positive = across(0.005, (0, np.inf))
    if not logits and low >= 0 and len(positive) and across(0.5).min() < high / 50 and positive.min() < high / 50:
        return Axis(f"{label} (log scale)", max(positive.min() / 2, high * 1e-30), high, "log")
    if probabilities and high - low > 0.5:
        return Axis(label)
    pad = 0.02 * (high - low) if high - low > 1e-12 * max(abs(low), abs(high), 1e-200) else abs(low) / 10 or 0.5
    return Axis(label, low - pad, high + pad)


def _steps_along(axis: Axis) -> np.ndarray:
    if axis.scale == "logit":
        odds = np.geomspace(axis.low / (1 - axis.low), axis.high / (1 - axis.high), _STEPS + 1)
        return odds / (1 + odds)
    return (np.geomspace if axis.scale == "log" else np.linspace)(axis.low, axis.high, _STEPS + 1)


def _roc(curves: list[_Curve]) -> Chart:
    series = [Series(c.name, np.append(c.metric("fpr"), 0), np.append(c.metric("recall"), 0), c.colour) for c in curves]
    x, y, diagonal = Axis("false positive rate"), Axis("recall"), np.array([0.0, 1.0])
    return Chart(
        "ROC", x, y, series, "The dotted line is a model that guesses.", (diagonal, diagonal), ("fpr", "recall")
    )


def _strict_roc(curves: list[_Curve]) -> Chart:
    roc = _roc(curves)
    least = min((line.x[line.x > 0].min() for line in roc.series), default=1)
    x = Axis("false positive rate (log scale)", float(np.clip(least, 1e-6, 0.01)), 1, "log")
    # A rate of zero has no place on a log axis.
    series = [replace(line, x=line.x[line.x > 0], y=line.y[line.x > 0]) for line in roc.series]
    caption = "The strict end of the ROC curve, where a model for rare positives is used."
    return Chart("ROC at low false positive rates", x, roc.y, series, caption, (_steps_along(x),) * 2, roc.follows)


def _precision_recall(curves: list[_Curve]) -> Chart:
    series = []
    for curve in curves:
        recall, precision = curve.metric("recall")[::-1], curve.metric("precision")[::-1]
        series.append(
            Series(curve.name, np.append(0, recall), np.append(precision[0], precision), curve.colour, "steps")
        )
    prevalences = {round(float(line.y[-1]), 15) for line in series}
    rarest = min(prevalences, default=1)
    y = Axis("precision (log scale)", rarest / 2, 1, "log") if 0 < rarest < 0.01 else Axis("precision")
    caption, guide = "Each curve ends at its prevalence, the precision of a model that guesses.", None
    if len(prevalences) == 1:
        caption = f"The dotted line is a model that guesses: the prevalence, {formats.number(rarest)}."
        guide = np.array([0.0, 1.0]), np.full(2, rarest)
    return Chart("Precision and recall", Axis("recall"), y, series, caption, guide, ("recall", "precision"))


def _calibration(curves: list[_Curve], logits: bool) -> Chart:
    usable = curves if logits or _are_probabilities(curves) else []
    series = [Series(c.name, *c.bins.calibration(_CALIBRATION_BANDS, logits), c.colour, "marked") for c in usable]
    caption = (
        f"Up to {_CALIBRATION_BANDS} groups of about equal count, formed from the bins. "
        "Calibrated scores lie on the dotted line."
    )
    x, y = Axis("mean predicted probability"), Axis("share of positives")
    predicted = np.concatenate([[], *(line.x for line in series)])
    if predicted.any() and np.median(predicted) < 0.05:
        values = np.concatenate([predicted, *(line.y for line in series)])
        high = min(1.0, values.max() * 2)
        low = max(values[values > 0].min() / 2, high * 1e-8)
        x, y = (Axis(f"{axis.label} (log scale)", low, high, "log") for axis in (x, y))
        if values.min() < low:
            caption += " Hollow marks lie beyond the axes, as groups with no positive do."
    diagonal = np.array([x.low, x.high])
    return Chart("Calibration", x, y, series, caption, (diagonal, diagonal))


def _distribution(curves: list[_Curve], scores: Axis) -> Chart:
    edges, series = _steps_along(scores), []
    caption = "Positives and negatives each add up to 1. The ends take in the few scores beyond the axis."
    for name, colour, bins, _ in curves:
        for side, weights in (("positives", bins.positives), ("negatives", bins.negatives)):
            if weights.any():
                shares = bins.shares_between(weights, edges)
                heights = np.append(shares[0], shares)
                if name:
                    series.append(Series(name, edges, heights, colour, "steps", dashed=side == "negatives"))
                else:
                    series.append(Series(side, edges, heights, COLOURS[side == "positives"], "area"))
    if curves[0].name:
        caption = f"Solid: positives. Dashed: negatives. {caption}"
    y = Axis("share of the rows", 0, max(float(line.y.max()) for line in series))
    return Chart("Score distribution", scores, y, series, caption, follows=("threshold",))


def _scores(title: str, sides: dict[str, np.ndarray], view: View) -> Chart:
    """The scores of all rows, whatever their labels. The last side is this result's."""
    colours = (COLOURS[-1], COLOURS[0])[-len(sides) :]
    curves = [
        _Curve(name, colour, ThresholdCounts(bins), np.empty(0))
        for (name, bins), colour in zip(sides.items(), colours, strict=True)
        if bins.size
    ]
    x, series = _axis_of(curves, view), []
    for name, colour, bins, _ in curves:
        shares = bins.shares_between(bins.rows, _steps_along(x))
        series.append(Series(name, _steps_along(x), np.append(shares[0], shares), colour, "area"))
    y = Axis("share of the rows", 0, max((float(line.y.max()) for line in series), default=1))
    caption = "All rows, whatever their labels. The ends take in the few scores beyond the axis."
    chart = Chart(title, x, y, series, caption)
    return _mirrored(chart) if view.negated else chart


def _by_threshold(curves: list[_Curve], scores: Axis, of_classes: bool) -> Chart:
    # Useful thresholds lie among the positives' scores, which may need no log axis when the negatives' do.
    medians = [curve.bins.quantile(curve.bins.positives, 0.5) for curve in curves]
    if scores.scale == "log" and all(median > max(scores.high, 1) / 20 for median in medians):
        scores = Axis("score", 0, scores.high)

    def line(curve: _Curve, metric: str, label: str, colour: str, dashed: bool = False) -> Series:
        # Below the lowest score, every row is flagged, as at that score.
        thresholds = np.clip(np.append(scores.low, curve.thresholds), scores.low, scores.high)
        values = curve.metric(metric)
        shown = np.searchsorted(curve.thresholds, scores.high) + 2
        return Series(label, thresholds[:shown], np.append(values[0], values)[:shown], colour, "steps", dashed)

    label, caption = "value", "A row is predicted positive when its score is at least the threshold."
    if of_classes:
        label, series = "f1", [line(curve, "f1", curve.name, curve.colour) for curve in curves]
    elif len(curves) > 1:
        caption = "Solid: precision. Dashed: recall."
        series = [line(c, name, c.name, c.colour, name == "recall") for c in curves for name in ("precision", "recall")]
    else:
        names = ("precision", "recall", "f1", "specificity")
        series = [line(curves[0], name, name, colour) for name, colour in zip(names, COLOURS, strict=False)]
    x = scores._replace(label=f"threshold on the {scores.label}")
    return Chart("Metrics against the threshold", x, Axis(label), series, caption, follows=("threshold",))


def _class_scatter(view: View) -> Chart:
    points = {
        part["class"]: (part["metrics"]["recall"], part["metrics"]["precision"]) for part in view.summary["classes"]
    }
    if len(points) <= len(COLOURS):
        groups = [(legend_name(label), colour, [points[label]]) for label, colour in zip(points, COLOURS, strict=False)]
    else:
        groups = [("", COLOURS[0], list(dict.fromkeys(points.values())))]
    series = []
    for name, colour, dots in groups:
        if defined := [dot for dot in dots if None not in dot]:
            recall, precision = np.array(defined).T
            series.append(Series(name, recall, precision, colour, "dots"))
    noun = task_of(view.summary).nouns[0]
    caption = f"One dot for each {noun} where both are defined."
    return Chart(f"Precision and recall by {noun}", Axis("recall"), Axis("precision"), series, caption)


def legend_of(chart: Chart) -> dict[str, str]:
    """Return the label of each colour."""
    return {line.colour: line.label for line in chart.series if line.label and line.style != "interval"}
