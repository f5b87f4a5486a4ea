"""A result on the terminal."""

import os
import sys
from typing import TextIO

from fastcm import figures
from fastcm.outputs.fixed_width import lay_out, styled, wrapped
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables import lead
from fastcm.outputs.tables.cell_table import EVERYTHING, SCREEN
from fastcm.outputs.tables.outline import outline

_WIDTH, _NARROWEST = 100, 80
_MOST_CHECKS, _MOST_FINDINGS = 4, 4


def show(outcome: Outcome, in_full: bool, seconds: float | None) -> None:
    """Print an outcome without its warnings, which belong on standard error."""
    lines = _lines(outcome, room_of(sys.stdout), has_colour(sys.stdout), in_full, seconds)
    hint = [] if in_full else ["", styled("--all shows every metric and slice.", "faint", has_colour(sys.stdout))]
    write(lines + hint, sys.stdout)


def as_text(outcome: Outcome) -> str:
    warnings = [line for message in lead.warnings(outcome) for line in wrapped(f"Warning: {message}", _WIDTH, "  ")]
    return "\n".join(_lines(outcome, _WIDTH, colour=False) + [""] * bool(warnings) + warnings)


def room_of(file: TextIO) -> int:
    try:
        return max(_NARROWEST, os.get_terminal_size(file.fileno()).columns)
    except (OSError, ValueError, AttributeError):
        return _WIDTH


def has_colour(file: TextIO) -> bool:
    return file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(lines: list[str], file: TextIO) -> None:
    """Write lines, spelling out what the file's encoding lacks."""
    encoding = getattr(file, "encoding", None) or "utf-8"
    file.write(("\n".join(lines) + "\n").encode(encoding, "backslashreplace").decode(encoding))
    file.flush()


def _lines(outcome: Outcome, room: int, colour: bool, in_full: bool = False, seconds: float | None = None) -> list[str]:
    (scope, *joins), layout = lead.scope_lines(outcome), EVERYTHING if in_full else SCREEN
    if seconds:
        scope += f", in {seconds:.2f} s ({figures.rate(outcome.main.rows()['read'].item() / seconds)} rows/s)"
    lines = [styled(line, "title", colour) for line in wrapped(f"{lead.title(outcome)}: {scope}", room, "  ")] + joins
    verdicts = lead.verdicts(outcome, layout.rows if in_full else _MOST_CHECKS)
    indent = 2 + max((len(verdict.word) for verdict in verdicts), default=0)
    for word, tone, message in verdicts:
        first, *rest = wrapped(message, room - indent)
        lines += [styled(word.ljust(indent), tone, colour) + first, *(" " * indent + line for line in rest)]
    for _, tone, message in lead.findings(outcome, layout.rows if in_full else _MOST_FINDINGS):
        first, *rest = wrapped(message, room - 2)
        lines += [styled("  " if tone == "faint" else "* ", tone, colour) + first, *(f"  {line}" for line in rest)]
    tables = [table for tables in outline(outcome, layout).values() for table in tables]
    return [*lines, "", *lay_out(tables, room, colour, in_full or bool(outcome.main.model.options.metrics))][:-1]
