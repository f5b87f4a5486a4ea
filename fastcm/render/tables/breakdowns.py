"""Tables with one row for each class, slice or operating point."""

from collections.abc import Callable, Sequence

import numpy as np

from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables.cells import (
    Cell,
    Layout,
    Summary,
    Table,
    cap_notes,
    count_cell,
    delta_cell,
    largest,
    legend,
    metric_cell,
    part_name,
    without_empty_columns,
)
from fastcm.render.tables.changes import MODELS, p_value_cell, p_value_title
from fastcm.render.tables.confusion import true_rows
from fastcm.render.tables.decisions import disparity_table
from fastcm.render.tables.order import end_places, shown_places, sort_metric
from fastcm.render.tables.whole import asked_of, main_result, task_of
from fastcm.render.text import printable
from fastcm.render.view import Asked

# The main metrics, and then the lesser ones.
_OF_CLASSES = ("precision", "recall", "f1", "roc_auc", "average_precision"), ("tp", "fp", "fn")
_OF_POINTS = ("precision", "recall", "fpr", "lift", "cost", "f1"), ("mcc", "tp", "fp", "fn", "tn")


def main_metrics(result: Summary) -> list[str]:
    at_k = [name for name in result["metrics"] if name.startswith("ndcg_at_")][-1:]
    names = asked_of(result).metrics or ("gauc", *task_of(result).main_metrics, *at_k, "amount_recall")
    return [name for name in names if name in result["metrics"]]


def class_tables(result: Summary, layout: Layout) -> list[Table]:
    classes = result["classes"]
    noun, nouns = task_of(result).nouns
    asked = asked_of(result)
    names = _columns(*_OF_CLASSES, layout, asked, classes[0])
    ends = end_places([classes], names, list(map(true_rows, classes)), layout)
    places, notes = shown_places(classes, true_rows, layout.rows, asked, nouns, ends)
    shown = [classes[at] for at in places]
    if not any(name in classes[0]["metrics"] for name in names) and not asked.sort:
        return point_tables(result, layout, noun, _pointed(classes, true_rows, layout), len(classes))
    rows = [
        [Cell(part_name(part)), count_cell(true_rows(part)), *(metric_cell(part, name) for name in names)]
        for part in shown
    ]
    notes += legend(result, rows)
    tables = [
        Table(f"By {noun}{_basis(result)}", *without_empty_columns([noun, "support", *names], rows), notes, "listing")
    ]
    if len(shown) < len(classes):
        tables.append(_extremes(noun, classes, asked.metrics or _OF_CLASSES[0], _basis(result)))
    return tables + point_tables(result, layout, noun, _pointed(classes, true_rows, layout), len(classes))


def slice_tables(summary: Summary, layout: Layout) -> list[Table]:
    groupings: dict[tuple[str, ...], list[Summary]] = {}
    for part in summary.get("slices", ()):
        groupings.setdefault(tuple(part["by"]), []).append(part)
    tables, whole, asked = [], main_result(summary), asked_of(summary)
    for keys, slices in groupings.items():
        key = printable(", ".join(keys))
        ends = end_places([slices], _slice_metrics(summary, layout), list(map(_rows, slices)), layout, asked.min_rows)
        places, notes = shown_places(slices, _rows, layout.rows, asked, "slices", ends)
        tables.append(_slice_listing(summary, layout, key, [slices[at] for at in places], notes))
        judged = [part for part in slices if _rows(part) >= asked.min_rows] if asked.min_rows > 1 else slices
        if len(judged) > 1:
            tables.append(_extremes(key, judged, main_metrics(whole), _basis(whole)))
            tables.append(disparity_table(summary, keys))
        if layout.detailed:
            tables += point_tables(summary, layout, key, _pointed(slices, _rows, layout), len(slices))
    return tables


def point_tables(
    summary: Summary, layout: Layout, key: str, holders: Sequence[tuple[str, Summary]], total: int = 0
) -> list[Table]:
    """List the operating points of named results. `key` says what they are, and is empty for the whole."""
    names = _columns(*_OF_POINTS, layout, asked_of(summary))
    rows = []
    for holder_name, holder in holders:
        for point in holder.get("operating_points", ()):
            threshold = point["threshold"]
            reached = threshold is not None
            row = [Cell(holder_name)] if key else []
            row.append(Cell(printable(point["rule"])))
            row.append(Cell(formats.in_full(threshold), threshold) if reached else Cell("out of reach", tone="faint"))
            rows.append(row + [metric_cell(point, name) if reached else Cell("") for name in names])
    if not rows:
        return []
    header = [key] * bool(key) + ["rule", "threshold", *names]
    title = f"Operating points by {key}" if key else "Operating points"
    notes = cap_notes(len(holders), total, "are shown") + legend(summary, rows)
    return [Table(title, *without_empty_columns(header, rows), notes, "listing", (0, 1) if key else (0,))]


