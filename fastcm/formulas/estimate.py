"""The one shape of every number: a metric's value, bounds, interval and reasons, for each of many items."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

NO_ROWS = "there are no rows"


class Noise(NamedTuple):
    """What sampling does to a metric. An interval at any level follows from it."""

    # The standard error.
    error: np.ndarray
    # The effective number of rows or groups that it rests on.
    units: np.ndarray | None = None
    # By how much the value may be too high or, if negative, too low.
    bias: np.ndarray | None = None
    # Student's degrees of freedom, where the error comes from few units.
    freedom: np.ndarray | None = None
    # By how many times the error grows, since a rule picked the threshold on the same rows.
    stretch: np.ndarray | None = None


class Estimate(NamedTuple):
    """The items are the last axis of each array. NaN is undefined; `bounds` and `ci` have the two ends as their rows.

    A statistic gives the values, and what else it knows. `Estimates` fills in the interval and the catalog's facts.
    """

    values: np.ndarray
    bounds: np.ndarray | None = None
    noise: Noise | None = None
    # From sampling alone. `interval` adds what the bins leave open.
    ci: np.ndarray | None = None
    p_value: np.ndarray | None = None
    # In a leaderboard: corrected over the candidates.
    p_holm: np.ndarray | None = None
    # Why the marked items are undefined, the first reason that applies; and why any other is.
    reasons: tuple[tuple[np.ndarray, str], ...] = ()
    usual_reason: str = ""
    # Why a defined item has no interval.
    no_ci: str = ""
    limits: tuple[float, float] | None = None
    # Whether it is shown as an integer.
    is_count: bool = False
    # For each item, why its bounds differ, if not only because of the bins.
    open_by: np.ndarray | None = None

    def undefined(self, items: np.ndarray | bool, reason: str) -> "Estimate":
        """The latest reason comes first."""
        if not np.any(items):
            return self
        items = np.broadcast_to(items, self.values.shape)
        bounds = None if self.bounds is None else np.where(items, np.nan, self.bounds)
        return self._replace(
            values=np.where(items, np.nan, self.values), bounds=bounds, reasons=((items, reason), *self.reasons)
        )

    def reason(self, item: int) -> str:
        return next((reason for items, reason in self.reasons if items[item]), self.usual_reason)

    def value(self, item: int) -> float:
        value: float = self.values.item(item)
        return int(value) if self.is_count and value == value else value

    def ends(self) -> np.ndarray:
        """The least and the greatest that the exact value can be."""
        return np.array([self.values] * 2) if self.bounds is None else self.bounds

    def interval(self) -> np.ndarray:
        if self.ci is None:
            return np.full((2, len(self.values)), np.nan)
        if self.bounds is None:
            return np.where(np.isnan(self.values), np.nan, self.ci)
        with np.errstate(invalid="ignore"):
            return np.clip(self.ci + (self.bounds - self.values), *self.limits or (-np.inf, np.inf))

    def cut(self, items: np.ndarray) -> "Estimate":
        """Of some items, so that a wide one is never copied whole."""
        if len(items) == 1 == len(self.values):
            return self
        own = Estimate._make(held[..., items] if isinstance(held, np.ndarray) else held for held in self)
        noise = self.noise and Noise._make(None if held is None else held[items] for held in self.noise)
        return own._replace(noise=noise, reasons=tuple((marked[items], reason) for marked, reason in self.reasons))


# The metrics of the same items, by name.
Block = Mapping[str, Estimate]


class Listing(NamedTuple):
    """A table with several rows for each item, such as its bands of scores. The rows are the items of its block."""

    # Its key in the JSON.
    name: str
    title: str
    note: str
    # Whether the items are the binary problems, and not the subsets; and where each one's rows begin.
    of_problems: bool
    offsets: np.ndarray
    block: Block


def undefined(block: Block, names: Iterable[str], items: np.ndarray | bool, reason: str) -> dict[str, Estimate]:
    """The block, with those of the metrics that it has undefined for some items."""
    changed = {name: block[name].undefined(items, reason) for name in names if name in block} if np.any(items) else {}
    return {**block, **changed}
