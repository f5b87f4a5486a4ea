"""Judge rules. A rule passes or fails only if every value that the metric could have agrees."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastcm.formulas.counts import CELLS
from fastcm.render.formats import plural
from fastcm.render.text import slice_name
from fastcm.results.baseline import MissingSlice
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable
from fastcm.results.rules import ROW_METRICS, Gates, Rule

Check = dict[str, Any]
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# These describe the rows at hand, and estimate nothing.
_FACTS = (*ROW_METRICS, *CELLS, "cost", "groups", "ranked_groups")


def judge(
    gates: Gates,
    evaluation: Evaluation,
    deltas: Callable[[Rule], MetricTable] | None,
    missing: Sequence[MissingSlice] = (),
) -> tuple[list[Check], list[tuple[str, str]]]:
    """Return checks and warnings. A `missing` slice gets a check for each rule about slices, or else a warning."""
    checks = []
    missing = [part for part in missing if part.baseline_rows >= max(gates.min_rows, 1)]
    evaluated, dropped = evaluation.state.rows.T
    for rule in gates.rules:
        table = deltas(rule) if rule.delta and deltas else evaluation.table_for(rule)
        subsets = [0]
        if rule.each:
            # A slice whose rows were all dropped must not escape a rule about its rows.
            rows = evaluated + dropped if rule.metric in ROW_METRICS else evaluated
            subsets = [subset for subset in evaluation.slices.order if rows[subset] >= gates.min_rows]
        if not subsets:
            message = f"No slice has {gates.min_rows:,} rows or more, so {rule.text} was not judged."
            checks.append({"rule": rule.text, "value": math.nan, "verdict": "undecided", "message": message})
        noisy = evaluation.options.ci and rule.metric not in _FACTS
        ends = table.interval(rule.metric) if noisy else table.ends(rule.metric)
        checks += [
            _check(rule, table, subset, ends[:, subset], noisy, evaluation.slices.by(subset)) for subset in subsets
        ]
        if rule.each:
            judged = set(subsets)
            checks += [_missing_check(rule, part) for part in missing if part.subset not in judged]
    return checks, [_missing_warning(missing)] if missing and not any(rule.each for rule in gates.rules) else []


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


def _check(rule: Rule, table: MetricTable, subset: int, ends: np.ndarray, noisy: bool, by: dict[str, Any]) -> Check:
    name, (low, high) = rule.metric, ends.tolist()
    value = table.values[name][subset].item()
    value = int(value) if name in table.integers and not math.isnan(value) else value
    holds = [_OPERATORS[rule.operator](end, rule.limit) for end in (low, high)]
    span = f"its {'interval' if noisy else 'bounds'} [{_written(low, rule)}, {_written(high, rule)}]"
    if math.isnan(value):
        verdict, finding = "undecided", f"is undefined: {table.reason(name, subset)}"
    elif math.isnan(low):
        verdict, finding = "undecided", f"is {_written(value, rule)}, but has no interval: {table.no_ci_reason(name)}"
    elif holds[0] != holds[1]:
        way_out = "More rows would narrow it" if noisy else "Evaluate with --exact, --pin or more bins"
        verdict, finding = "undecided", f"is {_written(value, rule)}, but the limit lies within {span}. {way_out}"
    elif holds[0]:
        verdict, finding = "pass", f"is {_written(value, rule)}"
    else:
        side = "below" if ">" in rule.operator else "above"
        gap = f"{abs(value - rule.limit):,.4g} {side}" if value != rule.limit else "equal to"
        verdict, finding = "fail", f"is {_written(value, rule)}, {gap} the limit of {rule.limit:,.15g}"

    subject = ("delta." if rule.delta else "") + name + (f" at {rule.point.name}" if rule.point else "")
    place = f" for {slice_name(by)}" if by else ""
    check = {"rule": rule.text, **({"by": by} if by else {}), "value": value, "verdict": verdict}
    if not math.isnan(low) and (noisy or name in table.bounds):
        check["ci" if noisy else "bounds"] = [low, high]
    return check | {"message": f"{subject}{place} {finding}."}


def _written(value: float, rule: Rule) -> str:
    """Six digits, or all of them where six would hide the difference from the limit."""
    if isinstance(value, int):
        return f"{value:,}"
    short = f"{value:.6g}"
    return repr(value) if float(short) == rule.limit != value else short
