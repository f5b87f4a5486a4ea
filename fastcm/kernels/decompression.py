"""Snappy and LZ4 blocks. Unlike pyarrow's, these write into any buffer, and tell when a stream ends short."""

import numpy as np

from fastcm.kernels.jit import helper, subroutine
from fastcm.kernels.raw_bytes import ZERO, byte_at, load, load_padded, move, store, varint


@helper
def _copy_two_words(source: np.ndarray, at: int, out: np.ndarray, to: int) -> None:
    first, second = load(source, at), load(source, at + 8)
    store(out, to, first)
    store(out, to + 8, second)


@helper
def _literal(source: np.ndarray, at: int, length: int, out: np.ndarray, to: int) -> None:
    if length <= 16 and at + 16 <= source.size:
        _copy_two_words(source, at, out, to)
    else:
        move(out, to, source, at, length)


@helper
def _repeat(distance: int, length: int, out: np.ndarray, to: int) -> None:
    at, end = to - distance, to + length
    # A short pattern is doubled until whole words can be copied.
    while to - at < 8 and to < end:
        store(out, to, load(out, at))
        to += to - at
    while to < end:
        store(out, to, load(out, at))
        at += 8
        to += 8


@subroutine
def snappy(source: np.ndarray, size: int, out: np.ndarray) -> bool:
    """Return whether the stream is sound and gives `size` bytes. `out` has room for 16 more."""
    stated, at = varint(source, ZERO)
    if stated != size or at > 5:
        return False
    to = ZERO
    while at < source.size:
        word = load_padded(source, at)
        kind, length = word & 3, (word >> 2 & 63) + 1
        # Short literals and copies follow each other at random, so they share a path with no branch between them.
        is_near = -(kind & 1)
        short = length ^ (length ^ (word >> 2 & 7) + 4) & is_near
        distance = word >> 8 & 0xFFFF ^ (word >> 8 & 0xFF00 ^ (word & 0xE0) << 3) & is_near
        is_sound = (kind == 0) | (distance >= short) & (distance <= to)
        if is_sound & (kind != 3) & (short <= 16) & (at + 17 <= source.size) & (to + short <= size):
            origin, place = (source, at + 1) if kind == 0 else (out, to - distance)
            _copy_two_words(origin, place, out, to)
            at += 1 + kind + (length & (kind - 1 >> 2))
            to += short
            continue
        extra = 1 << kind >> 1 if kind else max(length - 60, 0)
        number = word >> 8 & (1 << 8 * extra) - 1
        at += 1 + extra
        if kind == 0:
            length = number + 1 if extra else length
            if length > source.size - at or length > size - to:
                return False
            _literal(source, at, length, out, to)
            at += length
        else:
            if kind == 1:
                length, number = (word >> 2 & 7) + 4, number | (word & 0xE0) << 3
            if not 0 < number <= to or length > size - to:
                return False
            _repeat(number, length, out, to)
        to += length
    return at == source.size and to == size


@helper
def _lz4_length(source: np.ndarray, at: int, length: int) -> tuple[int, int]:
    more = 255 if length == 15 else 0
    while more == 255 and at < source.size:
        more = byte_at(source, at)
        length += more
        at += 1
    return length, at


@subroutine
def lz4(source: np.ndarray, size: int, out: np.ndarray) -> bool:
    """Like `snappy`."""
    at = to = ZERO
    while at < source.size:
        token = byte_at(source, at)
        length, at = _lz4_length(source, at + 1, token >> 4)
        if length > source.size - at or length > size - to:
            return False
        _literal(source, at, length, out, to)
        at += length
        to += length
        if at == source.size:
            return to == size
        # The format keeps matches away from the end.
        if at + 8 > source.size or to + 12 > size:
            return False
        distance = load(source, at) & 0xFFFF
        length, at = _lz4_length(source, at + 2, token & 15)
        if not 0 < distance <= to or length + 9 > size - to:
            return False
        _repeat(distance, length + 4, out, to)
        to += length + 4
    return False
