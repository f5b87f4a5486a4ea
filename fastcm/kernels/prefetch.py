"""A hint to the processor, for kernels that know an address before they need it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastcm.kernels.jit import Typed, cgutils, intrinsic, ir, types

if TYPE_CHECKING:
    from numba.core.base import BaseContext


@intrinsic
def prefetch(_: object, array: types.Array, index: types.Integer) -> Typed:
    """Ask for an item's cache line, counting the items as if the array were flat. It cannot fault."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind),
            [address, word(0), word(3), word(1)],
        )
        return context.get_dummy_value()

    return types.void(array, types.uint64), emit
