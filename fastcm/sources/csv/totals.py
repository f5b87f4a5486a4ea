"""A spreadsheet's row of totals under the data.

A word such as Total is not enough, since a class may be called that. The cells in use must be unlike the rows above.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from math import isclose, nan
from typing import NamedTuple

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Column, ColumnRequest, Request, shown
from fastcm.sources.columns.text_values import as_number

_WORDS = (
    r"(?:sub)?totals?|sum|overall|accuracy|count|average|avg|mean|gesamt\w*|summe|ergebnis|mittelwert|totaal|totale"
    r"|totalt|somme|moyenne|suma|summa|soma|razem|итого|всего|合計|合计|总计|総計|합계"
)
_WORD = re.compile(rf"\W*(?:grand )?(?:{_WORDS})(?!\w)", re.IGNORECASE)
# Averages and counts may follow the totals.
_LAST_ROWS = 4
# The rows that are looked at first, and the fewest whose sum is no chance.
_WINDOW, _FEWEST = 20, 5
# No sheet is longer, so a longer file is spared the sums.
_SHEET_ROWS = 2**20
Cell = float | str | None


class _Verdict(NamedTuple):
    """How a cell stands to those above it."""

    # It is far beyond them all, or a number under text.
    is_large: bool = False
    # It is their sum or their count.
    is_sum: bool = False
    # It could count some of the rows.
    may_be_count: bool = False
    # It is a word for totals, under numbers.
    is_stray_word: bool = False
    # It could be any of them, and is not their mean.
    is_usual: bool = False


def with_totals_apart(
    batches: Iterator[Batch], request: Request, last_lines: Callable[[], list[str]]
) -> Iterator[Batch]:
    """Pass a file's batches on, with any rows of totals in one of their own that has a `fault`."""
    columns = [each for each in request.columns if each.role in ("value", "number") and each.name not in request.keys]
    sums = dict.fromkeys(columns, 0.0)
    # The last two wait, since the totals may start in either.
    held: list[Batch] = []
    try:
        for batch in batches:
            held.append(batch)
            if len(held) > 2:
                yield (passed := held.pop(0))
                for wanted in columns:
                    sums[wanted] += _sum(passed.columns[wanted]) if passed.offset < _SHEET_ROWS else nan
    except InputError:
        # An earlier row's fault is reported first.
        yield from held
        raise
    found = None
    if held and not request.flatten and not all(_ends_as_usual(held[-1].columns[wanted]) for wanted in columns):
        lines = last_lines()
        found = _first_total(held, sums, lines, _WINDOW) and _first_total(held, sums, lines, _SHEET_ROWS)
    for batch in held:
        above = batch.rows if found is None else max(found[0] - batch.offset, 0)
        if found is None or above >= batch.rows:
            yield batch
            continue
        message = (
            f"{batch.origin}, row {found[0] + 1:,} looks like a row of totals: {shown(found[1])}. "
            "It would count as data: remove it, or leave it out with --where."
        )
        yield from [_part(batch, 0, above)] if above else ()
        yield replace(_part(batch, above, batch.rows), fault=("totals_row", message))


def _ends_as_usual(column: Column) -> bool:
    """A quick look, which spares most files the rest."""
    if column.values.ndim > 1 or column.missing is not None or len(column.values) < _WINDOW:
        return False
    above, last = column.values[-_WINDOW:-_LAST_ROWS].tolist(), column.values[-_LAST_ROWS:].tolist()
    if column.levels is not None:
        return set(last) <= set(above)
    return bool(max(map(abs, last)) <= max(2 * max(map(abs, above)), 1))


