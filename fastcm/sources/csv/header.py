"""Finding a CSV file's delimiter and its header, which may lie under a title."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from fastcm.errors import InputError
from fastcm.sources.batch import Partitions, Request
from fastcm.sources.columns.decoder import candidates, folded, requested_columns
from fastcm.sources.text import wrong_encoding

# The header lies within this many lines that are not empty.
HEADER_LINES = 100
# Of two that fit as well the earlier wins, since a comma may be a decimal mark.
_DELIMITERS = "\t;|,"
_LINE = re.compile(rb"[^\r\n]+[\r\n]*")
NUMBER = re.compile(r"[+-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    # Bytes before the first row.
    size: int
    # The header's own line, which comes again where parts were joined.
    line: bytes


class _FirstLines:
    """The first lines of a file."""

    def __init__(self, block: bytes, delimiter: str | None = None) -> None:
        self.given = delimiter
        self.found = list(islice(_LINE.finditer(block), HEADER_LINES + 10))
        self.lines = [line[0].decode(errors="surrogateescape") for line in self.found]
        self._trimmed = [line.strip() + "\n" for line in self.lines]

    def record(self, at: int, delimiter: str) -> tuple[list[str], int]:
        """Return the cells of the record that starts at a line, and the line after it."""
        reader = csv.reader(
            (self._trimmed if delimiter == " " else self.lines)[at:], delimiter=delimiter, skipinitialspace=True
        )
        try:
            cells = next(reader, [])
        except csv.Error:
            return self.lines[at].split(delimiter), at + 1
        return [cell.strip() for cell in cells], at + reader.line_num

    def names(self, at: int, delimiter: str, wanted: Collection[str] = ()) -> tuple[list[str], int]:
        """As `record`, less the # that numpy.savetxt puts before a header."""
        cells, after = self.record(at, delimiter)
        if self.lines[at].startswith("# ") and cells[0] not in wanted:
            if cells[0] != "#":
                cells[0] = cells[0][1:].strip()
            elif all(len(row) < len(cells) for row in self.rows(after, delimiter, 1)):
                del cells[0]
        return cells, after

    def has_row_names(self, at: int, delimiter: str, columns: int) -> bool:
        """R starts each row with a name that the header leaves out. A stray delimiter must not pass for that."""
        if [len(row) for row in self.rows(at, delimiter, 1)] != [columns + 1]:
            return False
        rows = [row for row in self.rows(at, delimiter, HEADER_LINES) if len(row) == columns + 1]
        names = [row[0] for row in rows]
        if len(set(names)) < len(names) or not any(row[-1] for row in rows):
            return False
        is_quoted = self.lines[at].startswith('"')
        if delimiter == ",":
            # Else the comma too many may be a decimal mark.
            return is_quoted and any("." in cell and NUMBER.fullmatch(cell) for row in rows for cell in row[1:])
        return is_quoted or (all(map(str.isdigit, names)) and not set(names) <= {"0", "1"})

    def rows(self, at: int, delimiter: str, most: int) -> list[list[str]]:
        rows: list[list[str]] = []
        while at < len(self.lines) and len(rows) < most:
            cells, at = self.record(at, delimiter)
            if any(cells):
                rows.append(cells)
        return rows

    def shape(self, width: int | None) -> tuple[str, int]:
        """Choose the delimiter that cuts the most lines alike, and return it with their number of cells."""
        votes: Counter[tuple[str, int]] = Counter()
        for delimiter in self.given or _DELIMITERS:
            widths = (len(cells) for cells in self.rows(0, delimiter, HEADER_LINES))
            votes.update((delimiter, found) for found in widths if found > 1)
        shape = max(votes, key=lambda shape: (shape[1] == width, votes[shape]), default=(self.given or ",", 1))
        return shape if self.given else self._spaced_shape(votes[shape]) or shape

    def _spaced_shape(self, rival: int) -> tuple[str, int] | None:
        """Prose has spaces too, so they count where they part numbers, and no other delimiter does as well."""
        rows = self.rows(0, " ", HEADER_LINES)
        numbers = [[bool(NUMBER.fullmatch(cell)) for cell in cells] for cells in rows if len(cells) > 1]
        are_all_numbers = 2 * rival > len(rows)
        widths = Counter(len(row) for row in numbers if (all(row) if are_all_numbers else any(row)))
        return next(((" ", width) for width, lines in widths.most_common(1) if 2 * lines >= len(rows)), None)