def _pointed(parts: Sequence[Summary], size: Callable[[Summary], float], layout: Layout) -> list[tuple[str, Summary]]:
    """Name the parts whose operating points there is room for."""
    rules = len(parts[0].get("operating_points", ())) if parts else 0
    return [(part_name(part), part) for part in largest(parts, size, max(1, layout.rows // rules))] if rules else []


def _columns(
    main: tuple[str, ...], lesser: tuple[str, ...], layout: Layout, asked: Asked, sorted_part: Summary | None = None
) -> tuple[str, ...]:
    """Where the rows are sorted, the metric that sorts them leads."""
    first = [name] if sorted_part and (name := sort_metric(asked, sorted_part)) else []
    return asked.metrics or tuple(dict.fromkeys([*first, *main, *(lesser if layout.detailed else ())]))


def _rows(part: Summary) -> int:
    return main_result(part)["rows"]["evaluated"]


def _basis(result: Summary) -> str:
    """Say what decides the counts of a table, where operating points could be taken to."""
    if not any("operating_points" in holder for holder in (result, *result.get("classes", ())[:1])):
        return ""
    if result.get("threshold") is None:
        return ", as predicted (not at an operating point)"
    return f", at threshold {formats.in_full(result['threshold'])}"


def _slice_metrics(summary: Summary, layout: Layout) -> list[str]:
    whole, task = main_result(summary), task_of(summary)
    names = _columns(tuple(main_metrics(whole)), task.lesser_metrics, layout, asked_of(summary), whole)
    return [name for name in names if name in whole["metrics"]]


def _slice_listing(summary: Summary, layout: Layout, key: str, shown: Sequence[Summary], notes: list[str]) -> Table:
    first, *others = _slice_metrics(summary, layout) or [""]
    header = [key, "rows"]
    if "candidate" in summary:
        header += [f"baseline {first}", f"candidate {first}", "change", p_value_title(summary)]
        header += [f"{name} change" for name in others]
    else:
        header += [first, f"{first} change", *others]
    rows = []
    for part in shown:
        row = [Cell(part_name(part)), count_cell(_rows(part))]
        if "candidate" in summary:
            row += [metric_cell(part[model], first, layout.detailed) for model in MODELS]
            row += [delta_cell(part, first), p_value_cell(part, first), *(delta_cell(part, name) for name in others)]
        else:
            row += [metric_cell(part, first), delta_cell(part, first), *(metric_cell(part, name) for name in others)]
        rows.append(row)
    notes += legend(summary, rows)
    basis = _basis(main_result(summary))
    if basis and not layout.detailed:
        notes.append("Each slice's operating points are in --report, --table and --json.")
    return Table(f"By {key}{basis}", *without_empty_columns(header, rows), notes, "listing")


def _extremes(key: str, parts: Sequence[Summary], names: Sequence[str], basis: str) -> Table:
    """Find each metric's worst and best part, among all where it is defined. Of equals, the largest is named."""
    changes, sliced = "candidate" in parts[0], "by" in parts[0]
    size = _rows if sliced else true_rows
    sizes = np.array([size(part) for part in parts])
    rows = []
    for name in names:
        metric = known(name)
        values = [part["delta"][name]["value"] if changes else part["metrics"].get(name) for part in parts]
        merits = np.array(values, float) * (-1 if metric and metric.better == "lower" else 1)
        if np.count_nonzero(~np.isnan(merits)) < 2:
            continue
        worst, best = (int(np.lexsort((-sizes, order))[0]) for order in (merits, -merits))
        gap = formats.number(float(merits[best]) - float(merits[worst]))
        for first, end, part, last in ((name, "worst", parts[worst], ""), ("", "best", parts[best], gap)):
            cell = delta_cell(part, name) if changes else metric_cell(part, name)
            figures = [count_cell(size(part)), cell._replace(interval=""), Cell(cell.interval, tone="faint")]
            rows.append([Cell(first), Cell(end, tone="faint"), Cell(part_name(part)), *figures, Cell(last)])
    header = ["metric", "", key, "rows" if sliced else "support", "change" if changes else "value", "interval", "gap"]
    return Table(f"Worst and best {key}{basis}", *without_empty_columns(header, rows), named=(0, 1, 2))
