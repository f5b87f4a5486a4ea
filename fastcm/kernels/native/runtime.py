"""Stand in for the few functions of Numba's C library that kernels call, so that a run need not load it."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

VOID, DOUBLE = ir.VoidType(), ir.DoubleType()
INT, WORD, POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()

# An array's memory starts with Numba's MemInfo: five words, of which compiled code reads these two.
_REFERENCES, _DATA, _HEADER_BYTES = 0, 3, 40


def call(builder: ir.IRBuilder, name: str, returned: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call a function of Python's or of the C library's."""
    kind = ir.FunctionType(returned, [each.type for each in arguments])
    return builder.call(builder.module.declare_intrinsic(name, (), kind), arguments)


def _allocate(builder: ir.IRBuilder, size: ir.Value, alignment: ir.Value) -> None:
    alignment = builder.zext(alignment, WORD)
    block = call(builder, "PyMem_RawMalloc", POINTER, builder.add(size, builder.add(alignment, WORD(_HEADER_BYTES))))
    with builder.if_then(builder.icmp_unsigned("!=", block, POINTER(None))):
        header = builder.bitcast(block, WORD.as_pointer())
        past = builder.add(builder.ptrtoint(block, WORD), builder.add(alignment, WORD(_HEADER_BYTES - 1)))
        builder.store(WORD(1), builder.gep(header, [INT(_REFERENCES)]))
        builder.store(builder.and_(past, builder.neg(alignment)), builder.gep(header, [INT(_DATA)]))
    builder.ret(block)


def _reshape(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Write the strides of the new shape. Return whether they hold: the array is in C's order, or empty."""
    old, new, itemsize = arguments[:3], arguments[3:6], arguments[6]
    in_order = cgutils.alloca_once_value(builder, INT(1))
    for axes, shape, strides in old, new:
        step = cgutils.alloca_once_value(builder, itemsize)
        with cgutils.for_range(builder, axes) as loop:
            axis, stride = builder.sub(builder.sub(axes, WORD(1)), loop.index), builder.load(step)
            length, place = builder.load(builder.gep(shape, [axis])), builder.gep(strides, [axis])
            builder.store(builder.mul(stride, length), step)
            if strides is new[2]:
                builder.store(stride, place)
            else:
                differs = builder.icmp_signed("!=", builder.load(place), stride)
                with builder.if_then(builder.and_(differs, builder.icmp_signed(">", length, WORD(1)))):
                    builder.store(INT(0), in_order)
    builder.ret(builder.select(cgutils.is_null(builder, builder.load(step)), INT(1), builder.load(in_order)))


# What takes each one's place, by its name or by a writer of its body; then the types of its result and arguments.
_STAND_INS: dict[str, tuple[Any, ...]] = {
    "NRT_MemInfo_alloc_aligned": (_allocate, POINTER, WORD, INT),
    "NRT_MemInfo_call_dtor": ("PyMem_RawFree", VOID, POINTER),
    "numba_attempt_nocopy_reshape": (_reshape, INT, *(WORD, WORD.as_pointer(), WORD.as_pointer()) * 2, WORD, INT),
    "numba_frexp": ("frexp", DOUBLE, DOUBLE, INT.as_pointer()),
    "numba_ldexp": ("ldexp", DOUBLE, DOUBLE, INT),
}


def define(module: ir.Module, called: Iterable[str]) -> None:
    for name in (name for name in called if name.startswith(("NRT_", "numba_"))):
        if name not in _STAND_INS:
            raise NotImplementedError(f"A kernel calls Numba's {name}. Do without, or add a stand-in to {__name__}.")
        body, returned, *arguments = _STAND_INS[name]
        function = ir.Function(module, ir.FunctionType(returned, arguments), name)
        builder = ir.IRBuilder(function.append_basic_block())
        if callable(body):
            body(builder, *function.args)
        else:
            result = call(builder, body, returned, *function.args)
            builder.ret_void() if returned == VOID else builder.ret(result)
