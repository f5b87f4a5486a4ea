"""Confidence intervals under sampling weights. An interval is an array of its two ends, NaN where there is none.

The variance of a metric that does not change when all weights are scaled is Σ w²·g² over the rows, g being the
metric's derivative by a row's weight. Rows in one cell or bin share g, so the sums of w² are all that is needed.
"""

from collections.abc import Callable, Sequence
from math import inf
from statistics import NormalDist
from typing import Any

import numpy as np

from fastcm.formulas.catalog import CATALOG, find
from fastcm.formulas.counts import CELLS, Counts, compute
from fastcm.formulas.estimate import Estimate, Noise

_STEP = 1e-30
# A standard error this small beside the value is rounding, not sampling.
_NEGLIGIBLE = 1e-13


def critical(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def slopes(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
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


def interval(name: str, estimate: Estimate, z: float | np.ndarray) -> np.ndarray:
    """By the method that the catalog names."""
    metric, value = find(name), estimate.values
    assert estimate.noise is not None
    (error, units, excess), limits = estimate.noise, estimate.limits or metric.range
    if metric.interval == "Wilson":
        return wilson(value, error, units, z)
    ends = (symmetric if metric.interval == "DeLong" else transformed)(value, error, z, limits)
    if excess is not None:
        ends[0] = np.minimum(ends[0], np.nan_to_num(transformed(value - excess, error, z, limits)[0]))
    return ends


def wilson(p: Any, error: Any, units: Any, z: float | np.ndarray) -> np.ndarray:
    """For any mean in [0, 1], at the rows that give a plain proportion its error. At 0 or 1 it rests on its `units`."""
    with np.errstate(all="ignore"):
        rows = np.where((p > 0) & (p < 1), p * (1 - p) / usable(error, p) ** 2, units)
        return _score_interval(p, 1 - p, rows, z) + 0 * rows


def _score_interval(p: Any, q: Any, rows: Any, z: float | np.ndarray) -> np.ndarray:
    centre, half = p + z * z / (2 * rows), z * np.sqrt(p * q / rows + z * z / (4 * rows * rows))
    ends = np.array([centre - half, centre + half]) / (1 + z * z / rows)
    return np.array([np.clip(np.where(p > 0, ends[0], 0 * p), 0, p), np.clip(np.where(q > 0, ends[1], p), p, 1)])


def usable(error: Any, value: Any) -> np.ndarray:
    return np.where((error > _NEGLIGIBLE * np.abs(value)) & np.isfinite(error), error, np.nan)


def symmetric(value: Any, error: Any, z: float | np.ndarray, limits: tuple[float, float] = (-inf, inf)) -> np.ndarray:
    half = z * usable(error, value)
    return np.clip([value - half, value + half], *limits)


def transformed(value: Any, error: Any, z: float | np.ndarray, limits: tuple[float, float]) -> np.ndarray:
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


def delta_method(formula: Callable[[Counts], Any], c: Counts, squares: Counts) -> np.ndarray:
    """The standard error of a function of the four cells."""
    by_cell = slopes(lambda *cells: formula(Counts(*cells)), c)
    with np.errstate(all="ignore"):
        return np.sqrt(sum(np.where(w2 > 0, g * g * w2, 0) for g, w2 in zip(by_cell, squares, strict=True)))


def count_noise(name: str, c: Counts, squares: Counts, beta: float | None) -> Noise:
    metric = CATALOG[name]
    if not metric.among:
        return Noise(delta_method(lambda cells: compute(name, cells, beta), c, squares))
    # The numerator's cells are those that, alone, make the proportion 1.
    hit = {cell: compute(name, Counts(*(float(cell == other) for other in CELLS))) == 1 for cell in metric.among}
    hits, misses, hits2, misses2 = (
        np.sum([getattr(sums, cell) for cell in metric.among if hit[cell] == side], axis=0)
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


def pairs_of(mass: Any, mass2: Any) -> Any:
    """(Σw)² - Σw², which for n rows of weight 1 is n(n - 1). NaN for fewer than two rows."""
    pairs = mass * mass - mass2
    return np.where(pairs > 1e-12 * mass2, pairs, np.nan)
