"""Which tables a result or a comparison has, and in which order."""

from dataclasses import replace

from fastcm.render.tables import breakdowns, class_changes, decisions, leaderboard, trend, whole
from fastcm.render.tables.cells import Layout, Table
from fastcm.render.tables.changes import MODELS, change_table
from fastcm.render.tables.confusion import confused_table, matrix_table
from fastcm.render.tables.drift import drift_table
from fastcm.render.text import printable
from fastcm.render.view import View

_KINDS = {"candidates": leaderboard.sections, "steps": trend.sections}


def outline(view: View, layout: Layout) -> dict[str, list[Table]]:
    """Return the tables of each section that has any."""
    sections = next((own for key, own in _KINDS.items() if key in view.summary), _sections)(view, layout)
    filled = {heading: [table for table in tables if table and table.rows] for heading, tables in sections.items()}
    return {heading: tables for heading, tables in filled.items() if tables}


def _sections(view: View, layout: Layout) -> dict[str, list[Table | None]]:
    summary = view.summary
    main = breakdowns.main_metrics(whole.main_result(summary))
    sections: dict[str, list[Table | None]]
    if "candidate" in summary:
        models = [(model, summary[model]) for model in MODELS]
        sections = {
            "Confusion": [
                matrix_table(result, layout.matrix_classes, title=model.capitalize()) for model, result in models
            ],
            "Changes": [change_table(summary, layout, main)],
            "Operating points": [*breakdowns.point_tables(summary, layout, "model", models)],
        }
        if (changes := sections["Changes"][0]) and view.about["candidate"] != "candidate":
            changes.notes.append(
                printable("The baseline is {baseline}, and the candidate {candidate}.".format_map(view.about))
            )
        if "classes" in summary:
            sections["Operating points"] = [*class_changes.class_point_tables(summary, layout, models)]
            sections["Classes"] = [class_changes.class_change_table(summary, layout)]
            sections["Confusion"].append(class_changes.changed_confusion_table(summary, layout))
    else:
        sections = {
            "Confusion": [
                matrix_table(summary, layout.matrix_classes, view.confused if layout.detailed else ()),
                confused_table(view, 20 if layout.detailed else 5),
            ],
            "Metrics": [*whole.metric_tables(summary)],
            "Changes": [change_table(summary, layout, main) if "delta" in summary else None],
            "Drift": [drift_table(summary, layout) if "drift" in summary else None],
            "Operating points": [*breakdowns.point_tables(summary, layout, "", [("", summary)])],
            "Classes": [*breakdowns.class_tables(summary, layout)] if "classes" in summary else [],
        }
    for at, (matrix, note) in enumerate(zip(sections["Confusion"], view.matrix_notes, strict=False)):
        if matrix:
            # In the title, so that the plain output still fits one screen.
            sections["Confusion"][at] = replace(matrix, title=matrix.title + note)
    judged = [(result, f" of the {model}") for model, result in models] if "candidate" in summary else [(summary, "")]
    sections["Gains"] = [decisions.gains_table(*each) for each in judged]
    sections["Weak slices"] = [decisions.weak_slice_table(*each) for each in judged]
    sections["Slices"] = [*breakdowns.slice_tables(summary, layout)]
    sections["Worst rows"] = [
        table for result, of in judged for table in decisions.worst_row_tables(result, layout, of)
    ]
    return sections