def find_header(block: bytes, request: Request, name: str, partitions: Partitions) -> Header:
    top = _FirstLines(block, request.delimiter)
    if "\0" in top.lines[0]:
        raise wrong_encoding(name, request.encoding)
    if request.names is not None:
        return _given(top, list(request.names), name)
    wanted = {column.name for column in requested_columns(request, partitions)} - set(partitions)
    at, delimiter = _line_naming(top, wanted) or _first_full_line(top)
    names, after = top.names(at, delimiter, wanted)
    if re.search("[\udc80-\udcff]", "".join(names)):
        raise wrong_encoding(name, request.encoding)
    if top.has_row_names(after, delimiter, len(names)):
        names.insert(0, "")
    below = top.rows(after, delimiter, 3)
    for above in range(at if wanted else 0):
        cells = top.record(above, delimiter)[0]
        if len(cells) == len(names) and any(cells) and _is_like(cells, below):
            raise InputError(
                f"{name} has a row of data above its header: {top.lines[above].strip()[:80]!r}. "
                "Move the header to the top, or remove what is above it."
            )
    # A delimiter may end the rows and not the header, or the header alone.
    if below and all(len(cells) == len(names) + 1 and not cells[-1] for cells in below):
        names.append("")
    elif below and not names[-1] and all(len(cells) == len(names) - 1 for cells in below):
        names.pop()
    return Header(delimiter, names, top.found[after - 1].end(), top.found[at][0].rstrip(b"\r\n"))


def _is_like(cells: list[str], rows: list[list[str]]) -> bool:
    def numbers(row: list[str]) -> list[bool]:
        return [bool(NUMBER.fullmatch(cell)) for cell in row]

    if not rows:
        return any(numbers(cells))
    return any(numbers(cells) == numbers(row) and (any(numbers(row)) or all(cells)) for row in rows)


def _line_naming(top: _FirstLines, wanted: set[str]) -> tuple[int, str] | None:
    """Find the first line that names every wanted column, or else the most."""
    best, most = None, 0
    for at, delimiter in _cuts(top) if wanted else ():
        cells = top.names(at, delimiter, wanted)[0]
        named = sum(bool(candidates(column, cells, any_case=True)) for column in wanted)
        if named == len(wanted):
            return at, delimiter
        if named > most:
            best, most = (at, delimiter), named
    return best


def _cuts(top: _FirstLines) -> Iterator[tuple[int, str]]:
    """Yield the lines with each delimiter that they hold. Spaces come last, and not for a title that names columns."""
    for at, line in enumerate(lines := top.lines[:HEADER_LINES]):
        likely = sorted(top.given or _DELIMITERS, key=line.count, reverse=True)
        yield from ((at, each) for each in likely if each in line)
    for at in range(0 if top.given else len(lines)):
        cells, after = top.names(at, " ")
        if len(cells) > 1 and all(len(row) - len(cells) in (0, 1) for row in top.rows(after, " ", 1)):
            yield at, " "


def _first_full_line(top: _FirstLines) -> tuple[int, str]:
    delimiter, width = top.shape(None)
    records = (top.names(at, delimiter)[0] for at in range(len(top.lines)))
    # A spreadsheet pads its title with empty cells, and pandas leaves its index unnamed.
    full = (at for at, cells in enumerate(records) if len(cells) == width and 2 * sum(map(bool, cells)) > width)
    at = next(full, 0)
    is_short = at and len(top.record(at - 1, delimiter)[0]) == width - 1
    is_data = any(map(NUMBER.fullmatch, top.record(at, delimiter)[0]))
    return at - 1 if is_short and is_data and top.has_row_names(at, delimiter, width - 1) else at, delimiter


def _given(top: _FirstLines, names: list[str], name: str) -> Header:
    delimiter, width = top.shape(len(names))
    if width != len(names):
        raise InputError(
            f"--names gives {len(names):,} columns, but {name} has {width:,}. Name every column. If spaces part them, "
            "pass --delimiter space, and --quote none if a quote is a letter."
        )
    cells, after = top.names(0, delimiter)
    if list(map(folded, cells)) == list(map(folded, names)):
        return Header(delimiter, names, top.found[after - 1].end(), top.found[0][0].rstrip(b"\r\n"))
    return Header(delimiter, names, 0, b"")


def looks_like_data(names: list[str]) -> bool:
    return any(NUMBER.fullmatch(cell) and not cell.isdigit() for cell in names) or all(map(NUMBER.fullmatch, names))


def sample_rows(block: bytes, delimiter: str) -> list[list[str]]:
    return _FirstLines(block).rows(0, delimiter, HEADER_LINES)
