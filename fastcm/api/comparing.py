"""`compare`: two binary models on the same rows."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

from fastcm.api.columns import as_source
from fastcm.api.evaluating import options_from, record
from fastcm.api.exactness import Exactness
from fastcm.api.inquiry import Inquiry
from fastcm.api.keywords import ForCompare, Running, check_names, pick
from fastcm.engines.jobs import Engine, open_job
from fastcm.engines.passes import Progress
from fastcm.errors import InputError
from fastcm.results.comparison import Comparison
from fastcm.results.evaluation import Evaluation
from fastcm.results.gates import judge
from fastcm.results.paired import Paired, bin_influences
from fastcm.scan.pairing import CountingBoth, Pairing
from fastcm.state.state import distinct_slices


def compare(
    source: Any = None, *, baseline: Any, candidate: Any, label: Any = None, **options: Unpack[ForCompare]
) -> Comparison:
    """Judge two columns of scores on the same rows, with paired intervals and tests. With no source, they are arrays.

    It reads the data twice. The other keywords are those of `evaluate`.
    """
    check_names("compare", options, ForCompare)
    return run_comparison(*as_source(source, {"label": label, "baseline": baseline, "candidate": candidate}, options))


def run_comparison(source: Any, keywords: Mapping[str, Any], progress: Progress | None = None) -> Comparison:
    if keywords["baseline"] is None or keywords["candidate"] is None:
        raise InputError("A comparison needs the scores of both models: baseline and candidate.")
    sides = [options_from({**keywords, "score": keywords[side]}) for side in ("baseline", "candidate")]
    inquiry = Inquiry(keywords)
    inquiry.check(sides[1], paired=True)
    if refusal := inquiry.refusals().get("binary"):
        raise InputError(refusal)
    counting, exactness = CountingBoth(*sides), Exactness(keywords, inquiry)
    with open_job(source, counting.request, Engine(**pick(keywords, Running)), progress, passes=2) as job:
        exactness.check_engine(job.remote)
        states = [
            exactness.applied(
                distinct_slices(part.noting(job.notes).whole(job.name)),
                job,
                counting.request,
                partial(counting.reader, side),
            )
            for side, part in enumerate(job.run(counting))
        ]
        old, new = (
            Evaluation(state, (record(job, options),), inquiry.asked)
            for state, options in zip(states, sides, strict=True)
        )
        sums = job.run(Pairing(counting, [old.state, new.state], [bin_influences(old), bin_influences(new)]))
    for side in (old, new):
        side.notes += inquiry.warnings
    paired = Paired(old, new, sums, job.name)
    return Comparison(paired, judge(inquiry.gates, new, paired.deltas_for))
