"""Share a long scan among forked processes, since the Python around each file keeps threads to about five cores."""

import mmap
import os
import pickle
import select
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import BinaryIO

import numpy as np

from fastcm.engines.protocols import Part, Pass, Progress, batches_of
from fastcm.engines.threads import POLL_SECONDS, fitting_workers, run_on_threads
from fastcm.sources.batch import Split

# More threads would wait for the GIL. With fewer splits, a fork and a merge would cost more than they spare.
_THREADS_A_PROCESS, _SPLITS_A_PROCESS = 3, 64


def run_on_processes(work: Pass[Part], splits: list[Split], threads: int, progress: Progress | None = None) -> Part:
    """After any failure the threads start over, and they name the first fault in the data."""
    count = min(threads // _THREADS_A_PROCESS, len(splits) // _SPLITS_A_PROCESS)
    if count > 1 and _is_narrow(work, splits[0], threads):
        shares = [
            partial(run_on_threads, work, splits[first::count], (threads + first) // count) for first in range(count)
        ]
        try:
            parts = _forked(shares, progress)
        except OSError:
            parts = []
        if parts:
            return work.merge(parts)
    return run_on_threads(work, splits, threads, progress)


def _is_narrow(work: Pass[Part], split: Split, threads: int) -> bool:
    """Whether every thread can have a worker. The trial also loads the kernels, once for all the processes."""
    worker = work.start()
    for batch in batches_of([split]):
        worker.add(batch)
        break
    return fitting_workers(worker) >= threads


def _forked(shares: Sequence[Callable[[Progress], Part]], progress: Progress | None) -> list[Part]:
    """Return each share's part, or none if one fails."""
    # For each process, its rows so far and the share of its splits that is done.
    done = np.frombuffer(mmap.mmap(-1, 16 * len(shares))).reshape(-1, 2)
    with ExitStack() as cleanup:
        waiting = select.poll()
        pipes = {pipe.fileno(): pipe for pipe in map(partial(_start, cleanup), shares, done)}
        for number in pipes:
            waiting.register(number, select.POLLIN)
        parts, reported = list[Part](), 0
        while len(parts) < len(shares):
            for number, _ in waiting.poll(1000 * POLL_SECONDS):
                waiting.unregister(number)
                try:
                    parts.append(pickle.load(pipes[number]))
                except (EOFError, pickle.UnpicklingError):
                    return []
            if progress:
                progress((rows := int(done[:, 0].sum())) - reported, done[:, 1].mean())
                reported = rows
    return parts


def _start(cleanup: ExitStack, share: Callable[[Progress], Part], done: np.ndarray) -> BinaryIO:
    parent, (reading, writing) = os.getpid(), os.pipe()
    pipe = cleanup.enter_context(open(reading, "rb"))  # noqa: SIM115

    def note(rows: int, splits: float | None) -> None:
        done[:] = done[0] + rows, splits or 0
        if os.getppid() != parent:
            raise ProcessLookupError

    try:
        with open(writing, "wb") as out:
            if child := os.fork():
                cleanup.callback(os.waitpid, child, 0)
                cleanup.callback(os.kill, child, signal.SIGKILL)
            else:
                pipe.close()
                pickle.dump(share(note), out, protocol=5)
    finally:
        # Whatever happens, a child must not go on with its parent's work.
        if os.getpid() != parent:
            os._exit(0)
    return pipe
