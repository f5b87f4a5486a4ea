"""Slices that are worse than the whole by more than chance explains.

Each is set against the spread that as many random rows of the whole would have. A small slice's spread is lopsided,
and a normal tail would name it far too often. So the tail is Chernoff's bound for a binomial of that spread or, where
the metric has no top, for a gamma.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastcm.formulas.catalog import Metric, find
from fastcm.formulas.histograms import NEGATIVES, POSITIVES
from fastcm.formulas.intervals import critical
from fastcm.results.evaluation import Evaluation
from fastcm.statistics import STATISTICS
from fastcm.statistics.row_means import moments_of

_MOST = 10
# The most that the chance of naming any slice of even data can be.
_LEVEL = 0.1
# Below this many rows, or of either label where the metric needs both, no approximation holds.
_FEWEST = 5
# A near-perfect whole has almost no spread but for its rare errors, so a row's variance is taken as at least this
# share of a coin's with the same mean. Ranks that are spread evenly have that.
_LEAST_SPREAD = 1 / 3
_SIDES = ("tp", "fn"), ("fp", "tn")


def judged_metric(evaluation: Evaluation) -> str | None:
    """That of `--sort`, or the task's headline one, or else the first of `--metrics`, if it can be better or worse."""
    options, task = evaluation.options, evaluation.task
    shown = options.metrics or evaluation.overall.values
    names = [options.sort, *(name for name in (task.main_metrics[0], "f1") if name in shown), *shown]
    return next((name for name in names if name in evaluation.overall.values and find(name).better), None)


def weak_slices(evaluation: Evaluation) -> list[dict[str, Any]]:
    """The surest first."""
    if (name := judged_metric(evaluation)) is None:
        return []
    metric, table = find(name), evaluation.overall
    values, higher = table.values[name], metric.better == "higher"
    # The bins' doubt counts in the slice's favour.
    own, whole = table.ends(name)[int(higher)], table.ends(name)[int(not higher), 0]
    with np.errstate(all="ignore"):
        rows = np.array([_rows(evaluation, cells) for cells in _deciding_cells(evaluation, metric)])
        tested = ~np.isnan(values) & (rows.min(axis=0) >= _FEWEST)
        tested &= evaluation.state.rows[:, 0] >= evaluation.options.min_rows
        tested[0] = False
        if not (worse := np.flatnonzero(tested & (own < whole if higher else own > whole))).size:
            return []
        # A slice is part of the whole, so a large one cannot stray far.
        variance = _row_variances(evaluation, metric, rows[:, 0]) @ np.maximum(1 / rows[:, worse] - 1 / rows[:, :1], 0)
        surprise = _surprise(metric, own[worse], whole, variance)
    weak = np.flatnonzero(surprise > np.log(tested.sum() / _LEVEL))
    return [
        {"by": evaluation.slices.by(subset), "metric": name, "value": values[subset].item(), "whole": values[0].item()}
        | {"rows": int(evaluation.state.rows[subset, 0])}
        for subset in worse[weak[np.argsort(-surprise[weak], kind="stable")[:_MOST]]].tolist()
    ]


def _deciding_cells(evaluation: Evaluation, metric: Metric) -> tuple[tuple[str, ...], ...]:
    """The kinds of rows that the metric's noise depends on. No cells stand for all rows."""
    if evaluation.task.has_classes or metric.family == "probability":
        return ((),)
    if metric.name in ("f1", "fbeta", "jaccard"):
        return (("tp", "fp", "fn"),)
    return (metric.among,) if metric.among else _SIDES


def _rows(evaluation: Evaluation, names: tuple[str, ...]) -> np.ndarray:
    """The effective number in each subset."""
    state, cells = evaluation.state, evaluation.cells
    if moments := moments_of(state.parts, state.settings):
        mass, mass2 = moments["one"].T[:2]
    else:
        names = names or (_SIDES[0] if evaluation.task.has_classes else cells.counts._fields)
        mass, mass2 = (cells.total(np.sum([getattr(c, n) for n in names], 0)) for c in (cells.counts, cells.squares))
    return np.nan_to_num(mass / mass2 * mass)


def _row_variances(evaluation: Evaluation, metric: Metric, rows: np.ndarray) -> np.ndarray:
    """For each kind of row, what one adds to the metric's variance. The whole has `rows` of them."""
    state, (low, high) = evaluation.state, metric.range
    value = evaluation.overall.values[metric.name][0]
    coin = (value - low) * (high - value) if _has_top(metric) else 0.0
    if not state.settings.group and (metric.among or metric.name.startswith("top_")):
        return np.array([coin])
    if not state.settings.group and metric.name == "roc_auc" and state.histograms is not None:
        found = _rank_variances(state.histograms.of(0))
    else:
        found = np.full(len(rows), _error_of_whole(evaluation, metric) ** 2 / (1 / rows).sum())
    return np.maximum(found, _LEAST_SPREAD * coin)


def _has_top(metric: Metric) -> bool:
    """A mean loss is far from any that it has."""
    return metric.range[1] < np.inf and metric.family != "probability"


def _rank_variances(bins: np.ndarray) -> np.ndarray:
    """DeLong's two terms: the variance of a positive's place among the negatives, and the other way round."""
    positives, negatives = (bins[side] / bins[side].sum() for side in (POSITIVES, NEGATIVES))
    places = ((positives, negatives.cumsum() - negatives / 2), (negatives, positives.cumsum() - positives / 2))
    return np.array([(shares * (place - (shares * place).sum()) ** 2).sum() for shares, place in places])


def _error_of_whole(evaluation: Evaluation, metric: Metric) -> float:
    """From the metric's interval. NaN if it has none."""
    state, options = evaluation.state, evaluation.options.replace(ci=True, confidence=0.95)
    parts = {
        name: part for name, part in state.parts.items() if STATISTICS[name].serves(metric, state.settings, options)
    }
    table = Evaluation(replace(state, parts=parts), evaluation.runs, options).overall
    return np.ptp(table.ci[metric.name][:, 0]) / 2 / critical(0.95) if metric.name in table.ci else np.nan


def _surprise(metric: Metric, values: np.ndarray, whole: float, variance: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the chance of straying so far from the whole."""
    low, high = metric.range
    if not _has_top(metric):
        return (values / whole - 1 - np.log(values / whole)) * whole**2 / variance
    p, q = (values - low) / (high - low), (whole - low) / (high - low)
    divergence = sum(np.where(own > 0, own * np.log(own / usual), 0) for own, usual in ((p, q), (1 - p, 1 - q)))
    return divergence * (whole - low) * (high - whole) / variance
