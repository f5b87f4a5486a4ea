"""Confidence intervals under sampling weights. An interval is an array of its two ends, NaN where there is none.

The variance of a metric that does not change when all weights are scaled is Σ w²·g² over the rows, g being the
metric's derivative by a row's weight. Rows in one cell or bin share g, so the sums of w² are all that is needed.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from statistics import NormalDist
from typing import Any

import numpy as np

from fastcm.formulas.catalog import find
from fastcm.formulas.counts import CELLS, SIDES, Counts
from fastcm.formulas.estimate import Estimate, Noise

_STEP = 1e-30
# A standard error this small beside the value is rounding, not sampling.
_NEGLIGIBLE = 1e-13
# Both were chosen by simulation.
_USUAL_ROWS, _LEAST_FREEDOM = 10, 3


def critical(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def slopes(function: Callable[..., Any], arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The partial derivatives, exact to rounding: each is the imaginary part of one step into the complex plane."""
    found = []
    for at, argument in enumerate(arguments):
        step = np.where(argument != 0, np.abs(argument), 1) * _STEP
        with np.errstate(all="ignore"):
            found.append(np.imag(function(*arguments[:at], argument + step * 1j, *arguments[at + 1 :])) / step)
    return found


@np.errstate(all="ignore")
def proportion_noise(hits: np.ndarray, misses: np.ndarray, hits2: np.ndarray, misses2: np.ndarray) -> Noise:
    total = hits + misses
    p, q = hits / total, misses / total
    return Noise(np.sqrt(q * q * hits2 + p * p * misses2) / total, total / (hits2 + misses2) * total)


@np.errstate(all="ignore")
def interval(name: str, estimate: Estimate, z: float | np.ndarray) -> np.ndarray:
    """By the method that the catalog names."""
    metric, value = find(name), estimate.values
    assert estimate.noise is not None
    (error, units, bias, freedom, stretch), (low, high) = estimate.noise, estimate.limits or metric.range
    z, error = z if freedom is None else student(z, freedom), error if stretch is None else error * stretch
    if metric.interval in ("Wilson", "Newcombe") and units is not None:
        p, error = (value - low) / (high - low), error / (high - low)
        if metric.interval == "Newcombe" and freedom is None:
            # The spread of a nearly perfect ranking rests on its few errors.
            error = np.sqrt(at_least_usual(error**2, p * (1 - p) / units, 2 * units * np.minimum(p, 1 - p)))
        return low + (high - low) * wilson(p, error, units, z)
    ends = transformed(value, error, z, (low, high))
    if bias is None:
        return ends
    # It also takes in the interval around the value without its bias.
    return np.clip([ends[0] - np.maximum(bias, 0), ends[1] - np.minimum(bias, 0)], low, high)


