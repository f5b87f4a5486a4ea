"""The tables of one result: its metrics, its confusion matrix, its listings and its worst rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix

import numpy as np

from fastcm import figures
from fastcm.estimates.selection import Selection
from fastcm.findings.chance import threshold_note
from fastcm.formulas.catalog import AVERAGES, find
from fastcm.formulas.counts import CELLS
from fastcm.formulas.disparities import EQUALIZED_ODDS, KINDS
from fastcm.formulas.estimate import Block
from fastcm.formulas.probability import sigmoid
from fastcm.outputs.tables.cell_table import (
    Cell,
    Column,
    Layout,
    Table,
    apart,
    cells_of,
    counts,
    names,
    reason_notes,
    table_of,
)
from fastcm.text import name_of, printable, shortened

_OF_GROUPS = ("selection_rate", "recall", "fpr", "precision", EQUALIZED_ODDS)
_WORST = {
    "false_positive": "Worst false positives",
    "false_negative": "Worst false negatives",
    "misclassified": "Worst rows, by the score of their true class",
}
_LONGEST_VALUE = 200


def shown_metrics(part: Selection, layout: Layout) -> list[str]:
    """The main ones first. A metric that takes an option was asked for by it."""
    block, options, task = part.block, part.model.options, part.task
    asked = [name for name in block if find(name).needs or name in (options.sort, part.model.headline)]
    usual = [*task.main_metrics, *part.model.main_metrics, *task.lesser_metrics, *asked]
    rest = [name for name in block if name not in CELLS] if layout.detailed else []
    return [name for name in dict.fromkeys(options.metrics or [*usual, *rest]) if name in block]


def metric_tables(part: Selection, layout: Layout) -> Iterator[Table]:
    block, shown = {**part.block, **part.distances}, [*shown_metrics(part, layout), *part.distances]
    if not layout.detailed or part.model.options.metrics:
        yield _metrics("Metrics", part, block, shown, layout)
        return
    averaged = [name for name in block if name.rpartition("_")[2] in AVERAGES and part.has_classes]
    families: dict[str, list[str]] = {}
    for name in (name for name in block if name in shown and name not in averaged):
        families.setdefault("overall" if part.has_classes else find(name).family, []).append(name)
    yield from (_metrics(family.capitalize(), part, block, own, layout) for family, own in families.items())
    stems = dict.fromkeys(name.rpartition("_")[0] for name in averaged)
    columns = [
        (kind, [cells_of(stem, block.get(f"{stem}_{kind}"), part.items)[0] for stem in stems]) for kind in AVERAGES
    ]
    notes = reason_notes(block, averaged, part.items[0], part.model.options.ci)
    yield table_of("Averages", [("metric", names(stems)), *columns], part, notes, "plain")


def _metrics(title: str, part: Selection, block: Block, shown: Sequence[str], layout: Layout) -> Table:
    item, cells = part.items[0], [cells_of(name, block[name], part.items)[0]._replace(margin="") for name in shown]
    ends = [block[name].ends()[:, item].tolist() for name in shown]
    bounds = [
        Cell(figures.span(own) if own[0] < own[1] and (layout.detailed or not cell.interval) else "", tone="faint")
        for own, cell in zip(ends, cells, strict=True)
    ]
    notes = reason_notes(block, shown, item, part.model.options.ci and layout.detailed)
    if background := part.model.options.background:
        notes = [*notes, f"Averages leave out {', '.join(name_of(part.model.shown(label)) for label in background)}."]
    columns = [("metric", names(shown)), *apart("value", cells, part), ("proven bounds", bounds)]
    return table_of(title, columns, part, notes, "metrics")


def matrix_table(part: Selection, most: int, title: str = "Confusion matrix", or_a_part: bool = False) -> Table | None:
    """Of more than `most` classes, at best the part with the most confused pairs."""
    if not part.has_matrix or not (part.has_classes or np.isfinite(part.block["tp"].values[part.items[0]])):
        return None
    model, notes, [item] = part.model, [], part.items.tolist()
    if part.has_classes:
        (truth, pred, mass), shown = model.pairs_of(item), list(model.items_of(item))
        if len(shown) > most:
            heaviest = np.argsort(-mass * (truth != pred), kind="stable")[: int(np.count_nonzero(truth != pred))]
            notes = [f"The classes of the most confused pairs, of {len(shown):,}."]
            shown = list(dict.fromkeys(np.column_stack([truth, pred])[heaviest[: 2 * most]].ravel().tolist()))[
                : most * or_a_part
            ]
        cells = dict(zip(zip(truth.tolist(), pred.tolist(), strict=True), mass.tolist(), strict=True))
        grid, labels = (
            [[cells.get((row, column), 0) for column in shown] for row in shown],
            list(map(model.class_of, shown)),
        )
        totals, said, was = np.bincount(truth, mass, max(shown, default=0) + 1)[shown].tolist(), "", ""
    else:
        grid = [[part.block[cell].value(item) for cell in row] for row in (("tp", "fn"), ("fp", "tn"))]
        labels, totals, said, was = model.sides(item), list(map(sum, grid)), "predicted ", "actual "
        if (thresholds := part.thresholds()) is not None:
            title += f" at threshold {figures.in_full(thresholds.item())}"
            if model.settings.logits:
                title += f" (probability {figures.number(sigmoid(thresholds).item())})"
            title += f", picked by {printable(model.threshold_rule)}" if model.threshold_rule and not part.point else ""
    captions = list(map(name_of, labels))
    rows = [
        [Cell(was + caption), *(cell._replace(share=(cell.value or 0) / (total or 1)) for cell in counts(row))]
        for caption, row, total in zip(captions, grid, totals, strict=True)
    ]
    notes += [note] if part.is_whole and (note := threshold_note(model)) else []
    return Table(
        title, ["" if was else "actual \\ predicted", *(said + each for each in captions)], rows, notes, "matrix"
    )


def confused_table(part: Selection, most: int) -> Table | None:
    if not (part.has_classes and part.task.exclusive_classes):
        return None
    (keys, mass), classes = part.errors(), part.model.classes
    heaviest, of_key = np.argsort(-mass, kind="stable")[:most], dict(zip(keys.tolist(), mass.tolist(), strict=True))
    truth, pred = np.divmod(keys[heaviest], len(classes))
    own = part.classes()[0]
    shares = mass[heaviest] / own.support()[part.model.reading.cells.classes[own.items].searchsorted(truth)]
    columns: list[Column] = [
        (caption, names(name_of(classes[at]) for at in side))
        for caption, side in (("actual", truth), ("predicted", pred))
    ]
    columns += [
        ("count", counts(mass[heaviest])),
        ("share of actual", [Cell(figures.number(share), share) for share in shares]),
    ]
    columns.append(("other way", counts([of_key.get(key, 0) for key in (pred * len(classes) + truth).tolist()])))
    return replace(table_of("Most confused pairs", columns, part), descending=("count", "share of actual", "other way"))


def listing_tables(part: Selection, of: str) -> Iterator[Table]:
    for listing in part.listings():
        bands = np.arange(listing.offsets[-1])
        columns = [
            column for name, own in listing.block.items() for column in apart(name, cells_of(name, own, bands), part)
        ]
        yield table_of(listing.title + of, [("band", counts(bands + 1)), *columns], part, [listing.note], "plain")


def gap_table(part: Selection, layout: Layout, of: str) -> Table | None:
    """Of the metrics that were asked for or, where there is room, of the rates that groups are compared by."""
    chosen, least = part.model.options.metrics, part.model.options.min_rows
    asked = [name.rpartition(".")[2] for name in chosen or () if layout.detailed or name.startswith(KINDS)]
    shown = dict.fromkeys(asked if chosen or not layout.detailed else _OF_GROUPS)
    if not shown or not (gaps := part.gaps):
        return None
    groupings = np.arange(len(part.model.settings.by))
    columns: list[Column] = [
        ("across", names(printable(", ".join(keys)) for _ in KINDS for keys in part.model.slices.keys))
    ]
    columns.append(("", names(kind for kind in KINDS for _ in groupings)))
    for name in shown:
        columns.append((name, [cell for kind in KINDS for cell in cells_of("", gaps.get(f"{kind}.{name}"), groupings)]))
    notes = [f"Among the slices with at least {least:,} rows."] * (least > 1)
    table = table_of(f"Gaps between slices{of}", columns, part, notes, "plain")
    return table if len(table.header) > 2 else None


def worst_row_tables(part: Selection, layout: Layout, of: str) -> Iterator[Table]:
    worst = part.worst_rows() or []
    files = dict.fromkeys(row["file"] for row in worst)
    folder = "/".join(commonprefix([file.split("/")[:-1] for file in files]))  # noqa: RUF071 (by parts, and URIs too)
    for kind, title in _WORST.items():
        own = [row for row in worst if row["kind"] == kind]
        rows, notes = own[: layout.rows], [f"The first {layout.rows:,} of {len(own):,}."] * (len(own) > layout.rows)
        columns: list[Column] = [
            (printable(key), [_kept(row["keep"][key]) for row in rows]) for key in (own[0]["keep"] if own else ())
        ]
        columns += [
            (key, names(name_of(row[key]) for row in rows)) for key in ("label", "pred") if own and "pred" in own[0]
        ]
        columns += [
            ("score", [_kept(float(row["score"])) for row in rows]),
            ("row", counts([row["row"] for row in rows])),
        ]
        columns.append(
            ("file", names(printable(row["file"].removeprefix(f"{folder}/")) * (len(files) > 1) for row in rows))
        )
        # The surest error is the worst.
        is_high = (kind == "false_positive") != part.model.settings.negates
        yield replace(table_of(title + of, columns, part, notes), descending=("score",) * is_high)


def _kept(value: object) -> Cell:
    """An integer is most likely an id, which is searched for as it is."""
    if isinstance(value, float):
        return Cell(figures.count(value) if value >= 1 else figures.number(value), value)
    return Cell(shortened(name_of(value), _LONGEST_VALUE))
