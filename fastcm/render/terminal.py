"""A result on the terminal."""

import os
import sys
from typing import TextIO

from fastcm.render import formats
from fastcm.render.columns import lay_out, styled, wrapped
from fastcm.render.tables import leaderboard, whole
from fastcm.render.tables.cells import SCREEN
from fastcm.render.tables.outline import outline
from fastcm.render.view import View

_WIDTH = 80


def show(view: View, file: TextIO | None = None, seconds: float | None = None) -> None:
    """Print a result without its warnings, which belong on standard error."""
    file = file or sys.stdout
    write(_lines(view, room_of(file), has_colour(file), seconds), file)


def as_text(view: View) -> str:
    warnings = [
        line for message in whole.warnings(view.summary) for line in wrapped(f"Warning: {message}", _WIDTH, "  ")
    ]
    return "\n".join(_lines(view, _WIDTH, colour=False) + [""] * bool(warnings) + warnings)


def room_of(file: TextIO) -> int:
    try:
        return max(_WIDTH, os.get_terminal_size(file.fileno()).columns)
    except (OSError, ValueError, AttributeError):
        return _WIDTH


def has_colour(file: TextIO) -> bool:
    return file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(lines: list[str], file: TextIO) -> None:
    """Write lines, spelling out what the file's encoding lacks."""
    encoding = getattr(file, "encoding", None) or "utf-8"
    file.write(("\n".join(lines) + "\n").encode(encoding, "backslashreplace").decode(encoding))
    file.flush()


def _lines(view: View, room: int, colour: bool, seconds: float | None = None) -> list[str]:
    summary = view.summary
    opening = f"{whole.title(summary)}: {whole.scope(summary)}"
    if seconds:
        read = whole.main_result(summary)["rows"]["read"]
        opening += f", in {seconds:.2f} s ({formats.rate(read / seconds)} rows/s)"
    lines = [styled(line, "title", colour) for line in wrapped(opening, room, "  ")]
    for tables in outline(view, SCREEN).values():
        lines += lay_out(tables, room, colour)

    # Verdicts come last, where they stay on the screen.
    verdicts = whole.verdicts(summary, SCREEN.rows)
    if findings := leaderboard.findings(summary):
        lines += [*_verdict_lines(findings, len(findings) > 2, room, colour), ""]
    return lines + _verdict_lines(verdicts, len(summary["checks"]) > 1, room, colour) if verdicts else lines[:-1]


def _verdict_lines(verdicts: list[whole.Verdict], several: bool, room: int, colour: bool) -> list[str]:
    """The first verdict sums up the others, and is left out unless there are `several`."""
    indent, lines = 2 + max(len(verdict.word) for verdict in verdicts), []
    if several:
        lines += [styled(line, "title", colour) for line in wrapped(verdicts[0].message, room)]
    for word, tone, message in verdicts[1:]:
        first, *rest = wrapped(message, room - indent)
        lines += [styled(word.ljust(indent), tone, colour) + first, *(" " * indent + line for line in rest)]
    return lines