@np.errstate(all="ignore")
def student(z: float | np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Student's quantile for a normal one, by Wallace's approximation. NaN where it would rest on too little."""
    return np.where(freedom >= _LEAST_FREEDOM, np.sqrt(freedom * np.expm1(z * z / (freedom - 0.5))), np.nan)


@np.errstate(all="ignore")
def stretch_of(error: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """An interval must hold for the threshold as it is, and also for the rule that picked it."""
    return np.fmax(np.where(plain > 0, error / plain, 1), 1)


def freedom_of(rows: np.ndarray) -> np.ndarray:
    """Where a spread rests mostly on so many rows, but is known a little even with none."""
    return np.fmax(rows, _LEAST_FREEDOM)


@np.errstate(all="ignore")
def as_normal(t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The inverse of `student`."""
    return np.where(freedom >= _LEAST_FREEDOM, np.sqrt((freedom - 0.5) * np.log1p(t * t / freedom)), np.nan)


@np.errstate(all="ignore")
def at_least_usual(seen: np.ndarray, usual: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A variance from few rows is mostly too small, so it is drawn toward the usual one."""
    return np.fmax(seen, (rows * np.nan_to_num(seen) + _USUAL_ROWS * usual) / (rows + _USUAL_ROWS))


@np.errstate(all="ignore")
def typical_weight(c: Counts, squares: Counts, cells: Sequence[str]) -> np.ndarray:
    """Σw² / Σw over some cells, or 0 if they are empty."""
    mass2, mass = (np.sum([getattr(sums, cell) for cell in cells], axis=0) for sums in (squares, c))
    return np.nan_to_num(mass2 / mass)


@np.errstate(all="ignore")
def steadied(c: Counts, squares: Counts) -> Counts:
    """A cell with few rows may have missed the heavy ones that its label has. Without weights it changes nothing."""
    found, weights = {}, [typical_weight(c, squares, side) for side in SIDES]
    for side, typical in zip(SIDES, weights, strict=True):
        # After down-sampling, even an empty cell of the heavy label may stand for much.
        unseen = 2 * np.where(np.minimum(*weights) > 0, typical - np.minimum(*weights), 0) ** 2
        for cell in side:
            mass, mass2 = getattr(c, cell), getattr(squares, cell)
            found[cell] = unseen + np.where(mass2 > 0, at_least_usual(mass2, mass * typical, mass / mass2 * mass), 0)
    return Counts(**found)


@np.errstate(all="ignore")
def area_trials(area: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The rows that give a plain proportion Newcombe's variance of ROC AUC, which needs no spread to be seen."""
    shape = (1 - area) / (2 - area) + area / (1 + area)
    return positives * negatives / (1 + ((positives + negatives) / 2 - 1) * shape)


@np.errstate(all="ignore")
def wilson(p: np.ndarray, error: np.ndarray, units: Any, z: float | np.ndarray) -> np.ndarray:
    """For any mean in [0, 1], at the rows that give a plain proportion its error. At 0 or 1 it rests on its `units`."""
    rows = np.where((p > 0) & (p < 1), p * (1 - p) / usable(error, p) ** 2, units)
    centre, half = p + z * z / (2 * rows), z * np.sqrt(p * (1 - p) / rows + z * z / (4 * rows * rows))
    low, high = np.array([centre - half, centre + half]) / (1 + z * z / rows)
    return np.array([np.clip(np.where(p > 0, low, 0 * p), 0, p), np.clip(np.where(p < 1, high, p), p, 1)]) + 0 * rows


def usable(error: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.where((error > _NEGLIGIBLE * np.abs(value)) & np.isfinite(error), error, np.nan)


def transformed(value: np.ndarray, error: np.ndarray, z: float | np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """The normal interval of the value's logit within its range, or of its logarithm where the range has no top."""
    low, high = limits
    with np.errstate(all="ignore"):
        half = z * usable(error, value) * np.where((value > low) & (value < high), 1, np.nan)
        if high == inf:
            ends = value * np.exp([-half / value, half / value])
        else:
            below, above = value - low, high - value
            reach = half * (high - low) / (below * above)
            ends = low + (high - low) / (1 + above / below * np.exp([reach, -reach]))
    return np.where(np.isfinite(ends).all(axis=0), ends, np.nan)


def cell_slopes(formula: Callable[[Counts], np.ndarray], c: Counts) -> Counts:
    return Counts(*slopes(lambda *cells: formula(Counts(*cells)), c))


@np.errstate(all="ignore")
def error_of(influences: Iterable[np.ndarray], squares: Iterable[np.ndarray]) -> np.ndarray:
    """From each cell's influence on a metric, and its sum of w²."""
    return np.sqrt(sum(np.where(w2 > 0, g * g * w2, 0) for g, w2 in zip(influences, squares, strict=True)))


def count_noise(formula: Callable[[Counts], np.ndarray], among: Sequence[str], c: Counts, squares: Counts) -> Noise:
    """`among` has the cells of a proportion's denominator."""
    if not among:
        return Noise(error_of(cell_slopes(formula, c), squares))
    # The numerator's cells are those that, alone, make the proportion 1.
    hit = {cell: formula(Counts(*np.eye(4)[CELLS.index(cell)])) == 1 for cell in among}
    hits, misses, hits2, misses2 = (
        np.sum([getattr(sums, cell) for cell in among if hit[cell] == side], axis=0)
        for sums in (c, squares)
        for side in (True, False)
    )
    return proportion_noise(hits, misses, hits2, misses2)


def mean_error(ones: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The standard error of a weighted mean. Both take the sums of w·x, w²·x and w²·x² as their last axis."""
    mass, mass2 = ones[..., 0], ones[..., 1]
    with np.errstate(all="ignore"):
        mean = moments[..., 0] / mass
        spread = moments[..., 2] - 2 * mean * moments[..., 1] + mean * mean * mass2
        return np.sqrt(np.where(spread > 1e-12 * moments[..., 2], spread, 0) / pairs_of(mass, mass2))


def pairs_of(mass: np.ndarray, mass2: np.ndarray) -> np.ndarray:
    """(Σw)² - Σw², which for n rows of weight 1 is n(n - 1). NaN for fewer than two rows."""
    pairs = mass * mass - mass2
    return np.where(pairs > 1e-12 * mass2, pairs, np.nan)
