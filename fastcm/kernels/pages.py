"""Parses and decodes Parquet pages. No byte is trusted: what is odd is reported, and never followed."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcm.kernels.jit import brief_kernel, helper, kernel

# Spare bytes that every output and dictionary must end with, since values move in words and vectors.
SLACK = 80
ABSENT = -1

# Parquet's own numbers: encodings, and page types.
PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
DATA_V1, DICTIONARY, DATA_V2 = 0, 2, 3

# A row of the page table. The stored page is window[START:END]; its part from BODY on has SIZE bytes once it is
# decompressed, and then lies at ADDRESS. Before BODY are the nulls of a v2 page.
START, BODY, END, SIZE, COMPRESSED, ROWS, KIND, CHECKSUM, ENCODING, NULLS, ADDRESS = range(11)
PAGE_FIELDS = ADDRESS + 1

# No page may need more than this: stored, decompressed or decoded.
MAX_PAGE_BYTES = 32 << 20

# Field types of Thrift's compact protocol.
_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12
# A parsed header holds the id of the struct inside it, its own fields 1 to 4, and that struct's fields 1 to 7.
_INNER = 4
# What a clear and a set bit stand for, as the low and the high byte.
_AS_IS, _INVERTED = 0x0100, 0x0001


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, length: Any) -> Any:
    """Point into a byte array. A run with bounds checks on checks both ends of the access."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        limit = builder.add(fields.nitems, at.type(1))
        for edge in (at, builder.add(at, length)):
            with builder.if_then(builder.icmp_unsigned(">=", edge, limit), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("bytes are out of bounds",))
    return builder.gep(fields.data, [at])


