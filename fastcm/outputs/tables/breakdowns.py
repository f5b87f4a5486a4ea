"""Tables with one row for each class, slice or operating point."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastcm import figures
from fastcm.estimates.selection import Selection
from fastcm.findings.summary import ranked
from fastcm.formulas.catalog import find
from fastcm.formulas.estimate import Estimate
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables import cell_table as cells
from fastcm.outputs.tables.cell_table import Cell, Columns, Layout, Table
from fastcm.outputs.tables.lead import severity
from fastcm.text import name_of, printable

# The main metrics, and then the lesser ones.
_OF_CLASSES = ("f1", "precision", "recall", "roc_auc", "average_precision"), ("tp", "fp", "fn")
_OF_POINTS = ("precision", "recall", "fpr", "lift", "cost", "f1"), ("mcc", "tp", "fp", "fn", "tn")
# The lines that a screen has for all tables of slices, and those that each takes besides its rows.
_SLICE_LINES, _FRAME = 24, 4


def class_table(outcome: Outcome, layout: Layout) -> Table | None:
    parts = [part.classes()[0] for part in ranked(outcome.parts)]
    # Every model has the classes that have true rows.
    parts = [part.cut(part.sizes() > 0) for part in parts] if len(parts) > 1 else parts
    shown = _metrics(parts[0], layout, *_OF_CLASSES)
    return _breakdown(outcome, parts, layout, shown, outcome.main.task.nouns, []) if shown else None


def slice_tables(outcome: Outcome, layout: Layout) -> Iterator[Table]:
    model, task = outcome.main.model, outcome.main.task
    room = max(_SLICE_LINES // len(model.settings.by) - _FRAME, 3)
    usual = (model.headline or "", *model.main_metrics)
    shown = _metrics(outcome.main, layout, usual, tuple(model.overall) if layout.rows > 10**6 else task.lesser_metrics)
    failed = sorted((check for check in outcome.checks if check["verdict"] == "fail"), key=severity)
    named = [each.get("by") for each in (*outcome.findings.listed, *failed)]
    for keys, subsets in zip(model.settings.by, model.slices.groupings, strict=True):
        parts = [part.of_subsets(subsets) for part in ranked(outcome.parts)]
        places = {subset: at for at, subset in enumerate(subsets.tolist())}
        flagged = [places[at] for by in named if isinstance(by, dict) and (at := model.slices.subset_of(by)) in places]
        is_ordered = all(key.cuts or key.name in model.slices.time_keys for key in keys)
        own = layout if layout.detailed else layout._replace(rows=room if is_ordered else min(room, layout.rows))
        nouns = printable(", ".join(key.name for key in keys)), "slices"
        yield _breakdown(outcome, parts, own, shown, nouns, flagged, is_ordered)


def _metrics(part: Selection, layout: Layout, main: Sequence[str], lesser: Sequence[str]) -> list[str]:
    options, sort = part.model.options, _sorted_by(part)
    usual = [*filter(None, [sort]), *main, *(lesser if layout.detailed else ())]
    return [name for name in dict.fromkeys(options.metrics or usual) if name in part.block]


def _sorted_by(part: Selection) -> str | None:
    """A class has no averages, so it goes by the metric that `--sort` averages. A slice may have only the average."""
    sort = part.model.options.sort or ""
    return next((name for name in (sort, sort.rpartition("_")[0], f"{sort}_macro") if name in part.block), None)


def _breakdown(
    outcome: Outcome,
    parts: Sequence[Selection],
    layout: Layout,
    shown: Sequence[str],
    nouns: tuple[str, str],
    flagged: Sequence[int],
    is_ordered: bool = False,
) -> Table:
    """`parts` has the same classes or slices of each candidate. `flagged` are the places that must be shown."""
    every, first = parts[0], next(iter(shown), "")
    sizes = every.sizes()
    watched = [
        (own, part.items)
        for part in parts
        for name in shown
        for own in (part.deltas.get(name), part.block[name])
        if own
    ]
    # A reader who sorts the page must find the ends of each column. The classes that matter are at the ends too.
    ends = _ends(watched if layout.detailed else watched[: every.of_classes], sizes, every, layout.rows)
    places, which = _places(every, sizes, layout.rows, [*flagged, *ends], is_ordered)
    part, detailed = every.cut(places), layout.detailed
    columns, title = Columns(part), f"By {nouns[0]}{_basis(outcome.main)}"
    columns.add(nouns[0], cells.part_names(part))
    columns.add("support" if part.of_classes else "rows", cells.counts(sizes[places]))
    if outcome.is_paired:
        columns.add(f"baseline {first}", cells.values(part.sides()["baseline"], first, with_ci=False))
    if outcome.kind == "leaderboard":
        title = f"Change in {first} by {nouns[0]}"
        for each in parts:
            columns.add(name_of(each.name), cells.deltas(each.cut(places), first, with_ci=detailed))
    elif outcome.is_paired:
        columns.add(f"candidate {first}", cells.values(part, first, with_ci=False))
        columns.add("change", cells.deltas(part, first), apart=not detailed)
        columns.add(cells.p_title(part), cells.p_values(part, first))
        for name in shown[1:]:
            columns.add(f"{name} change", cells.deltas(part, name, with_ci=detailed))
    elif shown:
        columns.add(first, cells.values(part, first), apart=not detailed)
        columns.add(f"{first} change", cells.deltas(part, first, with_ci=detailed))
        distances = [name for name in part.distances if detailed or find(name).is_main]
        for name in (*distances, *shown[1:]):
            columns.add(name, cells.values(part, name, with_ci=detailed))
    notes = [f"{len(places):,} of {len(sizes):,} {nouns[1]}: {which}."] * (len(places) < len(sizes))
    return columns.table(title, notes)


def _ends(columns: Sequence[tuple[Estimate, np.ndarray]], sizes: np.ndarray, part: Selection, room: int) -> list[int]:
    """The places at both ends of each column. They take at most half of the room."""
    found: list[int] = []
    for own, items in columns if len(sizes) > room else ():
        values = own.values[items]
        judged = np.flatnonzero(~np.isnan(values) & (part.of_classes | (sizes >= part.model.options.min_rows)))
        for sign in (1, -1):
            ordered = judged[np.lexsort((-sizes[judged], sign * values[judged]))]
            found += ordered[: max(1, room // (4 * len(columns)))].tolist()
    return found


def _places(
    part: Selection, sizes: np.ndarray, most: int, wanted: Sequence[int], is_ordered: bool
) -> tuple[list[int], str]:
    """Those to show, in order, and which they are."""
    if sort := _sorted_by(part):
        merits = part.block[sort].values[part.items] * (-1 if find(sort).better == "lower" else 1)
        too_small = (sizes < part.model.options.min_rows) & (not part.of_classes)
        return np.lexsort((-sizes, merits, too_small))[:most].tolist(), f"the worst by {sort}"
    usual = np.arange(len(sizes))[::-1] if is_ordered else np.argsort(-sizes, kind="stable")
    places = list(dict.fromkeys([*wanted, *usual[:most].tolist()]))[:most]
    which = ("those that stand out, and " if wanted else "") + ("the last" if is_ordered else "the largest")
    return sorted(places) if is_ordered or len(sizes) <= most else places, which


def _basis(part: Selection) -> str:
    """Say what decides the counts of a table, where operating points could be taken to."""
    if not part.model.options.at:
        return ""
    thresholds = part.thresholds()
    return ", as predicted" if thresholds is None else f", at threshold {figures.in_full(thresholds.item())}"


def point_table(models: dict[str, Selection], layout: Layout, key: str = "") -> Table:
    """The operating points of each model. `key` says what its results are, if they are classes or slices."""
    first = next(iter(models.values()))
    options, total = first.model.options, len(first.items)
    room = max(1, layout.rows // (len(options.at) * len(models) or 1))
    shown = options.metrics or (*_OF_POINTS[0], *_OF_POINTS[1] * layout.detailed)
    out_of_reach, rows = [Cell("out of reach", tone="faint"), *[Cell("")] * len(shown)], []
    for model, part in models.items():
        for point in part.largest(room).operating_points():
            assert point.point is not None
            whose = Cell(name_of(model) if model else ""), Cell(printable(point.point.name))
            numbers = [cells.of_estimate("threshold", Estimate(part.model.thresholds(point.point)), point.items)]
            numbers += [cells.values(point, name) for name in shown]
            for name, *own in zip(cells.part_names(point), *numbers, strict=True):
                rows.append([name, *whose, *(out_of_reach if own[0].value is None else own)])
    columns = Columns(first)
    for at, caption in enumerate([key, "model", "rule", "threshold", *shown]):
        columns.add(caption, [row[at] for row in rows])
    notes = [f"The {room:,} largest of {total:,}."] * (total > room)
    return columns.table(f"Operating points by {key}" if key else "Operating points", notes)
