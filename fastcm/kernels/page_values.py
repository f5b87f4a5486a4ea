"""Decodes the nulls and the values of a Parquet page that is decompressed."""

import numpy as np

from fastcm.kernels.jit import helper, section, subroutine
from fastcm.kernels.raw_bytes import ABSENT, ZERO, byte_at, load, load_padded, move, store, store_bits, varint

# Spare bytes that every output and dictionary must end with, since values move in words and vectors.
SLACK = 128
# Parquet's own numbers.
PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
# What a clear and a set bit stand for, as the low and the high byte.
_AS_IS, _INVERTED = np.int64(0x0100), np.int64(0x0001)
_EACH_BYTE = 0x0101010101010101


@subroutine
def _unpack_bits(data: np.ndarray, count: int, pair: np.int64, out: np.ndarray) -> bool:
    """Decode runs of one-bit values, each into a byte of `pair`. Return whether they were sound."""
    at = to = ZERO
    while to < count:
        header, at = varint(data, at)
        # Labels switch between packed and repeated runs at random, so masks stand in for that branch.
        length, repeated = header >> 1, (header & 1) - 1
        size = length ^ (length ^ 1) & repeated
        if length <= 0 or length >> 28 or size > data.size - at:
            return False
        bits = load_padded(data, at)
        if bits & 254 & repeated:
            return False
        bits ^= (bits ^ -(bits & 1)) & repeated
        store_bits(out, to, bits, pair)
        run = min(length << (3 & ~repeated), count - to)
        done = 64
        while done < run:
            store_bits(out, to + done, bits if repeated else load_padded(data, at + (done >> 3)), pair)
            done += 64
        at += size
        to += run
    return True


@helper
def _unpack_bytes(data: np.ndarray, bit_width: int, count: int, out: np.ndarray) -> bool:
    """Decode runs of values of up to 8 bits, each into a byte. Return whether they were sound."""
    fours = (1 << 4 * bit_width) - 1
    twos = ((1 << 2 * bit_width) - 1) * 0x100000001
    ones = ((1 << bit_width) - 1) * 0x1000100010001
    at = to = ZERO
    while to < count:
        header, at = varint(data, at)
        packed, length = header & 1, header >> 1
        size = length * bit_width if packed else (bit_width + 7) >> 3
        if length <= 0 or length >> 28 or size > data.size - at:
            return False
        stop, end = min(to + (length << 3 * packed), count), at + size
        if packed:
            while to < stop:
                # Eight values move apart by halves.
                word = load_padded(data, at)
                word = word & fours | (word >> 4 * bit_width & fours) << 32
                word = word & twos | (word >> 2 * bit_width & twos) << 16
                store(out, to, word & ones | (word >> bit_width & ones) << 8)
                at += bit_width
                to += 8
        else:
            value = byte_at(data, at) if size else 0
            if value >> bit_width:
                return False
            while to < stop:
                store(out, to, value * _EACH_BYTE)
                to += 8
        at, to = end, stop
    return True


@section
def _look_up_bytes(
    data: np.ndarray, bit_width: int, count: int, dictionary: np.ndarray, width: int, as_codes: bool, out: np.ndarray
) -> bool:
    """Like `_look_up`, for indexes of up to 8 bits, which are unpacked first."""
    # At the far end, where the entries overwrite none that is unread.
    codes = out[0 if as_codes else count * (width - 1) + 8 :]
    if not (
        _unpack_bits(data, count, _AS_IS, codes) if bit_width == 1 else _unpack_bytes(data, bit_width, count, codes)
    ):
        return False
    highest = np.uint8(0)
    for row in range(count):
        highest = codes[row] if codes[row] > highest else highest
    if count and highest >= (dictionary.size - SLACK) // width:
        return False
    for row in range(0 if as_codes else count):
        store(out, row * width, load(dictionary, byte_at(codes, row) * width))
    return True


@helper
def _look_up(data: np.ndarray, bit_width: int, count: int, dictionary: np.ndarray, width: int, out: np.ndarray) -> bool:
    """Decode runs of indexes into entries of `width` bytes. Return whether they were sound."""
    entries, mask = (dictionary.size - SLACK) // width, (1 << bit_width) - 1
    at, to, stop = ZERO, 0, count * width
    while to < stop:
        header, at = varint(data, at)
        packed, length = header & 1, header >> 1
        size = length * bit_width if packed else (bit_width + 7) >> 3
        if length <= 0 or length >> 28 or size > data.size - at:
            return False
        if not packed and load_padded(data, at) & ((1 << 8 * size) - 1) > mask:
            return False
        run_stop, bit = min(to + (length << 3 * packed) * width, stop), 8 * at
        while to < run_stop:
            index = load_padded(data, bit >> 3) >> (bit & 7) & mask
            if index >= entries:
                return False
            store(out, to, load(dictionary, index * width))
            to += width
            bit += bit_width * packed
        at += size
    return True


@section
def decode_values(
    body: np.ndarray,
    count: int,
    encoding: int,
    stored_width: int,
    dictionary: np.ndarray,
    width: int,
    out: np.ndarray,
) -> bool:
    """Write values of `width` bytes, and return whether they were sound.

    `stored_width` is 0 for bools, and ABSENT if the dictionary holds the numbers from 0 on.
    """
    if encoding == PLAIN:
        if body.size != (count * stored_width if stored_width else (count + 7) >> 3):
            return False
        if stored_width == width:
            move(out, 0, body, 0, body.size)
        elif stored_width:
            for row in range(count):
                store(out, row * width, load_padded(body, row * stored_width))
        else:
            for row in range((count + 63) >> 6):
                store_bits(out, 64 * row, load_padded(body, 8 * row), _AS_IS)
        return True
    if body.size == 0:
        return count == 0
    bit_width, runs = byte_at(body, 0), body[1:]
    if encoding == RLE:
        return load_padded(body, 0) & 0xFFFFFFFF == body.size - 4 and _unpack_bits(body[4:], count, _AS_IS, out)
    if width == 1 and bit_width == 1 and dictionary.size >= SLACK + 2:
        return _unpack_bits(runs, count, load(dictionary, 0), out)
    if bit_width <= 8:
        return _look_up_bytes(runs, bit_width, count, dictionary, width, stored_width == ABSENT and width == 1, out)
    return bit_width <= 32 and _look_up(runs, bit_width, count, dictionary, width, out)


@helper
def all_present(levels: np.ndarray, rows: int) -> bool:
    """Whether the definition levels are one run of ones, as every writer leaves a page without nulls."""
    header, at = varint(levels, ZERO)
    return header == 2 * rows and at < levels.size and byte_at(levels, at) == 1


@section
def mark_nulls(levels: np.ndarray, rows: int, missing: np.ndarray) -> int:
    """Return how many rows are null, or ABSENT. The flags after theirs are left clear."""
    if not _unpack_bits(levels, rows, _INVERTED, missing):
        return ABSENT
    store_bits(missing, rows, 0, _AS_IS)
    nulls = 0
    for word in range((rows + 7) >> 3):
        nulls += load(missing, 8 * word) * _EACH_BYTE >> 56
    return nulls


@helper
def spread(out: np.ndarray, at: int, width: int, rows: int, missing: np.ndarray) -> None:
    """Move the values that lie from `at` on forward to their rows, with zeros for the nulls."""
    for row in range(rows):
        present = byte_at(missing, row) - 1
        store(out, row * width, load(out, at) & present)
        at += width & present
