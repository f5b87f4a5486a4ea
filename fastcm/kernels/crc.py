"""CRC-32, many times as fast as zlib's.

x³⁰⁰ + x¹⁵⁵ + x¹¹⁷ + x⁸⁹ + 1 is a multiple of the CRC's polynomial, and stays one when x stands for a block of 2ⁿ bytes.
So a block can be cancelled by adding it to four later ones. That vectorises, and leaves 300 blocks with the same CRC.
"""

import numpy as np

from fastcm.kernels.jit import helper, subroutine
from fastcm.kernels.raw_bytes import ZERO, byte_at, load, store

_LEFT = 300
_WIDE, _NARROW = 32, 4
WORK_BYTES = 2 * _LEFT * (_WIDE + _NARROW)


def _tables() -> np.ndarray:
    """Row k has the CRC of each byte with k zeros after it."""
    tables, register = np.empty((8, 256), np.uint32), np.arange(256)
    for table in tables:
        for _ in range(8):
            register = register >> 1 ^ 0xEDB88320 * (register & 1)
        table[:] = register
    return tables


_TABLES = _tables()


@helper
def _shorten(data: np.ndarray, block: int, register: int, work: np.ndarray) -> None:
    """Cancel all but the last 300 blocks, which are left at the start of `work`. Their CRC starts from 0.

    Each round takes 300 blocks. The first half of `work` has the last round's sums, and the second has this one's.
    """
    size = np.uint64(_LEFT * block)
    one, two, three = np.uint64(89 * block), np.uint64(117 * block), np.uint64(155 * block)
    for at in range(2 * _LEFT * block):
        work[at] = 0
    # Only the first round may be short.
    first, done = -data.size % (_LEFT * block), 0
    store(work, first, register)
    while done < data.size:
        source, done = data[done:], done + _LEFT * block - first
        cancelled = 255 if done < data.size else 0
        for at in range(np.uint64(first), size):
            total = source[at - np.uint64(first)] ^ work[at] ^ work[at + one] ^ work[at + two] ^ work[at + three]
            work[at], work[at + size] = total, total & cancelled
        first = 0


@helper
def _by_tables(data: np.ndarray, register: int) -> int:
    for at in range(0, data.size - 7, 8):
        word, register = load(data, at) ^ register, 0
        for place in range(8):
            register ^= _TABLES[7 - place, word >> 8 * place & 255]
    for at in range(data.size & -8, data.size):
        register = _TABLES[0, (register ^ byte_at(data, at)) & 255] ^ register >> 8
    return register


@subroutine
def crc32(data: np.ndarray, work: np.ndarray) -> int:
    whole, register = data.size & -_WIDE, ZERO + 0xFFFFFFFF
    rest = data[:whole]
    if rest.size > _LEFT * _WIDE:
        _shorten(rest, _WIDE, register, work)
        rest, work, register = work[: _LEFT * _WIDE], work[2 * _LEFT * _WIDE :], 0
    if rest.size > _LEFT * _NARROW:
        _shorten(rest, _NARROW, register, work)
        rest, register = work[: _LEFT * _NARROW], 0
    return _by_tables(data[whole:], _by_tables(rest, register)) ^ 0xFFFFFFFF
