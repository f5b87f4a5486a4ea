"""`evaluate`, and the steps of a scan that `compare` shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

from fastcm.api.columns import as_source
from fastcm.api.reporting import Reporter
from fastcm.api.settling import memory_of, refined, settled
from fastcm.api.thresholds import picked_thresholds
from fastcm.engines.jobs import Engine, Job, open_job
from fastcm.engines.passes import Progress
from fastcm.errors import InputError
from fastcm.kernels.threads import usable_cores
from fastcm.options.points import PointRule
from fastcm.options.table import Keywords, Options, check_keywords, parse_options
from fastcm.results.result import Result
from fastcm.scan.passes import ScanPass
from fastcm.state.coverage import Run
from fastcm.state.state import Note, State
from fastcm.statistics.contract import Part


def evaluate(
    source: Any = None, *, label: Any = None, score: Any = None, pred: Any = None, **options: Unpack[Keywords]
) -> Result:
    """Evaluate files, folders, globs, URIs, a table, a frame or a stream. With no source, the columns are arrays.

    The keywords are the options of `fastcm eval`, with underscores. Bad input raises `InputError`.
    """
    check_keywords("evaluate", options, "eval")
    source, keywords = as_source(source, {"label": label, "score": score, "pred": pred}, options)
    return run_evaluation(source, parse_options(keywords))


def run_evaluation(
    source: Any,
    options: Options,
    progress: Progress | None = None,
    notes: Sequence[Note] = (),
    only_shown: bool = False,
) -> Result:
    """With `only_shown`, the result will be neither saved nor drawn, so the scan may leave out what is not shown."""
    reporter = Reporter(options, notes)
    reporter.check_scan(options)
    scan, passes = ScanPass(options, reporter.refusals), 2 if options.exact and options.score else 1
    passes += isinstance(options.threshold, PointRule)
    if needed := reporter.needed_metrics:
        scan.narrow_to(needed, options, skip=only_shown and not (options.require or options.require_each))
    with open_job(source, scan.request, engine_for(options), progress, passes) as job:
        states, runs = final_states(job, scan, reporter).states, (record(job, options),)
        return settled(lambda states: reporter.result(states[0], runs), states, job, scan, reporter)


def engine_for(options: Options) -> Engine:
    may_settle = (options.require or options.require_each) and not options.one_pass
    if options.memory is not None and not (options.exact or options.group or may_settle):
        raise InputError("--memory caps what --exact or --group holds, and any other run has flat memory. Add --exact.")
    # Before a scheduler is called. A frame's own engine shows once the job is open.
    if options.scheduler is not None:
        _check_exact(options, "Dask")
    return Engine(options.threads, options.executor, options.scheduler, options.filesystem)


def scanned(job: Job, scan: ScanPass, options: Options) -> list[State]:
    # A remote worker merges on its own thread.
    scan.threads = 1 if job.remote else options.threads or usable_cores()
    return [state.noting(job.notes) for state in job.run(scan).states]


def record(job: Job | None, options: Options) -> Run:
    used = {name: vars(options)[name] for name in ("label", "score", "pred")}
    used |= {name: filter(None, [vars(options)[name]]) for name in ("weight", "amount")}
    used |= {"where": options.where, "ignored labels": options.ignore_label}
    used["threshold rule"] = [options.threshold.name] if isinstance(options.threshold, PointRule) else []
    noted = {option: texts for option, values in used.items() if (texts := list(map(str, values)))}
    if job is None:
        return Run("an Evaluator's updates", noted)
    return Run(job.name, noted, tuple((*stamp,) for stamp in job.files), tables=job.tables)


class Final(NamedTuple):
    # One for each model.
    states: list[State]
    # With `--group`, for each model after the first: what it takes to test its lead over that one.
    changes: Sequence[Part] = ()


def final_states(job: Job, scan: ScanPass, reporter: Reporter) -> Final:
    """Each model's state, with its exact values and its sums by group if they are asked for."""
    options = reporter.options
    _check_exact(options, job.remote)
    if isinstance(options.threshold, PointRule):
        scan.thresholds = picked_thresholds(options.threshold, job, scan, reporter)
    if not options.group:
        return Final(_counted_states(job, scan, reporter))
    from fastcm.groups.grouping import Grouper

    grouper = Grouper(memory_of(options), reporter.points, options)
    return Final(*grouper.run(job, scan, lambda job: _counted_states(job, scan, reporter)))


def _counted_states(job: Job, scan: ScanPass, reporter: Reporter) -> list[State]:
    options = reporter.options
    states = scanned(job, scan, options)
    states[0].check_counted(job.name)
    # The counts of hard predictions are exact as they are.
    if options.exact and options.score:
        states = refined(states, job, scan, reporter)
    return states


def _check_exact(options: Options, remote: str | None) -> None:
    if options.exact and remote:
        raise InputError(
            f"--exact sorts the rows in one process, so it cannot run on {remote}. Evaluate the files on this "
            "machine's threads, or leave --exact out and tighten the bounds with --pin or more --bins."
        )
