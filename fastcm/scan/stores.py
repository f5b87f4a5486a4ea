"""The working histograms of one class: unsorted entries for each group, kept within a budget."""

from typing import Any, NamedTuple

import numpy as np

from fastcm.kernels.binning import BLOCK, absorb
from fastcm.scan.problems import Problem
from fastcm.spec.settings import Settings
from fastcm.state.histograms import LOW, NEGATIVES, POSITIVES, Histograms, pinned_scores
from fastcm.state.ragged import offsets_of, positions


class Held(NamedTuple):
    """A store's entries, as `kernels.binning` lays them out. Two entries may share a bin."""

    entries: np.ndarray
    offsets: np.ndarray
    shifts: np.ndarray


class BinStore:
    def __init__(self, settings: Settings) -> None:
        self.pins: Any = pinned_scores(settings.pins) if settings.pins else None
        self.entries = np.empty((0, 8 if settings.weighted else 4))
        self.offsets = np.zeros(1, np.int64)
        self.shifts = np.zeros(0, np.int64)

    def grow(self, groups: int) -> None:
        if more := groups - len(self.shifts):
            self.offsets = np.append(self.offsets, np.full(more, self.offsets[-1]))
            self.shifts = np.append(self.shifts, np.zeros(more, np.int64))

    def add(self, problem: Problem, budget: int, last: bool = False) -> None:
        """This takes time by the rows and by the entries, so hand over at least as many rows as there are entries.

        Until the `last` rows, a group may stay over its budget, which saves coarsening it again and again.
        """
        self.grow(len(problem.offsets) - 1)
        # However coarse, the bins never join two regions or cross a pin.
        floor = 4 + 2 * (0 if self.pins is None else len(self.pins))
        room = 2 * budget + floor
        kept = budget if last else budget + budget // 2
        held = np.diff(self.offsets)
        most = held + np.diff(problem.offsets)
        busiest = int(max(min(most.max(), room), held.max()))
        new = np.empty((int(np.minimum(most, max(kept, floor)).sum()) + busiest, self.entries.shape[1]))
        places = 1 << (2 * busiest + 8).bit_length()
        scratch = (
            np.empty(busiest + 1, np.uint64),
            np.empty(places, np.uint32),
            np.empty(4 * places, np.uint8),
            np.empty(BLOCK, np.uint64),
        )
        offsets = np.zeros_like(self.offsets)
        absorb(
            problem.labels,
            problem.scores,
            problem.weights,
            problem.offsets,
            self.entries,
            self.offsets,
            self.shifts,
            (budget, kept, room),
            self.pins,
            new,
            offsets,
            scratch,
        )
        self.entries, self.offsets = new[: offsets[-1]], offsets

    def held(self, groups: int) -> Held:
        self.grow(groups)
        return Held(self.entries, self.offsets, self.shifts)


def histograms_of(stores: list[list[Held]]) -> Histograms:
    """Lay out the stores of each `--by` and class as a state's histograms. The bins of each are unsorted."""
    every = [store for of_grouping in stores for store in of_grouping]
    weighted = every[0].entries.shape[1] == 8
    lengths, shifts = (
        np.concatenate([np.stack([of(store) for store in grouping], axis=1).ravel() for grouping in stores])
        for of in (lambda store: np.diff(store.offsets), lambda store: store.shifts)
    )
    offsets = offsets_of(lengths)
    bins = np.empty((6 if weighted else 4, offsets[-1]))
    first = 0
    for grouping in stores:
        units = slice(first, first + len(grouping) * len(grouping[0].shifts))
        for number, store in enumerate(grouping):
            places = slice(offsets[units.start], offsets[units.stop])
            if len(grouping) > 1:
                places = positions(offsets[units][number :: len(grouping)], np.diff(store.offsets))  # type: ignore[assignment]
            bins[:, places] = store.entries[:, : len(bins)].T
            if weighted:
                bins[NEGATIVES : POSITIVES + 1, places] += store.entries[:, 6:].T
        first = units.stop
    np.negative(bins[LOW], out=bins[LOW])
    return Histograms(bins, offsets, shifts)
