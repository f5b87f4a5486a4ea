"""What the passes of one run share, and add to."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from fastcm.engines.jobs import Job
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.point_rules import PointRule
from fastcm.options.refusals import Note
from fastcm.options.table import Options
from fastcm.scan.scan_pass import ScanPass
from fastcm.state.coverage import Join, Run
from fastcm.state.state import State
from fastcm.statistics.contract import Part
from fastcm.statistics.paired import CandidateSums

if TYPE_CHECKING:
    from fastcm.passes.groups.shuffles import SpillingScan
    from fastcm.passes.search.buckets import Buckets
    from fastcm.passes.search.profile import Profile

_USUAL_MEMORY = 10**9


@dataclass
class Work:
    job: Job
    options: Options
    scan: ScanPass
    # The operating points that are asked for, or that a gate names.
    points: Sequence[PointRule]
    # Closes the temporary files, when the last pass is done.
    cleanup: ExitStack
    joins: tuple[Join, ...] = ()
    # One for each model.
    states: list[State] = field(default_factory=list)
    # Warnings about the run, which no state keeps.
    notes: list[Note] = field(default_factory=list)
    # With `--group` on this machine: the rows, until they are summed.
    spilled: "SpillingScan | None" = None
    # For each model after the first: what it takes to test its lead over that one, by group and by row.
    group_changes: Sequence[Part] = ()
    paired: Sequence[CandidateSums] = ()
    # With `--search`: each column's spread, the buckets of each key of its slices, and the run that counted those.
    profiles: "Sequence[Profile]" = ()
    crossings: "Mapping[str, tuple[Buckets, ...]]" = field(default_factory=dict)
    searched: "Work | None" = None

    def runs(self, model: int = 0) -> tuple[Run, ...]:
        """The record of what was read for one model."""
        options = self.options._replace(**self.scan.models[model]._asdict())
        return (Run.of(self.job.name, options, self.job.files, self.job.tables, self.joins),)

    @property
    def threads(self) -> int:
        return self.options.threads or usable_cores()


class Pass(NamedTuple):
    run: Callable[[Work], None]
    # Whether it is sure to read the rows. The others do only if the state calls for it, and the source allows it.
    reads: bool = True
    # Whether the estimates of slices need it, so that `--search` runs it again for its own.
    by_slice: bool = False


def memory_of(options: Options) -> int:
    """What each of `--exact`, `--group` and `--join` may hold."""
    return (options.memory or _USUAL_MEMORY) // max(options.exact + bool(options.group) + bool(options.join), 1)
