"""Run kernels side by side. They release the GIL, so plain threads will do."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


@cache
def cpu_quota(root: str = "/") -> float:
    """The cores' worth of time that this process's control group, and each above it, allows. A container sets it."""
    quota = math.inf
    with suppress(OSError):
        for line in Path(root, "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            # Version 2 names no controller.
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents) if not controllers or "cpu" in controllers.split(",") else ():
                # No limit is written as "max" or as -1.
                with suppress(OSError, ValueError):
                    texts = (Path(root, "sys/fs/cgroup", controllers, folder, name).read_text() for name in files)
                    allowed, period = map(int, " ".join(texts).split())
                    quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota


def in_parallel(function: Callable[[Item], Made], items: Sequence[Item]) -> list[Made]:
    """Give each item a thread; the first gets this one. No pool is kept, since it would not survive a fork."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(len(items) - 1) as pool:
        others = pool.map(function, items[1:])
        return [function(items[0]), *others]
