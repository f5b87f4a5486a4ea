"""Write the function by which Python enters a kernel. It checks every argument before it reads one.

It uses only Python's stable ABI and NumPy's, so the same code serves every version of Python.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastcm.kernels.native.loader import METHOD
from fastcm.kernels.native.runtime import INT, POINTER, VOID, WORD, call
from fastcm.kernels.native.signatures import ArrayType, Signature, parse

# Where an object's class lies, and the fields of NumPy's PyArrayObject.
_CLASS, _DATA, _AXES, _SHAPE, _STRIDES, _, _DTYPE, _FLAGS = (
    object.__basicsize__ + at * ctypes.sizeof(ctypes.c_void_p) for at in range(-1, 7)
)
_C, _F, _WRITABLE = 1, 2, 0x400
# For each order: the flags that tell it, and their values. An array that is both C and F counts as C.
_ORDERS = {"C": (_C, _C), "F": (_C | _F, _F), "A": (_C | _F, 0)}
_TAKES_A_TUPLE, _EQUAL = 1, 2


class Array(NamedTuple):
    data: ir.Value
    shape: list[ir.Value]
    strides: list[ir.Value]
    itemsize: int


class Entry:
    """`arguments` has the checked values, with lists for tuples, and `builder` stands after the checks.

    The function's `self` is the tuple of `loader.entry`: what to call in its place, what raises, and the classes.
    """

    def __init__(self, module: ir.Module, name: str, signature: Signature) -> None:
        function = ir.Function(module, ir.FunctionType(POINTER, [POINTER, POINTER]), "fastcm_entry")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        (self._self, arguments), self._classes = function.args, count(2)
        self._otherwise = function.append_basic_block()
        with builder.goto_block(self._otherwise):
            builder.ret(call(builder, "PyObject_CallObject", POINTER, self._item(self._self, 0), arguments))
        self.arguments = self._checked(arguments, signature)

        fields = [self._text(name), function, INT(_TAKES_A_TUPLE), POINTER(None)]
        _constant(module, METHOD, ir.Constant.literal_struct(fields))

    def _checked(self, value: ir.Value, signature: Signature) -> Any:
        self._require(self._field(value, _CLASS, POINTER), self._item(self._self, next(self._classes)))
        if signature is None:
            return None
        if isinstance(signature, tuple):
            self._require(call(self.builder, "PyTuple_Size", WORD, value), WORD(len(signature)))
            return [self._checked(self._item(value, at), each) for at, each in enumerate(signature)]
        kind = parse(signature)
        return self._array(value, kind) if isinstance(kind, ArrayType) else self._number(value, kind)

    def _array(self, value: ir.Value, kind: ArrayType) -> Array:
        builder, (mask, order) = self.builder, _ORDERS[kind.order]
        self._require(self._field(value, _AXES, INT), INT(kind.axes))
        flags = builder.and_(self._field(value, _FLAGS, INT), INT(mask | _WRITABLE))
        self._require(flags, INT(order | _WRITABLE * kind.writable))
        dtypes = self._field(value, _DTYPE, POINTER), self._item(self._self, next(self._classes))
        self._require(call(builder, "PyObject_RichCompareBool", INT, *dtypes, INT(_EQUAL)), INT(1))
        shape, strides = (
            [self._field(self._field(value, at, POINTER), axis * WORD.width // 8, WORD) for axis in range(kind.axes)]
            for at in (_SHAPE, _STRIDES)
        )
        return Array(self._field(value, _DATA, POINTER), shape, strides, kind.dtype.itemsize)

    def _number(self, value: ir.Value, dtype: np.dtype) -> ir.Value:
        builder = self.builder
        if dtype.kind == "b":
            return builder.trunc(call(builder, "PyObject_IsTrue", INT, value), ir.IntType(1))
        if dtype.kind == "f":
            number = call(builder, "PyFloat_AsDouble", ir.DoubleType(), value)
            return number if dtype.itemsize == 8 else builder.fptrunc(number, ir.FloatType())
        number = call(
            builder, "PyLong_AsLongLong" if dtype.kind == "i" else "PyLong_AsUnsignedLongLongMask", WORD, value
        )
        # An int may be too large.
        with builder.if_then(builder.icmp_unsigned("!=", call(builder, "PyErr_Occurred", POINTER), POINTER(None))):
            builder.ret(POINTER(None))
        return builder.trunc(number, ir.IntType(8 * dtype.itemsize))

    def _require(self, found: ir.Value, wanted: ir.Value) -> None:
        passed = self.builder.append_basic_block()
        self.builder.cbranch(self.builder.icmp_unsigned("==", found, wanted), passed, self._otherwise)
        self.builder.position_at_end(passed)

    def _field(self, pointer: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
        return self.builder.load(self.builder.bitcast(self.builder.gep(pointer, [WORD(offset)]), kind.as_pointer()))

    def _item(self, items: ir.Value, at: int) -> ir.Value:
        return call(self.builder, "PyTuple_GetItem", POINTER, items, WORD(at))

    def _text(self, text: str) -> ir.Value:
        module, content = self.builder.module, bytearray(text.encode() + b"\0")
        value = ir.ArrayType(ir.IntType(8), len(content))(content)
        return _constant(module, module.get_unique_name("fastcm_text"), value).bitcast(POINTER)

    @contextlib.contextmanager
    def without_gil(self, wanted: bool) -> Iterator[None]:
        thread = call(self.builder, "PyEval_SaveThread", POINTER) if wanted else None
        yield
        if wanted:
            call(self.builder, "PyEval_RestoreThread", VOID, thread)

    def raise_pickled(self, content: ir.Value, size: ir.Value) -> None:
        builder = self.builder
        pickled = call(builder, "PyBytes_FromStringAndSize", POINTER, content, builder.sext(size, WORD))
        arguments = self.new_tuple([pickled])
        result = call(builder, "PyObject_CallObject", POINTER, self._item(self._self, 1), arguments)
        call(builder, "Py_DecRef", VOID, arguments)
        builder.ret(result)

    def new_none(self) -> ir.Value:
        return self._built("", [])

    def new_tuple(self, items: list[ir.Value]) -> ir.Value:
        return self._built(f"({'N' * len(items)})", items)

    def new_number(self, value: ir.Value, signed: bool) -> ir.Value:
        builder = self.builder
        if not isinstance(value.type, ir.IntType):
            return self._built("d", [builder.fpext(value, ir.DoubleType())])
        if value.type.width == 1:
            return call(builder, "PyBool_FromLong", POINTER, builder.zext(value, WORD))
        return (
            self._built("L", [builder.sext(value, WORD)]) if signed else self._built("K", [builder.zext(value, WORD)])
        )

    def _built(self, layout: str, values: list[ir.Value]) -> ir.Value:
        build = self.builder.module.declare_intrinsic("Py_BuildValue", (), ir.FunctionType(POINTER, [POINTER], True))
        return self.builder.call(build, [self._text(layout), *values])


def _constant(module: ir.Module, name: str, value: ir.Constant) -> ir.GlobalVariable:
    variable = ir.GlobalVariable(module, value.type, name)
    variable.initializer, variable.global_constant = value, True
    return variable
