"""Add the sums by group to states."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcm.engines.jobs import Job
from fastcm.formulas.groups import Moments
from fastcm.formulas.histograms import Histograms
from fastcm.formulas.points import THRESHOLD
from fastcm.groups.partitioning import GroupShuffle, GroupSpill, SpillingScan
from fastcm.groups.quantities import Lookups
from fastcm.kernels.threads import usable_cores
from fastcm.options.points import PointRule
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.results.binary import operating_point
from fastcm.results.cells import cells_of
from fastcm.results.influences import influence_blocks
from fastcm.scan.passes import ScanPass
from fastcm.state.merging import distinct_slices
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows, Part, Placed
from fastcm.statistics.exact import point_name
from fastcm.statistics.group_rows import GroupRows
from fastcm.statistics.groups import CELLS, Groups, partial_block, ranked_places
from fastcm.statistics.histogram import Histogram
from fastcm.statistics.paired import Influences

_MANY_ROWS, _ENOUGH_BINS = 2**20, 8192


class Grouper(NamedTuple):
    memory: int
    points: Sequence[PointRule]
    options: Options

    @property
    def threads(self) -> int:
        return self.options.threads or usable_cores()

    def run(self, job: Job, scan: ScanPass, states_of: Callable[[Job], list[State]]) -> tuple[list[State], list[Part]]:
        """`states_of` runs the scan, and gives each model's state. Return those with their sums, and the changes."""
        if job.shuffle:
            states = list(map(distinct_slices, states_of(job)))
            summed = job.shuffle(GroupShuffle(scan, states[0], self._lookups(states), self.memory, job.name))
        else:
            # Without a shuffle every row has to come to this machine, so an executor would only read them twice.
            with closing(GroupSpill(Settings.of(scan.options), len(scan.models), self.memory, self.threads)) as spill:
                scan.tap = (spilling := SpillingScan(spill, self.threads)).start
                states = list(map(distinct_slices, states_of(replace(job, run=job.run_here, remote=None))))
                scan.tap = None
                summed = spill.summed(self._lookups(states), job.name, spilling.subset_of(states[0]))
        for state, part in zip(states, summed.models, strict=True):
            if not np.allclose(
                Moments(part[CELLS]).totals[:4], cells_of(state).counts, 1e-7 * state.settings.weighted, 0
            ):
                raise OtherRows.of(job.name)
        return list(map(_with_sums, states, summed.models)), list(summed.changes)

    def held(self, state: State) -> State:
        """Put the sums by group in place of the rows that a state holds."""
        state = distinct_slices(state)
        with closing(GroupSpill(state.settings, 1, self.memory, self.threads)) as spill:
            spill.add(state.parts[GroupRows.name])
            [part] = spill.summed(self._lookups([state]), "the Evaluator").models
        if earlier := state.parts.get(Groups.name):
            part = {name: sums + earlier[name] for name, sums in part.items() if name in earlier}
            state = state.noting([Groups.caveat])
        return _with_sums(state, part)

    def _lookups(self, states: Sequence[State]) -> list[Lookups]:
        # Two models may differ by less than a coarse bin.
        return [self._lookups_of(state, coarse=len(states) == 1) for state in states]

    def _lookups_of(self, state: State, coarse: bool) -> Lookups:
        histograms, settings, max_fpr = _histograms(state, coarse), state.settings, self.options.max_fpr
        mean_weight = cells_of(state).counts.total[0] / state.rows[0, 0]
        discounts = 1 / np.log2(np.arange(max(ranked_places(settings), default=0)) + 2)

        def influences(first: int) -> Influences:
            blocks = influence_blocks(histograms, max_fpr, per_positive=True)
            return Influences(histograms, ((bins, each[..., first : first + 2]) for bins, each in blocks), settings)

        return Lookups(
            settings=settings,
            influences=[influences(first) for first in range(1 if max_fpr is None else 2)],
            partial=None if max_fpr is None else partial_block(max_fpr),
            points={point_name(rule): operating_point(state, rule, self.options)[THRESHOLD] for rule in self.points},
            unit=np.ldexp(1.0, -np.frexp(mean_weight)[1]) if settings.weighted else 1.0,
            gains=np.append(0, discounts.cumsum()),
        )


def _histograms(state: State, coarse: bool) -> Histograms:
    """A standard error needs no more bins than a slice has, and those stay in the cache."""
    part, axes = state.parts[Histogram.name], state.axes
    if coarse and state.rows[0, 0] > _MANY_ROWS and axes.settings.bins > _ENOUGH_BINS:
        fewer = axes._replace(settings=Settings(**vars(axes.settings) | {"bins": _ENOUGH_BINS}))
        part = Histogram().merge([Placed(part, np.arange(axes.subsets), np.arange(axes.labels))], fewer, 1)
    return Histograms(**part)


def _with_sums(state: State, sums: Part) -> State:
    parts = {name: part for name, part in state.parts.items() if name != GroupRows.name}
    # The sums belong to the slices as they are shown, so those are the ones to save.
    return replace(state, parts=parts | {Groups.name: sums}, unjoined=None)
