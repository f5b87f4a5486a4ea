"""Sort the rows of a range, from the highest down. A range too large to sort is partitioned into smaller ones.

Rows have a float32 or float64 "score", a "unit" if several are sorted, and a "weight" if they are weighted. Their
halves are the negatives and the positives.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from fastcm.passes.exact.first_pass import MassBeyond
from fastcm.passes.exact.score_order import ScoreRanges, stable_sort
from fastcm.passes.exact.stretches import MOST_STRETCHES, STRETCH, StretchBuffer, mass_of
from fastcm.passes.spill.partitions import Columns, Spill, SpillWriter, Types, partition, select

_MOST_PIVOTS, _SAMPLES_A_PIVOT = 31, 32
# An entry, and what the formulas make of it.
_ENTRY_BYTES = 320
_LEAST_SHARE, _MOST_THREADS = 2**22, 32
# Larger chunks gain nothing, and the sort of more rows would keep Ctrl-C waiting.
_CHUNK_ROWS, _SORT_ROWS, _WEIGHTED_SORT_ROWS = 2**21, 2**23, 2**21


class Budget(NamedTuple):
    # The threads that hold buffers at one time. The rows and stretches below are for each.
    threads: int
    # The memory for partitioned rows, over all threads: 0 if they go to a file.
    kept_bytes: float
    # The rows that are partitioned at once, and those that are sorted at once.
    chunk_rows: int
    sort_rows: int
    # The stretches that the formulas see at once: a power of two.
    stretches: int


def share_out(memory: int, threads: int, rows: int, types: Types) -> Budget:
    """Share `--memory` out among the buffers."""
    record = sum(kind.itemsize for kind in types.values())
    spills = rows * record > memory // 2
    working = memory - (0 if spills else rows * record)
    threads = max(1, min(threads, working // _LEAST_SHARE, _MOST_THREADS))
    share = working // threads
    stretches = min(1 << max(share // 4 // (STRETCH * _ENTRY_BYTES), 1).bit_length() - 1, MOST_STRETCHES)
    # A tenth is left for indexes, samples and summaries.
    room = share * 9 // 10 - stretches * STRETCH * _ENTRY_BYTES
    # A chunk is read, gathered and partitioned, with a number and some scratch for each row.
    chunk_rows = min(room // (4 * record + 16), _CHUNK_ROWS, rows)
    # Rows to sort are read through a chunk, partitioned by unit, and with weights sorted through an index.
    scratch, most = (24, _WEIGHTED_SORT_ROWS) if "weight" in types else (4, _SORT_ROWS)
    return Budget(threads, 0 if spills else inf, chunk_rows, min(room // (3 * record + scratch), most), stretches)


class SpilledRanges(Spill):
    def __init__(self, units: np.ndarray, scores: np.ndarray, types: Types, chunk_rows: int, memory: float) -> None:
        self.cuts = ScoreRanges(scores.astype(types["score"]), units, one_unit="unit" not in types)
        super().__init__(types, self.cuts.partitions, chunk_rows, memory, "--exact")
        self.half_sizes = self.sizes.reshape(-1, 2)


@dataclass(frozen=True)
class ExternalSort:
    budget: Budget
    out: StretchBuffer
    # Raises once the run has failed or been interrupted.
    check_stop: Callable[[], None]

    def sort(self, ranges: SpilledRanges, number: int, below: MassBeyond) -> None:
        if (rows := ranges.half_sizes[number].sum()) > self.budget.sort_rows:
            self._split(ranges, number, below)
        elif rows:
            halves = [ranges.read(2 * number + label) for label in (0, 1)]
            for unit, (negatives, positives) in _by_unit(halves, int(ranges.cuts.units[number])):
                self.check_stop()
                _sort_by_score(negatives)
                _sort_by_score(positives)
                self.out.add(unit, negatives, positives, below.of(unit))

    def _split(self, ranges: SpilledRanges, number: int, below: MassBeyond) -> None:
        """Each pivot gets a range of its own, which needs no sort. So every split makes headway, whatever the ties."""
        units, scores = self._pivots(ranges, number)
        with np.errstate(over="ignore"):
            following = np.where(scores == np.inf, np.nan, np.nextafter(scores, np.inf))
        units = np.append(ranges.cuts.units[number], np.repeat(units, 2))
        scores = np.append(ranges.cuts.scores[number], np.column_stack([scores, following]))
        with closing(SpilledRanges(units, scores, ranges.types, ranges.chunk_rows, memory=0)) as smaller:
            self._copy(ranges, number, smaller)
            # Of each smaller range, the mass in the unit that goes on above it.
            tops, belows = [], [below]
            for at, unit in enumerate(units[1:].tolist()):
                tops.append(self._mass(smaller, at, unit, np.zeros(len(below.mass))))
                belows.append(MassBeyond(unit, belows[-1].of(unit) + tops[-1]))
            for at, (unit, score) in reversed(list(enumerate(zip(units.tolist(), scores.tolist(), strict=True)))):
                if at % 2:
                    self.out.add_tie(unit, score, tops[at], belows[at].mass)
                else:
                    self.sort(smaller, at, belows[at])

    def _pivots(self, ranges: SpilledRanges, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The units and scores of some of the range's rows: distinct, ascending and about evenly spread."""
        rows = int(ranges.half_sizes[number].sum())
        count = min(2 * rows // self.budget.sort_rows, _MOST_PIVOTS)
        stride = max(rows // (count * _SAMPLES_A_PIVOT), 1)
        samples: list[tuple[int, float]] = []
        skip = 0
        for _, chunk in self._chunks(ranges, number):
            taken, skip = select(chunk, slice(skip, None, stride)), (skip - len(chunk["score"])) % stride
            units = taken.get("unit", np.full(len(taken["score"]), ranges.cuts.units[number]))
            samples += zip(units.tolist(), taken["score"].tolist(), strict=True)
        samples.sort()
        chosen = dict.fromkeys(samples[at * len(samples) // (count + 1)] for at in range(1, count + 1))
        return np.array([unit for unit, _ in chosen]), np.array([score for _, score in chosen], ranges.types["score"])

    def _copy(self, ranges: SpilledRanges, number: int, smaller: SpilledRanges) -> None:
        writer = SpillWriter(smaller)
        for label, chunk in self._chunks(ranges, number):
            labels = np.full(len(chunk["score"]), label, np.uint8)
            writer.add(smaller.cuts.partition_numbers(labels, chunk["score"], chunk.get("unit")), chunk)
        writer.flush()

    def _mass(self, ranges: SpilledRanges, number: int, unit: int, total: np.ndarray) -> np.ndarray:
        if len(ranges.types) == 1:
            return total + ranges.half_sizes[number]
        # Kahan's sum, since a tie may span any number of chunks.
        lost = np.zeros_like(total)
        for label, chunk in self._chunks(ranges, number):
            term = -lost
            term[label::2] += mass_of(select(chunk, chunk["unit"] == unit) if "unit" in chunk else chunk)
            total, lost = total + term, (total + term - total) - term
        return total

    def _chunks(self, ranges: SpilledRanges, number: int) -> Iterator[tuple[int, Columns]]:
        for label in (0, 1):
            for chunk in ranges.chunks(2 * number + label):
                self.check_stop()
                yield label, chunk


def _sort_by_score(rows: Columns) -> None:
    if "weight" in rows:
        order, rows["score"][:] = stable_sort(rows["score"])
        rows["weight"][:] = rows["weight"].take(order)
    else:
        rows["score"].sort()


def _by_unit(halves: list[Columns], sole_unit: int) -> Iterator[tuple[int, list[Columns]]]:
    """Yield the negatives and the positives of each unit, from the highest unit down."""
    lowest = highest = sole_unit
    if "unit" in halves[0]:
        lowest = int(min(half["unit"].min() for half in halves if len(half["unit"])))
        highest = int(max(half["unit"].max() for half in halves if len(half["unit"])))
    if lowest == highest:
        yield lowest, halves
        return
    offsets = np.empty((2, highest - lowest + 2), np.int64)
    for label, half in enumerate(halves):
        offsets[label], halves[label] = partition(half.pop("unit") - lowest, highest - lowest + 1, half)
        half.clear()
    for at in np.flatnonzero(np.diff(offsets.sum(axis=0)))[::-1].tolist():
        yield lowest + at, [select(half, slice(*ends[at : at + 2])) for half, ends in zip(halves, offsets, strict=True)]
