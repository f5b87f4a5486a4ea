"""The charts of histograms: curves, calibration and the scores' distribution."""

from collections.abc import Sequence

import numpy as np

from fastcm import figures
from fastcm.formulas.bands import calibration_bands
from fastcm.formulas.counts import compute
from fastcm.formulas.estimate import Block
from fastcm.options.settings import Settings
from fastcm.outputs.charts.chart import COLOURS, Axis, Chart, Trace, as_steps, filled, guide
from fastcm.outputs.charts.threshold_counts import ThresholdCounts

_POINTS, _STEPS = 400, 50
_GUESS = "The dotted line is a model that guesses."


class Curve(ThresholdCounts):
    def __init__(self, name: str, colour: str, bins: np.ndarray) -> None:
        super().__init__(bins)
        self.name, self.colour, self.drawn = name, colour, self.spread_out(_POINTS)

    def metric(self, name: str) -> np.ndarray:
        return compute(name, self.counts_at(self.drawn))

    def trace(self, x: np.ndarray, y: np.ndarray) -> Trace:
        return Trace(x, y, self.colour, self.name)

    def recall_against(self, name: str) -> Trace:
        return self.trace(np.append(self.metric(name), 0), np.append(self.metric("recall"), 0))


def roc(curves: Sequence[Curve]) -> Chart:
    traces = [curve.recall_against("fpr") for curve in curves]
    axes = Axis("false positive rate"), Axis("recall")
    return Chart("roc", "ROC", *axes, [guide((0, 1), (0, 1)), *traces], _GUESS, ("fpr", "recall"))


def strict_roc(curves: Sequence[Curve]) -> Chart:
    plain = roc(curves)
    # A rate of zero has no place on a log axis.
    traces = [trace._replace(x=trace.x[trace.x > 0], y=trace.y[trace.x > 0]) for trace in plain.traces[1:]]
    least = min((trace.x.min() for trace in traces), default=1)
    x = Axis("false positive rate (log scale)", float(np.clip(least, 1e-6, 0.01)), 1, "log")
    caption = "The strict end of the ROC curve, where a model for rare positives is used."
    traces = [guide(_steps_along(x), _steps_along(x)), *traces]
    return Chart("", "ROC at low false positive rates", x, plain.y, traces, caption, plain.follows)


def precision_recall(curves: Sequence[Curve]) -> Chart:
    traces = [c.trace(*as_steps(np.append(0, c.metric("recall")[::-1]), c.metric("precision")[::-1])) for c in curves]
    prevalences = {round(float(trace.y[-1]), 15) for trace in traces}
    rarest = min(prevalences, default=1)
    y = Axis("precision (log scale)", rarest / 2, 1, "log") if 0 < rarest < 0.01 else Axis("precision")
    caption = "Each curve ends at its prevalence, the precision of a model that guesses."
    if len(prevalences) == 1:
        caption = f"{_GUESS[:-1]}: the prevalence, {figures.number(rarest)}."
        traces.insert(0, guide((0, 1), (rarest, rarest)))
    return Chart("pr", "Precision and recall", Axis("recall"), y, traces, caption, ("recall", "precision"))


def gains_and_lift(curves: Sequence[Curve]) -> list[Chart]:
    gains = [curve.recall_against("selection_rate") for curve in curves]
    # The lift of the first few rows is noise.
    lifts = [own._replace(x=own.x[kept], y=own.y[kept] / own.x[kept]) for own in gains for kept in [own.x >= 0.01]]
    x = Axis("share of the rows, from the most positive score")
    y = Axis("lift", 0, 1.05 * max((trace.y.max() for trace in lifts), default=1))
    caught, times = "The share of the positives among those rows.", "How many times a random pick's positives that is."
    return [
        Chart("gains", "Gains", x, Axis("recall"), [guide((0, 1), (0, 1)), *gains], f"{caught} {_GUESS}"),
        Chart("", "Lift", x, y, [guide((0, 1), (1, 1)), *lifts], f"{times} {_GUESS}"),
    ]


