"""Compiled loops over NumPy arrays. This is the only package that imports Numba."""

from collections.abc import Callable

# Called when a kernel is not in the cache, so that the command can explain the wait.
compile_listeners: list[Callable[[], None]] = []
