"""The compile policy of every kernel. The decorators only take note: `native` loads or compiles on the first call."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from fastcm.kernels.native.function import Function
from fastcm.kernels.native.kernel import Kernel

F = TypeVar("F", bound=Callable[..., object])
# What an intrinsic returns: Numba's signature for it, and the function that writes its instructions.
Typed = tuple[object, Callable[..., object]]


class _LateModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)


# What an intrinsic is written with. Each is imported only when one is compiled.
if TYPE_CHECKING:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils
else:
    ir, types, cgutils = map(_LateModule, ("llvmlite.ir", "numba.types", "numba.core.cgutils"))


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and its float arithmetic is strict.

    It takes arrays, numbers, None and tuples of those, by position, and returns any of them but an array.
    """
    return cast(F, Kernel(function))


def brief_kernel(function: F) -> F:
    """Like `kernel`, but it keeps the GIL: for a call of microseconds, taking it back would cost more than the work."""
    return cast(F, Kernel(function, keeps_gil=True))


def borrowing_kernel(function: F) -> F:
    """Like `kernel`, but neither it nor its helpers allocate or return an array, so no slice counts references."""
    return cast(F, Kernel(function, allocates=False))


def summing_kernel(function: F) -> F:
    """Like `kernel`, but float sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return cast(F, Kernel(function, fastmath={"reassoc", "nsz", "contract"}))


def helper(function: F) -> F:
    """Compile a function that only kernels call. Import it by name, so that the cache watches its file too."""
    return cast(F, Function(function, forceinline=True))


def subroutine(function: F) -> F:
    """Like `helper`, but it is not copied into each caller, which keeps a large kernel quick to compile."""
    return cast(F, Function(function))


def section(function: F) -> F:
    """Compile a function as part of its one caller. Each level of helpers would optimise all below it once more."""
    return cast(F, Function(function, inline="always"))


def intrinsic(function: Callable[..., Typed]) -> Any:
    """Numba's `intrinsic`: a helper that writes its own LLVM instructions."""
    return Function(function, is_intrinsic=True)


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only view. Kernels take their input so, since each other kind compiles again."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
