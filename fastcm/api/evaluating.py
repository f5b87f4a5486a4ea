"""`evaluate`: one scan of a source."""

from collections.abc import Mapping
from typing import Any, Unpack

from fastcm.api.columns import as_source
from fastcm.api.exactness import Exactness
from fastcm.api.inquiry import Inquiry
from fastcm.api.keywords import ForEvaluate, Reading, Running, check_names, pick
from fastcm.engines.jobs import Engine, Job, open_job
from fastcm.engines.passes import Progress
from fastcm.results.result import Result
from fastcm.scan.counting import Counting
from fastcm.spec.options import ScanOptions, scan_options
from fastcm.state.coverage import Run


def evaluate(
    source: Any = None, *, label: Any = None, score: Any = None, pred: Any = None, **options: Unpack[ForEvaluate]
) -> Result:
    """Evaluate files, folders, globs, URIs, a table, a frame or a stream. With no source, the columns are arrays.

    The keywords are the options of `fastcm eval`, with underscores. Bad input raises `InputError`.
    """
    check_names("evaluate", options, ForEvaluate)
    return run_evaluation(*as_source(source, {"label": label, "score": score, "pred": pred}, options))


def run_evaluation(source: Any, keywords: Mapping[str, Any], progress: Progress | None = None) -> Result:
    options = options_from(keywords)
    inquiry = Inquiry(keywords)
    inquiry.check(options)
    counting = Counting(options, inquiry.refusals())
    exactness = Exactness(keywords, inquiry)
    passes = 2 if exactness.wanted and options.score else 1
    with open_job(source, counting.request, Engine(**pick(keywords, Running)), progress, passes) as job:
        exactness.check_engine(job.remote)
        state = job.run(counting).noting(job.notes).whole(job.name)
        state = exactness.applied(state, job, counting.request, lambda: counting.start().reader)
    return inquiry.answer(state, (record(job, options),))


def options_from(keywords: Mapping[str, Any]) -> ScanOptions:
    return scan_options(**{role: keywords.get(role) for role in ("label", "score", "pred")}, **pick(keywords, Reading))


def record(job: Job | None, options: ScanOptions) -> Run:
    used = {
        "label": options.label,
        "score": options.score,
        "pred": options.pred,
        "weight": [options.weight] if options.weight else [],
        "where": options.where,
        "ignored labels": map(str, options.ignore_label),
    }
    noted = {option: texts for option, values in used.items() if (texts := list(values))}
    return (
        Run(job.name, noted, tuple((*stamp,) for stamp in job.files)) if job else Run("an Evaluator's updates", noted)
    )
