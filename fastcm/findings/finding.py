"""What a finding is, and the two tests that each must pass: it is sure, and it is large enough to act on."""

from collections.abc import Callable, Iterable
from statistics import NormalDist
from typing import NamedTuple, Required, TypedDict

import numpy as np

from fastcm.estimates.model import Estimates
from fastcm.estimates.slices import By
from fastcm.estimates.trials import has_top
from fastcm.formulas.catalog import find

# Of a metric with a top, and as a share of any other.
_LEAST_CHANGE, _LEAST_SHARE = 0.01, 0.02
# Added to a test's critical value, for the effect that it finds four times in five.
POWER = 0.84


class Finding(TypedDict, total=False):
    kind: Required[str]
    message: Required[str]
    by: By
    # Of a slice of `--search`, which the result has nowhere else.
    where: list[str]
    rows: int
    metric: str
    value: float
    reference: float
    step: str
    candidate: str


# Findings, each after how sure it is, as a z.
Found = Iterable[tuple[float, Finding]]


class Search(NamedTuple):
    """One kind of look at the estimates."""

    # What it looks for, as a noun.
    subject: str
    # It takes its share of the chance of a false alarm.
    find: Callable[[float], Found]
    # The usual standard error of the headline metric in its tests, and their number.
    error: float = np.nan
    tests: int = 1
    # Whether it tests each slice, and so those of `--search` too.
    by_slice: bool = False


def critical(level: float, tests: int) -> float:
    """Bonferroni's, for one-sided tests."""
    return -NormalDist().inv_cdf(level / max(tests, 1))


def least_change(metric: str, reference: np.ndarray) -> np.ndarray:
    return np.full(reference.shape, _LEAST_CHANGE) if has_top(find(metric)) else _LEAST_SHARE * np.abs(reference)


def gain_of(metric: str) -> int:
    """The sign of a change for the better."""
    return 1 if find(metric).better == "higher" else -1


def of_the_others(model: Estimates, values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each slice, the mean of the others of its `--by` by their rows' weight, and its variance.

    Those with no value are left out.
    """
    cells, found = model.reading.cells, np.full((2, len(values)), np.nan)
    mass = cells.total(cells.counts.total) if model.settings.weighted and len(cells.classes) else model.state.rows[:, 0]
    mass = np.where(np.isfinite(values + variances), mass, 0)
    terms = np.array([mass, mass * np.nan_to_num(values), mass**2 * np.nan_to_num(variances, posinf=0)])
    for subsets in model.slices.groupings:
        own = terms.take(subsets, axis=1)
        rest, total, spread = own.sum(axis=1, keepdims=True) - own
        rest = np.where(rest > 1e-9 * mass[subsets], rest, np.nan)
        found[:, subsets] = total / rest, np.maximum(spread, 0) / rest**2
    return found


def median(errors: np.ndarray) -> float:
    return float(np.median(errors[np.isfinite(errors)])) if np.isfinite(errors).any() else np.nan
