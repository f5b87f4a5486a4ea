"""The tables that a decision is taken from: gains, weak slices and the worst rows."""

from os.path import commonprefix

from fastcm.formulas.disparities import EQUALIZED_ODDS, KINDS
from fastcm.render import formats
from fastcm.render.tables.cells import Cell, Layout, Summary, Table, count_cell, without_empty_columns, written
from fastcm.render.tables.changes import MODELS
from fastcm.render.tables.whole import asked_of
from fastcm.render.text import name_of, printable, shortened, slice_name

_SHARES = ("rate", "share", "recall", "lift")
_OF_GROUPS = ("selection_rate", "recall", "fpr", "precision", EQUALIZED_ODDS)
_TITLES = {
    "false_positive": "Worst false positives",
    "false_negative": "Worst false negatives",
    "misclassified": "Worst rows, by the score of their true class",
}
_LONGEST_VALUE = 200


def gains_table(result: Summary, of: str = "") -> Table:
    rows = [
        [
            count_cell(number),
            Cell(formats.in_full(band["threshold"]), band["threshold"]),
            *(count_cell(band[name]) for name in ("rows", "positives")),
            *(Cell(formats.number(band[name]), band[name]) for name in _SHARES),
        ]
        for number, band in enumerate(result.get("gains", ()), 1)
    ]
    note = "Rows, positives and rate are the band's own. Share, recall and lift count every row down to it."
    return Table(f"Gains{of}", ["band", "threshold", "rows", "positives", *_SHARES], rows, [note], named=())


def weak_slice_table(result: Summary, of: str = "") -> Table | None:
    if not (weak := result.get("weak_slices")):
        return None
    name = weak[0]["metric"]
    rows = [
        [
            Cell(printable(slice_name(part["by"]))),
            count_cell(part["rows"]),
            Cell(written(name, part["value"]), part["value"], tone="bad"),
            Cell(written(name, part["whole"]), part["whole"]),
        ]
        for part in weak
    ]
    note = "Worse than the whole by more than chance explains, the surest first."
    return Table(f"Weak slices{of}", ["slice", "rows", name, "of the whole"], rows, [note])


def disparity_table(summary: Summary, keys: tuple[str, ...]) -> Table:
    """Of the rates that groups are compared by, or of the metrics that were asked for. Each model has two rows."""
    asked, rows = asked_of(summary), []
    names = list(dict.fromkeys(name.rpartition(".")[2] for name in asked.metrics)) or _OF_GROUPS
    for model in MODELS if "candidate" in summary else ("",):
        entry = next(each for each in summary.get(model, summary)["disparities"] if tuple(each["by"]) == keys)
        for kind in KINDS if any(name in entry["gap"] for name in names) else ():
            cells = (
                Cell(formats.number(own[name]), own[name]) if name in (own := entry[kind]) else Cell("")
                for name in names
            )
            rows.append([Cell(f"{model} {kind}".strip()), *cells])
    notes = [f"Among the slices with at least {asked.min_rows:,} rows."] if asked.min_rows > 1 else []
    return Table(f"Across {printable(', '.join(keys))}", *without_empty_columns(["", *names], rows), notes)


def worst_row_tables(result: Summary, layout: Layout, of: str = "") -> list[Table]:
    worst, tables = result.get("worst_rows", ()), []
    files = dict.fromkeys(row["file"] for row in worst)
    folder = "/".join(commonprefix([file.split("/")[:-1] for file in files]))  # noqa: RUF071 (by parts, and URIs too)
    for kind, title in _TITLES.items():
        if not (own := [row for row in worst if row["kind"] == kind]):
            continue
        classes = ["label", "pred"] if "pred" in own[0] else []
        rows = [
            [
                *(Cell(shortened(name_of(value), _LONGEST_VALUE)) for value in row["keep"].values()),
                *(Cell(name_of(row[name])) for name in classes),
                Cell(formats.number(row["score"]), row["score"]),
                count_cell(row["row"]),
                Cell(printable(row["file"].removeprefix(f"{folder}/" if folder else "")) if len(files) > 1 else ""),
            ]
            for row in own[: layout.rows]
        ]
        header = [*map(printable, own[0]["keep"]), *classes, "score", "row", "file"]
        named = (*range(len(header) - 3), len(header) - 1)
        notes = [f"The first {len(rows):,} of {len(own):,}; --json has them all."] if len(rows) < len(own) else []
        tables.append(Table(title + of, *without_empty_columns(header, rows), notes, "listing", named))
    return tables
