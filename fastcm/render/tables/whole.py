"""The rows, the metrics and the checks of the whole."""

import math
from collections import Counter
from typing import Any, NamedTuple

from fastcm.formulas.catalog import AVERAGES
from fastcm.formulas.counts import CELLS
from fastcm.options import unlabelled
from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables.cells import (
    Cell,
    Summary,
    Table,
    Tone,
    interval_title,
    legend,
    metric_cell,
    reason_notes,
    without_empty_columns,
)
from fastcm.render.text import name_of, printable, slice_name
from fastcm.render.view import Asked
from fastcm.tasks import TASKS, Task

_TONES: dict[str, Tone] = {"fail": "bad", "undecided": "unsure", "pass": "good"}
_UNDECIDED_SHOWN = 3


class Verdict(NamedTuple):
    word: str
    tone: Tone
    message: str


def main_result(summary: Summary) -> Summary:
    """Return the result itself or, of a comparison, the candidate's. Of a leaderboard, the baseline's."""
    return summary.get("candidate") or summary.get("baseline") or summary


def task_of(summary: Summary) -> Task:
    # A slice of a comparison names no task.
    task = TASKS[main_result(summary).get("task", "binary")]
    return task if has_labels(summary) else task._replace(main_metrics=unlabelled.METRICS, lesser_metrics=())


def has_labels(summary: Summary) -> bool:
    return not main_result(summary).get("no_label")


def asked_of(summary: Summary) -> Asked:
    return main_result(summary).get("asked") or Asked()


def has_binary_matrix(summary: Summary) -> bool:
    return "confusion_matrix" in summary and not task_of(summary).has_classes


def title(summary: Summary) -> str:
    """Name the task and, when a part of a result is shown on its own, that part."""
    if "steps" in summary:
        return "Trend"
    if "candidates" in summary:
        return f"Leaderboard of {len(summary['candidates']):,} candidates"
    text = "Comparison of two models" if "candidate" in summary else f"{summary['task'].capitalize()} evaluation"
    if not has_labels(summary):
        text = "Scores without labels"
    if summary.get("by"):
        text += f" where {printable(slice_name(summary['by']))}"
    if "class" in summary:
        text += f" of class {name_of(summary['class'])}"
    return f"{text} at {printable(summary['rule'])}" if "rule" in summary else text


def scope(summary: Summary) -> str:
    """Say in one line what was evaluated, and what was left out."""
    if steps := summary.get("steps"):
        ends = " to ".join(name_of(step["name"]) for step in steps[:: max(1, len(steps) - 1)])
        return f"{formats.plural(len(steps), 'step')}, {ends}"
    result = main_result(summary)
    rows = result["rows"]
    text = formats.plural(rows["evaluated"], "row")
    if left_out := [f"{rows[why]:,} {why}" for why in ("dropped", "filtered") if rows.get(why)]:
        text += f" of {rows['read']:,} read ({', '.join(left_out)})"
    if "classes" in result:
        text += f", {formats.plural(len(result['classes']), *task_of(result).nouns)}"
    return text


def warnings(summary: Summary) -> list[str]:
    return [printable(warning["message"]) for warning in summary.get("warnings", ())]


def verdicts(summary: Summary, most: int) -> list[Verdict]:
    """Return the verdict of all checks together, and then the checks, the worst first.

    Of more than `most`, it lists the failed ones or, if none failed, a few undecided ones.
    """
    checks = sorted(summary.get("checks", ()), key=_severity)
    if not checks:
        return []
    tally, worst = Counter(check["verdict"] for check in checks), checks[0]["verdict"]
    words = {"fail": "failed", "undecided": "undecided", "pass": "passed"}
    counted = ", ".join(f"{amount:,} {words[verdict]}" for verdict, amount in tally.items())
    opening = f"{formats.plural(len(checks), 'check')}: {counted}."
    if len(checks) > most:
        checks = checks[: min(tally[worst], {"fail": most, "undecided": _UNDECIDED_SHOWN, "pass": 0}[worst])]
        if 0 < len(checks) < tally[worst]:
            opening += f" The worst {len(checks):,} are shown; --json has them all."
    told = [(worst, opening), *((check["verdict"], _message(check)) for check in checks)]
    return [Verdict(verdict.upper(), _TONES[verdict], printable(message)) for verdict, message in told]


def _severity(check: Summary) -> tuple[int, float]:
    """Counts and other large values go by their relative shortfall, so that rules of any scale can be ranked."""
    rank = list(_TONES).index(check["verdict"])
    if check["verdict"] == "pass":
        return rank, 0
    if check["value"] is None or check.get("limit") is None:
        return rank, -math.inf if check["verdict"] == "fail" else math.inf
    value, limit = formats.as_float(check["value"]), formats.as_float(check["limit"])
    margin = (value - limit) * (1 if ">" in check["rule"].rpartition("]")[2] else -1)
    return rank, margin if math.isinf(margin) else margin / max(abs(value), abs(limit), 1)


def _message(check: Summary) -> str:
    # A failure's message has the limit already.
    return f"{check['rule']}: {check['message']}" if check["verdict"] == "pass" else check["message"]


def heading(summary: Summary, most_checks: int) -> dict[str, Any]:
    """Return what comes before the tables on a page."""
    checked = verdicts(summary, most_checks)
    return {"title": title(summary), "scope": scope(summary), "verdicts": checked, "warnings": warnings(summary)}


def _by_family(names: list[str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name in names:
        metric = known(name)
        grouped.setdefault(metric.family if metric else "other", []).append(name)
    return grouped


def metric_tables(result: Summary) -> list[Table]:
    if chosen := asked_of(result).metrics:
        return [_metrics("Metrics", result, [name for name in chosen if name in result["metrics"]])]
    names = [name for name in result["metrics"] if name not in CELLS]
    if "classes" not in result:
        names = [name for name in names if name != "jaccard_macro"]
        return [_metrics(family.capitalize(), result, group) for family, group in _by_family(names).items()]
    averaged = [name for name in names if name.rpartition("_")[2] in AVERAGES]
    return [_metrics("Overall", result, [name for name in names if name not in averaged]), _averages(result, averaged)]


def _metrics(caption: str, result: Summary, names: list[str]) -> Table:
    rows = []
    for name in names:
        cell = metric_cell(result, name)
        bounds = result.get("bounds", {}).get(name)
        inexact = formats.span(bounds) if bounds and bounds[0] != bounds[1] else ""
        spans = [Cell(text, tone="faint") for text in (cell.interval, inexact)]
        rows.append([Cell(name), cell._replace(margin="", interval=""), *spans])
    header = ["metric", "value", interval_title(result), "proven bounds"]
    return Table(caption, *without_empty_columns(header, rows), _reasons(result, names), "metrics")


def _averages(result: Summary, names: list[str]) -> Table:
    stems = dict.fromkeys(name.rpartition("_")[0] for name in names)
    rows = [[Cell(stem), *(metric_cell(result, f"{stem}_{average}") for average in AVERAGES)] for stem in stems]
    notes = legend(result, rows) + _reasons(result, names)
    return Table("Averages", *without_empty_columns(["metric", *AVERAGES], rows), notes)


def _reasons(result: Summary, names: list[str]) -> list[str]:
    undefined = result.get("undefined", {})
    defined = [name for name in names if name not in undefined]
    no_interval = reason_notes("No interval for", result.get("no_ci", {}), defined)
    return reason_notes("Undefined", undefined, names) + no_interval
