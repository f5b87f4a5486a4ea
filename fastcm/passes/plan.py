"""The plan of a run: its passes in order, fixed before any row is read. One loop runs it for every face."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fastcm.engines.jobs import executor_of, open_job
from fastcm.engines.protocols import Progress
from fastcm.errors import InputError
from fastcm.options.needs import refuse_unmet
from fastcm.options.point_rules import PointRule
from fastcm.options.table import Options
from fastcm.passes.heavy_ties import part_ties
from fastcm.passes.work import Pass, Work
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources.batch import UnnamedTags
from fastcm.state.coverage import Join
from fastcm.tasks import MULTILABEL
from fastcm.text import plural

# Counts the checks that only the bounds of the states so far leave undecided.
InDoubt = Callable[[Work], int]


class Plan(NamedTuple):
    options: Options
    # Its request names the columns, which every pass reads through it.
    scan: ScanPass
    points: tuple[PointRule, ...]
    passes: tuple[Pass, ...]
    # Whether it starts over with their names, if the labels turn out to be lists of tags.
    finds_tags: bool = False


def plan_for(options: Options, scan: ScanPass, points: tuple[PointRule, ...], in_doubt: InDoubt) -> Plan:
    """The code of a pass is imported only if it is planned."""
    passes = [COUNT, Pass(_check, reads=False)]
    if options.group:
        from fastcm.passes.groups.group_pass import spill_groups

        passes.insert(0, Pass(spill_groups, reads=False, by_slice=True))
    if isinstance(options.threshold, PointRule):
        from fastcm.passes.picked_threshold import pick_thresholds

        passes.insert(0, Pass(pick_thresholds))
    if options.score and not options.one_pass:
        passes.append(Pass(part_ties, reads=False))
    # The counts of hard predictions are exact as they are.
    if options.exact and options.score:
        from fastcm.passes.exact.exact_pass import make_exact

        passes.append(Pass(make_exact))
    if options.group:
        from fastcm.passes.groups.group_pass import sum_groups

        passes.append(Pass(sum_groups, reads=False, by_slice=True))
    if options.baseline:
        from fastcm.passes.paired_rows import pair_rows

        passes.append(Pass(pair_rows, by_slice=True))
    if options.search:
        from fastcm.passes.search.search_pass import count_slices, profile_columns

        again = [each for each in passes if each.by_slice]
        passes = [Pass(profile_columns), *passes, Pass(partial(count_slices, again))]
    if may_settle := (options.require or options.require_each) and not options.one_pass:
        passes.append(Pass(partial(_settle, in_doubt), reads=False))
    if options.memory is not None and not (options.exact or options.group or options.join or may_settle):
        raise InputError(
            "--memory caps what --exact, --group or --join holds. Other runs have flat memory. Add --exact."
        )
    # Scores have an order, which only the user knows.
    return Plan(options, scan, points, tuple(passes), finds_tags=not (options.score or options.join))


def run_plan(plan: Plan, source: object, progress: Progress | None = None) -> Work:
    try:
        return _run(plan, source, progress)
    except UnnamedTags:
        from fastcm.passes.tag_names import tag_names

        if not (names := plan.finds_tags and tag_names(source, plan.scan.request, plan.options)):
            raise
    options = plan.options._replace(classes=names, task=MULTILABEL).accepting(["one_hot_labels"])
    scan = ScanPass(options, plan.scan.demands, plan.scan.models)
    return _run(plan._replace(options=options, scan=scan), source, progress)


def _run(plan: Plan, source: object, progress: Progress | None) -> Work:
    options, readings = plan.options, sum(each.reads for each in plan.passes)
    # Before a scheduler is called. A frame's own engine shows once the job is open.
    _check_engine(options, "Dask" if options.scheduler else None)
    with ExitStack() as cleanup:
        joins: tuple[Join, ...] = ()
        if options.join:
            from fastcm.passes.joins.joined_source import joined

            options = options._replace(executor=executor_of(options, cleanup), scheduler=None)
            source, joins = cleanup.enter_context(joined(source, plan.scan.request, options, progress))
        job = cleanup.enter_context(open_job(source, plan.scan.request, options, progress, readings))
        _check_engine(options, job.remote)
        work = Work(job, plan.options, plan.scan, plan.points, cleanup, joins)
        for each in plan.passes:
            each.run(work)
    return work


def _check_engine(options: Options, remote: str | None) -> None:
    if options.exact and remote:
        raise InputError(
            f"--exact sorts the rows in one process, so it cannot run on {remote}. Evaluate the files on this "
            "machine's threads, or leave --exact out and tighten the bounds with --pin or more --bins."
        )


def _count(work: Work) -> None:
    # A remote worker merges on its own thread.
    work.scan.threads = 1 if work.job.remote else work.threads
    work.states = [state.noting(work.job.notes) for state in work.job.run(work.scan).states]


COUNT = Pass(_count, by_slice=True)


def _check(work: Work) -> None:
    """Hard predictions show their task only once all labels are seen."""
    state = work.states[0]
    state.check_counted(work.job.name)
    refuse_unmet(work.scan.demands, work.options, state.settings._replace(task=state.task))


def _settle(in_doubt: InDoubt, work: Work) -> None:
    """Take the exact values, if they decide more checks."""
    if not (work.job.repeatable_here and work.states[0].settings.has_usual_bins and (before := in_doubt(work))):
        return
    from fastcm.passes.exact.exact_pass import make_exact

    try:
        make_exact(exact := replace(work))
    except (InputError, MemoryError) as error:
        cause = str(error) if isinstance(error, InputError) else "It ran out of memory."
        message = f"The second pass, which settles what the bounds leave undecided, failed. {cause}"
        work.notes.append(("not_settled", message))
        return
    if (count := before - in_doubt(exact)) > 0:
        work.states = exact.states
        message = f"The bounds left {plural(count, 'check')} undecided, so the rows were read again for exact values."
        work.notes.append(("settled_exactly", f"{message} --one-pass prevents that."))
