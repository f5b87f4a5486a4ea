"""Tables, their cells, and how much of a result fits in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fastcm import figures
from fastcm.estimates.selection import Selection
from fastcm.formulas.estimate import Block, Estimate
from fastcm.outputs.explanations import known
from fastcm.text import name_of, printable, slice_name

Tone = Literal["", "good", "bad", "unsure", "faint"]
TableKind = Literal["metrics", "matrix", "listing", "plain"]


class Cell(NamedTuple):
    text: str
    # The number, if the cell holds one.
    value: float | None = None
    margin: str = ""
    interval: str = ""
    tone: Tone = ""
    # In a confusion matrix, the cell's share of its row.
    share: float | None = None
    # Of a slice's name: the slice as findings and checks write it.
    key: str = ""


# A caption, and a cell for each row.
Column = tuple[str, Sequence[Cell]]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    # A "metrics" table has one metric a row. A "listing" can be sorted, and its last columns matter least.
    kind: TableKind = "plain"
    # The columns that hold names. The others hold numbers.
    named: tuple[int, ...] = (0,)
    # The columns whose highest values are the worst, besides those of such metrics.
    descending: tuple[str, ...] = ()


class Layout(NamedTuple):
    rows: int
    matrix_classes: int
    # Whether there is room for every metric, and for the lesser tables.
    detailed: bool


SCREEN, PAGE, EVERYTHING = Layout(10, 10, False), Layout(1000, 20, True), Layout(2**62, 20, True)


def table_of(
    title: str, columns: Iterable[Column], part: Selection, notes: Iterable[str] = (), kind: TableKind = "listing"
) -> Table:
    """Empty columns are left out. A column of no numbers holds names, unless its cells are faint."""
    kept = [(caption, cells) for caption, cells in columns if any(cell.text for cell in cells)]
    named = tuple(
        at for at, (_, cells) in enumerate(kept) if all(cell.value is None and not cell.tone for cell in cells)
    )
    rows = list(map(list, zip(*(cells for _, cells in kept), strict=True)))
    return Table(title, [caption for caption, _ in kept], rows, [*notes, *legend(part, rows)], kind, named)


def written(name: str, value: float) -> str:
    if name == "threshold" and value == value:
        return figures.in_full(value)
    metric = known(name)
    return figures.count(value) if name == "positives" or (metric and metric.is_total) else figures.number(value)


def names(texts: Iterable[str]) -> list[Cell]:
    return list(map(Cell, texts))


def counts(values: np.ndarray | Sequence[float]) -> list[Cell]:
    return [Cell(figures.count(value), value) for value in np.asarray(values).tolist()]


def cells_of(
    name: str, own: Estimate | None, items: np.ndarray, with_ci: bool = True, signed: bool = False
) -> list[Cell]:
    if own is None:
        return [Cell("")] * len(items)
    own, cells = own.cut(items), []
    for value, ends, ci in zip(own.values.tolist(), own.ends().T.tolist(), own.interval().T.tolist(), strict=True):
        text = figures.signed(written(name, value)) if signed else written(name, value)
        if value != value:
            cells.append(Cell(text, tone="faint"))
        elif with_ci and ci[0] == ci[0]:
            # An interval takes in the bounds, so it stands for both.
            cells.append(Cell(text, value, interval=figures.span(ci)))
        else:
            cells.append(Cell(text, value, figures.margin(value, ends) if ends[0] < ends[1] else ""))
    return cells


def apart(caption: str, cells: Sequence[Cell], part: Selection) -> list[Column]:
    """The intervals in a column of their own, so that a row takes one line."""
    spans = [Cell(cell.interval, tone="faint") for cell in cells]
    return [(caption, [cell._replace(interval="") for cell in cells]), (interval_title(part), spans)]


def p_values(own: Estimate | None, items: np.ndarray) -> Column:
    tests = None if own is None else own.p_value if own.p_holm is None else own.p_holm
    values = [np.nan] * len(items) if tests is None else tests[items].tolist()
    caption = "p-value" if own is None or own.p_holm is None else "Holm's p"
    return caption, [Cell(figures.p_value(value), value) if value == value else Cell("") for value in values]


def part_names(part: Selection) -> list[Cell]:
    """Name each class or slice."""
    if part.of_classes:
        return names(map(name_of, part.class_names()))
    return [Cell(", ".join(map(name_of, by.values())), key=printable(slice_name(by))) for by in part.by()]


def interval_title(part: Selection) -> str:
    options = part.model.options
    kind = "simultaneous interval" if options.simultaneous and part.subsets.all() else "interval"
    return f"{options.confidence * 100:.10g}% {kind}"


def legend(part: Selection, rows: Iterable[Sequence[Cell]]) -> list[str]:
    cells = [cell for row in rows for cell in row]
    marks = ["± proven bounds"] if any(cell.margin for cell in cells) else []
    marks += [f"[ ] {interval_title(part)}"] if any(cell.interval for cell in cells) else []
    return ["; ".join(marks) + "."] if marks else []


def reason_notes(block: Block, shown: Iterable[str], item: int, of_intervals: bool = False) -> list[str]:
    """Give each reason once, with the metrics that share it."""
    sharing: dict[tuple[str, str], list[str]] = {}
    for name in shown:
        if np.isnan((own := block[name]).values[item]):
            sharing.setdefault(("Undefined", own.reason(item)), []).append(name)
        elif of_intervals and own.no_ci and np.isnan(own.interval()[0, item]):
            sharing.setdefault(("No interval for", own.no_ci), []).append(name)
    return [printable(f"{opening} {', '.join(group)}: {reason}.") for (opening, reason), group in sharing.items()]
