"""`compare`: several models on the same rows."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

from fastcm.api.columns import as_source, candidate_arrays
from fastcm.api.evaluating import engine_for, final_states, record
from fastcm.api.reporting import Reporter
from fastcm.api.settling import settled
from fastcm.engines.jobs import open_job
from fastcm.engines.passes import Progress
from fastcm.errors import InputError
from fastcm.options.table import Keywords, Options, check_keywords, flag, parse_options
from fastcm.results.comparison import Comparison
from fastcm.results.leaderboard import Leaderboard
from fastcm.results.pairing import Pairing
from fastcm.scan.passes import ScanPass, SecondPass
from fastcm.scan.reader import Model
from fastcm.state.state import Note, State
from fastcm.statistics.contract import OtherRows

_OF_SCORES = ("at", "max_fpr", "top_k", "group", "logits", "pin")


@overload
def compare(
    source: Any = None,
    *,
    baseline: Any,
    candidate: list[Any] | tuple[Any, ...],
    label: Any = None,
    **options: Unpack[Keywords],
) -> Any: ...
@overload
def compare(
    source: Any = None, *, baseline: Any, candidate: Any, label: Any = None, **options: Unpack[Keywords]
) -> Comparison: ...
def compare(
    source: Any = None, *, baseline: Any, candidate: Any, label: Any = None, **options: Unpack[Keywords]
) -> Comparison | Leaderboard:
    """Judge models on the same rows, with paired intervals and tests. With no source, the columns are arrays.

    One candidate gives a `Comparison`, and a list of them beside one baseline column a `Leaderboard`. It reads the data
    twice. The other keywords are `predictions` and those of `evaluate`, but for `against`.
    """
    check_keywords("compare", options, "compare")
    candidates = {"candidate": candidate} if source is not None else candidate_arrays(baseline, candidate)
    source, keywords = as_source(source, {"label": label, "baseline": baseline, **candidates}, options)
    if len(candidates) > 1:
        keywords["candidate"] = [keywords.pop(role) for role in candidates]
    return run_comparison(source, parse_options(keywords))


def run_comparison(
    source: Any, options: Options, progress: Progress | None = None, notes: Sequence[Note] = ()
) -> Comparison | Leaderboard:
    try:
        return _compared(source, options, progress, notes)
    except InputError as error:
        # The scan's messages name the options of eval.
        if options.predictions and "--score" in str(error):
            error.args = (f"{error} To compare scores, leave --predictions out.",)
        elif not options.predictions and "one score for each class" in str(error):
            error.args = (f"{error} To compare hard predictions, pass --predictions.",)
        raise


def _compared(
    source: Any, options: Options, progress: Progress | None, notes: Sequence[Note]
) -> Comparison | Leaderboard:
    models = _models(options)
    options = options.replace(**models[0]._asdict())
    reporter = Reporter(options, notes)
    reporter.check_scan(options, paired=True)
    scan = ScanPass(options, reporter.refusals, models)
    with open_job(source, scan.request, engine_for(options), progress, passes=2) as job:
        states, changes = final_states(job, scan, reporter)
        runs = [(record(job, options.replace(**model._asdict())),) for model in models]
        binned = list(map(reporter.evaluation, states, runs))
        state = binned[0].state
        # Hard predictions show their task only once all labels are seen.
        if refusal := reporter.refusals.get(state.task):
            raise InputError(refusal)
        pairing = Pairing(binned)
        part, rows = job.run(SecondPass(scan, state, pairing.statistic()))
        if (rows != state.rows[:, 0]).any():
            raise OtherRows.of(job.name)

        def judge(judged: Sequence[State]) -> Comparison | Leaderboard:
            paired = pairing if judged is states else Pairing(list(map(reporter.evaluation, judged, runs)))
            return reporter.comparison(paired.pairs(part, changes))

        return settled(judge, states, job, scan, reporter)


def _models(options: Options) -> list[Model]:
    """The baseline, then the candidates. Beside a baseline of several columns, the candidate's are one model too."""
    if not options.baseline or not options.candidate:
        raise InputError("A comparison needs the scores of both models: baseline and candidate.")
    candidates = [options.candidate] if len(options.baseline) > 1 else [(name,) for name in options.candidate]
    columns = [options.baseline, *dict.fromkeys(candidates)]
    if not options.predictions:
        return [Model(score=own) for own in columns]
    if unsuited := next((name for name in _OF_SCORES if vars(options)[name]), None):
        raise InputError(f"{flag(unsuited)} needs scores, but --predictions says that the columns are predictions.")
    return [Model(pred=own) for own in columns]
