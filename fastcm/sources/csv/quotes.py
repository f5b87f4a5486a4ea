"""Quotes in CSV. pyarrow lets one that is never closed swallow the rows after it, so they are checked here first."""

import re
from functools import cache

import numpy as np

_QUOTE = ord('"')


class UnclosedQuote(Exception):
    def __init__(self, before: bytes, line: bytes) -> None:
        self.before, self.line = before, line


def whole_rows(block: bytes, delimiter: str) -> tuple[bytes, bytes]:
    """Cut a block of whole lines into whole rows, quoted as RFC 4180 has it, and a row whose quote is still open."""
    if b'"' not in block:
        return block, b""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{delimiter}"\r\n'.encode())] = True
    # Before the block's first byte comes its last, which ends a line.
    if not (is_edge[data[quotes[::2] - 1]].all() and is_edge[data[quotes[1::2] + 1]].all()):
        return _repaired(block, delimiter)
    end = len(block)
    while (before := int(np.searchsorted(quotes, end))) % 2:
        end = _line_start(block, int(quotes[before - 1]))
    return block[:end], block[end:]


def _line_start(block: bytes, at: int) -> int:
    feed = block.rfind(b"\n", 0, at)
    return max(feed, block.rfind(b"\r", feed + 1, at)) + 1


@cache
def _quoted_field(delimiter: str) -> re.Pattern[bytes]:
    edge = re.escape(delimiter) + r"\r\n"
    forms = (
        rf'(?P<doubled>(?:[^"]++|"")*+)" *(?=[{edge}])',
        # As Spark writes a quote within a field.
        rf'(?P<escaped>(?:[^"\\]++|\\.)*+)" *(?=[{edge}])',
        r'(?P<open>(?:[^"\\]++|""|\\"|\\)*+\Z)',
        # Text that only starts with a quotation. It swallows no line.
        rf'(?:[^"\r\n]++|"")*+"(?P<trailing>[^{edge}]*)',
        r"(?P<unclosed>)",
    )
    return re.compile(rf'(?<![^{edge}]) *"(?:{"|".join(forms)})'.encode(), re.DOTALL)


def _repaired(block: bytes, delimiter: str) -> tuple[bytes, bytes]:
    """Rewrite padded and backslash-escaped fields. A quote in the middle of a bare field is an ordinary letter."""
    pieces: list[bytes] = []
    done = row_start = row_pieces = 0
    for field in _quoted_field(delimiter).finditer(block):
        between = block[done : field.start()]
        if cut := _line_start(between, len(between)):
            pieces.append(between[:cut])
            row_start, row_pieces = done + cut, len(pieces)
        if field.lastgroup == "open":
            return b"".join(pieces[:row_pieces]), block[row_start:]
        if field.lastgroup == "unclosed":
            raise UnclosedQuote(b"".join(pieces[:row_pieces]), block[row_start : row_start + 200])
        if field.lastgroup == "escaped":
            text = b'"%s"' % re.sub(rb'\\(["\\])', lambda pair: pair[1].replace(b'"', b'""'), field["escaped"])
        else:
            text = field[0].strip(b" ")
        pieces.append(between[cut:] + text)
        done = field.end()
    return b"".join([*pieces, block[done:]]), b""
