"""Which processors a piece of machine code is for."""

import os
import platform
import sys
from functools import cache

import numpy as np

# Code is shipped for no higher level, since an image that is built on one machine is run on others.
_V2 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_LEVELS = {
    "x86-64-v3": _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"},
    "x86-64-v2": _V2,
    "generic": set(),
}

# Besides the processor, the code depends only on the system and on how Python and NumPy lay out an array.
PLATFORM = sys.platform, platform.machine(), object.__basicsize__, np.__version__.partition(".")[0]


@cache
def level() -> str:
    """LLVM's name for the widely shared set of instructions that this processor has."""
    # NumPy has asked the processor already. LLVM knows more levels, but takes 30 ms to load.
    if "X86_V3" in np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", ()):
        return "x86-64-v3"
    return next(name for name, needed in _LEVELS.items() if needed <= set(_processor()[1]))


@cache
def host() -> str:
    """What Numba compiles for during a run: this very processor, unless it is told otherwise."""
    return repr((*_processor(), os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")))


@cache
def _processor() -> tuple[str, list[str]]:
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:
        features = {}
    return llvm.get_host_cpu_name(), sorted(name for name, present in features.items() if present)
