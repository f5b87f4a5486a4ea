"""One JSON array of objects, rewritten as JSON Lines while it streams."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastcm.errors import InputError
from fastcm.sources import text
from fastcm.sources.folders.input_file import damaged

_QUOTE, _COMMA, _BRACE = b'",{'
_IS_MARK = bytes(byte in b'"{}[],' for byte in range(256))
_DEPTH_CHANGE = np.array([(byte in b"{[") - (byte in b"}]") for byte in range(256)], np.int8)
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


def element_lines(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Yield blocks that have an element on each line. The parser checks what is inside each."""
    chunks = iter(chunks)
    rest = next(chunks).lstrip()[1:]
    while True:
        lines, rest, is_closed = _whole_elements(rest, name)
        if lines:
            yield lines
        if is_closed:
            break
        if len(rest) > text.ROW_LIMIT:
            raise InputError(f"{name} has an element longer than {text.ROW_LIMIT >> 20} MiB, which is the limit.")
        if (chunk := next(chunks, None)) is None:
            raise damaged(name, "its JSON array is not closed")
        rest += chunk
    if rest.strip() or any(chunk.strip() for chunk in chunks):
        raise InputError(f"{name} goes on after its JSON array. Write one array of rows, or one object a line.")


def _whole_elements(block: bytes, name: str) -> tuple[bytes, bytes, bool]:
    """Take text that starts between two elements. Return the lines, what follows them, and whether the array ended."""
    unescaped = block.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in block else block
    places = np.flatnonzero(np.frombuffer(unescaped.translate(_IS_MARK), bool))
    marks = np.frombuffer(block, np.uint8)[places]
    is_outside = ~np.logical_xor.accumulate(marks == _QUOTE)
    places, marks = places[is_outside], marks[is_outside]
    depth = _DEPTH_CHANGE[marks].cumsum(dtype=np.int32)
    ends = places[(depth == 0) & (marks == _COMMA)]
    if is_closed := bool((depth < 0).any()):
        close = places[(depth < 0).argmax()]
        ends = np.append(ends[ends < close], close)
    if not len(ends):
        return b"", block, False
    lines = np.frombuffer(block[: ends[-1] + 1].translate(_ON_ONE_LINE), np.uint8).copy()
    lines[ends] = ord("\n")
    found = lines.tobytes().lstrip()
    objects = places[(depth == 1) & (marks == _BRACE)]
    if found and not np.array_equal(objects.searchsorted(ends), np.arange(1, len(ends) + 1)):
        raise InputError(f"{name} is a JSON array, but not of one object for each row, with commas between them.")
    return found, block[ends[-1] + 1 :], is_closed
