"""Text with another quote, or aligned by spaces, rewritten as the usual CSV, which is all that the reader knows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import Request
from fastcm.sources.csv.header import Header, find_header
from fastcm.sources.folders.input_file import OpenFile
from fastcm.sources.text import ROW_LIMIT

# A quoted field, which may go on in the next block, is kept as it is.
_QUOTED_OR_SURPLUS = re.compile(
    rb'((?<![^ \r\n])"(?:[^"\\]++|""|\\.?)*+(?:"|\Z))| +(?=[\r\n])|(?<![^ \r\n]) +', re.DOTALL
)


def header_and_blocks(file: OpenFile, request: Request) -> tuple[Header, bytes, Iterator[bytes]]:
    """The first block comes apart, and without the header."""
    blocks: Iterator[bytes] = file.data
    if request.delimiter == " ":
        blocks = (block.replace(b"\t", b" ") for block in blocks)
    if request.quote not in (None, '"'):
        first, quote = next(blocks), request.quote.encode()
        usual = first.translate(bytes.maketrans(b'"' + quote, b'_"'[: 1 + len(quote)]))
        delimiter = request.delimiter or find_header(usual, request, file.name, file.partitions).delimiter
        request = replace(request, delimiter=delimiter)
        blocks = _requoted(chain([first], blocks), delimiter, request.quote or "", file.name)
    header = find_header(first := next(blocks), request, file.name, file.partitions)
    return header, first[header.size :], blocks


def _requoted(blocks: Iterator[bytes], delimiter: str, quote: str, name: str) -> Iterator[bytes]:
    edge, mark, rest = re.escape(delimiter) + r"\r\n", re.escape(quote), b""
    quoted = rf" *{mark}((?:[^{mark}]++|{mark}{mark})*+)({mark}|\Z)" if quote else "(?!)()()"
    field = re.compile(rf'(?<![^{edge}])(?:{quoted}|[^"{edge}]*+"[^{edge}]*+)'.encode())

    def usual(found: re.Match[bytes]) -> bytes:
        text = found[0] if found[1] is None else found[1].replace(2 * found[2], found[2])
        return b'"%s"' % text.replace(b'"', b'""')

    for block in blocks:
        rest += block
        # A value with a line break may go on in the next block.
        if not quote or all(found[2] != b"" for found in field.finditer(rest)):
            yield field.sub(usual, rest) if quote or b'"' in rest else rest
            rest = b""
        elif len(rest) > ROW_LIMIT:
            break
    if rest:
        raise InputError(
            f"{name} opens a quote with {quote} and does not close it. If it is a letter, pass --quote none."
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
