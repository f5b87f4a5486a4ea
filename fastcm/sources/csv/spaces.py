"""Columns that are separated, and perhaps aligned, by spaces."""

import re

import numpy as np

# A quoted field, which may go on in the next block, is kept as it is.
_QUOTED_OR_SURPLUS = re.compile(
    rb'((?<![^ \r\n])"(?:[^"\\]++|""|\\.?)*+(?:"|\Z))| +(?=[\r\n])|(?<![^ \r\n]) +', re.DOTALL
)


def single_spaced(lines: bytes) -> bytes:
    """Leave one space between fields, and none at either end of a line."""
    data = np.frombuffer(b"\n" + lines, np.uint8)
    is_space, is_end = data == ord(" "), (data == ord("\n")) | (data == ord("\r"))
    before_blank = np.append(is_space[:-1] & (is_space | is_end)[1:], False)
    if not (before_blank.any() or (is_end[:-1] & is_space[1:]).any()):
        return lines
    if b'"' in lines:
        return _QUOTED_OR_SURPLUS.sub(rb"\1", lines)
    data = data[~before_blank]
    is_indent = (data[1:] == ord(" ")) & ((data[:-1] == ord("\n")) | (data[:-1] == ord("\r")))
    return data[1:][~is_indent].tobytes()
