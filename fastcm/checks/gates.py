"""Judge rules. A rule passes or fails only if every value that the metric could have agrees."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Required, TypedDict

import numpy as np

from fastcm.checks.rules import Rule
from fastcm.estimates import gaps
from fastcm.estimates.against import Against
from fastcm.estimates.changes import MissingSlice
from fastcm.estimates.model import Estimates
from fastcm.estimates.paired_tests import Paired
from fastcm.estimates.slices import By
from fastcm.formulas.catalog import find
from fastcm.formulas.estimate import Estimate
from fastcm.options.refusals import Note
from fastcm.text import plural, slice_name


class Check(TypedDict, total=False):
    candidate: str
    rule: Required[str]
    # A slice's keys and values or, for a gap or a ratio, only the keys.
    by: By | list[str]
    value: float
    verdict: str
    bounds: list[float]
    ci: list[float]
    limit: float
    cause: str
    forgivable: bool
    message: str


_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# A slice with fewer rows of a kind that the metric rests on is too small to judge, if it lacks a value or an interval.
_FEWEST = 10
_WAYS_OUT = {
    "bounds": "Evaluate with --exact, --pin or more bins",
    "baseline": "Evaluate the baseline with --exact, --pin or more bins",
    "bins": "Evaluate both sides with --pin or more bins",
    "noise": "More rows would narrow it",
    "tie": "Rows with one score compete for the last places. Break the tie, or name a threshold",
    "negatives": "There are too few negatives to show so low a rate",
    "slices": "It is undefined in some slices, or they lost their rows",
}


def judge(rules: Sequence[Rule], model: Estimates, baseline: Against | Paired | None = None) -> Iterator[Check]:
    against = baseline if isinstance(baseline, Against) else None
    (evaluated, dropped), least = model.state.rows.T, model.options.min_rows
    for rule in rules:
        term, about_rows = rule.term, find(rule.term.metric).family == "rows"
        if term.is_across:
            yield from _checks_across(rule, model)
            continue
        judged = (
            baseline.estimate(term) if baseline and term.needs_baseline else model.estimate(term.metric, term.point)
        )
        own = model.estimate(term.metric, term.point) if term.prefix else judged
        small = _small(term.metric, judged, model, against, term.needs_baseline)
        evidence = _Evidence(rule, judged, own, model.options.ci, against is None, small)
        if not rule.each:
            yield evidence.check(0, {})
            continue
        lost = gaps.lost_their_rows(model)
        subsets = model.slices.order[(evaluated + dropped * (lost | about_rows))[model.slices.order] >= least].tolist()
        if not subsets:
            yield _unjudged(rule, f"No slice has {least:,} rows or more", forgivable=True)
        for subset in subsets:
            by = model.slices.by(subset)
            if lost[subset] and not about_rows:
                cause = f"{slice_name(by)} lost its rows to missing values"
                yield _unjudged(rule, cause, forgivable=False) | {"by": by}
            else:
                yield evidence.check(subset, by)
        done = set(subsets)
        yield from (_missing_check(rule, part) for part in _missing(model, against) if part.subset not in done)


def _missing(model: Estimates, against: Against | None) -> list[MissingSlice]:
    return [part for part in against.changes.missing if part.baseline_rows >= model.options.min_rows] if against else []


def _unjudged(rule: Rule, cause: str, forgivable: bool) -> Check:
    message = f"{cause}, so {rule.text} was not judged."
    return Check(rule=rule.text, value=math.nan, verdict="undecided", forgivable=forgivable, message=message)


def _small(name: str, judged: Estimate, model: Estimates, against: Against | None, is_change: bool) -> np.ndarray:
    """Mark the subsets that more rows would give the value or the interval that they lack.

    A large slice may have lost its positives, so one with no value is judged at the whole's rates and the baseline's.
    """
    rows, (seen, shares) = model.state.rows[:, 0], model.rows_behind(name)
    expected = rows * shares[0]
    if against:
        seen_before, shares_before, expected_before = against.rows_behind(name)
        expected = np.fmax(expected, rows * shares_before)
        seen, expected = np.fmin([seen, expected], [seen_before, expected_before]) if is_change else (seen, expected)
    undefined = np.isnan(judged.values)
    return np.where(undefined, (expected < _FEWEST) & (seen[0] >= _FEWEST) & ~undefined[0], seen < _FEWEST)


def _checks_across(rule: Rule, model: Estimates) -> Iterator[Check]:
    """One for each `--by`."""
    parts = {name: model.estimate(name, rule.term.point) for name in gaps.parts_of(rule.term.metric)}
    excused = np.logical_and.reduce(
        [_small(name, own, model, None, False) | ~np.isnan(own.values) for name, own in parts.items()]
    )
    gap, only_small = gaps.gated_gap(rule.term, model, excused)
    evidence = _Evidence(rule, gap, gap, model.options.ci, False, only_small)
    return (evidence.check(at, keys) for at, keys in enumerate(model.slices.keys))


class _Evidence:
    """What is known of a rule's metric. The subsets are the last axis."""

    @np.errstate(invalid="ignore")
    def __init__(self, rule: Rule, judged: Estimate, own: Estimate, ci: bool, paired: bool, small: np.ndarray) -> None:
        """`own` has this run's values, which for a delta are the first term of what is `judged`."""
        self._rule, self._judged, self._small = rule, judged, small
        # Where the ends are those of an interval. With none the bounds decide, unless a subset is only too small.
        self._noisy = (ci and judged.ci is not None) & (~np.isnan(judged.interval()[0]) | small)
        self._ends = np.where(self._noisy, judged.interval(), judged.ends())
        self._limits = np.full((3, len(own.values)), rule.limit)
        if rule.relative:
            # The baseline's value, and its bounds, within which the limit is known no better.
            baseline = np.vstack([own.values - judged.values, own.ends() - judged.ends()])
            sizes = np.abs(baseline)
            sizes[1:] = np.sort(sizes[1:], axis=0)
            sizes[1, baseline[1] * baseline[2] < 0] = 0
            self._limits = rule.limit * sizes / 100
        self._passes, self._fails = self._verdicts(self._ends)
        # Whether some exact value within this run's bounds would decide the rule; and within all bounds, fail it.
        self._exact_may_decide = np.logical_or(*self._narrowed(judged if paired else own))
        self._may_fail = self._narrowed(judged)[1]

    def _verdicts(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held = _OPERATORS[self._rule.operator](ends[:, None], self._limits[1:])
        return held.all(axis=(0, 1)), ~held.any(axis=(0, 1)) & ~np.isnan(self._limits[0])

    def _narrowed(self, by: Estimate) -> np.ndarray:
        """Whether it could pass, and fail. The exact value takes the bounds' width off one end, or some off each."""
        width = np.diff(by.ends(), axis=0)[0]
        verdicts = [self._verdicts(self._ends + np.outer(side, width)) for side in ((1, 0), (0, -1))]
        return (width > 0) & np.any(verdicts, axis=0)

    def check(self, subset: int, by: By | list[str]) -> Check:
        rule, judged = self._rule, self._judged
        noisy, (low, high) = self._noisy[subset], self._ends[:, subset].tolist()
        value, limit = judged.value(subset), self._limits.item(0, subset)
        shown, check = _written(value, limit), Check(rule=rule.text, value=value, limit=limit)
        the_limit = f"{limit:,.6g} ({rule.limit:.15g}% of the baseline)" if rule.relative else f"{limit:,.15g}"
        if math.isnan(value):
            verdict, finding = "undecided", f"is undefined: {judged.reason(subset)}"
            # An operating point may lie within a bin.
            if rule.term.point and not math.isnan(judged.ends()[0, subset]):
                check["cause"] = "bounds"
        elif math.isnan(low):
            verdict, finding = "undecided", f"is {shown}, but has no interval: {judged.no_ci}"
        elif self._passes[subset]:
            verdict, finding = "pass", f"is {shown}"
        elif self._fails[subset]:
            side = "below" if ">" in rule.operator else "above"
            gap = f"{abs(value - limit):,.4g} {side}" if value != limit else "equal to"
            verdict, finding = "fail", f"is {shown}, {gap} the limit of {the_limit}"
        else:
            open_by = "bounds" if judged.open_by is None else str(judged.open_by[subset])
            is_noise = noisy and not self._may_fail[subset]
            check["cause"] = open_by if self._exact_may_decide[subset] else "noise" if is_noise else "baseline"
            span = f"its {'interval' if noisy else 'bounds'} [{_written(low, limit)}, {_written(high, limit)}]"
            which = f"the limit of {the_limit}" if rule.relative else "the limit"
            verdict, finding = "undecided", f"is {shown}, but {which} lies within {span}. {_WAYS_OUT[check['cause']]}"

        if verdict == "undecided":
            is_small = by and self._small[subset] and check.get("cause") in (None, "negatives", "slices")
            check["forgivable"] = bool(is_small or (noisy and not math.isnan(low) and not self._may_fail[subset]))
        if by:
            check["by"] = by
        if not math.isnan(low) and noisy:
            check["ci"] = [low, high]
        elif not math.isnan(low) and judged.bounds is not None:
            check["bounds"] = [low, high]
        place = f" across {', '.join(by)}" if isinstance(by, list) else f" for {slice_name(by)}" if by else ""
        return check | {"verdict": verdict, "message": f"{rule.term.name}{place} {finding}."}


def unjudged_slices(rules: Sequence[Rule], model: Estimates, against: Against) -> list[Note]:
    """The warning for slices that have vanished, unless a rule gives each a check."""
    if not (missing := _missing(model, against)) or any(rule.each for rule in rules):
        return []
    largest = max(missing, key=lambda part: part.baseline_rows)
    which = "a slice that has" if len(missing) == 1 else f"{len(missing):,} slices that have"
    message = (
        f"The baseline has {which} no rows here{':' if len(missing) == 1 else ', such as'} {slice_name(largest.by)}, "
        f"with {plural(largest.baseline_rows, 'row')}. Check that the data is complete; --require-each 'rows>=1' "
        "fails when a slice is missing."
    )
    return [("missing_slices", message)]


def _missing_check(rule: Rule, part: MissingSlice) -> Check:
    cause = f"{slice_name(part.by)} has {plural(part.baseline_rows, 'row')} in the baseline and none here"
    check = _unjudged(rule, cause, forgivable=False) | {"by": part.by}
    if rule.term.metric == "rows":
        check["value"] = value = -part.baseline_rows if rule.term.prefix else 0
        limit = rule.limit * part.baseline_rows / 100 if rule.relative else rule.limit
        if ">" in rule.operator and not _OPERATORS[rule.operator](value, limit):
            message = f"{cause}, so {rule.text} fails."
            return Check(rule=rule.text, by=part.by, value=value, verdict="fail", message=message)
    return check


def _written(value: float, limit: float) -> str:
    """Six digits, or all of them where six would hide the difference from the limit."""
    if isinstance(value, int):
        return f"{value:,}"
    short = f"{value:.6g}"
    return repr(value) if float(short) == limit != value else short
