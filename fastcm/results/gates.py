"""Judge rules. A rule passes or fails only if every value that the metric could have agrees."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.disparities import EQUALIZED_ODDS, ODDS
from fastcm.render.formats import plural
from fastcm.render.text import slice_name
from fastcm.results import disparities
from fastcm.results.baseline import MissingSlice
from fastcm.results.deltas import Against
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable
from fastcm.results.rules import ROW_METRICS, TOTALS, Gates, Rule

Check = dict[str, Any]
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# These describe the rows at hand, and estimate nothing.
_FACTS = (*ROW_METRICS, *TOTALS)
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


class _Evidence(NamedTuple):
    """What is known of a rule's metric. The subsets are the last axis."""

    # Where the ends are those of an interval, and not bounds.
    noisy: np.ndarray
    ends: np.ndarray
    limit: np.ndarray
    passes: np.ndarray
    fails: np.ndarray
    # Whether some exact value within this run's bounds would decide the rule; and within all bounds, fail it.
    exact_may_decide: np.ndarray
    may_fail: np.ndarray
    small: np.ndarray


def left_to_bounds(check: Check) -> bool:
    return check.get("cause") == "bounds"


def judge(
    gates: Gates,
    evaluation: Evaluation,
    deltas: Callable[[Rule], MetricTable] | None = None,
    against: Against | None = None,
) -> tuple[list[Check], list[tuple[str, str]]]:
    """Return checks and warnings. A slice that has vanished gets a check for each rule about slices, or a warning.

    With no `against`, the baseline of the deltas comes from the same run.
    """
    checks, least = [], max(gates.min_rows, 1)
    missing = [part for part in against.missing_slices() if part.baseline_rows >= least] if against else []
    evaluated, dropped = evaluation.state.rows.T
    lost = disparities.lost_their_rows(evaluation)
    for rule in gates.rules:
        noisy = evaluation.options.ci and rule.metric not in _FACTS and not rule.is_drift
        if rule.across:
            checks += _checks_across(rule, evaluation, noisy)
            continue
        is_change = deltas is not None and (rule.delta or rule.is_drift)
        table = deltas(rule) if deltas and is_change else evaluation.table_for(rule)
        subsets = [0]
        if rule.each:
            rows = evaluated + dropped * (lost | (rule.metric in ROW_METRICS))
            subsets = [subset for subset in evaluation.slices.order if rows[subset] >= gates.min_rows]
        if not subsets:
            message = f"No slice has {gates.min_rows:,} rows or more, so {rule.text} was not judged."
            checks.append(_undecided({"rule": rule.text}, message, forgivable=True))
        small = _small(rule.metric, table, evaluation, against, is_change)
        own = table if rule.is_drift else evaluation.table_for(rule)
        evidence = _evidence(rule, table, own, noisy, against is None, small)
        for subset in subsets:
            by = evaluation.slices.by(subset)
            if lost[subset] and rule.metric not in ROW_METRICS:
                message = f"{slice_name(by)} lost its rows to missing values, so {rule.text} was not judged."
                checks.append(_undecided({"rule": rule.text, "by": by}, message, forgivable=False))
            else:
                checks.append(_check(rule, table, subset, evidence, by))
        if rule.each:
            judged = set(subsets)
            checks += [_missing_check(rule, part) for part in missing if part.subset not in judged]
    return checks, [_missing_warning(missing)] if missing and not any(rule.each for rule in gates.rules) else []


def _undecided(check: Check, message: str, forgivable: bool) -> Check:
    return check | {"value": math.nan, "verdict": "undecided", "forgivable": forgivable, "message": message}


def _small(
    name: str, table: MetricTable, evaluation: Evaluation, against: Against | None, is_change: bool
) -> np.ndarray:
    """Mark the subsets that more rows would give the value or the interval that they lack.

    A large slice may have lost its positives, so one with no value is judged at the whole's rates and the baseline's.
    """
    rows, (seen, shares) = evaluation.state.rows[:, 0], evaluation.rows_behind(name)
    expected = rows * shares[0]
    if against:
        seen_before, shares_before, expected_before = against.rows_behind(name)
        expected = np.fmax(expected, rows * shares_before)
        seen, expected = np.fmin([seen, expected], [seen_before, expected_before]) if is_change else (seen, expected)
    undefined = np.isnan(table.values[name])
    return np.where(undefined, (expected < _FEWEST) & (seen[0] >= _FEWEST) & ~undefined[0], seen < _FEWEST)


def _checks_across(rule: Rule, evaluation: Evaluation, noisy: bool) -> list[Check]:
    """One for each `--by`."""
    of_slices, parts = evaluation.table_for(rule), ODDS if rule.metric == EQUALIZED_ODDS else (rule.metric,)
    small = np.all(
        [_small(part, of_slices, evaluation, None, False) | ~np.isnan(of_slices.values[part]) for part in parts], axis=0
    )
    table, only_small = disparities.judged_by(rule, evaluation, noisy, small)
    evidence = _evidence(rule, table, table, noisy, False, only_small)
    return [_check(rule, table, at, evidence, keys) for at, keys in enumerate(disparities.keys_of(evaluation))]


