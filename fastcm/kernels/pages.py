"""Reads a Parquet column chunk, page after page. No byte is trusted: what is odd is reported, and never followed."""

import numpy as np

from fastcm.kernels.crc import crc32
from fastcm.kernels.decompression import lz4, snappy
from fastcm.kernels.jit import borrowing_kernel, brief_kernel, section
from fastcm.kernels.page_headers import parse_header
from fastcm.kernels.page_values import (
    PLAIN,
    PLAIN_DICTIONARY,
    RLE,
    RLE_DICTIONARY,
    SLACK,
    all_present,
    decode_values,
    mark_nulls,
    spread,
)
from fastcm.kernels.raw_bytes import ABSENT, load, load_padded, move, store

# No page may need more than this: stored, decompressed or decoded.
MAX_PAGE_BYTES = 32 << 20
# Spare bytes before an output's first row.
LEAD = 64

# The codecs. The caller decompresses any other.
UNCOMPRESSED, SNAPPY, LZ4, OTHER_CODEC = range(4)

# A cursor's fields. First what the chunk is: ENCODINGS has a bit for each one allowed, and the widths are those of
# `decode_values`.
CODEC, OPTIONAL, STORED_WIDTH, WIDTH, ENCODINGS = range(5)
# Then how far the reading is: the next header's place in the window, the rows of the chunk that are not decoded, and
# those in the output. UNPACKED is set by a caller that has decompressed the next page into `scratch`.
ROWS_LEFT, AT, FILLED, UNPACKED = range(5, 9)
# Then the page at which it stopped. Its ROWS lie in window[BODY:END], which has SIZE bytes once it is decompressed.
BODY, END, SIZE, ROWS = range(9, 13)
CURSOR_FIELDS = 13

# Why `read_pages` stops. After AT_DICTIONARY, that page is in `scratch` and the cursor is past it.
DONE, AT_DICTIONARY, NEEDS_HEADER, NEEDS_BODY, NEEDS_SCRATCH, NEEDS_UNPACKING, NEEDS_ROOM, NEEDS_FLAGS = range(8)
_BAD_HEADER, _BAD_ROWS, _BAD_CHECKSUM, _BAD_STREAM, _BAD_VALUES = range(8, 13)
FAULTS = {
    _BAD_HEADER: "a page header cannot be read",
    _BAD_ROWS: "the pages do not hold the chunk's rows",
    _BAD_CHECKSUM: "a page's checksum is wrong",
    _BAD_STREAM: "a page does not decompress to its stated size",
    _BAD_VALUES: "a page cannot be decoded",
}

_DATA_V1, _DICTIONARY, _DATA_V2 = 0, 2, 3


@section
def _decode_page(
    levels: np.ndarray,
    body: np.ndarray,
    encoding: int,
    stated_nulls: int,
    cursor: np.ndarray,
    dictionary: np.ndarray,
    out: np.ndarray,
    missing: np.ndarray,
) -> int:
    rows, first, width, nulls = cursor[ROWS], cursor[FILLED], cursor[WIDTH], 0
    if not cursor[OPTIONAL]:
        nulls = ABSENT if levels.size else 0
    elif not all_present(levels, rows):
        if missing.size < first + rows + SLACK:
            return NEEDS_FLAGS
        nulls = mark_nulls(levels, rows, missing[first:])
    if nulls == ABSENT or (stated_nulls != ABSENT and stated_nulls != nulls):
        return _BAD_VALUES
    # With nulls, the values are put at the far end, where spreading them forward overwrites none that is unread.
    dense = nulls * width + (8 if nulls else 0)
    if not decode_values(body, rows - nulls, encoding, cursor[STORED_WIDTH], dictionary, width, out[dense:]):
        return _BAD_VALUES
    if nulls:
        spread(out, dense, width, rows, missing[first:])
    return DONE


