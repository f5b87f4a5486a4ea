"""Which tables a result or a comparison has, and in which order."""

from dataclasses import replace

from fastcm.render.tables import breakdowns, whole
from fastcm.render.tables.cells import Layout, Table
from fastcm.render.tables.changes import MODELS, change_table
from fastcm.render.tables.confusion import confused_table, matrix_table
from fastcm.render.view import View


def outline(view: View, layout: Layout) -> dict[str, list[Table]]:
    """Return the tables of each section that has any."""
    summary = view.summary
    main = breakdowns.main_metrics(whole.main_result(summary))
    sections: dict[str, list[Table | None]]
    if "candidate" in summary:
        models = [(model, summary[model]) for model in MODELS]
        sections = {
            "Confusion": [matrix_table(result, 2, title=model.capitalize()) for model, result in models],
            "Changes": [change_table(summary, layout, main)],
            "Operating points": [*breakdowns.point_tables(summary, layout, "model", models)],
        }
    else:
        sections = {
            "Confusion": [
                matrix_table(summary, layout.matrix_classes, view.confused if layout.detailed else ()),
                confused_table(view, 20 if layout.detailed else 5),
            ],
            "Metrics": [*whole.metric_tables(summary)],
            "Changes": [change_table(summary, layout, main) if "delta" in summary else None],
            "Operating points": [*breakdowns.point_tables(summary, layout, "", [("", summary)])],
            "Classes": [*breakdowns.class_tables(summary, layout)] if "classes" in summary else [],
        }
    for at, (matrix, note) in enumerate(zip(sections["Confusion"], view.matrix_notes, strict=False)):
        if matrix:
            # In the title, so that the plain output still fits one screen.
            sections["Confusion"][at] = replace(matrix, title=matrix.title + note)
    sections["Slices"] = [*breakdowns.slice_tables(summary, layout)]
    filled = {heading: [table for table in tables if table and table.rows] for heading, tables in sections.items()}
    return {heading: tables for heading, tables in filled.items() if tables}