def bands_of(curves: Sequence[Curve], settings: Settings, most: int | None) -> list[Block]:
    """With few positives, many bands would show only noise."""
    if settings.negates or not (settings.raw_logits or _are_probabilities(curves)):
        return []
    counts = (most or int(np.clip(np.count_nonzero(curve.positives) // 15, 5, 20)) for curve in curves)
    return [calibration_bands(c.histogram, count, settings.raw_logits) for c, count in zip(curves, counts, strict=True)]


def calibration(names: Sequence[str], bands: Sequence[Block], of_top_scores: bool) -> Chart:
    points = [np.array([own["mean_score"].values, own["rate"].values]) for own in bands]
    predicted, seen = np.concatenate([np.empty((2, 0)), *points], axis=1)
    labels = ("mean top score", "share that is right") if of_top_scores else ("mean score", "share of positives")
    caption, (x, y) = "Bands of about equal rows. Calibrated scores lie on the dotted line.", map(Axis, labels)
    if predicted.any() and np.median(predicted) < 0.05:
        values = np.append(predicted, seen)
        high = min(1.0, values.max() * 2)
        low = max(values[values > 0].min() / 2, high * 1e-8)
        x, y = (Axis(f"{label} (log scale)", low, high, "log") for label in labels)
        caption += " Dots on the edge lie beyond it, as bands with no positive do." * bool(values.min() < x.low)
    traces = [guide((x.low, x.high), (x.low, x.high))]
    for name, colour, own, block in zip(names, COLOURS, points, bands, strict=False):
        across, up = np.maximum(own, x.low)
        low, high = np.maximum(block["rate"].interval(), x.low)
        traces += filled(across, low, high, colour)
        traces.append(Trace(across, np.where(own[1] < x.low, np.nan, up), colour, name))
        traces.append(Trace(across, up, colour, "", "dots"))
    return Chart("calibration", "Calibration", x, y, traces if len(predicted) else [], caption)


def distribution(curves: Sequence[Curve], settings: Settings, title: str = "") -> Chart:
    """With a title, of all rows whatever their labels."""
    x, traces = _score_axis(curves, settings), []
    edges = _steps_along(x)
    for curve in curves:
        sides = {curve.name: curve.rows} if title else {"positives": curve.positives, "negatives": curve.negatives}
        for side, weights in sides.items():
            if weights.any():
                trace = curve.trace(*as_steps(edges, curve.shares_between(weights, edges)))
                if curve.name and not title:
                    traces.append(trace._replace(style="dashed" if side == "negatives" else "line"))
                else:
                    trace = trace if title else trace._replace(label=side, colour=COLOURS[side == "positives"])
                    traces += [*filled(trace.x, 0 * trace.y, trace.y, trace.colour), trace]
    caption = "All rows, whatever their labels." if title else "Positives and negatives each add up to 1."
    caption += " Solid: positives. Dashed: negatives." * any(trace.style == "dashed" for trace in traces)
    caption += " The ends take in the few scores beyond the axis."
    y = Axis("share of the rows", 0, max((float(trace.y.max()) for trace in traces), default=1))
    return _oriented(Chart("scores", title or "Score distribution", x, y, traces, caption, ("threshold",)), settings)


def by_threshold(curves: Sequence[Curve], settings: Settings, of_classes: bool) -> Chart:
    x = _score_axis(curves, settings)
    # Useful thresholds lie among the positives' scores, which may need no log axis when the negatives' do.
    if x.scale == "log" and all(c.quantile(c.positives, 0.5) > max(x.high, 1) / 20 for c in curves):
        x = Axis("score", 0, x.high)

    def line(curve: Curve, metric: str) -> Trace:
        # Below the lowest score, every row is flagged, as at that score.
        thresholds = curve.thresholds[curve.drawn]
        shown = np.searchsorted(thresholds, x.high) + 1
        edges = np.clip(np.append(x.low, thresholds[:shown]), x.low, x.high)
        return curve.trace(*as_steps(edges, curve.metric(metric)[:shown]))

    side = "most" if settings.negates else "least"
    caption = f"A row is predicted positive when its score is at {side} the threshold."
    if of_classes:
        traces = [line(curve, "f1") for curve in curves]
    elif len(curves) > 1:
        caption = "Solid: precision. Dashed: recall."
        traces = [own for c in curves for own in (line(c, "precision"), line(c, "recall")._replace(style="dashed"))]
    else:
        names = zip(("precision", "recall", "f1", "specificity"), COLOURS, strict=False)
        traces = [line(curves[0], name)._replace(label=name, colour=colour) for name, colour in names]
    axes = x._replace(label=f"threshold on the {x.label}"), Axis("f1" if of_classes else "value")
    return _oriented(Chart("", "Metrics against the threshold", *axes, traces, caption, ("threshold",)), settings)


def _oriented(chart: Chart, settings: Settings) -> Chart:
    """Turn a chart over negated scores back."""
    if not settings.negates:
        return chart
    x = Axis(chart.x.label, -chart.x.high, -chart.x.low)
    return chart._replace(x=x, traces=[trace._replace(x=-trace.x) for trace in chart.traces])


def _are_probabilities(curves: Sequence[Curve]) -> bool:
    return all(curve.thresholds[0] >= 0 and curve.highest[-1] <= 1 for curve in curves)


def _score_axis(curves: Sequence[Curve], settings: Settings) -> Axis:
    """Span nearly all the rows of both labels, on a scale that spreads them out."""
    label, is_linear = "logit" if settings.raw_logits else "score", settings.raw_logits or settings.negates
    groups = [(curve, side) for curve in curves for side in (curve.negatives, curve.positives)]

    def across(share: float, inside: tuple[float, float] = (-np.inf, np.inf)) -> np.ndarray:
        within = [(bins, side * (bins.thresholds > inside[0]) * (bins.highest < inside[1])) for bins, side in groups]
        scores = np.array([bins.quantile(side, share) for bins, side in within])
        return np.clip(scores[~np.isnan(scores)], -1e100, 1e100)

    if not len(middles := across(0.5)):
        return Axis(label)
    low, high = across(0.001).min(), across(0.999).max()
    probabilities = not is_linear and _are_probabilities(curves)
    if probabilities and middles.max() > 0.98 and len(across(0.5, (0, 1))):
        nearest, farthest = across(0.01, (0, 1)).min(), across(0.99, (0, 1)).max()
        ends = np.clip(nearest / 2, 1e-12, 0.1), np.clip(farthest, 0.99, 1 - 1e-12)
        return Axis(f"{label} (logit scale)", *ends, "logit")
    positive = across(0.005, (0, np.inf)).min(initial=np.inf)
    if not is_linear and low >= 0 and max(middles.min(), positive) < high / 50:
        return Axis(f"{label} (log scale)", max(positive / 2, high * 1e-30), high, "log")
    if probabilities and high - low > 0.5:
        return Axis(label)
    pad = 0.02 * (high - low) if high - low > 1e-12 * max(abs(low), abs(high), 1e-200) else abs(low) / 10 or 0.5
    return Axis(label, low - pad, high + pad)


def _steps_along(axis: Axis) -> np.ndarray:
    if axis.scale == "logit":
        odds = np.geomspace(axis.low / (1 - axis.low), axis.high / (1 - axis.high), _STEPS + 1)
        return odds / (1 + odds)
    return (np.geomspace if axis.scale == "log" else np.linspace)(axis.low, axis.high, _STEPS + 1)
