"""`evaluate`, and the run of a plan that `compare` shares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Unpack, cast

from fastcm.api.columns import are_labels, as_source
from fastcm.api.entry_point import entry_point
from fastcm.api.question import Question
from fastcm.engines.protocols import Progress
from fastcm.findings.summary import findings_of
from fastcm.options.refusals import Note
from fastcm.options.table import Columns, Keywords, Options, parse_options
from fastcm.outputs.outcome import Outcome
from fastcm.passes.plan import plan_for, run_plan
from fastcm.passes.work import Work
from fastcm.results.result import Result
from fastcm.scan.scan_pass import ScanPass


@entry_point("evaluate", "eval")
def evaluate(
    source: object = None,
    score: Columns | None = None,
    *,
    label: Columns | None = None,
    pred: Columns | None = None,
    **options: Unpack[Keywords],
) -> Result:
    """Evaluate files, folders, globs, URIs, a table, a frame or a stream; or arrays, as `evaluate(y, p)`.

    The keywords are the options of `fastcm eval`, with underscores. Bad input raises `InputError`.
    """
    if label is None and are_labels(source, pred if score is None else score):
        source, label = None, cast(Columns, source)
    source, keywords = as_source(source, {"label": label, "score": score, "pred": pred}, options)
    return Result(run_evaluation(source, parse_options(keywords)))


def run_evaluation(
    source: object,
    options: Options,
    progress: Progress | None = None,
    notes: Sequence[Note] = (),
    only_shown: bool | None = None,
) -> Outcome:
    """With `only_shown`, the result will be neither saved nor drawn, so the scan may leave out what is not shown.

    It is None where that is not known beforehand, as in Python.
    """
    question = Question(options, notes)
    scan = ScanPass(options, question.demands(options))
    if needed := question.needed_metrics:
        scan.narrow_to(needed, skip=bool(only_shown and not question.rules), keep_bins=only_shown is False)
    return answered(
        question, scan, source, progress, lambda work: question.outcome(work.states[0], work.runs(), work.notes)
    )


def answered(
    question: Question, scan: ScanPass, source: object, progress: Progress | None, outcome_of: Callable[[Work], Outcome]
) -> Outcome:
    """The last pass may ask for the checks, and mostly changes nothing, so that outcome is kept."""
    known: list[tuple[object, int, Outcome]] = []

    def outcome(work: Work) -> Outcome:
        if not (known and known[0][0] is work.states and known[0][1] == len(work.notes)):
            # Those of the plan, which may have found the classes.
            question.options = work.options
            known[:] = [(work.states, len(work.notes), outcome_of(work))]
        return known[0][2]

    def in_doubt(work: Work) -> int:
        forgives = question.options.undecided == "pass"
        return sum(
            check.get("cause") == "bounds" and not (forgives and check["forgivable"]) for check in outcome(work).checks
        )

    work = run_plan(plan_for(question.options, scan, question.points, in_doubt), source, progress)
    if not work.searched:
        return outcome(work)
    from fastcm.findings.searched_slices import Searched

    return replace(outcome(work), searched=findings_of(outcome(work).parts, searched=Searched.of(work, work.searched)))
