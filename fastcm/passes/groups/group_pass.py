"""Add the sums by group to states."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from fastcm.formulas.group_metrics import Moments
from fastcm.formulas.histograms import Histograms
from fastcm.formulas.points import THRESHOLD
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.point_rules import PointRule
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.passes.groups.quantities import Lookups
from fastcm.passes.groups.shuffles import GroupShuffle, GroupSpill, SpillingScan
from fastcm.passes.work import Work, memory_of
from fastcm.state.merger import distinct_slices
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows, Part, Placed
from fastcm.statistics.exact import point_name
from fastcm.statistics.group_blocks import CELLS, partial_block, ranked_places
from fastcm.statistics.group_rows import GroupRows
from fastcm.statistics.groups import Groups
from fastcm.statistics.histogram import Histogram
from fastcm.statistics.operating_points import operating_point
from fastcm.statistics.paired import Influences
from fastcm.statistics.units import influence_blocks

_MANY_ROWS, _ENOUGH_BINS = 2**20, 8192


def spill_groups(work: Work) -> None:
    """Without a shuffle every row has to come to this machine, so an executor would only read them twice."""
    if not work.job.shuffle:
        spill = GroupSpill(Settings.of(work.options), len(work.scan.models), memory_of(work.options), work.threads)
        work.spilled = SpillingScan(work.cleanup.enter_context(closing(spill)), work.threads)
        work.job, work.scan.tap = replace(work.job, run=work.job.run_here, remote=None), work.spilled.start


def sum_groups(work: Work) -> None:
    states, job, work.scan.tap = list(map(distinct_slices, work.states)), work.job, None
    # Two models may differ by less than a coarse bin.
    lookups = [_lookups(state, work.options, work.points, coarse=len(states) == 1) for state in states]
    if work.spilled:
        with closing(work.spilled.spill) as spill:
            summed = spill.summed(lookups, job.name, work.spilled.subset_of(states[0]))
    else:
        assert job.shuffle is not None
        summed = job.shuffle(GroupShuffle(work.scan, states[0], lookups, memory_of(work.options), job.name))
    for state, part in zip(states, summed.models, strict=True):
        counts = state.reading(work.options).cells.counts
        if not np.allclose(Moments(part[CELLS]).totals[:4], counts, 1e-7 * state.settings.weighted, 0):
            raise OtherRows.of(job.name)
    work.states, work.group_changes = list(map(_with_sums, states, summed.models)), summed.changes


def sum_held_groups(state: State, options: Options, points: Sequence[PointRule]) -> State:
    """Put the sums by group in place of the rows that an Evaluator's state holds."""
    state = distinct_slices(state)
    with closing(GroupSpill(state.settings, 1, memory_of(options) // 4, options.threads or usable_cores())) as spill:
        spill.add(state.parts[GroupRows.name])
        [part] = spill.summed([_lookups(state, options, points, coarse=True)], "the Evaluator").models
    if earlier := state.parts.get(Groups.name):
        part = {name: sums + earlier[name] for name, sums in part.items() if name in earlier}
        state = state.noting([Groups.caveat])
    return _with_sums(state, part)


def _lookups(state: State, options: Options, points: Sequence[PointRule], coarse: bool) -> Lookups:
    histograms, settings, max_fpr = _histograms(state, coarse), state.settings, options.max_fpr
    reading = state.reading(options)
    mean_weight = reading.cells.counts.total[0] / state.rows[0, 0]
    discounts = 1 / np.log2(np.arange(max(ranked_places(settings), default=0)) + 2)

    def influences(first: int) -> Influences:
        blocks = influence_blocks(histograms, max_fpr, per_positive=True)
        return Influences(histograms, ((bins, each[..., first : first + 2]) for bins, each in blocks), settings)

    return Lookups(
        settings=settings,
        influences=[influences(first) for first in range(1 if max_fpr is None else 2)],
        partial=None if max_fpr is None else partial_block(max_fpr),
        points={point_name(rule): operating_point(reading, rule)[THRESHOLD] for rule in points},
        unit=np.ldexp(1.0, -np.frexp(mean_weight)[1]) if settings.weighted else 1.0,
        gains=np.append(0, discounts.cumsum()),
    )


def _histograms(state: State, coarse: bool) -> Histograms:
    """A standard error needs no more bins than a slice has, and those stay in the cache."""
    part, axes = state.parts[Histogram.name], state.axes
    if coarse and state.rows[0, 0] > _MANY_ROWS and axes.settings.bins > _ENOUGH_BINS:
        fewer = axes._replace(settings=axes.settings._replace(bins=_ENOUGH_BINS))
        part = Histogram().merge([Placed(part, np.arange(axes.subsets), np.arange(axes.labels))], fewer, 1)
    return Histograms(**part)


def _with_sums(state: State, sums: Part) -> State:
    parts = {name: part for name, part in state.parts.items() if name != GroupRows.name}
    # The sums belong to the slices as they are shown, so those are the ones to save.
    return replace(state, parts=parts | {Groups.name: sums}, unjoined=None)
