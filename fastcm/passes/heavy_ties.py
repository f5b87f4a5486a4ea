"""Find the heavy ties that widen a state's bounds, in two more readings."""

from dataclasses import replace

import numpy as np

from fastcm.engines.jobs import Job
from fastcm.errors import InputError
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES
from fastcm.passes.work import Work
from fastcm.scan.scan_pass import ScanPass, SecondPass
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows
from fastcm.statistics.tie_search import FrequentScores, Ranges, TieSides
from fastcm.statistics.ties import AT, Ties, heavy_bins, ties_of

# A tie is kept if it has this share of its bin. Half of it is sure to show among the frequent scores.
_OF_BIN = 1 / 8
_NAMED = 5


def part_ties(work: Work) -> None:
    if not (work.job.repeatable and work.states[0].settings.has_usual_bins):
        return
    try:
        work.states = [_with_ties(state, work.job, work.scan, model) for model, state in enumerate(work.states)]
    except InputError as error:
        work.notes.append(
            ("not_settled", f"The reading that parts heavy ties failed, so the bounds stay wide. {error}")
        )


def _with_ties(state: State, job: Job, scan: ScanPass, model: int) -> State:
    """`job` and `scan` give the rows that the state of this model was counted from."""
    if (histograms := state.histograms) is None:
        return state
    places, units = heavy_bins(histograms)
    mixed = histograms.bins[LOW, places] < histograms.bins[HIGH, places]
    if not mixed.any():
        return state
    places, bins = places[mixed], histograms.bins[:, places[mixed]]
    ranges, least = Ranges(units[mixed], bins[LOW], bins[HIGH]), _OF_BIN * (bins[NEGATIVES] + bins[POSITIVES])

    numbers, scores, mass = job.run(SecondPass(scan, state, FrequentScores(ranges), model))[0]["counters"]
    frequent = mass >= least[numbers := numbers.astype(np.int64)] / 2
    if not frequent.any():
        return state
    numbers, scores = numbers[frequent], scores[frequent]
    counter = TieSides(Ranges(*(column[numbers] for column in ranges)), scores)
    sides = job.run(SecondPass(scan, state, counter, model))[0]["sides"]
    if not np.allclose(sides[..., NEGATIVES:].sum(axis=1), bins[NEGATIVES:, numbers].T, 1e-9 * (len(bins) > 4), 0):
        raise OtherRows.of(job.name)

    tied = sides[:, AT, NEGATIVES] + sides[:, AT, POSITIVES]
    if not (kept := tied >= least[numbers]).any():
        return state
    ties = ties_of(histograms, places[numbers[kept]], ranges.units[numbers[kept]], sides[kept])
    heaviest = dict.fromkeys(state.settings.oriented(scores[kept][np.argsort(-tied[kept], kind="stable")]).tolist())
    pins = " ".join(f"--pin {_shortest(score)}" for score in list(heaviest)[:_NAMED])
    note = (
        "heavy_tie",
        f"Many rows share a score, so the data was read twice more to tighten the bounds. {pins} spares that.",
    )
    return replace(state, parts={**state.parts, Ties.name: ties}).noting([note])


def _shortest(score: float) -> str:
    """A pin is rounded to each float type, so a float32 score needs only its own digits."""
    with np.errstate(over="ignore"):
        return str(np.float32(score)) if float(np.float32(score)) == score else repr(score)
