"""Settle the checks that only the bounds of a run leave undecided, by the pass of `--exact`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from fastcm.api.ties import with_ties
from fastcm.engines.jobs import Job
from fastcm.errors import InputError
from fastcm.kernels.threads import usable_cores
from fastcm.options.points import PointRule
from fastcm.options.table import Options
from fastcm.render.formats import plural
from fastcm.results.gates import left_to_bounds
from fastcm.scan.passes import ScanPass
from fastcm.state.merging import distinct_slices
from fastcm.state.state import State

if TYPE_CHECKING:
    from fastcm.api.reporting import Reporter

Judged = TypeVar("Judged", bound=Any)
_USUAL_MEMORY = 10**9


def memory_of(options: Options) -> int:
    """What each of `--exact` and `--group` may hold."""
    return (options.memory or _USUAL_MEMORY) // (2 if options.exact and options.group else 1)


def refined(
    states: Sequence[State], job: Job, scan: ScanPass, reporter: "Reporter", rules: Sequence[PointRule] = ()
) -> list[State]:
    """Each model's state with its exact values, at the reporter's operating points unless `rules` names others."""
    from fastcm.exact.refining import Refining

    options = reporter.options
    points = [replace(rule, negated=states[0].settings.negates) for rule in rules or reporter.points]
    refining = Refining(memory_of(options), options.threads or usable_cores(), points, options.max_fpr)
    return [refining.refined(distinct_slices(state), job, scan, model) for model, state in enumerate(states)]


def without_wide_ties(states: list[State], job: Job, scan: ScanPass, reporter: "Reporter") -> list[State]:
    if reporter.options.one_pass or not (job.repeatable and states[0].settings.has_usual_bins):
        return states
    try:
        return [with_ties(state, job, scan, model) for model, state in enumerate(states)]
    except InputError as error:
        reporter.note("not_settled", f"The reading that parts heavy ties failed, so the bounds stay wide. {error}")
        return states


def settled(
    judge: Callable[[Sequence[State]], Judged], states: Sequence[State], job: Job, scan: ScanPass, reporter: "Reporter"
) -> Judged:
    """Return what `judge` makes of the states, or of the exact ones if those decide more."""
    options, first = reporter.options, judge(states)
    forgiven = options.undecided == "pass"
    in_doubt = [left_to_bounds(check) and not (forgiven and check["forgivable"]) for check in first.checks]
    if not any(in_doubt) or options.one_pass or not (job.repeatable_here and states[0].settings.has_usual_bins):
        return first
    try:
        exact = refined(states, replace(job, run=job.run_here), scan, reporter)
    except (InputError, MemoryError) as error:
        cause = str(error) if isinstance(error, InputError) else "It ran out of memory."
        reporter.note("not_settled", f"The second pass, which settles what the bounds leave undecided, failed. {cause}")
        return judge(states)

    checks = zip(in_doubt, judge(exact).checks, strict=True)
    if not (count := sum(was and check["verdict"] != "undecided" for was, check in checks)):
        return first
    reporter.note(
        "settled_exactly",
        f"The bounds left {plural(count, 'check')} undecided, so the rows were read again for exact values. "
        "--one-pass prevents that.",
    )
    return judge(exact)
