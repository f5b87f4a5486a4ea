"""Parses the header of a Parquet page."""

import numpy as np

from fastcm.kernels.jit import helper
from fastcm.kernels.raw_bytes import ABSENT, byte_at, varint

# Field types of Thrift's compact protocol.
_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12
# A parsed header holds the id of the struct inside it, its own fields 1 to 4, and that struct's fields 1 to 7.
_INNER = 4
HEADER_FIELDS = 12


@helper
def parse_header(data: np.ndarray, at: int, header: np.ndarray) -> int:
    """Return where the header ends, or ABSENT if it is cut or odd. Each field is left ABSENT or not negative."""
    for slot in range(header.size):
        header[slot] = ABSENT
    # The latest field id of each open struct, a byte each, the innermost lowest.
    ids = depth = 0
    while at < data.size:
        tag = byte_at(data, at)
        at += 1
        if tag == 0:
            if depth == 0:
                return at
            ids >>= 8
            depth -= 1
            continue
        ids += tag >> 4
        kind, field, number = tag & 15, ids & 255, 0
        if tag < 16 or field > 64:
            break
        if kind == _STRUCT and (depth == 1 or header[0] == ABSENT) and field > 4:
            header[0] = header[0] if depth else field
            ids <<= 8
            depth += 1
            continue
        if kind == _I32 or kind == _I64 or kind == _BINARY:  # noqa: SIM109
            number, at = varint(data, at)
            if number < 0 or (kind == _BINARY and number > data.size - at):
                break
            at += number if kind == _BINARY else 0
        elif kind != _TRUE and kind != _FALSE:
            break
        # Deeper fields are statistics, which are not used.
        if depth < 2:
            is_flag = depth == 1 and (field == 7 or (field == 3 and header[0] == 7))
            if field > _INNER + 3 * depth or number >> 32 or (kind > _FALSE if is_flag else kind != _I32):
                break
            # Only the checksum may be negative.
            if number & 1 and (depth or field != 4):
                break
            header[field + depth * _INNER] = _FALSE - kind if is_flag else (number >> 1 ^ -(number & 1)) & 0xFFFFFFFF
    return ABSENT