@intrinsic
def _load(_: Any, data: Any, at: Any) -> Any:
    """Read eight bytes at any alignment."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, (array, position) = ir.IntType(64), arguments
        place = _address(context, builder, data, array, position, word(8))
        return builder.load(builder.bitcast(place, word.as_pointer()), align=1)

    return types.int64(data, types.int64), emit


@intrinsic
def _store(_: Any, data: Any, at: Any, value: Any) -> Any:
    """Write eight bytes at any alignment. Values of any width are written so: the next one covers the excess."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, (array, position, stored) = ir.IntType(64), arguments
        place = _address(context, builder, data, array, position, word(8))
        builder.store(stored, builder.bitcast(place, word.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64), emit


@intrinsic
def _store_bits(_: Any, data: Any, at: Any, bits: Any, pair: Any) -> Any:
    """Write 64 bytes: the first byte of `pair` for each clear bit, and its second for each set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, position, word, choices = arguments
        vector = ir.VectorType(ir.IntType(8), 64)
        both = builder.bitcast(choices, ir.VectorType(ir.IntType(8), 8))
        clear, chosen = (builder.shuffle_vector(both, both, ir.VectorType(ir.IntType(32), 64)(lane)) for lane in (0, 1))
        place = _address(context, builder, data, array, position, word.type(64))
        expanded = builder.select(builder.bitcast(word, ir.VectorType(ir.IntType(1), 64)), chosen, clear)
        builder.store(expanded, builder.bitcast(place, vector.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64, types.int64), emit


@intrinsic
def _load_padded(_: Any, data: Any, at: Any) -> Any:
    """Like `_load`, with zeros for the bytes past the end. `at` is at most the array's size."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, (array, position) = ir.IntType(64), arguments
        left = builder.sub(context.make_array(data)(context, builder, array).nitems, position)
        loaded, padded = cgutils.alloca_once(builder, word), cgutils.alloca_once(builder, word)
        with builder.if_else(builder.icmp_signed(">=", left, word(8)), likely=True) as (inside, at_end):
            with inside:
                place = _address(context, builder, data, array, position, word(8))
                builder.store(builder.load(builder.bitcast(place, word.as_pointer()), align=1), loaded)
            with at_end:
                builder.store(word(0), padded)
                cgutils.raw_memcpy(builder, padded, _address(context, builder, data, array, position, left), left, 1)
                builder.store(builder.load(padded), loaded)
        return builder.load(loaded)

    return types.int64(data, types.int64), emit


@intrinsic
def _copy(_: Any, target: Any, source: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, size = ir.IntType(64)(0), arguments[2]
        written = _address(context, builder, target, arguments[0], start, size)
        cgutils.raw_memcpy(builder, written, _address(context, builder, source, arguments[1], start, size), size, 1)

    return types.void(target, source, types.int64), emit


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.CPointer(types.uint8)(types.int64), emit


@helper
def _byte(data: np.ndarray, at: int) -> Any:
    return np.int64(data[np.uint64(at)])


@helper
def _varint(data: np.ndarray, at: int) -> tuple[int, int]:
    """Return a number of at most 63 bits, or ABSENT, and where it ends."""
    number = shift = 0
    while at < data.size and shift < 63:
        byte = _byte(data, at)
        at += 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
        shift += 7
    return ABSENT, at


@helper
def _parse_header(data: np.ndarray, at: int, header: np.ndarray) -> int:
    """Return where the header ends, or ABSENT if it is cut or odd. Each field is left ABSENT or not negative."""
    for slot in range(header.size):
        header[slot] = ABSENT
    # The latest field id of each open struct, a byte each, the innermost lowest.
    ids = depth = 0
    while at < data.size:
        tag = _byte(data, at)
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
            number, at = _varint(data, at)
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


@brief_kernel
def list_pages(window: np.ndarray, at: int, rows: int, codec: bool, header: np.ndarray, pages: np.ndarray) -> int:
    """List the pages from `at` on until they have so many rows, or one is cut or odd. Return how many are listed.

    The last may reach past the window. A dictionary is listed alone. `header` is room for 12 numbers.
    """
    room = MAX_PAGE_BYTES
    for page in range(pages.shape[0]):
        start = _parse_header(window, at, header)
        inner, kind, size, stored_size, count = header[0], header[1], header[2], header[3], header[5]
        encoding, nulls, level_bytes, compressed = header[6], ABSENT, 0, codec
        if kind == DATA_V2:
            nulls, encoding, level_bytes, compressed = header[6], header[8], header[9], codec and header[11] != 0
            sound = inner == 8 and nulls >= 0 and header[7] == count and header[10] == 0
        elif kind == DATA_V1:
            sound = inner == 5 and header[7] != ABSENT and header[8] != ABSENT
            # Any other encoding of the levels is sound only where there are none.
            nulls = ABSENT if header[7] == RLE else 0
        else:
            sound = kind == DICTIONARY and inner == 7 and page == 0 and encoding | 2 == PLAIN_DICTIONARY
        room -= size
        if start < 0 or not sound or room < 0 or count < (kind != DICTIONARY):
            return page
        if level_bytes < 0 or level_bytes > min(size, stored_size) or stored_size > MAX_PAGE_BYTES:
            return page
        compressed = compressed and stored_size > level_bytes
        if not compressed and size != stored_size:
            return page
        at = start + stored_size
        pages[page, START], pages[page, BODY], pages[page, END] = start, start + level_bytes, at
        pages[page, SIZE], pages[page, COMPRESSED], pages[page, ROWS] = size - level_bytes, compressed, count
        pages[page, KIND], pages[page, CHECKSUM] = kind, header[4]
        pages[page, ENCODING], pages[page, NULLS] = encoding, nulls
        rows -= count
        if rows <= 0 or kind == DICTIONARY:
            return page + 1
    return pages.shape[0]


@kernel
def _unpack_bits(data: np.ndarray, count: int, pair: Any, out: np.ndarray) -> bool:
    """Decode runs of one-bit values, each into a byte of `pair`. Return whether they were sound."""
    at = to = 0
    while to < count:
        header, at = _varint(data, at)
        # Labels switch between packed and repeated runs at random, so masks stand in for that branch.
        length, repeated = header >> 1, (header & 1) - 1
        size = length ^ (length ^ 1) & repeated
        if length <= 0 or length >> 28 or size > data.size - at:
            return False
        bits = _load_padded(data, at)
        if bits & 254 & repeated:
            return False
        bits ^= (bits ^ -(bits & 1)) & repeated
        _store_bits(out, to, bits, pair)
        run = min(length << (3 & ~repeated), count - to)
        done = 64
        while done < run:
            _store_bits(out, to + done, bits if repeated else _load_padded(data, at + (done >> 3)), pair)
            done += 64
        at += size
        to += run
    return True


@kernel
def _look_up(data: np.ndarray, count: int, dictionary: np.ndarray, width: int, out: np.ndarray) -> bool:
    """Decode a bit width and runs of indexes into entries of `width` bytes. Return whether they were sound."""
    if data[0] > 32:
        return False
    entries = (dictionary.size - SLACK) // width
    bit_width = _byte(data, 0)
    mask = (1 << bit_width) - 1
    value_mask = -1 if width == 8 else (1 << 8 * width) - 1
    repeater = np.int64(np.uint64(-1) // np.uint64(value_mask))
    at, to, stop = 1, 0, count * width
    while to < stop:
        header, at = _varint(data, at)
        packed, length = header & 1, header >> 1
        size = length * bit_width if packed else (bit_width + 7) >> 3
        if length <= 0 or length >> 28 or size > data.size - at:
            return False
        run_stop = min(to + (length << 3 * packed) * width, stop)
        if packed:
            bit = 8 * at
            while to < run_stop:
                index = _load_padded(data, bit >> 3) >> (bit & 7) & mask
                if index >= entries:
                    return False
                _store(out, to, _load(dictionary, index * width))
                to += width
                bit += bit_width
        else:
            index = _load_padded(data, at) & ((1 << 8 * size) - 1)
            if index >= entries or index > mask:
                return False
            repeated = (_load(dictionary, index * width) & value_mask) * repeater
            while to < run_stop:
                _store(out, to, repeated)
                to += 8
        at += size
        to = run_stop
    return True


@helper
def _decode_values(
    body: np.ndarray, count: int, encoding: int, stored_width: int, dictionary: np.ndarray, width: int, out: np.ndarray
) -> bool:
    if encoding == PLAIN:
        if body.size != (count * stored_width if stored_width else (count + 7) >> 3):
            return False
        if stored_width == width:
            _copy(out, body, body.size)
        elif stored_width:
            for row in range(count):
                _store(out, row * width, _load_padded(body, row * stored_width))
        else:
            for row in range((count + 63) >> 6):
                _store_bits(out, 64 * row, _load_padded(body, 8 * row), _AS_IS)
        return True
    if body.size == 0:
        return count == 0
    if encoding == RLE:
        if _load_padded(body, 0) & 0xFFFFFFFF != body.size - 4:
            return False
        start, pair = 4, _AS_IS
    elif width == 1 and body[0] == 1 and dictionary.size >= SLACK + 2:
        start, pair = 1, _load(dictionary, 0)
    else:
        return _look_up(body, count, dictionary, width, out)
    return _unpack_bits(body[start:], count, pair, out)


@helper
def _mark_nulls(levels: np.ndarray, rows: int, missing: np.ndarray) -> int:
    """Return how many rows are null, or ABSENT."""
    if not _unpack_bits(levels, rows, np.int64(_INVERTED), missing):
        return ABSENT
    header, at = _varint(levels, 0)
    if header == 2 * rows and levels[at] == 1:
        return 0
    nulls = 0
    _store(missing, rows, 0)
    for word in range((rows + 7) >> 3):
        nulls += _load(missing, 8 * word) * 0x101010101010101 >> 56
    return nulls


@kernel
def decode_pages(
    window: np.ndarray,
    pages: np.ndarray,
    encodings: int,
    stored_width: int,
    dictionary: np.ndarray,
    width: int,
    out: np.ndarray,
    missing: np.ndarray,
) -> int:
    """Write the rows of data pages to `out`, `width` bytes each. Return how many are null, or ABSENT if a page is odd.

    `encodings` has a bit for each one allowed. `stored_width` is 0 for bools. `missing` is empty for a required column.
    """
    first = all_nulls = 0
    for page in range(pages.shape[0]):
        rows, encoding, stated_nulls = pages[page, ROWS], pages[page, ENCODING], pages[page, NULLS]
        if not 0 <= encoding <= RLE_DICTIONARY or not encodings >> encoding & 1:
            return ABSENT
        if (first + rows) * width + SLACK > out.size or 0 < missing.size < first + rows + SLACK:
            return ABSENT
        levels, body = window[pages[page, START] : pages[page, BODY]], window[pages[page, BODY] : pages[page, END]]
        if pages[page, COMPRESSED]:
            body = carray(_pointer(pages[page, ADDRESS]), pages[page, SIZE])
        if missing.size and pages[page, KIND] == DATA_V1:
            levels_end = 4 + (_load_padded(body, 0) & 0xFFFFFFFF)
            if stated_nulls != ABSENT or levels_end > body.size:
                return ABSENT
            levels, body = body[4:levels_end], body[levels_end:]
        nulls = _mark_nulls(levels, rows, missing[first:]) if missing.size else ABSENT if levels.size else 0
        if nulls == ABSENT or (stated_nulls != ABSENT and stated_nulls != nulls):
            return ABSENT
        # With nulls, the values are put at the far end, where spreading them forward overwrites none that is unread.
        dense = (first + nulls) * width + (8 if nulls else 0)
        if not _decode_values(body, rows - nulls, encoding, stored_width, dictionary, width, out[dense:]):
            return ABSENT
        if nulls:
            for row in range(first, first + rows):
                present = _byte(missing, row) - 1
                _store(out, row * width, _load(out, dense) & present)
                dense += width & present
        first += rows
        all_nulls += nulls
    return all_nulls
