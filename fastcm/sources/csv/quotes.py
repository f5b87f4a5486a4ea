"""Quotes in CSV. pyarrow lets one that is never closed swallow the rows after it, so they are checked here first."""

import re
from functools import cache

import numpy as np

from fastcm.sources.columns.text_values import NULL_WORDS
from fastcm.sources.csv.header import NUMBER

_QUOTE, _FEED, _RETURN = b'"\n\r'
_ONE = np.uint64(1)
# The end of a block, within a field that the next block may close.
_MAY_GO_ON = re.compile(rb'(?:[^"]|""){,65536}+')
_REST_OF_ROW = re.compile(rb'(?:[^"]++|"")*+[^\r\n]*')


class UnclosedQuote(Exception):
    def __init__(self, before: bytes, line: bytes) -> None:
        self.before, self.line = before, line


def whole_rows(block: bytes, delimiter: str, width: int, is_last: bool = False) -> tuple[bytes, bytes]:
    """Cut a block of whole lines into whole rows, quoted as RFC 4180 has it, and a row whose quote is still open."""
    if b'"' not in block:
        return block, b""
    data = np.frombuffer(block, np.uint8)
    quotes, delimiters, feeds, returns = (_bits(data == byte) for byte in (_QUOTE, ord(delimiter), _FEED, _RETURN))
    inside, edges = _from_odd_to_even(quotes), quotes | delimiters | feeds | returns
    # Before the block's first byte comes its last, which ends a line.
    after_edge = edges << 1 | np.append(_ONE, edges[:-1] >> 63)
    before_edge = edges >> 1 | np.append(edges[1:] << 63, _ONE)
    is_regular = not (quotes & ~(inside & after_edge | ~inside & before_edge)).any()
    is_open = bool(inside[-1] >> 63)
    may_swallow = not is_regular or (inside & (delimiters | feeds if delimiter == "\t" else feeds | returns)).any()
    if may_swallow and _is_grid(block, delimiter, width):
        is_rfc = is_regular and not is_open
        if plain := _without_bare_quotes(block, delimiter, is_rfc, is_last):
            return _repaired(plain, delimiter)
    if not is_regular:
        return _repaired(block, delimiter)
    end, places = len(block), np.flatnonzero(data == _QUOTE) if is_open else np.empty(0)
    while (before := int(np.searchsorted(places, end))) % 2:
        end = _line_start(block, int(places[before - 1]))
    return block[:end], block[end:]


def _bits(marks: np.ndarray) -> np.ndarray:
    """Pack 64 marks a word, the first lowest."""
    return np.append(np.packbits(marks, bitorder="little"), np.zeros(-len(marks) % 64 // 8, np.uint8)).view("<u8")


def _from_odd_to_even(bits: np.ndarray) -> np.ndarray:
    """Set the bits from the first that is set up to before the second, from the third on, and so forth."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits ^ bits << shift
    own = bits >> 63
    return bits ^ -(np.bitwise_xor.accumulate(own) ^ own)


def _is_grid(block: bytes, delimiter: str, width: int) -> bool:
    """Whether each line is blank or has a row's number of cells, if quotes are taken for letters."""
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data == (_FEED if b"\n" in block else _RETURN))
    counts = np.diff(np.flatnonzero(data == ord(delimiter)).searchsorted(ends), prepend=0)
    odd = np.flatnonzero(counts != width - 1)
    blank = b" \t\r\n" + delimiter.encode()
    if width < 2 or any(block[ends[at - 1] if at else 0 : ends[at]].strip(blank) for at in odd):
        return False
    return b"\n" not in block or not re.search(rb"\r[^\r\n]", block)


def _without_bare_quotes(block: bytes, delimiter: str, is_rfc: bool, is_last: bool) -> bytes | None:
    """In a grid, a quote that its cell does not close would swallow lines that are rows. None if there is none.

    Tab-separated text is often written with no quoting, so there it is a letter. Elsewhere it is refused.
    """
    edge = re.escape(delimiter) + r"\r\n"
    open_cell = re.compile(rf'(?<![^{edge}]) *"(?:[^"{edge}]++|"")*+(?=[{edge}])'.encode())
    first = open_cell.search(block)
    if not first or (not is_last and _MAY_GO_ON.fullmatch(block, first.end())):
        return None
    start = _line_start(block, first.start())
    if is_rfc:
        # Lines that are rows have numbers in the same column. Of the lines of one row, only one has.
        lines = block[start : first.end()] + _REST_OF_ROW.findall(block, first.end(), first.end() + 2**16)[0]
        rows = [line.decode(errors="replace").split(delimiter) for line in lines.splitlines() if line.strip()]
        columns = [
            [cell.strip() for cell in cells if cell.strip() not in NULL_WORDS] for cells in zip(*rows, strict=False)
        ]
        numbers = [[bool(NUMBER.fullmatch(cell)) for cell in cells] for cells in columns]
        is_sure = len(rows) == 1 or any(len(each) > 1 and all(each) for each in numbers)
        if not is_sure and any(map(any, numbers)):
            return None
    if delimiter != "\t" or (is_rfc and not is_sure):
        raise UnclosedQuote(_repaired(block[:start], delimiter)[0], block[start : start + 200])
    return open_cell.sub(lambda cell: b'"%s"' % cell[0].replace(b'"', b'""'), block)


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
