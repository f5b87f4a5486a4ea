"""Words, vectors and varints at any place of a byte array. Only a run with bounds checks on checks that place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.kernels.jit import Typed, cgutils, helper, intrinsic, ir, types

if TYPE_CHECKING:
    from numba.core.base import BaseContext

ABSENT = -1
# A helper that is given a literal 0 is compiled for it alone, and again for other numbers.
ZERO: Any = np.int64(0)


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    at: ir.Value,
    length: ir.Value,
) -> ir.Value:
    """Point into a byte array. A run with bounds checks on checks both ends of the access."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        limit = builder.add(fields.nitems, at.type(1))
        for edge in (at, builder.add(at, length)):
            with builder.if_then(builder.icmp_unsigned(">=", edge, limit), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("bytes are out of bounds",))
    return builder.gep(fields.data, [at])


@intrinsic
def load(_: object, data: types.Array, at: types.Integer) -> Typed:
    """Read eight bytes at any alignment."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        word, (array, position) = ir.IntType(64), arguments
        place = _address(context, builder, data, array, position, word(8))
        return builder.load(builder.bitcast(place, word.as_pointer()), align=1)

    return types.int64(data, types.int64), emit


@intrinsic
def store(_: object, data: types.Array, at: types.Integer, value: types.Integer) -> Typed:
    """Write eight bytes at any alignment. Values of any width are written so: the next one covers the excess."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> None:
        word, (array, position, stored) = ir.IntType(64), arguments
        place = _address(context, builder, data, array, position, word(8))
        builder.store(stored, builder.bitcast(place, word.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64), emit


@intrinsic
def store_bits(_: object, data: types.Array, at: types.Integer, bits: types.Integer, pair: types.Integer) -> Typed:
    """Write 64 bytes: the first byte of `pair` for each clear bit, and its second for each set bit."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> None:
        array, position, word, choices = arguments
        vector = ir.VectorType(ir.IntType(8), 64)
        both = builder.bitcast(choices, ir.VectorType(ir.IntType(8), 8))
        clear, chosen = (builder.shuffle_vector(both, both, ir.VectorType(ir.IntType(32), 64)(lane)) for lane in (0, 1))
        place = _address(context, builder, data, array, position, word.type(64))
        expanded = builder.select(builder.bitcast(word, ir.VectorType(ir.IntType(1), 64)), chosen, clear)
        builder.store(expanded, builder.bitcast(place, vector.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64, types.int64), emit


@intrinsic
def move(
    _: object, target: types.Array, to: types.Integer, source: types.Array, at: types.Integer, length: types.Integer
) -> Typed:
    """Copy bytes, which may overlap or be in place already.

    On AMD processors the C library's copy is many times slower where the two addresses end nearly alike, as ours do.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> None:
        word, vector, size = ir.IntType(64), ir.VectorType(ir.IntType(8), 64).as_pointer(), arguments[4]
        written = _address(context, builder, target, arguments[0], arguments[1], size)
        read = _address(context, builder, source, *arguments[2:])
        gap = builder.sub(builder.ptrtoint(written, word), builder.ptrtoint(read, word))
        with builder.if_then(builder.icmp_unsigned("!=", gap, word(0))):
            whole = builder.select(builder.icmp_unsigned("<", gap, size), word(0), builder.and_(size, word(-64)))
            with cgutils.for_range_slice(builder, word(0), whole, word(64)) as (done, _):
                block = builder.load(builder.bitcast(builder.gep(read, [done]), vector), align=1)
                builder.store(block, builder.bitcast(builder.gep(written, [done]), vector), align=1)
            rest = builder.gep(written, [whole]), builder.gep(read, [whole]), builder.sub(size, whole)
            cgutils.raw_memmove(builder, *rest, 1)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@helper
def byte_at(data: np.ndarray, at: int) -> Any:
    # An unsigned index is spared the test for a negative one.
    return np.int64(data[np.uint64(at)])


@helper
def load_padded(data: np.ndarray, at: int) -> int:
    """Like `load`, with zeros for the bytes past the end."""
    if data.size - at >= 8:
        return load(data, at)
    word = 0
    for place in range(data.size - at):
        word |= byte_at(data, at + place) << 8 * place
    return word


@helper
def varint(data: np.ndarray, at: int) -> tuple[int, int]:
    """Return a number of at most 63 bits, or ABSENT, and where it ends."""
    number = shift = 0
    while at < data.size and shift < 63:
        byte = byte_at(data, at)
        at += 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
        shift += 7
    return ABSENT, at
