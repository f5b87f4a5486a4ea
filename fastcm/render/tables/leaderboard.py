"""Several candidates against one baseline: their ranking, and which differences hold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from fastcm.render import formats
from fastcm.render.tables import breakdowns, decisions
from fastcm.render.tables.cells import (
    Cell,
    Layout,
    Summary,
    Table,
    Tone,
    count_cell,
    delta_cell,
    interval_title,
    legend,
    metric_cell,
    part_name,
    reason_notes,
    without_empty_columns,
)
from fastcm.render.tables.changes import change_table, p_value_cell
from fastcm.render.tables.class_changes import changed_confusion_table, class_change_table, class_point_tables
from fastcm.render.tables.confusion import true_rows
from fastcm.render.tables.order import end_places, merit, shown_places, sort_metric
from fastcm.render.tables.whole import Verdict, asked_of, task_of
from fastcm.render.text import name_of, printable
from fastcm.render.view import View

_WORDS: dict[Tone, str] = {"good": "better", "bad": "worse", "unsure": "unclear"}


def judged_metrics(board: Summary) -> list[str]:
    """The one that ranks the models comes first. Precision would be a poor one for hard predictions."""
    baseline = board["baseline"]
    asked, main = asked_of(board), breakdowns.main_metrics(baseline)
    if not asked.metrics:
        main = ["f1" if main[0] == "precision" else main[0], *main, "log_loss"]
    names = [*filter(None, [sort_metric(asked, baseline)]), *main] or ["accuracy", "f1_micro"]
    return [name for name in dict.fromkeys(names) if name in baseline["metrics"]]


def ranked(board: Summary) -> list[Summary]:
    """The candidates, best first."""
    return sorted(board["candidates"], key=lambda entry: _loss(board, entry["candidate"]))


def _loss(board: Summary, result: Summary) -> float:
    found = merit(result, judged_metrics(board)[0])
    return found if found == math.inf else -found


def findings(summary: Summary) -> list[Verdict]:
    """Say in words which differences hold. The first one introduces the others."""
    if "candidates" not in summary:
        return []
    names, found = judged_metrics(summary), []
    for entry in ranked(summary):
        tested = [name for name in names if "p_holm" in entry["delta"][name]]
        tones: dict[str, Tone] = {name: _tone(entry, name) for name in tested}
        clauses = [
            f"{opening} {', '.join(those)}"
            for tone, opening in (("good", "better on"), ("bad", "worse on"), ("unsure", "no clear difference in"))
            if (those := [name for name in tested if tones[name] == tone])
        ]
        tone = tones.get(names[0], "unsure")
        message = f"{name_of(entry['name'])}: {'; '.join(clauses) or 'too few rows to test'}."
        found.append(Verdict(_WORDS[tone].upper(), tone, message))
    level = f"{(1 - summary['confidence']) * 100:.10g}%"
    opening = f"Against the baseline, at the {level} level, after Holm's correction for {len(found):,} candidates:"
    return [Verdict("", "", opening), *found]


def _tone(entry: Summary, name: str) -> Tone:
    tone = delta_cell(entry, name).tone
    return tone if tone in _WORDS else "unsure"


def sections(view: View, layout: Layout) -> dict[str, list[Table | None]]:
    board, entries = view.summary, ranked(view.summary)
    names = judged_metrics(board)
    baseline = name_of(view.about["baseline"])
    models = [(baseline if baseline == "baseline" else f"{baseline} (baseline)", board["baseline"])]
    models += [(name_of(entry["name"]), entry["candidate"]) for entry in entries]
    detailed = [(entry, f": {name_of(entry['name'])}") for entry in entries if layout.detailed]
    found: dict[str, list[Table | None]] = {
        "Ranking": [_ranking(board, models, entries)],
        "Metrics": [_values(board, models, names)],
        "Operating points": [*breakdowns.point_tables(board, layout, "model", models)],
    }
    if "classes" in board["baseline"]:
        noun, nouns = task_of(board).nouns
        found["Operating points"] = [*class_point_tables(board, layout, models)]
        # Every model has the classes that have true rows.
        by_class = [[part for part in entry["classes"] if _support(part)] for entry in entries]
        found["Classes"] = [
            _breakdown(board, layout, (noun, nouns, "support"), "f1", by_class, _support),
            *(class_change_table(entry, layout, whose) for entry, whose in detailed),
        ]
        found["Confusion"] = [changed_confusion_table(entry, layout, whose) for entry, whose in detailed]
    judged = [(result, f": {caption}") for caption, result in models]
    found["Gains"] = [decisions.gains_table(*each) for each in judged]
    found["Weak slices"] = [decisions.weak_slice_table(*each) for each in judged]
    found["Slices"] = []
    groupings: dict[tuple[str, ...], list[int]] = {}
    for at, part in enumerate(entries[0]["slices"]):
        groupings.setdefault(tuple(part["by"]), []).append(at)
    for keys, places in groupings.items():
        by_slice = [[entry["slices"][at] for at in places] for entry in entries]
        captions = printable(", ".join(keys)), "slices", "rows"
        found["Slices"].append(_breakdown(board, layout, captions, names[0], by_slice, _rows))
    found["Changes"] = [
        replace(change_table(entry, layout, names), title=f"{name_of(entry['name'])} minus baseline")
        for entry, _ in detailed
    ]
    found["Worst rows"] = [table for result, of in judged for table in decisions.worst_row_tables(result, layout, of)]
    return found


def _support(part: Summary) -> float:
    return true_rows(part["baseline"])


def _rows(part: Summary) -> float:
    return float(part["baseline"]["rows"]["evaluated"])


def _ranking(board: Summary, models: Sequence[tuple[str, Summary]], entries: Sequence[Summary]) -> Table:
    name, losses, rows = judged_metrics(board)[0], [_loss(board, result) for _, result in models], []
    for (caption, result), entry, loss in zip(models, [{}, *entries], losses, strict=True):
        change, rank = delta_cell(entry, name), 1 + sum(other < loss for other in losses)
        figures = [metric_cell(result, name, with_interval=False), change._replace(interval="")]
        figures += [Cell(change.interval, tone="faint"), p_value_cell(entry, name)]
        rows.append([Cell(f"{rank:,}" if loss < math.inf else "", rank), Cell(caption), *figures])
    header = ["rank", "model", name, "change", interval_title(board), "Holm's p"]
    rows.sort(key=lambda row: formats.as_float(row[0].value), reverse=bool(asked_of(board).sort))
    notes = legend(board, rows) + reason_notes("Undefined", models[-1][1]["undefined"], [name])
    header, rows = without_empty_columns(header, rows)
    return Table(f"Ranking by {name}", header, rows, notes, named=(header.index("model"),))


def _values(board: Summary, models: Sequence[tuple[str, Summary]], names: Sequence[str]) -> Table:
    ordered = sorted(models, key=lambda model: _loss(board, model[1]), reverse=bool(asked_of(board).sort))
    rows = [[Cell(caption), *(metric_cell(result, name) for name in names)] for caption, result in ordered]
    return Table("Metrics", ["model", *names], rows, legend(board, rows), "listing")


def _breakdown(
    board: Summary,
    layout: Layout,
    captions: tuple[str, str, str],
    name: str,
    by_candidate: Sequence[Sequence[Summary]],
    size: Callable[[Summary], float],
) -> Table:
    """One row a slice or class, and one column a candidate. The captions name one part, several, and their size."""
    (key, plural, sized), every, rows = captions, by_candidate[0], []
    asked = asked_of(board)
    ends = end_places(by_candidate, [name], list(map(size, every)), layout, asked.min_rows * ("by" in every[0]))
    shown, notes = shown_places(every, size, layout.rows, asked, plural, ends)
    for at in shown:
        part, changes = every[at], [delta_cell(each[at], name, board["confidence"]) for each in by_candidate]
        changes = changes if layout.detailed else [cell._replace(interval="") for cell in changes]
        rows.append(
            [Cell(part_name(part)), count_cell(size(part)), metric_cell(part["baseline"], name, False), *changes]
        )
    header = [key, sized, f"baseline {name}", *(name_of(entry["name"]) for entry in ranked(board))]
    notes += legend(board, rows)
    return Table(f"Change in {name} by {key}", header, rows, notes, "listing")
