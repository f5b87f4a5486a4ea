"""Compile the signatures that ordinary calls need, for every processor of this one's level.

`scripts/list-kernels` writes their list. The build compiles them into the package, and `fastcm compile` into the cache.
"""

import os
import subprocess
import sys
from ast import literal_eval
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from fastcm.errors import InputError
from fastcm.kernels.native import cache, targets
from fastcm.kernels.native.kernel import Kernel
from fastcm.kernels.native.signatures import Signature
from fastcm.kernels.thread_pool import usable_cores

LIST = Path(__file__).with_name("shipped.txt")
# Each takes about 300 MB, and a container may see many cores that it cannot use.
_MOST_PROCESSES = 4


def listed() -> list[tuple[Kernel, Signature]]:
    found = []
    for line in LIST.read_text().splitlines():
        name, _, signature = line.partition(" ")
        module, _, function = name.rpartition(".")
        found.append((getattr(import_module(f"fastcm.kernels.{module}"), function), literal_eval(signature)))
    return found


def _keys() -> list[cache.Key]:
    return [kernel.key(signature, targets.level()) for kernel, signature in listed()]


def compile_missing() -> tuple[int, int]:
    """Put into the cache what is neither there nor in the package. Return how many that was, and of how many."""
    keys = _keys()
    missing = [number for number, key in enumerate(keys) if not cache.read(key)]
    _compile_in_processes(missing, cache.user_folders())
    if not all(map(cache.read, keys)):
        folders = " or ".join(map(str, cache.user_folders()))
        raise InputError(f"Cannot write to {folders}. Set NUMBA_CACHE_DIR to a folder with room that can be written.")
    return len(missing), len(keys)


def build(root: str) -> None:
    """Put all the code into the copy of the package that lies in `root`."""
    keys, folder = _keys(), root / cache.SHIPPED.relative_to(cache.ROOT)
    copied = [(code := cache.read(key)) and cache.write(key, code, [folder]) for key in keys]
    _compile_in_processes([number for number, done in enumerate(copied) if not done], [folder])
    if not all(cache.read(key, [folder]) for key in keys):
        raise OSError(f"Cannot write the kernels to {folder}.")


def _compile_in_processes(numbers: list[int], folders: Sequence[Path]) -> None:
    """Numba takes its target from the environment, once for a whole process."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
        "NUMBA_CPU_NAME": targets.level(),
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_BOUNDSCHECK": str(int(cache.BOUNDS_CHECKED)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    count, workers = min(usable_cores(), _MOST_PROCESSES, len(numbers)), []
    with ExitStack() as running:
        for first in range(count):
            command = [sys.executable, "-P", "-m", __name__, repr(numbers[first::count]), *map(str, folders)]
            # In a session of its own, so that Ctrl-C reaches only this process, which then ends it.
            workers.append(running.enter_context(subprocess.Popen(command, env=environment, start_new_session=True)))
            running.callback(workers[-1].kill)
        if any(worker.wait() for worker in workers):
            raise RuntimeError("A process that compiles the kernels failed.")


def _compile(numbers: list[int], folders: Sequence[Path]) -> None:
    import llvmlite.binding as llvm

    from fastcm.kernels.native.compiler import compile_kernel

    if (level := os.environ["NUMBA_CPU_NAME"]).startswith("x86"):
        # For these targets LLVM would turn the kernels' conditional moves into branches, which scores make erratic.
        llvm.set_option("fastcm", "-x86-cmov-converter=false")
    for kernel, signature in map(listed().__getitem__, numbers):
        key = kernel.key(signature, level)
        if not cache.write(key, compile_kernel(kernel, signature), folders):
            return


if __name__ == "__main__":
    _compile(literal_eval(sys.argv[1]), list(map(Path, sys.argv[2:])))
