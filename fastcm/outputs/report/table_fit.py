"""How a table fits a page: its headings, the order it sorts in, and its parts on paper."""

import re
from string import ascii_uppercase
from typing import Any

import numpy as np

from fastcm.outputs.explanations import known
from fastcm.outputs.tables.cell_table import Table
from fastcm.text import width

# Widths are counted in digits. A longer name may break anywhere.
_LONGEST_WHOLE_NAME = 14
# What a sheet of A4 or Letter holds across, in the smallest type that is printed.
_PAPER = 130
_PADDING = 1.5
# Small type and bold type, against a digit.
_SMALL, _BOLD = 0.85, 1.1
# The widths of the headings that leave a matrix's counts in view, on a narrow page and on a wide one.
_NARROW_MATRIX, _WIDE_MATRIX = 24, 70
_BREAKS = re.compile(r"(?<=_)|\s")


def is_long(name: str) -> bool:
    return width(name) > _LONGEST_WHOLE_NAME


def has_long_word(caption: str) -> bool:
    return any(map(is_long, _BREAKS.split(caption)))


def higher_is_worse(caption: str) -> bool:
    return any((metric := known(word)) and metric.better == "lower" for word in caption.split())


def class_keys(table: Table) -> dict[str, str]:
    """Letters that head a matrix's columns, by the name of the class, where the names would take too much room."""
    names = table.header[1:]
    if table.kind != "matrix" or not table.header[0] or max(map(width, names)) <= 3:
        return {}
    return dict(zip(names, ascii_uppercase, strict=False)) if sum(map(width, names)) > _NARROW_MATRIX else {}


def names_fit_wide_page(table: Table) -> bool:
    names = table.header[1:]
    return sum(map(width, names)) <= _WIDE_MATRIX and not any(map(is_long, names))


def paper_fit(table: Table) -> dict[str, Any]:
    """Return the table's width and, if that is too much to print, its parts. Each repeats the leading names."""
    keyed = bool(class_keys(table))
    widths = np.array([_column_width(table, at, keyed) for at in range(len(table.header))])
    repeated = [0, 1] if table.named[:2] == (0, 1) or table.named[:1] == (1,) else [0]
    parts = [repeated.copy()]
    for at in range(len(repeated), len(widths)):
        if widths[parts[-1]].sum() + widths[at] > _PAPER:
            parts.append(repeated.copy())
        parts[-1].append(at)
    told = [{"columns": columns, "digits": round(widths[columns].sum())} for columns in parts]
    return {"digits": round(widths.sum()), "parts": told if len(parts) > 1 else []}


def _column_width(table: Table, at: int, keyed: bool) -> float:
    """What it takes when headings break at spaces and underscores. A browser may break them in more places."""
    words = [] if keyed and at else _BREAKS.split(table.header[at])
    heading = _BOLD * min(max(map(width, words), default=1), _LONGEST_WHOLE_NAME)
    cells = [row[at] for row in table.rows]
    if at in table.named:
        widest = _BOLD * min(max(width(cell.text) for cell in cells), _LONGEST_WHOLE_NAME + 2) + 2 * keyed
    else:
        widest = max(len(word) for cell in cells for word in cell.text.split(" "))
        below = max(len(word) for cell in cells for word in (cell.interval or cell.margin).split(" "))
        widest = max(widest, _SMALL * below)
    return max(heading, widest) + _PADDING
