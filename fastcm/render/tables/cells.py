"""Tables, their cells, and how much of a result fits in them."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fastcm.formulas import amounts
from fastcm.formulas.counts import CELLS
from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.formats import Value
from fastcm.render.text import name_of, printable

# The JSON of a result, a slice, a class, an operating point or a comparison.
Summary = dict[str, Any]
Tone = Literal["", "good", "bad", "unsure", "faint"]
TOTALS = (*CELLS, *amounts.TOTALS, "cost", "groups", "ranked_groups")


class Cell(NamedTuple):
    text: str
    # The number, if the cell holds one.
    value: Value = None
    margin: str = ""
    interval: str = ""
    tone: Tone = ""
    # In a confusion matrix, the cell's share of its row.
    share: float | None = None


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    # A "metrics" table has one metric a row. A "listing" can be sorted, and its last columns matter least.
    kind: Literal["metrics", "matrix", "listing", "plain"] = "plain"
    # The columns that hold names. The others hold numbers.
    named: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Layout:
    rows: int
    matrix_classes: int
    # Whether there is room for the lesser metrics and tables.
    detailed: bool


SCREEN = Layout(rows=12, matrix_classes=10, detailed=False)
PAGE = Layout(rows=1000, matrix_classes=20, detailed=True)


def written(name: str, value: Value) -> str:
    return formats.count(value) if name in TOTALS else formats.number(value)


def count_cell(value: Value) -> Cell:
    return Cell(formats.count(value), value)


def estimate_cell(text: str, value: Value, bounds: Sequence[Value] | None, ci: Sequence[Value] | None) -> Cell:
    if value is None:
        return Cell(formats.UNDEFINED, tone="faint")
    # An interval takes in the bounds, so it stands for both.
    if ci:
        return Cell(text, value, interval=formats.span(ci))
    return Cell(text, value, formats.margin(value, bounds) if bounds else "")


def metric_cell(result: Summary, name: str, with_interval: bool = True) -> Cell:
    if name not in result.get("metrics", {}):
        return Cell("")
    value = result["metrics"][name]
    bounds, ci = (result.get(key, {}).get(name) for key in ("bounds", "ci"))
    return estimate_cell(written(name, value), value, bounds, ci if with_interval else None)


def delta_cell(result: Summary, name: str, confidence: float | None = None) -> Cell:
    """Show a change. It is called good or bad only when its interval and its bounds both exclude zero.

    In a leaderboard, its test must also hold after correction, at the `confidence` or else at the result's own.
    """
    delta = result.get("delta", {}).get(name)
    if delta is None:
        return Cell("")
    value, bounds, ci = delta["value"], delta.get("bounds"), delta.get("ci")
    cell = estimate_cell(formats.signed(written(name, value)), value, bounds, ci)
    metric = known(name)
    if value is None or not ci or not metric or not metric.better:
        return cell
    if "p_holm" in delta and delta["p_holm"] >= 1 - (confidence or result["confidence"]):
        return cell
    ends = [formats.as_float(end) for end in (*ci, *(bounds or ()))]
    if min(ends) > 0 or max(ends) < 0:
        return cell._replace(tone="good" if (ends[0] > 0) == (metric.better == "higher") else "bad")
    return cell


def without_empty_columns(header: list[str], rows: list[list[Cell]]) -> tuple[list[str], list[list[Cell]]]:
    kept = [at for at in range(len(header)) if any(row[at].text for row in rows)]
    return [header[at] for at in kept], [[row[at] for at in kept] for row in rows]


def largest(parts: Sequence[Summary], size: Callable[[Summary], float], most: int) -> Sequence[Summary]:
    """Return all the parts in their order or, if they are too many, the largest first."""
    return parts if len(parts) <= most else heapq.nlargest(most, parts, key=size)


def cap_notes(shown: int, total: int, what: str, which: str = "largest") -> list[str]:
    return [f"The {shown:,} {which} of {total:,} {what}; --table or --json has them all."] if shown < total else []


def interval_title(result: Summary) -> str:
    confidence = result.get("confidence") or result.get("candidate", {}).get("confidence")
    return f"{confidence * 100:.10g}% interval" if confidence else "interval"


def legend(result: Summary, rows: Iterable[list[Cell]]) -> list[str]:
    cells = [cell for row in rows for cell in row]
    marks = ["± proven bounds"] if any(cell.margin for cell in cells) else []
    marks += [f"[ ] {interval_title(result)}"] if any(cell.interval for cell in cells) else []
    return ["; ".join(marks)] if marks else []


def reason_notes(opening: str, reasons: dict[str, str], names: Iterable[str]) -> list[str]:
    """Give each reason once, with the metrics that share it."""
    sharing: dict[str, list[str]] = {}
    for name in names:
        if name in reasons:
            sharing.setdefault(reasons[name], []).append(name)
    return [printable(f"{opening} {', '.join(group)}: {reason.rstrip('.')}.") for reason, group in sharing.items()]


def part_name(part: Summary) -> str:
    """Name a class or a slice."""
    return name_of(part["class"]) if "class" in part else ", ".join(map(name_of, part["by"].values()))
