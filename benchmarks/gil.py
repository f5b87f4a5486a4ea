"""Measures how much of a run holds the GIL. On any number of cores, the speed-up is at most the inverse."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

_MICROSECONDS_A_SAMPLE = 50


@numba.njit(nogil=True)
def _sample(gil_holder, sleep, running):
    held = samples = 0
    while running[0]:
        sleep(_MICROSECONDS_A_SAMPLE)
        held += gil_holder() != 0
        samples += 1
    return held / max(samples, 1)


def held_share(call, rounds=3):
    """`call` must work on one thread, which leaves a core to the sampler."""
    if sys.version_info >= (3, 12):
        pytest.skip("from Python 3.12 on, a thread cannot see whether another holds the GIL")
    gil_holder = ctypes.CFUNCTYPE(ctypes.c_size_t)(("_PyThreadState_UncheckedGet", ctypes.pythonapi))
    sleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(("usleep", ctypes.CDLL(None)))
    running = np.zeros(1, bool)
    _sample(gil_holder, sleep, running)
    running[0] = True
    with ThreadPoolExecutor(1) as pool:
        share = pool.submit(_sample, gil_holder, sleep, running)
        try:
            for _ in range(rounds):
                call()
        finally:
            running[0] = False
    return share.result()
