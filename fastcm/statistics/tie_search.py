"""The two readings that find heavy ties: one names the scores that fill each heavy bin, and one counts around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES
from fastcm.options.settings import Settings
from fastcm.statistics.contract import Arrays, Axes, Part, Placed, Statistic
from fastcm.statistics.rows import Rows
from fastcm.statistics.ties import add_sides, empty_sides

# Misra and Gries's summary, with so many counters a bin, undercounts a score by at most 1/16 of the bin's mass.
_COUNTERS = 15


class Ranges(NamedTuple):
    """Ranges of scores, ascending by unit. A unit may have several."""

    units: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def members(self, rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield some of the rows that lie in a range: its number, and their labels, scores and weights."""
        width, turns = rows.settings.width, np.arange(len(self.units)) - self.units.searchsorted(self.units)
        for turn in range(turns.max() + 1):
            # Each unit has one range a turn. The last number stands for none.
            range_of = np.full(rows.subsets * width, -1)
            range_of[self.units[turns == turn]] = np.flatnonzero(turns == turn)
            low, high = (np.append(ends, np.nan)[range_of].reshape(-1, width).T for ends in (self.low, self.high))
            for first, labels, scores, _, weights, groupings in rows.problems():
                for k, (own_labels, own) in enumerate(zip(labels, scores, strict=True), first):
                    near = np.flatnonzero((own >= np.fmin.reduce(low[k])) & (own <= np.fmax.reduce(high[k])))
                    values = own[near].astype(np.float64) + 0.0
                    for subsets in (np.zeros(len(near), np.int32), *(each[near] for each in groupings)):
                        inside = (values >= low[k, subsets]) & (values <= high[k, subsets])
                        picked = near[inside]
                        mass = np.ones(len(picked)) if weights is None else weights[picked]
                        yield range_of[subsets[inside] * width + k], own_labels[picked], values[inside], mass


@dataclass
class FrequentScores(Statistic):
    """Its part is `counters`, a column each: the number of a range, a score, and at most that score's mass there."""

    ranges: Ranges

    def empty(self, settings: Settings) -> Arrays:
        return {"counters": np.empty((3, 0))}

    def add(self, part: Arrays, rows: Rows) -> None:
        fresh = [np.array([numbers, scores, mass]) for numbers, _, scores, mass in self.ranges.members(rows)]
        part["counters"] = _summary([part["counters"], *fresh])

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        return {"counters": _summary([np.empty((3, 0)), *(part["counters"] for part, *_ in parts)])}


def _summary(parts: Sequence[np.ndarray]) -> np.ndarray:
    numbers, scores, mass = np.concatenate(parts, axis=1)
    distinct = np.unique(scores)
    keys = numbers.astype(np.int64) * len(distinct) + distinct.searchsorted(scores)
    seen = np.unique(keys)
    mass, (numbers, places) = np.bincount(seen.searchsorted(keys), mass), np.divmod(seen, max(len(distinct), 1))
    order = np.lexsort((-mass, numbers))
    numbers, scores, mass = numbers[order], distinct[places[order]], mass[order]
    first_left_out = np.minimum(numbers.searchsorted(numbers) + _COUNTERS, len(numbers))
    mass = mass - np.where(np.append(numbers, -1)[first_left_out] == numbers, np.append(mass, 0)[first_left_out], 0)
    return np.array([numbers, scores, mass])[:, mass > 0]


@dataclass
class TieSides(Statistic):
    """Its part is `sides`: the rows of each range that lie below its score, at it, and above it."""

    ranges: Ranges
    scores: np.ndarray

    def empty(self, settings: Settings) -> Arrays:
        return {"sides": empty_sides(len(self.scores), 6 if settings.weighted else 4)}

    def add(self, part: Arrays, rows: Rows) -> None:
        flat = part["sides"].reshape(3 * len(self.scores), -1)
        for numbers, labels, scores, mass in self.ranges.members(rows):
            places = 3 * numbers + (scores >= self.scores[numbers]) + (scores > self.scores[numbers])
            np.minimum.at(flat[:, LOW], places, scores)
            np.maximum.at(flat[:, HIGH], places, scores)
            for power, field in enumerate(range(NEGATIVES, flat.shape[1], 2), 1):
                sums = np.bincount(2 * places + labels, mass**power, 2 * len(flat))
                flat[:, field : field + 2] += sums.reshape(-1, 2)

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        total = self.empty(axes.settings)
        for part, *_ in parts:
            add_sides(total["sides"], np.arange(len(self.scores)), part["sides"])
        return total
