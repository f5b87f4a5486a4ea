"""The compile policy of every kernel."""

import contextlib
import glob
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from fastcm.kernels import compile_listeners

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _SharedCache(FunctionCache):
    """Numba's cache, safe when two first runs write at once and when the disk is full."""

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with open(os.path.join(self.cache_path, "kernels.lock"), "a") as lock:
            if sys.platform != "win32":
                import fcntl

                fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = None
        with contextlib.suppress(OSError), self._locked():
            # Numba's own method first imports all that compiling needs, SciPy too, which loading does not.
            rtsys.initialize(target_context)
            compiled = self._load_overload(sig, target_context)
        if compiled is None:
            for listener in compile_listeners:
                listener(not glob.glob("*.nbi", root_dir=self.cache_path))
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError), self._locked():
            super().save_overload(sig, data)


def _cached(function: F, **options: Any) -> F:
    dispatcher = numba.njit(function, **_OPTIONS | options)
    # A warm cache would turn bounds checks off; with no writable folder, Numba raises.
    if not numba.config.BOUNDSCHECK:
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = _SharedCache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and its float arithmetic is strict."""
    return _cached(function)


def brief_kernel(function: F) -> F:
    """Like `kernel`, but it keeps the GIL: for a call of microseconds, taking it back would cost more than the work."""
    return _cached(function, nogil=False)


def summing_kernel(function: F) -> F:
    """Like `kernel`, but float sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _cached(function, fastmath={"reassoc", "nsz", "contract"})


def helper(function: F) -> F:
    """Compile a function that only kernels call.

    The cache watches the kernel's own file alone, so keep a helper in the file of the kernels that use it.
    """
    return cast(F, numba.njit(function, **_OPTIONS, no_cpython_wrapper=True, forceinline=True))


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only view. Kernels take their input so, since each other kind compiles again."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
