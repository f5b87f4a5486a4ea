"""Tables with one row for each class, slice or operating point."""

from collections.abc import Sequence

from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables.cells import (
    Cell,
    Room,
    Summary,
    Table,
    cap_notes,
    count_cell,
    delta_cell,
    largest,
    legend,
    metric_cell,
    slice_name,
    without_empty_columns,
)
from fastcm.render.tables.changes import MODELS, p_value_cell
from fastcm.render.tables.confusion import true_rows
from fastcm.render.tables.whole import judged
from fastcm.render.text import name_of, printable

# For each task, the main metrics and then the lesser ones.
_COLUMNS = {
    "binary": (
        ("roc_auc", "average_precision", "precision", "recall", "f1"),
        ("prevalence", "accuracy", "mcc", "log_loss", "ece"),
    ),
    "multiclass": (
        ("accuracy", "f1_macro", "roc_auc_macro", "log_loss"),
        ("balanced_accuracy", "mcc", "average_precision_macro", "ece"),
    ),
    "multilabel": (
        ("f1_micro", "f1_macro", "roc_auc_macro", "hamming_loss"),
        ("subset_accuracy", "f1_samples", "average_precision_macro"),
    ),
    "class": (("precision", "recall", "f1", "roc_auc", "average_precision"), ("tp", "fp", "fn")),
    "point": (("precision", "recall", "fpr", "lift", "cost", "f1"), ("mcc", "tp", "fp", "fn", "tn")),
}


def main_metrics(result: Summary) -> list[str]:
    return [name for name in _COLUMNS[result["task"]][0] if name in result["metrics"]]


def class_tables(result: Summary, room: Room) -> list[Table]:
    classes = result["classes"]
    noun, nouns = ("label", "labels") if result["task"] == "multilabel" else ("class", "classes")
    shown = largest(classes, true_rows, room.rows)
    names = _columns("class", room)
    rows = [
        [Cell(name_of(part["class"])), count_cell(true_rows(part)), *(metric_cell(part, name) for name in names)]
        for part in shown
    ]
    notes = cap_notes(len(shown), len(classes), nouns) + legend(result, rows)
    tables = [Table(f"By {noun}", *without_empty_columns([noun, "support", *names], rows), notes, "listing")]
    if len(shown) < len(classes):
        named = [(name_of(part["class"]), true_rows(part), part) for part in classes]
        tables.append(_extremes(noun, "support", named, _COLUMNS["class"][0]))
    return tables + point_tables(result, room, noun, [(name_of(part["class"]), part) for part in shown], len(classes))


def slice_tables(summary: Summary, room: Room) -> list[Table]:
    groupings: dict[tuple[str, ...], list[Summary]] = {}
    for part in summary.get("slices", ()):
        groupings.setdefault(tuple(part["by"]), []).append(part)
    tables = []
    for keys, slices in groupings.items():
        key = printable(", ".join(keys))
        shown = largest(slices, _rows, room.rows)
        tables.append(_slice_listing(summary, room, key, shown, len(slices)))
        if len(slices) > 1:
            named = [(slice_name(part), _rows(part), part) for part in slices]
            changes = "candidate" in summary
            tables.append(_extremes(key, "rows", named, main_metrics(judged(summary)), changes))
        if room.ample:
            tables += point_tables(summary, room, key, [(slice_name(part), part) for part in shown], len(slices))
    return tables


def point_tables(
    summary: Summary, room: Room, key: str, holders: Sequence[tuple[str, Summary]], total: int = 0
) -> list[Table]:
    """List the operating points of named results. `key` says what they are, and is empty for the whole."""
    names = _columns("point", room)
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


def _columns(kind: str, room: Room) -> tuple[str, ...]:
    main, lesser = _COLUMNS[kind]
    return main + lesser if room.ample else main


def _rows(part: Summary) -> int:
    return judged(part)["rows"]["evaluated"]


def _slice_listing(summary: Summary, room: Room, key: str, shown: Sequence[Summary], total: int) -> Table:
    whole = judged(summary)
    first, *others = (name for name in _columns(whole["task"], room) if name in whole["metrics"])
    header = [key, "rows"]
    if "candidate" in summary:
        header += [f"baseline {first}", f"candidate {first}", "change", "p-value"]
        header += [f"{name} change" for name in others]
    else:
        header += [first, f"{first} change", *others]
    rows = []
    for part in shown:
        row = [Cell(slice_name(part)), count_cell(_rows(part))]
        if "candidate" in summary:
            row += [metric_cell(part[model], first, room.ample) for model in MODELS]
            row += [delta_cell(part, first), p_value_cell(part, first), *(delta_cell(part, name) for name in others)]
        else:
            row += [metric_cell(part, first), delta_cell(part, first), *(metric_cell(part, name) for name in others)]
        rows.append(row)
    notes = cap_notes(len(shown), total, "slices") + legend(summary, rows)
    return Table(f"By {key}", *without_empty_columns(header, rows), notes, "listing")


def _extremes(
    key: str, size: str, named: Sequence[tuple[str, float, Summary]], names: Sequence[str], changes: bool = False
) -> Table:
    """Find each metric's worst and best part, among all where it is defined. Of equals, the largest is named."""
    rows = []
    for name in names:
        metric = known(name)
        sign = -1 if metric and metric.better == "lower" else 1
        values = [
            part["delta"].get(name, {}).get("value") if changes else part["metrics"].get(name) for _, _, part in named
        ]
        merits = {at: sign * float(value) for at, value in enumerate(values) if value is not None}
        if len(merits) < 2:
            continue
        worst = min(merits, key=lambda at: (merits[at], -named[at][1]))
        best = max(merits, key=lambda at: (merits[at], named[at][1]))
        gap = formats.number(merits[best] - merits[worst])
        for first, end, at, last in ((name, "worst", worst, ""), ("", "best", best, gap)):
            label, amount, part = named[at]
            cell = delta_cell(part, name) if changes else metric_cell(part, name)
            figures = [count_cell(amount), cell._replace(interval=""), Cell(cell.interval, tone="faint"), Cell(last)]
            rows.append([Cell(first), Cell(end, tone="faint"), Cell(label), *figures])
    header = ["metric", "", key, size, "change" if changes else "value", "interval", "gap"]
    return Table(f"Worst and best {key}", *without_empty_columns(header, rows), named=(0, 1, 2))
