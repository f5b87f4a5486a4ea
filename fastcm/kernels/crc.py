"""CRC-32, many times as fast as zlib's.

x³⁰⁰ + x¹⁵⁵ + x¹¹⁷ + x⁸⁹ + 1 is a multiple of the CRC's polynomial, and stays one when x stands for a block of 2ⁿ bytes.
So a block can be cancelled by adding it to four later ones. That vectorises, and leaves 300 blocks with the same CRC.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastcm.kernels.jit import helper, subroutine
from fastcm.kernels.raw_bytes import address, byte_at, load, move, store

_LEFT = 300
_DISTANCES = (300, 300 - 89, 300 - 117, 300 - 155)
_BLOCK = 32
# The latest cancelled blocks are kept in a ring, and those that are left come after it.
_RING_BYTES = 512 * _BLOCK
WORK_BYTES = _RING_BYTES + (_LEFT + 1) * _BLOCK


def _tables() -> np.ndarray:
    """Row k has the CRC of each byte with k zeros after it."""
    tables, register = np.empty((8, 256), np.uint32), np.arange(256)
    for table in tables:
        for _ in range(8):
            register = register >> 1 ^ 0xEDB88320 * (register & 1)
        table[:] = register
    return tables


_TABLES = _tables()


@intrinsic
def _add_cancelled(_: Any, data: Any, at: Any, work: Any, to: Any) -> Any:
    """Write to `to` the sum of the block at `at` and the four in the ring that bear on it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (source, place, ring, target), word = arguments, ir.IntType(64)

        def block(array_type: Any, array: Any, start: Any) -> Any:
            first = address(context, builder, array_type, array, start, word(_BLOCK))
            return builder.bitcast(first, ir.VectorType(word, _BLOCK // 8).as_pointer())

        total = builder.load(block(data, source, place), align=1)
        for distance in _DISTANCES:
            earlier = builder.and_(builder.sub(place, word(distance * _BLOCK)), word(_RING_BYTES - 1))
            total = builder.xor(total, builder.load(block(work, ring, earlier), align=1))
        builder.store(total, block(work, ring, target), align=1)

    return types.void(data, types.int64, work, types.int64), emit


@helper
def _shortened(data: np.ndarray, work: np.ndarray) -> np.ndarray:
    """Return bytes whose CRC from 0 is the data's from all ones."""
    for at in range(_RING_BYTES):
        work[at] = 0
    store(work, _RING_BYTES - _LEFT * _BLOCK, 0xFFFFFFFF)
    cancelled, odd = (data.size // _BLOCK - _LEFT) * _BLOCK, data.size % _BLOCK
    for at in range(0, cancelled, _BLOCK):
        _add_cancelled(data, at, work, at & _RING_BYTES - 1)
    for at in range(cancelled, data.size - odd, _BLOCK):
        _add_cancelled(data, at, work, _RING_BYTES + at - cancelled)
        for word in range(0, _BLOCK, 8):
            store(work, at + word & _RING_BYTES - 1, 0)
    move(work, _RING_BYTES + _LEFT * _BLOCK, data, data.size - odd, odd)
    return work[_RING_BYTES : _RING_BYTES + _LEFT * _BLOCK + odd]


@subroutine
def crc32(data: np.ndarray, work: np.ndarray) -> int:
    register = 0xFFFFFFFF
    if data.size > _LEFT * _BLOCK:
        data, register = _shortened(data, work), 0
    for at in range(0, data.size - 7, 8):
        word, register = load(data, at) ^ register, 0
        for place in range(8):
            register ^= _TABLES[7 - place, word >> 8 * place & 255]
    for at in range(data.size & -8, data.size):
        register = _TABLES[0, (register ^ byte_at(data, at)) & 255] ^ register >> 8
    return register ^ 0xFFFFFFFF
