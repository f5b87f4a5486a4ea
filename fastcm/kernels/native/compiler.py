"""Have Numba compile one signature of a kernel.

All that fastcm uses of Numba beyond its documented interface is here and in `runtime`. The tests in `tests/kernels`
reach each use, and pyproject.toml allows no Numba that is newer than was tested.
"""

import dis
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastcm.errors import InputError
from fastcm.kernels import compile_listeners
from fastcm.kernels.native import runtime
from fastcm.kernels.native.cache import BOUNDS_CHECKED, Code, is_empty
from fastcm.kernels.native.entry import Array, Entry
from fastcm.kernels.native.function import Function
from fastcm.kernels.native.signatures import ArrayType, Signature, parse

if TYPE_CHECKING:
    from numba.core.compiler import CompileResult

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True, "boundscheck": BOUNDS_CHECKED}


def compile_kernel(kernel: Function, signature: Signature) -> Code:
    if numba.config.DISABLE_JIT:
        raise InputError(
            "NUMBA_DISABLE_JIT is set, but fastcm's loops use machine instructions and run only when compiled. "
            "Unset it, or set NUMBA_DISABLE_JIT=0."
        )
    for listener in compile_listeners:
        listener(is_empty())
    dispatcher, arguments = _dispatcher(kernel, repr((kernel.allocates, kernel.options))), tuple(_type(signature))
    dispatcher.compile(arguments)
    compiled = dispatcher.overloads[arguments]
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{kernel.name} holds an address of this process, as of a large global array. Pass that in.")
    _, _, (machine_code, bitcode) = compiled.library.serialize_using_object_code()

    module = ir.Module()
    _call(Entry(module, kernel.name, signature), compiled, kernel.keeps_gil)
    runtime.define(module, [each.name for each in llvm.parse_bitcode(bitcode).functions if each.is_declaration])
    # As Numba makes its own code, so that the two files link.
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(reloc="static" if "x86" in target.name else "default", jit=True)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    return machine_code, machine.emit_object(llvm.parse_assembly(str(module)))


@cache
def _dispatcher(marked: Function, policy: str) -> Any:
    """Give Numba a copy of the function, in whose globals each helper is Numba's too.

    A helper takes on the options of the first kernel that calls it, so each `policy` has its own copy.
    """
    function = marked.source
    if marked.is_intrinsic:
        return intrinsic(function)
    used = {name: function.__globals__.get(name) for name in _global_names(function.__code__)}
    helpers = {name: _dispatcher(value, policy) for name, value in used.items() if isinstance(value, Function)}
    copy = FunctionType(function.__code__, function.__globals__ | helpers, None, function.__defaults__)
    return numba.njit(copy, **_OPTIONS, **marked.options, **({} if marked.allocates else {"_nrt": False}))


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)


def _type(signature: Signature) -> types.Type:
    if signature is None:
        return types.none
    if isinstance(signature, tuple):
        return types.Tuple(list(map(_type, signature)))
    kind = parse(signature)
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(kind.dtype), kind.axes, kind.order, readonly=not kind.writable)
    return numba.from_dtype(kind)


def _call(entry: Entry, compiled: "CompileResult", keeps_gil: bool) -> None:
    """Finish the entry: call the kernel by Numba's convention, and return what it returns or raise what it raises."""
    context, builder, returned = compiled.target_context, entry.builder, compiled.signature.return_type

    def native(value: Any, kind: types.Type) -> ir.Value:
        if value is None:
            return context.get_dummy_value()
        if isinstance(value, list):
            return context.make_tuple(builder, kind, list(map(native, value, kind)))
        if not isinstance(value, Array):
            return value
        # With no owner, it counts no references. The caller holds the array until the call ends.
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(value.data, array.data.type)
        context.populate_array(array, **value._replace(data=data)._asdict(), meminfo=None)
        return array._getvalue()

    def python(value: ir.Value, kind: types.Type) -> ir.Value:
        if isinstance(kind, types.BaseTuple):
            return entry.new_tuple([python(builder.extract_value(value, at), each) for at, each in enumerate(kind)])
        if kind == types.none:
            return entry.new_none()
        if isinstance(kind, types.Boolean | types.Integer | types.Float):
            return entry.new_number(value, getattr(kind, "signed", False))
        raise TypeError(f"A kernel cannot return {kind}.")

    kinds = compiled.signature.args
    callee = ir.Function(
        builder.module, context.call_conv.get_function_type(returned, kinds), compiled.fndesc.mangled_name
    )
    arguments = list(map(native, entry.arguments, kinds))
    with entry.without_gil(not keeps_gil):
        status, result = context.call_conv.call_function(builder, callee, returned, kinds, arguments)
    with builder.if_then(status.is_error):
        exception = builder.load(status.excinfoptr)
        entry.raise_pickled(builder.extract_value(exception, 0), builder.extract_value(exception, 1))
    with builder.if_then(status.is_none):
        builder.ret(entry.new_none())
    builder.ret(python(result, returned.type if isinstance(returned, types.Optional) else returned))
