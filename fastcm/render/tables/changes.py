"""Differences between two models, or from an earlier state."""

from fastcm.formulas.counts import CELLS
from fastcm.render import formats
from fastcm.render.tables.cells import (
    Cell,
    Layout,
    Summary,
    Table,
    delta_cell,
    interval_title,
    legend,
    metric_cell,
    reason_notes,
    without_empty_columns,
)
from fastcm.render.tables.whole import asked_of

MODELS = ("baseline", "candidate")


def p_value_cell(result: Summary, name: str) -> Cell:
    delta = result.get("delta", {}).get(name, {})
    value = delta.get("p_holm", delta.get("p_value"))
    return Cell("") if value is None else Cell(formats.p_value(value), value)


def p_value_title(comparison: Summary) -> str:
    return "Holm's p" if any("p_holm" in delta for delta in comparison["delta"].values()) else "p-value"


def change_table(summary: Summary, layout: Layout, main: list[str]) -> Table:
    """Show the changes, the `main` metrics first. Those since an earlier state are cut to these if room is short."""
    compared = "candidate" in summary
    sides = {model: summary[model] for model in MODELS} if compared else {"now": summary}
    listed = [*main, *summary["delta"]] if compared or layout.detailed else main
    listed = [*asked_of(summary).metrics] or [name for name in listed if name not in (*CELLS, "cost")]
    names = [name for name in dict.fromkeys(listed) if name in summary["delta"]]
    rows = []
    for name in names:
        change = delta_cell(summary, name)
        cells = [
            *(metric_cell(side, name, compared and layout.detailed) for side in sides.values()),
            change._replace(interval=""),
        ]
        rows.append([Cell(name), *cells, Cell(change.interval, tone="faint"), p_value_cell(summary, name)])

    notes = legend(summary, rows)
    if compared:
        undefined = summary["baseline"].get("undefined", {}) | summary["candidate"].get("undefined", {})
        notes += reason_notes("Undefined", undefined, names)
    if only := summary.get("only_right"):
        baseline, candidate = (formats.count(only[model]) for model in MODELS)
        notes.append(f"Rows that only one model gets right: baseline {baseline}, candidate {candidate}.")
    title = "Candidate minus baseline" if compared else "Changes since the earlier state"
    header = ["metric", *sides, "change", interval_title(summary), p_value_title(summary)]
    return Table(title, *without_empty_columns(header, rows), notes)
