"""How noisy a metric is in each subset, with no intervals, and whether two of its values surely differ.

A subset is taken to be as noisy as so many tosses of a coin, which follows from its rows and from the spread of the
whole. A small one's spread is lopsided, and a normal tail would accuse it far too often, so tests use the likelihood of
a binomial or, where the metric has no top, of a gamma.
"""

from dataclasses import replace

import numpy as np

from fastcm.formulas.catalog import Metric, find
from fastcm.formulas.counts import CELLS, SIDES
from fastcm.formulas.histograms import NEGATIVES, POSITIVES
from fastcm.statistics import STATISTICS
from fastcm.statistics.reading import Reading
from fastcm.statistics.row_means import moments_of

# Below this many rows of a kind that the metric needs, no approximation holds.
_FEWEST = 5
# A near-perfect whole has almost no spread but for its rare errors, so a row's variance is taken as at least this
# share of a coin's with the same mean. Ranks that are spread evenly have that.
_LEAST_SPREAD = 1 / 3


@np.errstate(all="ignore")
def trials_of(reading: Reading, name: str, values: np.ndarray) -> np.ndarray:
    metric = find(name)
    rows = np.array([_rows(reading, cells) for cells in _deciding_cells(reading, metric)])
    if not reading.settings.group and (metric.among or name.startswith("top_")):
        shares = np.ones(1)
    else:
        if not reading.settings.group and name == "roc_auc":
            variances = _rank_variances(reading.bins.of(0))
        else:
            variances = np.full(len(rows), _error_of_whole(reading, metric) ** 2 / (1 / rows[:, 0]).sum())
        shares = variances / toss_variance(metric, values[0])
        shares = np.fmax(shares, _LEAST_SPREAD) if has_top(metric) and metric.interval else shares
    return np.nan_to_num(1 / (shares @ (1 / rows)), posinf=0) * (rows.min(axis=0) >= _FEWEST) * np.isfinite(values)


def kinds_of_rows(metric: Metric) -> tuple[tuple[str, ...], ...]:
    """The cells of each kind that a binary metric rests on: a proportion's denominator, or else the two sides."""
    return (metric.among,) if metric.among else SIDES


def has_top(metric: Metric) -> bool:
    """A mean loss is far from any that it has."""
    return metric.range[1] < np.inf and metric.family != "probability"


def toss_variance(metric: Metric, value: np.ndarray) -> np.ndarray:
    return (value - metric.range[0]) * (metric.range[1] - value) if has_top(metric) else value**2


@np.errstate(all="ignore")
def error_of_difference(metric: Metric, values: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Of two values, each with its trials: the standard error that gives a normal test their likelihood ratio."""
    low, high = metric.range
    scaled = (values - low) / (high - low) if has_top(metric) else values
    pooled, mean = ((each * trials).sum(axis=0) / trials.sum(axis=0) for each in (scaled, values))
    if has_top(metric):
        # Half a toss less, since counts go in steps.
        scaled = scaled + np.clip(pooled - scaled, -0.5 / trials, 0.5 / trials) * (trials == trials.min(axis=0))
        divergence = coin_divergence(scaled, pooled)
    else:
        divergence = scaled / pooled - 1 - np.log(scaled / pooled)
    plain, gap = np.sqrt(toss_variance(metric, mean) * (1 / trials).sum(axis=0)), np.abs(values[0] - values[1])
    z = np.sqrt(2 * (trials * divergence).sum(axis=0))
    return np.where((trials > 0).all(axis=0), np.where(z > 1, gap / z, np.fmax(plain, gap)), np.nan)


def coin_divergence(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Kullback and Leibler's, of one rate from another: the log of their likelihood ratio, for each toss."""
    sides = (seen, expected), (1 - seen, 1 - expected)
    return np.sum([np.where(own > 0, own * np.log(own / usual), 0) for own, usual in sides], axis=0)


def _deciding_cells(reading: Reading, metric: Metric) -> tuple[tuple[str, ...], ...]:
    """The kinds of rows that the metric's noise depends on."""
    if reading.task.has_classes or metric.family == "probability":
        return (CELLS,)
    if metric.name in ("f1", "fbeta", "jaccard"):
        return (("tp", "fp", "fn"),)
    return kinds_of_rows(metric)


def _rows(reading: Reading, names: tuple[str, ...]) -> np.ndarray:
    """The effective number in each subset."""
    cells = reading.cells
    if not reading.task.has_classes:
        return cells.effective_rows(*names)
    if moments := moments_of(reading.parts, reading.settings):
        mass, mass2 = moments["one"].T[:2]
    else:
        mass, mass2 = (cells.total(c.tp + c.fn) for c in (cells.counts, cells.squares))
    return np.nan_to_num(mass / mass2 * mass)


def _rank_variances(bins: np.ndarray) -> np.ndarray:
    """DeLong's two terms: the variance of a positive's place among the negatives, and the other way round."""
    positives, negatives = (bins[side] / bins[side].sum() for side in (POSITIVES, NEGATIVES))
    places = ((positives, negatives.cumsum() - negatives / 2), (negatives, positives.cumsum() - positives / 2))
    return np.array([(shares * (place - (shares * place).sum()) ** 2).sum() for shares, place in places])


def _error_of_whole(reading: Reading, metric: Metric) -> float:
    """NaN if the metric has none."""
    options = reading.options._replace(ci=True)
    parts = {
        name: part for name, part in reading.parts.items() if STATISTICS[name].serves(metric, reading.settings, options)
    }
    noise = replace(reading, parts=parts, options=options).overall[metric.name].noise
    return float(noise.error[0]) if noise else np.nan
