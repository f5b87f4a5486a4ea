"""Columns that are separated, and perhaps aligned, by spaces."""

import re

# A quoted field, which may go on in the next block, is kept as it is.
_QUOTED_OR_SURPLUS = re.compile(
    rb'((?<![^ \r\n])"(?:[^"\\]++|""|\\.?)*+(?:"|\Z))| +(?=[\r\n])|(?<![^ \r\n]) +', re.DOTALL
)


def single_spaced(lines: bytes) -> bytes:
    """Leave one space between fields, and none at either end of a line."""
    if not (lines.startswith(b" ") or any(pair in lines for pair in (b"  ", b"\n ", b"\r ", b" \n", b" \r"))):
        return lines
    if b'"' in lines:
        return _QUOTED_OR_SURPLUS.sub(rb"\1", lines)
    while b"  " in lines:
        lines = lines.replace(b"    ", b" ").replace(b"  ", b" ")
    for end in (b"\n", b"\r"):
        lines = lines.replace(b" " + end, end).replace(end + b" ", end)
    return lines.removeprefix(b" ")
