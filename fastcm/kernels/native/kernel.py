"""A function that Python calls. It finds or compiles its machine code when it first meets a signature."""

import os
import threading
from collections.abc import Callable
from typing import Any

from fastcm.kernels.native import cache, loader, targets
from fastcm.kernels.native.function import Function
from fastcm.kernels.native.signatures import Signature, classes_of, signature_of

# Threads that need the same code wait for the first.
_loading = threading.RLock()
# By name, those of the modules that are imported.
KERNELS: dict[str, "Kernel"] = {}


def _forget_other_threads() -> None:
    global _loading
    _loading = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


class Kernel(Function):
    """A call goes down a chain of entries, one for each signature met so far, until one takes its arguments."""

    def __init__(self, source: Any, **options: Any) -> None:
        super().__init__(source, **options)
        # The address of each signature's code.
        self.loaded: dict[Signature, int] = {}
        # Hashed now, since the files may change while this process runs.
        self._sources = cache.hash_of_sources(source.__globals__["__file__"])
        self._entry: Callable[..., object] = self._first_call
        self._entries: dict[tuple[Signature, tuple[object, ...]], Callable[..., object]] = {}
        self.__module__, self.__doc__ = source.__module__, source.__doc__
        KERNELS[self.name] = self

    def __call__(self, *arguments: object) -> object:
        return self._entry(*arguments)

    def __reduce__(self) -> str:
        return str(self.source.__name__)

    def key(self, signature: Signature, target: str) -> cache.Key:
        return cache.Key(self.name, signature, target, self._sources)

    def _first_call(self, *arguments: object) -> object:
        signature, classes = signature_of(arguments), tuple(classes_of(arguments))
        with _loading:
            if signature not in self.loaded:
                self.loaded[signature] = self._load(signature)
            # An int and NumPy's int64 share their code, but not their entry.
            if (signature, classes) not in self._entries:
                self._entry = loader.entry(self.loaded[signature], classes, self._entry)
                self._entries[signature, classes] = self._entry
        return self._entries[signature, classes](*arguments)

    def _load(self, signature: Signature) -> int:
        for target in targets.level, targets.host:
            if code := cache.read(self.key(signature, target())):
                return loader.load(code)
        from fastcm.kernels.native.compiler import compile_kernel

        code = compile_kernel(self, signature)
        cache.write(self.key(signature, targets.host()), code, cache.user_folders())
        return loader.load(code)
