"""Which classes gained and lost between two models, and which confusions changed."""

from collections.abc import Sequence

from fastcm.render import formats
from fastcm.render.tables.breakdowns import point_tables
from fastcm.render.tables.cells import (
    Cell,
    Layout,
    Summary,
    Table,
    count_cell,
    delta_cell,
    legend,
    metric_cell,
    part_name,
    without_empty_columns,
)
from fastcm.render.tables.changes import MODELS, p_value_cell, p_value_title
from fastcm.render.tables.confusion import true_rows
from fastcm.render.tables.order import shown_places, sort_metric
from fastcm.render.tables.whole import asked_of, task_of
from fastcm.render.text import name_of

_BESIDES_F1 = ("precision", "recall", "roc_auc", "average_precision")


def f1_change(part: Summary) -> float:
    return float(part["delta"]["f1"]["value"] or 0)


def gained_and_lost(classes: Sequence[Summary], most: int) -> list[Summary]:
    """The greatest gain first. Of too many, both ends."""
    ordered = sorted(classes, key=f1_change, reverse=True)
    return ordered if len(ordered) <= most else ordered[: most // 2] + ordered[-(most // 2) :]


def class_change_table(comparison: Summary, layout: Layout, whose: str = "") -> Table:
    classes, (noun, nouns) = comparison["classes"], task_of(comparison).nouns
    shown, level = gained_and_lost(classes, layout.rows), comparison["confidence"]
    asked, notes = asked_of(comparison), list[str]()
    if classes and sort_metric(asked, classes[0]):
        places, notes = shown_places(classes, lambda part: true_rows(part["candidate"]), layout.rows, asked, nouns)
        shown = [classes[at] for at in places]
    elif len(shown) < len(classes):
        notes = [f"The {len(shown) // 2} at each end, of {len(classes):,}; --table or --json has them all."]
    besides = [name for name in asked.metrics or _BESIDES_F1[: None if layout.detailed else 2] if name != "f1"]
    rows = [
        [
            Cell(part_name(part)),
            count_cell(true_rows(part["candidate"])),
            *(metric_cell(part[model], "f1", with_interval=False) for model in MODELS),
            delta_cell(part, "f1", level),
            p_value_cell(part, "f1"),
            *(_fitted(delta_cell(part, name, level), layout) for name in besides),
        ]
        for part in shown
    ]
    header = [noun, "support", "baseline f1", "candidate f1", "change", p_value_title(comparison)]
    header += [f"{name} change" for name in besides]
    rose, fell = (sum(sign * f1_change(part) > 0 for part in classes) for sign in (1, -1))
    notes.insert(0, f"f1 rose for {formats.plural(rose, noun, nouns)} and fell for {fell:,}.")
    title = f"{nouns.capitalize()} that gained and lost{whose}"
    return Table(title, *without_empty_columns(header, rows), notes + legend(comparison, rows), "listing")


def _fitted(cell: Cell, layout: Layout) -> Cell:
    return cell if layout.detailed else cell._replace(interval="")


def class_point_tables(summary: Summary, layout: Layout, models: Sequence[tuple[str, Summary]]) -> list[Table]:
    """The operating points of each class, with the models' next to each other."""
    by_class = zip(*(result["classes"] for _, result in models), strict=False)
    names = [name for name, _ in models]
    holders = [
        (f"{part_name(part)}, {name}", part) for parts in by_class for name, part in zip(names, parts, strict=True)
    ]
    rules = len(holders[0][1].get("operating_points", ())) if holders else 0
    shown = holders[: max(1, layout.rows // rules)] if rules else []
    tables = point_tables(summary, layout, f"{task_of(summary).nouns[0]} and model", shown)
    for table in tables if len(shown) < len(holders) else ():
        table.notes.insert(0, f"The first {len(shown):,} of {len(holders):,}; --table or --json has them all.")
    return tables


def changed_confusion_table(comparison: Summary, layout: Layout, whose: str = "") -> Table:
    rows = []
    for pair in comparison.get("changed_confusions", [])[: None if layout.detailed else 5]:
        change = Cell(formats.signed(formats.count(pair["delta"])), pair["delta"])
        names = (Cell(name_of(pair[key])) for key in ("actual", "predicted"))
        rows.append([*names, change, *(count_cell(pair[model]) for model in MODELS)])
    header = ["actual", "predicted", "change", *MODELS]
    return Table(f"Confusions that changed most{whose}", header, rows, [], "listing", (0, 1))
