"""`compare`: several models on the same rows."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, Unpack, overload

from fastcm.api.columns import as_source, candidate_arrays
from fastcm.api.entry_point import entry_point
from fastcm.api.evaluation import answered
from fastcm.api.question import Question
from fastcm.checks.gates import Check, judge
from fastcm.engines.protocols import Progress
from fastcm.errors import InputError
from fastcm.estimates.paired_tests import Paired, correct_together
from fastcm.estimates.selection import Selection
from fastcm.findings.warnings import few_groups
from fastcm.options.refusals import Note
from fastcm.options.table import Columns, Keywords, Options, parse_options
from fastcm.outputs.outcome import Outcome
from fastcm.passes.work import Work
from fastcm.results.comparison import Comparison, Leaderboard
from fastcm.scan.row_reader import Model
from fastcm.scan.scan_pass import ScanPass


@overload
def compare(
    source: object = None,
    *,
    baseline: Columns,
    candidate: list[Columns] | tuple[Columns, ...],
    label: Columns | None = None,
    **options: Unpack[Keywords],
) -> Any: ...
@overload
def compare(
    source: object = None,
    *,
    baseline: Columns,
    candidate: Columns,
    label: Columns | None = None,
    **options: Unpack[Keywords],
) -> Comparison: ...
@entry_point("compare", "compare")
def compare(
    source: object = None,
    *,
    baseline: Columns,
    candidate: Columns | Sequence[Columns],
    label: Columns | None = None,
    **options: Unpack[Keywords],
) -> Comparison | Leaderboard:
    """Judge models on the same rows, with paired intervals and tests. With no source, the columns are arrays.

    One candidate gives a `Comparison`, and a list of them beside one baseline column a `Leaderboard`. It reads the data
    twice. The other keywords are `predictions` and those of `evaluate`, but for `against`.
    """
    candidates = {"candidate": candidate} if source is not None else candidate_arrays(baseline, candidate)
    source, keywords = as_source(source, {"label": label, "baseline": baseline, **candidates}, options)
    if len(candidates) > 1:
        keywords["candidate"] = [keywords.pop(role) for role in candidates]
    outcome = run_comparison(source, parse_options(keywords))
    return Leaderboard(outcome) if outcome.kind == "leaderboard" else Comparison(outcome)


def run_comparison(
    source: object, options: Options, progress: Progress | None = None, notes: Sequence[Note] = ()
) -> Outcome:
    models = _models(options)
    question = Question(options := options._replace(**models[0]._asdict()), notes)
    try:
        scan = ScanPass(options, question.demands(options), models)
        return answered(question, scan, source, progress, partial(_outcome, question))
    except InputError as error:
        # The scan's messages name the options of eval.
        if options.predictions and "--score" in str(error):
            error.args = (f"{error} To compare scores, leave --predictions out.",)
        elif not options.predictions and "one score for each class" in str(error):
            error.args = (f"{error} To compare hard predictions, pass --predictions.",)
        raise


def _outcome(question: Question, work: Work) -> Outcome:
    """Take each candidate against the same baseline."""
    old, *candidates = models = [
        question.estimates(state, work.runs(number), work.notes, f"For {', '.join(own.score or own.pred)}: ")
        for number, (state, own) in enumerate(zip(work.states, work.scan.models, strict=True))
    ]
    # A comparison has intervals even without --ci.
    for model in models if question.options.group and not question.options.ci else ():
        model.notes += tuple(few_groups(old))
    pairs = [Paired(old, *own) for own in zip_longest(candidates, work.paired, work.group_changes)]
    if is_board := len(pairs) > 1:
        correct_together(pairs)
    checks: list[Check] = []
    for paired in pairs:
        for check in judge(question.rules, paired.new, paired):
            name = paired.new.name
            checks.append({"candidate": name, **check, "message": f"{name}: {check['message']}"} if is_board else check)
    parts = tuple(Selection.whole(paired.new, paired.changes, paired.new.name) for paired in pairs)
    return Outcome("leaderboard" if is_board else "comparison", parts, tuple(checks))


def _models(options: Options) -> list[Model]:
    """The baseline, then the candidates. Beside a baseline of several columns, the candidate's are one model too."""
    if not options.baseline or not options.candidate:
        raise InputError("A comparison needs the scores of both models: baseline and candidate.")
    candidates = [options.candidate] if len(options.baseline) > 1 else [(name,) for name in options.candidate]
    columns = [options.baseline, *dict.fromkeys(candidates)]
    return [Model(pred=own) if options.predictions else Model(score=own) for own in columns]
