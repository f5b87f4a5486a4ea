"""Judge rules. A rule passes or fails only if every value that the metric could have agrees."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.amounts import TOTALS
from fastcm.formulas.counts import CELLS
from fastcm.render.formats import plural
from fastcm.render.text import slice_name
from fastcm.results import disparities
from fastcm.results.baseline import MissingSlice
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable
from fastcm.results.rules import ROW_METRICS, Gates, Rule

Check = dict[str, Any]
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# These describe the rows at hand, and estimate nothing.
_FACTS = (*ROW_METRICS, *CELLS, *TOTALS, "cost", "groups", "ranked_groups")

_WAYS_OUT = {
    "bounds": "Evaluate with --exact, --pin or more bins",
    "baseline": "Evaluate the baseline with --exact, --pin or more bins",
    "bins": "Evaluate both sides with --pin or more bins",
    "noise": "More rows would narrow it",
}


class _Evidence(NamedTuple):
    """What is known of a rule's metric. The subsets are the last axis."""

    # Whether the ends are those of an interval, and not bounds.
    noisy: bool
    ends: np.ndarray
    limit: np.ndarray
    passes: np.ndarray
    fails: np.ndarray
    # Whether some exact value within this run's bounds would decide the rule.
    exact_may_decide: np.ndarray


def left_to_bounds(check: Check) -> bool:
    return check.get("cause") == "bounds"


def judge(
    gates: Gates,
    evaluation: Evaluation,
    deltas: Callable[[Rule], MetricTable] | None,
    missing: Sequence[MissingSlice] = (),
    paired: bool = False,
) -> tuple[list[Check], list[tuple[str, str]]]:
    """Return checks and warnings. A `missing` slice gets a check for each rule about slices, or else a warning.

    The baseline of `paired` deltas comes from the same run.
    """
    checks = []
    missing = [part for part in missing if part.baseline_rows >= max(gates.min_rows, 1)]
    evaluated, dropped = evaluation.state.rows.T
    for rule in gates.rules:
        noisy = evaluation.options.ci and rule.metric not in _FACTS and not rule.is_drift
        if rule.across:
            checks += _checks_across(rule, evaluation, noisy)
            continue
        table = deltas(rule) if deltas and (rule.delta or rule.is_drift) else evaluation.table_for(rule)
        subsets = [0]
        if rule.each:
            # A slice whose rows were all dropped must not escape a rule about its rows.
            rows = evaluated + dropped if rule.metric in ROW_METRICS else evaluated
            subsets = [subset for subset in evaluation.slices.order if rows[subset] >= gates.min_rows]
        if not subsets:
            message = f"No slice has {gates.min_rows:,} rows or more, so {rule.text} was not judged."
            checks.append({"rule": rule.text, "value": math.nan, "verdict": "undecided", "message": message})
        evidence = _evidence(rule, table, table if rule.is_drift else evaluation.table_for(rule), noisy, paired)
        checks += [_check(rule, table, subset, evidence, evaluation.slices.by(subset)) for subset in subsets]
        if rule.each:
            judged = set(subsets)
            checks += [_missing_check(rule, part) for part in missing if part.subset not in judged]
    return checks, [_missing_warning(missing)] if missing and not any(rule.each for rule in gates.rules) else []


def _checks_across(rule: Rule, evaluation: Evaluation, noisy: bool) -> list[Check]:
    """One for each `--by`."""
    table = disparities.judged_by(rule, evaluation, noisy)
    evidence = _evidence(rule, table, table, noisy, paired=False)
    return [_check(rule, table, at, evidence, keys) for at, keys in enumerate(disparities.keys_of(evaluation))]


@np.errstate(invalid="ignore")
def _evidence(rule: Rule, table: MetricTable, own: MetricTable, noisy: bool, paired: bool) -> _Evidence:
    """`table` holds what the rule judges, and `own` this run's values, which for a delta are its first term."""
    name, holds = rule.metric, _OPERATORS[rule.operator]
    ends, limits = table.interval(name) if noisy else table.ends(name), np.full((3, len(own.values[name])), rule.limit)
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

    # The exact value takes the width of the bounds off one end, or some of it off each.
    width = np.diff((table if paired else own).ends(name), axis=0)[0]
    narrowed = [ends + np.outer(side, width) for side in ((1, 0), (0, -1))]
    may_decide = (width > 0) & np.any([verdicts(each) for each in narrowed], axis=(0, 1))
    return _Evidence(noisy, ends, limits[0], *verdicts(ends), may_decide)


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
    return {"rule": rule.text, "by": part.by, "value": value, "verdict": verdict, "message": message}


def _check(rule: Rule, table: MetricTable, subset: int, evidence: _Evidence, by: Any) -> Check:
    """`by` has a slice's keys and values or, for a gap or a ratio, only the keys."""
    name, noisy, (low, high) = rule.metric, evidence.noisy, evidence.ends[:, subset].tolist()
    value, limit = table.values[name][subset].item(), evidence.limit[subset].item()
    value = int(value) if name in table.integers and not math.isnan(value) else value
    shown, extras = _written(value, limit), dict[str, Any](limit=limit)
    the_limit = f"{limit:,.6g} ({rule.limit:.15g}% of the baseline)" if rule.relative else f"{limit:,.15g}"
    if math.isnan(value):
        verdict, finding = "undecided", f"is undefined: {table.reason(name, subset)}"
    elif math.isnan(low):
        verdict, finding = "undecided", f"is {shown}, but has no interval: {table.no_ci_reason(name)}"
    elif evidence.passes[subset]:
        verdict, finding = "pass", f"is {shown}"
    elif evidence.fails[subset]:
        side = "below" if ">" in rule.operator else "above"
        gap = f"{abs(value - limit):,.4g} {side}" if value != limit else "equal to"
        verdict, finding = "fail", f"is {shown}, {gap} the limit of {the_limit}"
    else:
        cause = "bounds" if evidence.exact_may_decide[subset] else "noise" if noisy else "baseline"
        extras["cause"] = "bins" if rule.is_drift else cause
        span = f"its {'interval' if noisy else 'bounds'} [{_written(low, limit)}, {_written(high, limit)}]"
        which = f"the limit of {the_limit}" if rule.relative else "the limit"
        verdict, finding = "undecided", f"is {shown}, but {which} lies within {span}. {_WAYS_OUT[extras['cause']]}"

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