@borrowing_kernel
def read_pages(
    window: np.ndarray,
    cursor: np.ndarray,
    wanted: int,
    dictionary: np.ndarray,
    out: np.ndarray,
    missing: np.ndarray,
    scratch: np.ndarray,
    header: np.ndarray,
    crc_work: np.ndarray,
) -> int:
    """Decode whole pages until `out` has the wanted rows. Called again once a need is met, it goes on.

    `missing` is empty until it is asked for, and is clear from the filled rows on.
    """
    width = cursor[WIDTH]
    while cursor[FILLED] < wanted:
        start = parse_header(window, cursor[AT], header)
        if start < 0:
            return NEEDS_HEADER
        inner, kind, size, stored_size, checksum, rows = header[:6]
        encoding, nulls, level_bytes, codec = header[6], ABSENT, 0, cursor[CODEC]
        if kind == _DATA_V2:
            nulls, encoding, level_bytes, codec = header[6], header[8], header[9], codec if header[11] else UNCOMPRESSED
            sound = inner == 8 and nulls >= 0 and header[7] == rows and header[10] == 0
        elif kind == _DATA_V1:
            # Any other encoding of the levels is sound only where there are none.
            sound = inner == 5 and header[8] != ABSENT and (header[7] == RLE if cursor[OPTIONAL] else header[7] >= 0)
        else:
            sound = kind == _DICTIONARY and inner == 7 and encoding | 2 == PLAIN_DICTIONARY
        codec = codec if stored_size > level_bytes else UNCOMPRESSED
        is_data = kind != _DICTIONARY
        if not sound or rows < is_data or max(size, stored_size, rows * width) > MAX_PAGE_BYTES:
            return _BAD_HEADER
        if not 0 <= level_bytes <= min(size, stored_size) or (codec == UNCOMPRESSED and size != stored_size):
            return _BAD_HEADER

        size, end, to = size - level_bytes, start + stored_size, LEAD + cursor[FILLED] * width
        cursor[BODY], cursor[END], cursor[SIZE], cursor[ROWS] = start + level_bytes, end, size, rows
        if end > window.size:
            return NEEDS_BODY
        if is_data:
            if rows > cursor[ROWS_LEFT]:
                return _BAD_ROWS
            if not 0 <= encoding <= RLE_DICTIONARY or not cursor[ENCODINGS] >> encoding & 1:
                return _BAD_VALUES
            if to + rows * width + SLACK > out.size:
                return NEEDS_ROOM

        levels, body = window[start : start + level_bytes], window[start + level_bytes : end]
        # Plain values are decompressed straight to their rows. The levels before them cover two words for a while.
        lead = size - rows * width
        in_place = is_data and encoding == PLAIN and cursor[STORED_WIDTH] == width and 0 <= lead <= 16
        covered = (load(out, to - 16), load(out, to - 8)) if is_data else (0, 0)
        if cursor[UNPACKED]:
            body = scratch[:size]
        elif size + SLACK > scratch.size:
            return NEEDS_SCRATCH
        elif checksum != ABSENT and crc32(window[start:end], crc_work) != checksum:
            return _BAD_CHECKSUM
        elif codec == OTHER_CODEC:
            return NEEDS_UNPACKING
        elif codec != UNCOMPRESSED:
            target = out[to - lead :] if in_place else scratch
            if not (snappy(body, size, target) if codec == SNAPPY else lz4(body, size, target)):
                return _BAD_STREAM
            body = target[:size]

        if not is_data:
            move(scratch, 0, body, 0, size)
            cursor[AT], cursor[UNPACKED] = end, 0
            return AT_DICTIONARY
        if cursor[OPTIONAL] and kind == _DATA_V1:
            levels_end = 4 + (load_padded(body, 0) & 0xFFFFFFFF)
            if levels_end > body.size:
                return _BAD_VALUES
            levels, body = body[4:levels_end], body[levels_end:]
        status = _decode_page(levels, body, encoding, nulls, cursor, dictionary, out[to:], missing)
        store(out, to - 16, covered[0])
        store(out, to - 8, covered[1])
        if status != DONE:
            return status
        cursor[AT], cursor[UNPACKED] = end, 0
        cursor[FILLED] += rows
        cursor[ROWS_LEFT] -= rows
    return DONE


@brief_kernel
def join_texts(page: np.ndarray, entries: int) -> int:
    """Rewrite a dictionary of texts so that each ends with a zero byte. Return the new size, or ABSENT if it is odd."""
    at = to = 0
    for _ in range(entries):
        length = load_padded(page, at) & 0xFFFFFFFF
        if length > page.size - at - 4:
            return ABSENT
        move(page, to, page, at + 4, length)
        page[to + length] = 0
        at += length + 4
        to += length + 1
    return to if at == page.size else ABSENT
