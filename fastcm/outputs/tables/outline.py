"""Which tables an outcome has, and in which order."""

from collections.abc import Iterator

from fastcm.findings.summary import ranked
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables import breakdowns, one_model, several_models
from fastcm.outputs.tables.cell_table import Layout, Table
from fastcm.text import name_of, printable


def outline(outcome: Outcome, layout: Layout) -> dict[str, list[Table]]:
    """Return the tables of each section that has any."""
    sections: dict[str, list[Table]] = {}
    for heading, table in _tables(outcome, layout):
        if table and table.rows:
            sections.setdefault(heading, []).append(table)
    return sections


def _tables(outcome: Outcome, layout: Layout) -> Iterator[tuple[str, Table | None]]:
    if outcome.kind == "trend":
        yield "Steps", several_models.step_table(outcome, layout)
        return
    main, models, is_board = outcome.main, outcome.models, outcome.kind == "leaderboard"
    whose = {name: f": {name_of(name)}" if name else "" for name in models}
    if is_board:
        yield "Ranking", several_models.ranking_table(outcome, layout)
    if not outcome.is_paired and (layout.detailed or not main.deltas):
        yield from (("Metrics", table) for table in one_model.metric_tables(main, layout))
    for part in ranked(outcome.parts) if layout.detailed or not is_board else ():
        if part.changes and part.deltas:
            title = f"{name_of(part.name)} against" if outcome.is_paired else "Changes since"
            yield "Changes", several_models.change_table(part, layout, f"{title} {part.changes.baseline_name}")
        if outcome.is_paired:
            yield "Confusion", several_models.changed_confusion_table(part, layout, whose.get(part.name, "") * is_board)
    if not is_board and (layout.detailed or not (outcome.is_paired and main.has_classes)):
        for name, part in models.items():
            title = name.capitalize() or "Confusion matrix"
            matrix = one_model.matrix_table(part, layout.matrix_classes, title, layout.detailed)
            yield "Confusion", matrix
            if not name and (layout.detailed or not (matrix and matrix.rows)):
                yield "Confusion", one_model.confused_table(part, 20 if layout.detailed else 5)
    if main.has_classes:
        yield "Classes", breakdowns.class_table(outcome, layout)
        classes = {name: part.classes()[0] for name, part in models.items()}
        yield "Operating points", breakdowns.point_table(classes, layout, main.task.nouns[0])
    yield "Operating points", breakdowns.point_table(models, layout)
    for name, part in models.items():
        yield from (("Bands", table) for table in one_model.listing_tables(part, whose[name]))
    if main.is_whole and main.model.settings.by:
        yield from (("Slices", table) for table in breakdowns.slice_tables(outcome, layout))
        yield from (("Slices", one_model.gap_table(part, layout, whose[name])) for name, part in models.items())
        groupings = zip(main.model.slices.keys, main.model.slices.groupings, strict=True)
        for keys, subsets in groupings if layout.detailed else ():
            slices = {name: part.of_subsets(subsets) for name, part in models.items()}
            yield "Slices", breakdowns.point_table(slices, layout, printable(", ".join(keys)))
    for name, part in models.items():
        yield from (("Worst rows", table) for table in one_model.worst_row_tables(part, layout, whose[name]))
