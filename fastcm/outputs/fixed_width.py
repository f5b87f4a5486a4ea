"""Tables as lines of fixed-width text."""

import textwrap
from itertools import zip_longest
from typing import NamedTuple

from fastcm.outputs.tables.cell_table import Cell, Table
from fastcm.text import shortened, told_apart, width

_GAP = 2
_GUTTER = 4
_STYLES = {"title": "1", "good": "32", "bad": "31", "unsure": "33", "faint": "2"}


class Line(NamedTuple):
    text: str
    # In terminal cells, without the escape sequences.
    width: int


class _Fit(NamedTuple):
    columns: int
    longest_name: int
    margins_below: bool
    gap: int = _GAP


def styled(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour and style and text else text


def wrapped(text: str, room: int, indent: str = "") -> list[str]:
    return textwrap.wrap(text, room, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def lay_out(tables: list[Table], room: int, colour: bool, in_full: bool) -> list[str]:
    """Lay out tables, side by side where they fit. Each band of tables ends with a blank line.

    The columns that find no room are left out or, `in_full`, continued below.
    """
    bands: list[tuple[list[Line], list[str]]] = []
    for lines, notes in (block for table in tables for block in _blocks(table, room, colour, in_full)):
        if bands and _breadth(bands[-1][0]) + _GUTTER + _breadth(lines) <= room:
            earlier, earlier_notes = bands.pop()
            lines, notes = _beside([earlier, lines]), list(dict.fromkeys(earlier_notes + notes))
        bands.append((lines, notes))
    text = []
    for lines, notes in bands:
        text += [line.text.rstrip() for line in lines]
        text += [styled(line, "faint", colour) for note in notes for line in wrapped(note, room, "  ")]
        text.append("")
    return text


def _blocks(table: Table, room: int, colour: bool, in_full: bool) -> list[tuple[list[Line], list[str]]]:
    """Return the lines and the notes of a table, or of its pieces."""
    title = Line(styled(table.title, "title", colour), width(table.title))
    if table.kind == "metrics":
        return [([_metrics_title(table, title, colour), *_folded(table, room, colour)], table.notes)]

    # Laying out a long table is slow, so the forms that its numbers alone would overflow are not tried.
    least, fits = [_numbers_width(table, at) for at in range(len(table.header))], _fits(table)
    possible = [fit for fit in fits[:-1] if sum(least[: fit.columns]) + fit.gap * (fit.columns - 1) <= room]
    for fit in (*possible, fits[-1]):
        lines = _aligned(_grid(table, fit), table.named, colour, fit.gap)
        if _breadth(lines) <= room:
            break
    if table.kind == "matrix" and _breadth(lines) > room:
        return [([title], [f"It is wider than {room} columns; --report or --json has it."])]
    left_out = table.header[fit.columns :]
    if left_out and in_full:
        names = max(_leading_names(table), 1)
        rows = [row[:names] + row[fit.columns :] for row in table.rows]
        continued, header = f"{table.title.removesuffix(', continued')}, continued", table.header[:names] + left_out
        rest = table._replace(title=continued, header=header, rows=rows, named=tuple(range(names)))
        return [([title, *lines], []), *_blocks(rest, room, colour, in_full)]
    return [([title, *lines], [" ".join(table.notes)])]


def _numbers_width(table: Table, at: int) -> int:
    return 0 if at in table.named else max(max(width(row[at].text), len(row[at].interval)) for row in table.rows)


def _leading_names(table: Table) -> int:
    return sum(at == column for at, column in enumerate(table.named))


def _fits(table: Table) -> list[_Fit]:
    """List ever narrower forms. Long names give way first, then margins, and then the last columns of a listing."""
    columns = len(table.header)
    fits = [_Fit(columns, 40, False), _Fit(columns, 24, False), _Fit(columns, 24, True), _Fit(columns, 16, True)]
    if table.kind == "listing":
        return fits + [_Fit(fewer, 16, True) for fewer in range(columns - 1, _leading_names(table) + 1, -1)]
    return [*fits, _Fit(columns, 16, True, 1), _Fit(columns, 9, True, 1)]


def _metrics_title(table: Table, title: Line, colour: bool) -> Line:
    """Name the ranges in the title, since these tables have no header."""
    ranges = "".join(f" [{caption}]" for caption in table.header[2:])
    return Line(title.text + styled(ranges, "faint", colour), title.width + len(ranges))


def _folded(table: Table, room: int, colour: bool) -> list[Line]:
    """Continue a long list of metrics in further columns."""
    rows = table.rows
    for folds in range(min(3, -(-len(rows) // 5)), 0, -1):
        height = -(-len(rows) // folds)
        lines = _beside([_aligned(rows[at : at + height], (0, 2, 3), colour) for at in range(0, len(rows), height)])
        if _breadth(lines) <= room:
            break
    return lines


def _grid(table: Table, fit: _Fit) -> list[list[Cell]]:
    """Shorten the names, and give the header's first words and the intervals lines of their own."""
    columns, longest, margins_below, _ = fit
    if table.kind == "matrix":
        # Leave room for "predicted ".
        longest += 10 * (columns == 3)
        captions = [("", table.header[0]), *(("", text) for text in told_apart(table.header[1:], longest))]
    else:
        captions = [_two_lines(text, longest) for text in told_apart(table.header[:columns], 36)]
    grid = [[Cell(text, tone="faint") for text in line] for line in zip(*captions, strict=True) if any(line)]
    short = {
        at: told_apart([row[at].text for row in table.rows], longest)
        for at in range(columns)
        if _holds_names(table, at)
    }
    for number, row in enumerate(table.rows):
        cells = row[:columns]
        below = [cell.interval or cell.margin * margins_below for cell in cells]
        for at, cell in enumerate(cells):
            text = short[at][number] if at in short else cell.text
            cells[at] = cell._replace(text=text, margin="" if margins_below else cell.margin)
        grid += [cells, [Cell(text, tone="faint") for text in below]] if any(below) else [cells]
    return grid


def _holds_names(table: Table, column: int) -> bool:
    return column in table.named and table.header[column] not in ("metric", "rule")


def _two_lines(caption: str, longest: int) -> tuple[str, str]:
    if longest > 24 or width(caption) <= 10 or caption.endswith("interval"):
        return "", shortened(caption, 40)
    head, joint, tail = caption.rpartition(" " if " " in caption else "_")
    return shortened(head + joint.strip(), 18), shortened(tail, 18)


def _aligned(grid: list[list[Cell]], named: tuple[int, ...], colour: bool, gap: int = _GAP) -> list[Line]:
    columns = []
    for at, cells in enumerate(zip(*grid, strict=True)):
        # Values line up whether or not they have a margin. Wider text may reach over the margins.
        margins = max(len(cell.margin) for cell in cells)
        figures = max((len(cell.text) for cell in cells if cell.margin), default=-1)
        column = []
        for cell in cells:
            lines_up = margins and (cell.value is not None or len(cell.text) <= figures + 2)
            margin = f" {cell.margin:<{margins}}" if lines_up else ""
            text = styled(cell.text, cell.tone, colour) + styled(margin, "faint", colour)
            column.append(Line(text, width(cell.text) + len(margin)))
        breadth = _breadth(column)
        pads = [" " * (breadth - line.width) for line in column]
        padded = [line.text + pad if at in named else pad + line.text for line, pad in zip(column, pads, strict=True)]
        columns.append([Line(text, breadth) for text in padded])
    return _beside(columns, gap)


def _breadth(lines: list[Line]) -> int:
    return max(line.width for line in lines)


def _beside(blocks: list[list[Line]], gap: int = _GUTTER) -> list[Line]:
    breadths = [_breadth(block) for block in blocks]
    total = sum(breadths) + gap * (len(blocks) - 1)
    joined = []
    for lines in zip_longest(*blocks, fillvalue=Line("", 0)):
        padded = (line.text + " " * (breadth - line.width) for line, breadth in zip(lines, breadths, strict=True))
        joined.append(Line((" " * gap).join(padded), total))
    return joined
