"""The compile policy of every kernel."""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from fastcm.errors import InputError
from fastcm.kernels import compile_listeners

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CheckedFiles:
    """A file for each signature, led by a checksum. One that is stale, damaged or half written is compiled again."""

    def __init__(self, stem: Path, source_stamp: Any) -> None:
        self._stem, self._stamp = stem, repr((numba.__version__, source_stamp)).encode()

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nbc")

    def _checksum(self, key: Any, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + repr(key).encode() + content).digest()

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError), self._path(key).open("rb") as file:
            checksum, content = file.read(32), file.read()
            if checksum == self._checksum(key, content):
                return pickle.loads(content)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        path, content = self._path(key), dumps(compiled)
        path.unlink(missing_ok=True)
        path.write_bytes(self._checksum(key, content) + content)


@cache
def _imported(module: str) -> frozenset[str]:
    """The kernels' modules from which a module takes functions, at any remove. Those are compiled into its own."""
    homes = {str(getattr(value, "__module__", "")) for value in list(vars(sys.modules[module]).values())}
    near = frozenset(home for home in homes if home.startswith(f"{__package__}.")) - {module, __name__}
    return near.union(*map(_imported, near))


@cache
def _file_stamp(module: str) -> bytes:
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).digest()


class _SharedCache(FunctionCache):
    """Unlike `cache=True`, which has no public hook, it survives damage, two first runs at once and a full disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        own = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(stem, (own, *map(_file_stamp, sorted(_imported(function.__module__)))))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that compiling needs, SciPy too, which would double the start-up.
        rtsys.initialize(target_context)
        compiled = self._load_overload(sig, target_context)
        if compiled is None:
            for listener in compile_listeners:
                listener(not any(Path(self.cache_path).glob("*.nbc")))
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def _refuse_to_interpret(*_: Any, **__: Any) -> NoReturn:
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but fastcm's loops use machine instructions and run only when compiled. "
        "Unset it, or set NUMBA_DISABLE_JIT=0."
    )


def _cached(function: F, **options: Any) -> F:
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse_to_interpret)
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


def borrowing_kernel(function: F) -> F:
    """Like `kernel`, but neither it nor its helpers allocate or return an array, so no slice counts references."""
    return _cached(function, _nrt=False)


def summing_kernel(function: F) -> F:
    """Like `kernel`, but float sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _cached(function, fastmath={"reassoc", "nsz", "contract"})


def helper(function: F) -> F:
    """Compile a function that only kernels call. Import it by name, so that the cache watches its file too."""
    return cast(F, numba.njit(function, **_OPTIONS, no_cpython_wrapper=True, forceinline=True))


def subroutine(function: F) -> F:
    """Like `helper`, but it is not copied into each caller, which keeps a large kernel quick to compile."""
    return cast(F, numba.njit(function, **_OPTIONS, no_cpython_wrapper=True))


def section(function: F) -> F:
    """Compile a function as part of its one caller. Each level of helpers would optimise all below it once more."""
    return cast(F, numba.njit(function, **_OPTIONS, inline="always"))


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only view. Kernels take their input so, since each other kind compiles again."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
