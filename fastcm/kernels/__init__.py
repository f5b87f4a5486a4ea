"""Compiled loops over NumPy arrays. This is the only package that imports Numba, and only to compile."""

from collections.abc import Callable

# Called when a kernel is neither shipped nor in the cache, so that the command can explain the wait.
# The argument says whether the cache is empty, as on a first run.
compile_listeners: list[Callable[[bool], None]] = []
