"""CRC-32, several times as fast as with a table alone.

x³⁰⁰ + x¹⁵⁵ + x¹¹⁷ + x⁸⁹ + 1 is a multiple of the CRC's polynomial, and stays one when x stands for a block of 2ⁿ bytes.
So a block can be cancelled by adding it to four later ones. That vectorises, and leaves 300 blocks with the same CRC.
"""

import numpy as np

from fastcm.kernels.jit import helper, kernel

_BLOCKS = 300
_WIDE_BLOCK = 32
WORK_BYTES = 3 * _BLOCKS * _WIDE_BLOCK


def _byte_table() -> np.ndarray:
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ 0xEDB88320 * (table & 1)
    return table


_TABLE = _byte_table()


@helper
def _shorten(data: np.ndarray, block: int, seed: int, ring: np.ndarray, rest: np.ndarray) -> None:
    """Cancel all but the last 300 blocks. `ring` holds the latest 300 that were cancelled; `seed` starts the CRC."""
    size, cancelled = ring.size, data.size - ring.size
    for at in range(size):
        ring[at] = seed if at < 4 else 0
    done = 0
    while done < data.size:
        # A stretch in which no place wraps around the ring, and none is both read and written for another.
        own = done % size
        one, two, three = (own + 89 * block) % size, (own + 117 * block) % size, (own + 155 * block) % size
        end = cancelled if done < cancelled else data.size
        length = min(end - done, size - max(own, one, two, three), 89 * block)
        source, sums = data[done:], ring[own:]
        first, second, third = ring[one:], ring[two:], ring[three:]
        for at in range(length):
            sums[at] ^= source[at] ^ first[at] ^ second[at] ^ third[at]
        if done >= cancelled:
            kept = rest[done - cancelled :]
            for at in range(length):
                kept[at] = sums[at]
                sums[at] = 0
        done += length


@kernel
def first_mismatch(data: np.ndarray, spans: np.ndarray, work: np.ndarray) -> int:
    """Return the first row [start, end, CRC] of `spans` whose bytes have another CRC, or -1."""
    for span in range(spans.shape[0]):
        rest, register = data[spans[span, 0] : spans[span, 1]], 0xFFFFFFFF
        for stage in range(2):
            block = 1 if stage else _WIDE_BLOCK
            size = _BLOCKS * block
            if rest.size > size:
                shorter = work[(stage + 1) * _BLOCKS * _WIDE_BLOCK :][:size]
                _shorten(rest, block, register & 255, work[:size], shorter)
                rest, register = shorter, 0
        for at in range(rest.size):
            register = _TABLE[(register ^ rest[at]) & 255] ^ register >> 8
        if register ^ 0xFFFFFFFF != spans[span, 2]:
            return span
    return -1
