"""Run kernels side by side. They release the GIL, so plain threads will do."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(function: Callable[[Item], Made], items: Sequence[Item]) -> list[Made]:
    """Give each item a thread; the first gets this one. No pool is kept, since it would not survive a fork."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(len(items) - 1) as pool:
        others = pool.map(function, items[1:])
        return [function(items[0]), *others]
