"""Tables, their cells, and how much of a result fits in them."""

from collections.abc import Iterable, Sequence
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


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    # A "metrics" table has one metric a row. A "listing" can be sorted, and its last columns matter least.
    kind: TableKind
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


class Columns:
    """A table in the making, of the results of `part` or of others like them."""

    def __init__(self, part: Selection) -> None:
        self._part, self._kept = part, list[tuple[str, Sequence[Cell]]]()

    def add(self, caption: str, cells: Sequence[Cell], apart: bool = False) -> None:
        """An empty column is left out. `apart` gives the intervals their own, so that a row takes one line."""
        if apart:
            self.add(caption, [cell._replace(interval="") for cell in cells])
            self.add(interval_title(self._part), [Cell(cell.interval, tone="faint") for cell in cells])
        elif any(cell.text for cell in cells):
            self._kept.append((caption, cells))

    def add_names(self, caption: str, texts: Iterable[str]) -> None:
        self.add(caption, list(map(Cell, texts)))

    def table(self, title: str, notes: Iterable[str] = (), kind: TableKind = "listing") -> Table:
        """A column of no numbers holds names, unless its cells are faint."""
        header, columns = [caption for caption, _ in self._kept], [cells for _, cells in self._kept]
        named = [at for at, cells in enumerate(columns) if all(cell.value is None and not cell.tone for cell in cells)]
        rows = list(map(list, zip(*columns, strict=True)))
        return Table(title, header, rows, [*notes, *legend(self._part, rows)], kind, tuple(named))


def written(name: str, value: float) -> str:
    if name == "threshold" and value == value:
        return figures.in_full(value)
    metric = known(name)
    return figures.count(value) if name == "positives" or (metric and metric.is_total) else figures.number(value)


def counts(totals: np.ndarray | Sequence[float]) -> list[Cell]:
    return [Cell(figures.count(value), value) for value in np.asarray(totals).tolist()]


def of_estimate(name: str, own: Estimate | None, items: np.ndarray, with_ci: bool = True) -> list[Cell]:
    if own is None:
        return [Cell("")] * len(items)
    own, cells = own.cut(items), []
    for value, ends, ci in zip(own.values.tolist(), own.ends().T.tolist(), own.interval().T.tolist(), strict=True):
        text = written(name, value)
        if value != value:
            cells.append(Cell(text, tone="faint"))
        elif with_ci and ci[0] == ci[0]:
            # An interval takes in the bounds, so it stands for both.
            cells.append(Cell(text, value, interval=figures.span(ci)))
        else:
            cells.append(Cell(text, value, figures.margin(value, ends) if ends[0] < ends[1] else ""))
    return cells


def values(part: Selection, name: str, with_ci: bool = True) -> list[Cell]:
    """Of a metric, or of a distance from the baseline."""
    return of_estimate(name, part.block.get(name) or part.distances.get(name), part.items, with_ci)


def deltas(part: Selection, name: str, with_ci: bool = True) -> list[Cell]:
    return signed(of_estimate(name, part.deltas.get(name), part.items, with_ci))


def signed(cells: Iterable[Cell]) -> list[Cell]:
    return [cell._replace(text=figures.signed(cell.text)) if cell.text else cell for cell in cells]


def p_values(part: Selection, name: str) -> list[Cell]:
    own = part.deltas.get(name)
    tests = None if own is None else own.p_value if own.p_holm is None else own.p_holm
    found = [np.nan] * len(part.items) if tests is None else tests[part.items].tolist()
    return [Cell(figures.p_value(value), value) if value == value else Cell("") for value in found]


def p_title(part: Selection) -> str:
    return "Holm's p" if any(own.p_holm is not None for own in part.deltas.values()) else "p-value"


def part_names(part: Selection) -> list[Cell]:
    """Name each class or slice."""
    if part.of_classes:
        return [Cell(name_of(name)) for name in part.class_names()]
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