def _first_total(
    held: list[Batch], sums: dict[ColumnRequest, float], lines: list[str], window: int
) -> tuple[int, str] | None:
    """Return the number of rows above the totals, and their line. The last `window` rows show what is usual."""
    rows = held[-1].offset + held[-1].rows
    single = [wanted for wanted in sums if all(batch.columns[wanted].values.ndim == 1 for batch in held)]

    @cache
    def tail(wanted: ColumnRequest) -> list[Cell]:
        return [cell for batch in held for cell in _last_cells(batch.columns[wanted], window)]

    @cache
    def total(wanted: ColumnRequest) -> float:
        return sums[wanted] + sum(_sum(batch.columns[wanted]) for batch in held)

    def has_word(back: int) -> bool:
        return any(map(_is_word, re.split(r"[\t;|,]", lines[max(-back, -len(lines))])))

    def is_no_data(back: int) -> bool:
        return has_word(back) or any(tail(wanted)[-back] is None for wanted in single)

    def verdict(wanted: ColumnRequest, back: int) -> _Verdict:
        cells = tail(wanted)
        below = sum(cell for cell in cells[-back:] if isinstance(cell, float) and cell == cell)
        return _judged(cells[-back], cells[:-back], rows - back, total(wanted) - below)

    for back in range(min(_LAST_ROWS, sum(batch.rows for batch in held) - 2), 0, -1):
        line = lines[max(-back, -len(lines))]
        labels = [verdict(wanted, back) for wanted in single if wanted.role == "value"]
        if any(each.is_usual for each in labels) or not all(map(is_no_data, range(1, back))):
            continue
        if has_word(back) and any(each.is_stray_word or (each.is_large and each.may_be_count) for each in labels):
            return rows - back, line
        # A class that both the label and the prediction name is one.
        names = [tail(wanted)[-back] for wanted in single if wanted.role == "value"]
        if any(isinstance(name, str) and names.count(name) > 1 for name in names):
            continue
        every = labels + [verdict(wanted, back) for wanted in single if wanted.role == "number"]
        adds_up = any(each.is_large and each.is_sum for each in every) and (has_word(back) or rows - back >= _FEWEST)
        if adds_up and not any(each.is_usual or (each.is_large and not each.is_sum) for each in every):
            return rows - back, line
    return None


def _judged(cell: Cell, above: list[Cell], rows: int, total: float) -> _Verdict:
    numbers = [abs(each) for each in above if isinstance(each, float)]
    if not isinstance(cell, float):
        is_stray = cell is not None and _is_word(cell) and not any(isinstance(each, str) for each in above)
        return _Verdict(is_stray_word=is_stray and bool(numbers), is_usual=cell is not None and cell in above)
    is_large = abs(cell) > max(2 * max(numbers), 1) if numbers else any(above)
    # A sheet saves its numbers as it shows them, rounded.
    is_sum = cell == rows or isclose(cell, total, rel_tol=0.002)
    is_mean = not (is_sum or (cell in above and cell % 1 == 0)) and isclose(cell, total / rows, rel_tol=0.02)
    may_be_count = _FEWEST <= cell <= rows or not numbers
    return _Verdict(is_large, is_sum, may_be_count, is_usual=not (is_large or is_sum or is_mean))


def _is_word(cell: str) -> bool:
    """As in Total, Total (80 rows) or Grand total, but not within a sentence."""
    return bool(_WORD.match(cell)) and len(re.findall(r"[^\W\d]+", cell)) <= 3


@lru_cache(maxsize=2**15)
def _cell(level: str) -> Cell:
    try:
        return as_number(level.removesuffix("%"))
    except ValueError:
        return level


def _last_cells(column: Column, rows: int) -> list[Cell]:
    values = column.values[-rows:].tolist()
    gaps = [False] * len(values) if column.missing is None else column.missing[-rows:].tolist()
    levels = column.levels
    return [
        None if gap else _cell(levels[each]) if levels else float(each) for each, gap in zip(values, gaps, strict=True)
    ]


def _sum(column: Column) -> float:
    values = column.values if column.missing is None else column.values[~column.missing]
    if column.levels is not None:
        numbers = np.array([cell if isinstance(cell := _cell(level), float) else 0 for level in column.levels])
        values = numbers.take(values) if numbers.any() else numbers
    with np.errstate(all="ignore"):
        return float(total if (total := values.sum()) == total else np.nansum(values))


def _part(batch: Batch, start: int, stop: int) -> Batch:
    rows = np.arange(start, stop)
    columns = {wanted: column.taken(rows) for wanted, column in batch.columns.items()}
    return Batch(
        columns, len(rows), batch.origin, batch.offset + start, None if batch.keep is None else batch.keep[rows]
    )
