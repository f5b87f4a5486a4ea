"""Add the sums by group to finished states."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcm.engines.jobs import Job
from fastcm.float_types import fit_float32
from fastcm.formulas.groups import Moments
from fastcm.formulas.histograms import LOW
from fastcm.formulas.points import THRESHOLD
from fastcm.groups.partitioning import Grouping, GroupShuffle, Reading
from fastcm.groups.quantities import Lookups
from fastcm.kernels.threads import usable_cores
from fastcm.options.points import PointRule
from fastcm.options.table import Options
from fastcm.results.binary import operating_point
from fastcm.results.cells import cells_of
from fastcm.results.influences import bin_influences
from fastcm.scan.passes import ScanPass
from fastcm.state.merging import distinct_slices
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows, Part
from fastcm.statistics.exact import point_name
from fastcm.statistics.group_rows import GroupRows, record_types
from fastcm.statistics.groups import CELLS, Groups, partial_block, ranked_places


class Grouper(NamedTuple):
    memory: int
    points: Sequence[PointRule]
    options: Options

    def read(self, states: Sequence[State], job: Job, scan: ScanPass) -> tuple[list[State], Sequence[Part]]:
        """`job` and `scan` give the rows that the models' states were counted from. It returns `Summed.changes` too."""
        states = list(map(distinct_slices, states))
        grouping, reading = self._grouping(states), Reading(scan, states)
        if job.shuffle:
            summed = job.shuffle(GroupShuffle(grouping, reading))
        else:
            summed = grouping.of_batches(job.run_here, reading)
        for state, part in zip(states, summed.models, strict=True):
            if not np.allclose(
                Moments(part[CELLS]).totals[:4], cells_of(state).counts, 1e-7 * state.settings.weighted, 0
            ):
                raise OtherRows.of(job.name)
        return list(map(_with_sums, states, summed.models)), summed.changes

    def held(self, state: State) -> State:
        """Put the sums by group in place of the rows that a state holds."""
        state = distinct_slices(state)
        [part] = self._grouping([state]).of_records([state.parts[GroupRows.name]]).models
        if earlier := state.parts.get(Groups.name):
            part = {name: sums + earlier[name] for name, sums in part.items() if name in earlier}
            state = state.noting([Groups.caveat])
        return _with_sums(state, part)

    def _grouping(self, states: Sequence[State]) -> Grouping:
        score_types = [np.float32 if fit_float32(state.score_types) else np.float64 for state in states]
        types, rows = record_types(states[0].settings, score_types), int(states[0].rows[0, 0])
        threads = self.options.threads or usable_cores()
        return Grouping(list(map(self._lookups, states)), types, rows, self.memory, threads)

    def _lookups(self, state: State) -> Lookups:
        assert state.histograms is not None
        (bins, offsets, _), max_fpr = state.histograms, self.options.max_fpr
        mass = cells_of(state).counts.total[0]
        discounts = 1 / np.log2(np.arange(max(ranked_places(state.settings), default=0)) + 2)
        return Lookups(
            settings=state.settings,
            lows=np.ascontiguousarray(bins[LOW]),
            offsets=offsets,
            influences=bin_influences(state.histograms, max_fpr, per_positive=True),
            partial=None if max_fpr is None else partial_block(max_fpr),
            points={point_name(rule): operating_point(state, rule, self.options)[THRESHOLD] for rule in self.points},
            unit=np.ldexp(1.0, -np.frexp(mass / state.rows[0, 0])[1]) if state.settings.weighted else 1.0,
            gains=np.append(0, discounts.cumsum()),
        )


def _with_sums(state: State, sums: Part) -> State:
    parts = {name: part for name, part in state.parts.items() if name != GroupRows.name}
    # The sums belong to the slices as they are shown, so those are the ones to save.
    return replace(state, parts=parts | {Groups.name: sums}, unjoined=None)
