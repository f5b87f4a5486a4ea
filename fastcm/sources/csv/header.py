"""Finding a CSV file's delimiter and its header, which may lie under a title."""

import csv
import re
from collections import Counter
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
_NUMBER = re.compile(r"[+-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    # Bytes before the first row.
    size: int
    # The header's own line, which comes again where parts were joined.
    line: bytes


class _FirstLines:
    """The first lines of a file."""

    def __init__(self, block: bytes) -> None:
        self.found = list(islice(_LINE.finditer(block), HEADER_LINES + 10))
        self.lines = [line[0].decode(errors="surrogateescape") for line in self.found]

    def record(self, at: int, delimiter: str) -> tuple[list[str], int]:
        """Return the cells of the record that starts at a line, and the line after it."""
        reader = csv.reader(self.lines[at:], delimiter=delimiter, skipinitialspace=True)
        try:
            cells = next(reader, [])
        except csv.Error:
            return self.lines[at].split(delimiter), at + 1
        return [cell.strip() for cell in cells], at + reader.line_num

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
        for delimiter in _DELIMITERS:
            widths = (len(cells) for cells in self.rows(0, delimiter, HEADER_LINES))
            votes.update((delimiter, found) for found in widths if found > 1)
        return max(votes, key=lambda shape: (shape[1] == width, votes[shape]), default=(",", 1))


def find_header(block: bytes, request: Request, name: str, partitions: Partitions) -> Header:
    top = _FirstLines(block)
    if "\0" in top.lines[0]:
        raise wrong_encoding(name, request.encoding)
    if request.names is not None:
        return _given(top, list(request.names), name)
    wanted = {column.name for column in requested_columns(request, partitions)} - set(partitions)
    at, delimiter = _line_naming(top, wanted) or _first_full_line(top)
    names, after = top.record(at, delimiter)
    if re.search("[\udc80-\udcff]", "".join(names)):
        raise wrong_encoding(name, request.encoding)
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
        return [bool(_NUMBER.fullmatch(cell)) for cell in row]

    if not rows:
        return any(numbers(cells))
    return any(numbers(cells) == numbers(row) and (any(numbers(row)) or all(cells)) for row in rows)


def _line_naming(top: _FirstLines, wanted: set[str]) -> tuple[int, str] | None:
    """Find the first line that names every wanted column, or else the most."""
    best, most = None, 0
    for at, line in enumerate(top.lines[:HEADER_LINES] if wanted else []):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if delimiter not in line:
                break
            cells = top.record(at, delimiter)[0]
            named = sum(bool(candidates(column, cells, any_case=True)) for column in wanted)
            if named == len(wanted):
                return at, delimiter
            if named > most:
                best, most = (at, delimiter), named
    return best


def _first_full_line(top: _FirstLines) -> tuple[int, str]:
    delimiter, width = top.shape(None)
    records = (top.record(at, delimiter)[0] for at in range(len(top.lines)))
    # A spreadsheet pads its title with empty cells, and pandas leaves its index unnamed.
    full = (at for at, cells in enumerate(records) if len(cells) == width and 2 * sum(map(bool, cells)) > width)
    return next(full, 0), delimiter


def _given(top: _FirstLines, names: list[str], name: str) -> Header:
    delimiter, width = top.shape(len(names))
    if width != len(names):
        raise InputError(f"--names gives {len(names):,} columns, but {name} has {width:,}. Name every column.")
    cells, after = top.record(0, delimiter)
    if list(map(folded, cells)) == list(map(folded, names)):
        return Header(delimiter, names, top.found[after - 1].end(), top.found[0][0].rstrip(b"\r\n"))
    return Header(delimiter, names, 0, b"")


def looks_like_data(names: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) and not cell.isdigit() for cell in names) or all(map(_NUMBER.fullmatch, names))


def sample_rows(block: bytes, delimiter: str) -> list[list[str]]:
    return _FirstLines(block).rows(0, delimiter, HEADER_LINES)
