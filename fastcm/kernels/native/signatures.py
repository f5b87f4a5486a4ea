"""The types of a call's arguments, as plain text and tuples. Each signature of a kernel has its own machine code.

A number is its NumPy type, as in 'f8'. An array adds its axes, its order (C, F, or A for any other strides) and r or w,
as in 'f4 2C r' for a read-only matrix of float32. None and tuples stand for themselves.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Signature = str | tuple["Signature", ...] | None

_PYTHON_NUMBERS = {bool: "b1", int: "i8", float: "f8"}
_NUMBERS = {np.dtype(code): code for code in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")}


class ArrayType(NamedTuple):
    dtype: np.dtype
    axes: int
    order: str
    writable: bool


def signature_of(value: object) -> Signature:
    if value is None:
        return None
    if type(value) is tuple:
        return tuple(map(signature_of, value))
    if isinstance(value, np.ndarray | np.generic) and value.dtype in _NUMBERS and not hasattr(value, "mask"):
        if isinstance(value, np.generic):
            return _NUMBERS[value.dtype]
        order = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        return f"{_NUMBERS[value.dtype]} {value.ndim}{order} {'w' if value.flags.writeable else 'r'}"
    if type(value) in _PYTHON_NUMBERS:
        return _PYTHON_NUMBERS[type(value)]
    raise TypeError(f"A kernel cannot take a {type(value).__name__} of {getattr(value, 'dtype', 'any type')}.")


def parse(text: str) -> ArrayType | np.dtype:
    if " " not in text:
        return np.dtype(text)
    dtype, shape, access = text.split()
    return ArrayType(np.dtype(dtype), int(shape[:-1]), shape[-1], access == "w")


def classes_of(value: object) -> Iterator[type | np.dtype]:
    """What an entry compares its arguments with, depth first: each one's class, and after an array's its dtype."""
    yield type(value)
    if isinstance(value, np.ndarray):
        yield value.dtype
    elif isinstance(value, tuple):
        for item in value:
            yield from classes_of(item)
