"""`compare`: several models on the same rows."""

from collections.abc import Sequence
from typing import Any, Unpack

from fastcm.api.columns import as_source
from fastcm.api.evaluating import engine_for, final_states, record
from fastcm.api.reporting import Reporter
from fastcm.engines.jobs import open_job
from fastcm.engines.passes import Progress
from fastcm.errors import InputError
from fastcm.options.table import Keywords, Options, check_keywords, parse_options
from fastcm.results.comparison import Comparison
from fastcm.results.paired import bin_influences
from fastcm.scan.passes import ScanPass, SecondPass
from fastcm.state.state import Note
from fastcm.statistics.contract import OtherRows
from fastcm.statistics.paired import PairedDifferences
from fastcm.tasks import BINARY, MULTICLASS, MULTILABEL

_BINARY_ONLY = dict.fromkeys(
    (MULTICLASS, MULTILABEL),
    "A comparison takes binary models. To compare one class against the rest, pass --task binary and --positive.",
)


def compare(
    source: Any = None, *, baseline: Any, candidate: Any, label: Any = None, **options: Unpack[Keywords]
) -> Comparison:
    """Judge two columns of scores on the same rows, with paired intervals and tests. With no source, they are arrays.

    It reads the data twice. The other keywords are those of `evaluate`, but for `against`.
    """
    check_keywords("compare", options, "compare")
    source, keywords = as_source(source, {"label": label, "baseline": baseline, "candidate": candidate}, options)
    return run_comparison(source, parse_options(keywords))


def run_comparison(
    source: Any, options: Options, progress: Progress | None = None, notes: Sequence[Note] = ()
) -> Comparison:
    if not options.baseline or not options.candidate:
        raise InputError("A comparison needs the scores of both models: baseline and candidate.")
    reporter, models = Reporter(options, notes), [options.baseline, options.candidate]
    reporter.check_scan(options, paired=True)
    if refusal := reporter.refusals.get(BINARY):
        raise InputError(refusal)
    scan = ScanPass(options, _BINARY_ONLY, models)
    with open_job(source, scan.request, engine_for(options), progress, passes=2) as job:
        old, new = (
            reporter.evaluation(state, (record(job, options.replace(score=score)),))
            for state, score in zip(final_states(job, scan, reporter), models, strict=True)
        )
        differences = PairedDifferences([bin_influences(old), bin_influences(new)])
        part, rows = job.run(SecondPass(scan, new.state, differences))
    if (rows != new.state.rows[:, 0]).any():
        raise OtherRows.of(job.name)
    return reporter.comparison(old, new, part["sums"])