@np.errstate(invalid="ignore")
def _evidence(
    rule: Rule, table: MetricTable, own: MetricTable, noisy: bool, paired: bool, small: np.ndarray
) -> _Evidence:
    """`table` holds what the rule judges, and `own` this run's values, which for a delta are its first term."""
    name, holds = rule.metric, _OPERATORS[rule.operator]
    # With no interval the value decides, unless a subset lacks one only because it is small.
    has_interval = noisy & (~np.isnan(table.interval(name)[0]) | (small & (name in table.ci)))
    ends = np.where(has_interval, table.interval(name), table.ends(name))
    limits = np.full((3, len(own.values[name])), rule.limit)
    if rule.relative:
        # The baseline's value, and its bounds, within which the limit is known no better.
        baseline = np.vstack([own.values[name] - table.values[name], own.ends(name) - table.ends(name)])
        sizes = np.abs(baseline)
        sizes[1:] = np.sort(sizes[1:], axis=0)
        sizes[1, baseline[1] * baseline[2] < 0] = 0
        limits = rule.limit * sizes / 100

    def verdicts(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held = holds(ends[:, None], limits[1:])
        return held.all(axis=(0, 1)), ~held.any(axis=(0, 1)) & ~np.isnan(limits[0])

    def narrowed(by: MetricTable) -> np.ndarray:
        """Whether it could pass, and fail. The exact value takes the bounds' width off one end, or some off each."""
        width = np.diff(by.ends(name), axis=0)[0]
        return (width > 0) & np.any([verdicts(ends + np.outer(side, width)) for side in ((1, 0), (0, -1))], axis=0)

    may_decide = np.logical_or(*narrowed(table if paired else own))
    return _Evidence(has_interval, ends, limits[0], *verdicts(ends), may_decide, narrowed(table)[1], small)


def _missing_warning(missing: Sequence[MissingSlice]) -> tuple[str, str]:
    largest = max(missing, key=lambda part: part.baseline_rows)
    which = "a slice that has" if len(missing) == 1 else f"{len(missing):,} slices that have"
    return (
        "missing_slices",
        f"The baseline has {which} no rows here{':' if len(missing) == 1 else ', such as'} {slice_name(largest.by)}, "
        f"with {plural(largest.baseline_rows, 'row')}. Check that the data is complete; --require-each 'rows>=1' "
        "fails when a slice is missing.",
    )


def _missing_check(rule: Rule, part: MissingSlice) -> Check:
    value, verdict = math.nan, "undecided"
    if rule.metric == "rows":
        value = -part.baseline_rows if rule.delta else 0
        if ">" in rule.operator and not _OPERATORS[rule.operator](value, rule.limit):
            verdict = "fail"
    message = (
        f"{slice_name(part.by)} has {plural(part.baseline_rows, 'row')} in the baseline and none here, so {rule.text} "
        f"{'fails' if verdict == 'fail' else 'was not judged'}."
    )
    check = {"rule": rule.text, "by": part.by}
    if verdict == "fail":
        return check | {"value": value, "verdict": verdict, "message": message}
    return _undecided(check, message, forgivable=False) | {"value": value}


def _check(rule: Rule, table: MetricTable, subset: int, evidence: _Evidence, by: Any) -> Check:
    """`by` has a slice's keys and values or, for a gap or a ratio, only the keys."""
    name, noisy, (low, high) = rule.metric, evidence.noisy[subset], evidence.ends[:, subset].tolist()
    value, limit = table.values[name][subset].item(), evidence.limit[subset].item()
    value = int(value) if name in table.integers and not math.isnan(value) else value
    shown, extras = _written(value, limit), dict[str, Any](limit=limit)
    the_limit = f"{limit:,.6g} ({rule.limit:.15g}% of the baseline)" if rule.relative else f"{limit:,.15g}"
    if math.isnan(value):
        verdict, finding = "undecided", f"is undefined: {table.reason(name, subset)}"
        # An operating point may lie within a bin.
        extras |= {"cause": "bounds"} if rule.point and not math.isnan(table.ends(name)[0, subset]) else {}
    elif math.isnan(low):
        verdict, finding = "undecided", f"is {shown}, but has no interval: {table.no_ci_reason(name)}"
    elif evidence.passes[subset]:
        verdict, finding = "pass", f"is {shown}"
    elif evidence.fails[subset]:
        side = "below" if ">" in rule.operator else "above"
        gap = f"{abs(value - limit):,.4g} {side}" if value != limit else "equal to"
        verdict, finding = "fail", f"is {shown}, {gap} the limit of {the_limit}"
    else:
        open_by = "bins" if rule.is_drift else "bounds" if table.open_by is None else table.open_by[subset]
        is_noise = noisy and not evidence.may_fail[subset]
        extras["cause"] = open_by if evidence.exact_may_decide[subset] else "noise" if is_noise else "baseline"
        span = f"its {'interval' if noisy else 'bounds'} [{_written(low, limit)}, {_written(high, limit)}]"
        which = f"the limit of {the_limit}" if rule.relative else "the limit"
        verdict, finding = "undecided", f"is {shown}, but {which} lies within {span}. {_WAYS_OUT[extras['cause']]}"

    if verdict == "undecided":
        is_small = by and evidence.small[subset] and extras.get("cause") in (None, "negatives", "slices")
        extras["forgivable"] = bool(is_small or (noisy and not math.isnan(low) and not evidence.may_fail[subset]))
    prefix = "delta" if rule.delta else rule.across
    subject = (f"{prefix}.{name}" if prefix else name) + (f" at {rule.point.name}" if rule.point else "")
    place = f" across {', '.join(by)}" if rule.across else f" for {slice_name(by)}" if by else ""
    check = {"rule": rule.text, **({"by": by} if by else {}), "value": value, "verdict": verdict}
    if not math.isnan(low) and (noisy or name in table.bounds):
        check["ci" if noisy else "bounds"] = [low, high]
    return check | extras | {"message": f"{subject}{place} {finding}."}


def _written(value: float, limit: float) -> str:
    """Six digits, or all of them where six would hide the difference from the limit."""
    if isinstance(value, int):
        return f"{value:,}"
    short = f"{value:.6g}"
    return repr(value) if float(short) == limit != value else short
