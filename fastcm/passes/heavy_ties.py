"""Find the heavy ties that widen a state's bounds, in two more readings.

One names the scores that fill each heavy bin, and one counts the rows around them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcm.engines.jobs import Job
from fastcm.errors import InputError
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES
from fastcm.options.settings import Settings
from fastcm.passes.work import Work
from fastcm.scan.scan_pass import ScanPass, SecondPass
from fastcm.state.state import State
from fastcm.statistics.contract import Arrays, Axes, OtherRows, Part, Placed, Statistic
from fastcm.statistics.rows import Rows
from fastcm.statistics.ties import AT, Ties, add_sides, empty_sides, heavy_bins, ties_of

# A tie is kept if it has this share of its bin. Half of it is sure to show among the frequent scores.
_OF_BIN = 1 / 8
_NAMED = 5
# Misra and Gries's summary, with so many counters a bin, undercounts a score by at most 1/16 of the bin's mass.
_COUNTERS = 15


def part_ties(work: Work) -> None:
    if not (work.job.repeatable and work.states[0].settings.has_usual_bins):
        return
    try:
        work.states = [_with_ties(state, work.job, work.scan, model) for model, state in enumerate(work.states)]
    except InputError as error:
        work.notes.append(
            ("not_settled", f"The reading that parts heavy ties failed, so the bounds stay wide. {error}")
        )


def _with_ties(state: State, job: Job, scan: ScanPass, model: int) -> State:
    """`job` and `scan` give the rows that the state of this model was counted from."""
    if (histograms := state.histograms) is None:
        return state
    places, units = heavy_bins(histograms)
    mixed = histograms.bins[LOW, places] < histograms.bins[HIGH, places]
    if not mixed.any():
        return state
    places, bins = places[mixed], histograms.bins[:, places[mixed]]
    ranges, least = _Ranges(units[mixed], bins[LOW], bins[HIGH]), _OF_BIN * (bins[NEGATIVES] + bins[POSITIVES])

    numbers, scores, mass = job.run(SecondPass(scan, state, _FrequentScores(ranges), model))[0]["counters"]
    frequent = mass >= least[numbers := numbers.astype(np.int64)] / 2
    if not frequent.any():
        return state
    numbers, scores = numbers[frequent], scores[frequent]
    counter = _TieSides(_Ranges(*(column[numbers] for column in ranges)), scores)
    sides = job.run(SecondPass(scan, state, counter, model))[0]["sides"]
    if not np.allclose(sides[..., NEGATIVES:].sum(axis=1), bins[NEGATIVES:, numbers].T, 1e-9 * (len(bins) > 4), 0):
        raise OtherRows.of(job.name)

    tied = sides[:, AT, NEGATIVES] + sides[:, AT, POSITIVES]
    if not (kept := tied >= least[numbers]).any():
        return state
    ties = ties_of(histograms, places[numbers[kept]], ranges.units[numbers[kept]], sides[kept])
    heaviest = dict.fromkeys(state.settings.oriented(scores[kept][np.argsort(-tied[kept], kind="stable")]).tolist())
    pins = " ".join(f"--pin {_shortest(score)}" for score in list(heaviest)[:_NAMED])
    note = (
        "heavy_tie",
        f"Many rows share a score, so the data was read twice more to tighten the bounds. {pins} spares that.",
    )
    return replace(state, parts={**state.parts, Ties.name: ties}).noting([note])


def _shortest(score: float) -> str:
    """A pin is rounded to each float type, so a float32 score needs only its own digits."""
    with np.errstate(over="ignore"):
        return str(np.float32(score)) if float(np.float32(score)) == score else repr(score)


class _Ranges(NamedTuple):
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
class _FrequentScores(Statistic):
    """Its part is `counters`, a column each: the number of a range, a score, and at most that score's mass there."""

    ranges: _Ranges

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
class _TieSides(Statistic):
    """Its part is `sides`: the rows of each range that lie below its score, at it, and above it."""

    ranges: _Ranges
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
