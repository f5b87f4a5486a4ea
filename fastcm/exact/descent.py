"""Bring a bucket's rows to a sweep in descending order. A bucket too large to sort is dealt into smaller ones."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from fastcm.exact.buckets import Buckets, Dealer, Halves
from fastcm.exact.budget import Budget
from fastcm.exact.records import Outside, Records, masses
from fastcm.exact.sweep import Sweep
from fastcm.exact.ties import Ties

_MOST_PIVOTS, _SAMPLES_A_PIVOT = 31, 32


@dataclass(frozen=True)
class Descent:
    budget: Budget
    sweep: Sweep
    ties: Ties
    # Raises once the run has failed or been interrupted.
    check_stop: Callable[[], None]

    def through(self, buckets: Buckets, bucket: int, below: Outside) -> None:
        if (rows := buckets.sizes[bucket].sum()) > self.budget.piece:
            self._split(buckets, bucket, below)
        elif rows:
            for unit, (negatives, positives) in _by_unit(buckets.load(bucket), int(buckets.cut_units[bucket])):
                self.check_stop()
                negatives.sort()
                positives.sort()
                self.ties.look_in(unit, negatives.scores, positives.scores)
                self.sweep.add(unit, negatives, positives, below.of(unit))

    def _split(self, buckets: Buckets, bucket: int, below: Outside) -> None:
        """Each pivot gets a bucket of its own, which needs no sort. So every split makes headway, whatever the ties."""
        units, scores = self._pivots(buckets, bucket)
        with np.errstate(over="ignore"):
            following = np.where(scores == np.inf, np.nan, np.nextafter(scores, np.inf))
        units = np.append(buckets.cut_units[bucket], np.repeat(units, 2))
        scores = np.append(buckets.cut_scores[bucket], np.column_stack([scores, following]))
        with closing(Buckets(units, scores, buckets.types, self.budget.chunk, spills=True)) as smaller:
            self._deal(buckets, bucket, smaller)
            # Of each smaller bucket, the mass in the unit that goes on above it.
            tops, belows = [], [below]
            for number, unit in enumerate(units[1:].tolist()):
                tops.append(self._mass(smaller, number, unit, np.zeros(len(below.mass))))
                belows.append(Outside(unit, belows[-1].of(unit) + tops[-1]))
            for number, (unit, score) in reversed(list(enumerate(zip(units.tolist(), scores.tolist(), strict=True)))):
                if number % 2:
                    self.ties.note(unit, np.array([score]), smaller.sizes[number].sum(keepdims=True))
                    self.sweep.add_tie(unit, score, tops[number], belows[number].mass)
                else:
                    self.through(smaller, number, belows[number])

    def _pivots(self, buckets: Buckets, bucket: int) -> tuple[np.ndarray, np.ndarray]:
        """The units and scores of some of the bucket's rows: distinct, ascending and about evenly spread."""
        rows = int(buckets.sizes[bucket].sum())
        count = min(2 * rows // self.budget.piece, _MOST_PIVOTS)
        stride = max(rows // (count * _SAMPLES_A_PIVOT), 1)
        samples: list[tuple[int, float]] = []
        skip = 0
        for halves in self._parts(buckets, bucket):
            for half in halves:
                taken, skip = half.part(slice(skip, None, stride)), (skip - len(half.scores)) % stride
                units = np.full(len(taken.scores), buckets.cut_units[bucket]) if taken.units is None else taken.units
                samples += zip(units.tolist(), taken.scores.tolist(), strict=True)
        samples.sort()
        chosen = dict.fromkeys(samples[at * len(samples) // (count + 1)] for at in range(1, count + 1))
        return np.array([unit for unit, _ in chosen]), np.array([score for _, score in chosen], buckets.types.scores)

    def _deal(self, buckets: Buckets, bucket: int, smaller: Buckets) -> None:
        dealer = Dealer(smaller)
        for halves in self._parts(buckets, bucket):
            for label, half in enumerate(halves):
                dealer.add(np.full(len(half.scores), label, np.uint8), half)
        dealer.flush()

    def _mass(self, buckets: Buckets, bucket: int, unit: int, total: np.ndarray) -> np.ndarray:
        if buckets.types.units is None and buckets.types.weights is None:
            return total + buckets.sizes[bucket]
        # Kahan's sum, since a tie may span any number of chunks.
        lost = total
        for halves in self._parts(buckets, bucket):
            term = masses(*(half if half.units is None else half.part(half.units == unit) for half in halves)) - lost
            total, lost = total + term, (total + term - total) - term
        return total

    def _parts(self, buckets: Buckets, bucket: int) -> Iterator[Halves]:
        for halves in buckets.parts(bucket):
            self.check_stop()
            yield halves


def _by_unit(halves: list[Records], sole_unit: int) -> Iterator[tuple[int, list[Records]]]:
    """Yield the negatives and the positives of each unit, from the highest unit down."""
    lowest = highest = sole_unit
    if halves[0].units is not None:
        lowest = int(min(half.units.min() for half in halves if len(half.units)))
        highest = int(max(half.units.max() for half in halves if len(half.units)))
    if lowest == highest:
        yield lowest, halves
        return
    offsets = []
    for label, (scores, units, weights) in enumerate(halves):
        units -= lowest
        halves[label] = Records(np.empty_like(scores), None, None if weights is None else np.empty_like(weights))
        offsets.append(Records(scores, None, weights).deal(units, highest - lowest + 1, halves[label]))
    for at in np.flatnonzero(np.diff(offsets[0] + offsets[1]))[::-1].tolist():
        yield lowest + at, [half.part(slice(*ends[at : at + 2])) for half, ends in zip(halves, offsets, strict=True)]
