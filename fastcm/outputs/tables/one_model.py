"""The tables of one result: its metrics, its confusion matrix, its listings and its worst rows."""

from collections.abc import Iterator, Sequence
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
from fastcm.outputs.tables import cell_table as cells
from fastcm.outputs.tables.cell_table import Cell, Columns, Layout, Table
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
    stems, columns = dict.fromkeys(name.rpartition("_")[0] for name in averaged), Columns(part)
    columns.add_names("metric", stems)
    for kind in AVERAGES:
        columns.add(kind, [cells.values(part, f"{stem}_{kind}")[0] for stem in stems])
    yield columns.table("Averages", cells.reason_notes(block, averaged, part.items[0], part.model.options.ci), "plain")


def _metrics(title: str, part: Selection, block: Block, shown: Sequence[str], layout: Layout) -> Table:
    item, columns = part.items[0], Columns(part)
    values, bounds = [cells.values(part, name)[0]._replace(margin="") for name in shown], []
    for name, cell in zip(shown, values, strict=True):
        low, high = ends = block[name].ends()[:, item].tolist()
        is_shown = low < high and (layout.detailed or not cell.interval)
        bounds.append(Cell(figures.span(ends) if is_shown else "", tone="faint"))
    columns.add_names("metric", shown)
    columns.add("value", values, apart=True)
    columns.add("proven bounds", bounds)
    notes = cells.reason_notes(block, shown, item, part.model.options.ci and layout.detailed)
    if background := part.model.options.background:
        notes.append(f"Averages leave out {', '.join(name_of(part.model.shown(label)) for label in background)}.")
    return columns.table(title, notes, "metrics")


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
            confused = np.column_stack([truth, pred])[heaviest[: 2 * most]].ravel().tolist()
            shown = list(dict.fromkeys(confused))[: most * or_a_part]
        of_pair = dict(zip(zip(truth.tolist(), pred.tolist(), strict=True), mass.tolist(), strict=True))
        grid = [[of_pair.get((row, column), 0) for column in shown] for row in shown]
        labels = list(map(model.class_of, shown))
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
        [Cell(was + caption), *(cell._replace(share=(cell.value or 0) / (total or 1)) for cell in cells.counts(row))]
        for caption, row, total in zip(captions, grid, totals, strict=True)
    ]
    notes += [note] if part.is_whole and (note := threshold_note(model)) else []
    header = ["" if was else "actual \\ predicted", *(said + each for each in captions)]
    return Table(title, header, rows, notes, "matrix")


def confused_table(part: Selection, most: int) -> Table | None:
    if not (part.has_classes and part.task.exclusive_classes):
        return None
    (keys, mass), classes = part.errors(), part.model.classes
    heaviest, of_key = np.argsort(-mass, kind="stable")[:most], dict(zip(keys.tolist(), mass.tolist(), strict=True))
    truth, pred = np.divmod(keys[heaviest], len(classes))
    own, columns = part.classes()[0], Columns(part)
    shares = mass[heaviest] / own.sizes()[part.model.reading.cells.classes[own.items].searchsorted(truth)]
    columns.add_names("actual", (name_of(classes[at]) for at in truth))
    columns.add_names("predicted", (name_of(classes[at]) for at in pred))
    columns.add("count", cells.counts(mass[heaviest]))
    columns.add("share of actual", [Cell(figures.number(share), share) for share in shares])
    columns.add("other way", cells.counts([of_key.get(key, 0) for key in (pred * len(classes) + truth).tolist()]))
    return columns.table("Most confused pairs")._replace(descending=("count", "share of actual", "other way"))


def listing_tables(part: Selection, of: str) -> Iterator[Table]:
    for listing in part.listings():
        bands, columns = np.arange(listing.offsets[-1]), Columns(part)
        columns.add("band", cells.counts(bands + 1))
        for name, own in listing.block.items():
            columns.add(name, cells.of_estimate(name, own, bands), apart=True)
        yield columns.table(listing.title + of, [listing.note], "plain")


def gap_table(part: Selection, layout: Layout, of: str) -> Table | None:
    """Of the metrics that were asked for or, where there is room, of the rates that groups are compared by."""
    chosen, least = part.model.options.metrics, part.model.options.min_rows
    asked = [name.rpartition(".")[2] for name in chosen or () if layout.detailed or name.startswith(KINDS)]
    shown = dict.fromkeys(asked if chosen or not layout.detailed else _OF_GROUPS)
    if not shown or not (gaps := part.gaps):
        return None
    groupings, columns = np.arange(len(part.model.settings.by)), Columns(part)
    columns.add_names("across", (printable(", ".join(keys)) for _ in KINDS for keys in part.model.slices.keys))
    columns.add_names("", (kind for kind in KINDS for _ in groupings))
    for name in shown:
        gap, ratio = (cells.of_estimate("", gaps.get(f"{kind}.{name}"), groupings) for kind in KINDS)
        columns.add(name, gap + ratio)
    notes = [f"Among the slices with at least {least:,} rows."] * (least > 1)
    table = columns.table(f"Gaps between slices{of}", notes, "plain")
    return table if len(table.header) > 2 else None


def worst_row_tables(part: Selection, layout: Layout, of: str) -> Iterator[Table]:
    worst = part.worst_rows() or []
    files = dict.fromkeys(row["file"] for row in worst)
    folder = "/".join(commonprefix([file.split("/")[:-1] for file in files]))  # noqa: RUF071 (by parts, and URIs too)
    for kind, title in _WORST.items():
        if not (own := [row for row in worst if row["kind"] == kind]):
            continue
        rows, notes = own[: layout.rows], [f"The first {layout.rows:,} of {len(own):,}."] * (len(own) > layout.rows)
        columns = Columns(part)
        for key in own[0]["keep"]:
            columns.add(printable(key), [_kept(row["keep"][key]) for row in rows])
        for key in ("label", "pred") if "pred" in own[0] else ():
            columns.add_names(key, (name_of(row[key]) for row in rows))
        columns.add("score", [_kept(float(row["score"])) for row in rows])
        columns.add("row", cells.counts([row["row"] for row in rows]))
        if len(files) > 1:
            columns.add_names("file", (printable(row["file"].removeprefix(f"{folder}/")) for row in rows))
        # The surest error is the worst.
        is_high = (kind == "false_positive") != part.model.settings.negates
        yield columns.table(title + of, notes)._replace(descending=("score",) * is_high)


def _kept(value: object) -> Cell:
    """An integer is most likely an id, which is searched for as it is."""
    if isinstance(value, float):
        return Cell(figures.count(value) if value >= 1 else figures.number(value), value)
    return Cell(shortened(name_of(value), _LONGEST_VALUE))
