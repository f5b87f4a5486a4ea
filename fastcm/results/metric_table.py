"""Metrics of many items (subsets, classes or operating points), as columns."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from fastcm.formulas.amounts import TOTALS
from fastcm.formulas.catalog import find
from fastcm.formulas.counts import CELLS

_TOO_FEW = "too few {0}, or {0} too much alike, to tell the spread"
_UNSUMMED = (
    "the state has no sums by group for it. They are kept for one run over the data, with its --at and --max-fpr"
)
_UNSUITED = "the delta method does not suit this metric"


@cache
def _catalog_reason(name: str) -> str:
    return find(name).undefined


@dataclass
class MetricTable:
    """Fill it first, then read items from it. NaN is undefined; `bounds` and `ci` have the two ends as their rows."""

    values: dict[str, np.ndarray] = field(default_factory=dict)
    bounds: dict[str, np.ndarray] = field(default_factory=dict)
    # From sampling alone. `interval` adds what the bins leave open.
    ci: dict[str, np.ndarray] = field(default_factory=dict)
    p_values: dict[str, np.ndarray] = field(default_factory=dict)
    # Reasons that come before the catalog's: the metrics, a mask of the items, and the reason.
    reasons: list[tuple[Collection[str], np.ndarray, str]] = field(default_factory=list)
    # The metrics that are shown as integers.
    integers: Collection[str] = ()
    # What the intervals take to be independent; and the metrics that lack the sums for an interval by group.
    units: str = "rows"
    unsummed: Collection[str] = ()
    # For each item, why its bounds differ, if not only because of the bins.
    open_by: np.ndarray | None = None

    def undefine(self, names: Iterable[str], items: np.ndarray, reason: str) -> None:
        names = [name for name in names if name in self.values]
        if items.any():
            self.reasons.append((names, items, reason))
            for name in names:
                self.values[name] = np.where(items, np.nan, self.values[name])

    def cut(self, items: np.ndarray) -> Self:
        """A table of some items, so that a wide one is never copied whole."""
        if len(items) == 1 == len(next(iter(self.values.values()), ())):
            return self
        columns: dict[str, Any] = {
            kind.name: {name: column[..., items] for name, column in held.items()}
            for kind in fields(self)
            if isinstance(held := getattr(self, kind.name), dict)
        }
        return replace(self, **columns, reasons=[(names, marked[items], why) for names, marked, why in self.reasons])

    def only(self, names: Iterable[str] | None) -> Self:
        """A table of those of the metrics that it has, in their order. None stands for all."""
        if names is None:
            return self
        columns: dict[str, Any] = {
            kind.name: {name: held[name] for name in names if name in held}
            for kind in fields(self)
            if isinstance(held := getattr(self, kind.name), dict)
        }
        return replace(self, **columns, integers=[name for name in names if name in self.integers])

    def ends(self, name: str) -> np.ndarray:
        """The least and the greatest that the exact value can be."""
        return self.bounds[name] if name in self.bounds else np.array([self.values[name]] * 2)

    def interval(self, name: str) -> np.ndarray:
        value = self.values[name]
        if name not in self.ci:
            return np.full((2, len(value)), np.nan)
        if name not in self.bounds:
            return np.where(np.isnan(value), np.nan, self.ci[name])
        return np.clip(self.ci[name] + (self.bounds[name] - value), *self.limits(name))

    def limits(self, name: str) -> tuple[float, float]:
        return find(name).range

    def reason(self, name: str, item: int) -> str:
        for names, items, reason in self.reasons:
            if items[item] and name in names:
                return reason
        return self.usual_reason(name)

    def usual_reason(self, name: str) -> str:
        return _catalog_reason(name)

    def metrics_of(self, item: int) -> dict[str, float]:
        metrics = dict(zip(self.values, self.value_matrix[:, item].tolist(), strict=True)) if self.values else {}
        for name in self.integers:
            if not math.isnan(metrics[name]):
                metrics[name] = int(metrics[name])
        return metrics

    def undefined_of(self, item: int) -> dict[str, str]:
        return {name: self.reason(name, item) for name, value in self.metrics_of(item).items() if value != value}

    def bounds_of(self, item: int) -> dict[str, list[float]]:
        return _defined(self.bounds, self.bound_matrix, item)

    def ci_of(self, item: int) -> dict[str, list[float]]:
        return _defined(self.ci, self.interval_matrix, item)

    def no_ci_reason(self, name: str) -> str:
        if name not in self.ci:
            return _UNSUITED
        return _UNSUMMED if name in self.unsummed else _TOO_FEW.format(self.units)

    def no_ci_of(self, item: int) -> dict[str, str]:
        """Why each defined metric has no interval."""
        given = self.ci_of(item)
        return {
            name: self.no_ci_reason(name)
            for name, value in self.metrics_of(item).items()
            if value == value and name not in given and name not in (*CELLS, *TOTALS, *self.integers)
        }

    @cached_property
    def value_matrix(self) -> np.ndarray:
        return np.array(list(self.values.values()))

    @cached_property
    def bound_matrix(self) -> np.ndarray:
        return np.array(list(self.bounds.values()))

    @cached_property
    def interval_matrix(self) -> np.ndarray:
        return np.array([self.interval(name) for name in self.ci])


def _defined(names: Collection[str], ends: np.ndarray, item: int) -> dict[str, list[float]]:
    if not names:
        return {}
    pairs = zip(names, ends[:, :, item].tolist(), strict=True)
    return {name: pair for name, pair in pairs if pair[0] == pair[0]}
