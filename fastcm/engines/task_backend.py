"""Run a pass as tasks on an executor or another backend, a few tasks ahead, so that this process holds little."""

import pkgutil
import queue
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import closing, suppress
from functools import partial
from typing import Any, Protocol

from fastcm.engines.protocols import Part, Pass, Progress, batches_of, workers_can_read
from fastcm.engines.serialization import MISMATCH, Outcome, PartMerger, part_of, pickled, scan_splits, version_checked
from fastcm.errors import InputError
from fastcm.sources.batch import BatchSplit, Split
from fastcm.storage import reason
from fastcm.version import VERSION

# A task costs a fresh accumulator and a merge, so there are few; but each is short, as a running one cannot be stopped.
TASKS_A_SLOT = 4
MOST_SPLITS = 256
_SENT_BYTES = 4 * 2**20
_SENT_AT_ONCE = 8


class TaskBackend(Protocol):
    """Runs the tasks of one pass, and merges their parts. A task is known by its future."""

    # How many tasks can run at once, and how many to keep submitted.
    slots: int
    window: int

    def submit(self, splits: list[Split]) -> Any: ...

    def collect(self, future: Any) -> int:
        """Take a finished task's part, and return its rows."""

    def cancel(self, future: Any) -> None: ...

    def merged(self) -> Any: ...


def run_tasks(backend: TaskBackend, splits: Iterable[Split], progress: Progress | None) -> Any:
    if isinstance(splits, list) and workers_can_read(splits):
        size = min(max(1, -(-len(splits) // (TASKS_A_SLOT * backend.slots))), MOST_SPLITS)
        starts = range(0, len(splits), size)
        tasks: Iterable[list[Split]] = (splits[at : at + size] for at in starts)
        total, window = len(starts), backend.window
    else:
        tasks, total, window = _read_here(splits), 0, min(backend.window, _SENT_AT_ONCE)
    with closing(_finished_rows(backend, tasks, window)) as finished:
        for done, rows in enumerate(finished, 1):
            if progress:
                progress(rows, done / total if total else None)
    return backend.merged()


def _read_here(splits: Iterable[Split]) -> Iterator[list[Split]]:
    """Only this process can read its memory and its pipes, so their batches travel with the tasks."""
    task: list[Split] = []
    size = 0
    try:
        for batch in batches_of(splits):
            task.append(BatchSplit(batch))
            size += sum(column.values.nbytes for column in batch.columns.values())
            if size >= _SENT_BYTES or len(task) == MOST_SPLITS:
                yield task
                task, size = [], 0
    except InputError:
        # These rows may hold an earlier fault.
        yield task
        raise
    if task:
        yield task


def _finished_rows(backend: TaskBackend, tasks: Iterable[list[Split]], window: int) -> Generator[int, None, None]:
    """Keep `window` tasks submitted, and give the rows of each as it ends."""
    running: list[Any] = []
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def cancel_from(first: int) -> None:
        while len(running) > first:
            backend.cancel(running.pop())

    def collect(future: Any) -> int:
        try:
            rows = backend.collect(future)
        except InputError:
            cancel_from(running.index(future))
            raise
        running.remove(future)
        return rows

    try:
        for splits in tasks:
            running.append(backend.submit(splits))
            running[-1].add_done_callback(finished.put)
            while len(running) == window or not finished.empty():
                yield collect(_next(finished))
        while running:
            yield collect(_next(finished))
    except InputError:
        # Earlier tasks run on, so that the first fault in the data is the one reported, as on threads.
        while running:
            collect(running[0])
        raise
    finally:
        cancel_from(0)


def _next(finished: queue.SimpleQueue[Any]) -> Any:
    """On Windows, a wait with no timeout does not hear Ctrl-C."""
    while True:
        with suppress(queue.Empty):
            return finished.get(timeout=0.1)


def run_on_executor(
    executor: Executor, slots: int, work: Pass[Part], splits: Iterable[Split], progress: Progress | None
) -> Part:
    try:
        _check_version(executor)
        return run_tasks(_ExecutorBackend(executor, slots, work), splits, progress)
    except BrokenExecutor as error:
        raise InputError(f"The executor broke: {reason(error)}. A worker may have run out of memory.") from error


def _check_version(executor: Executor) -> None:
    """Plain pickle sends functions by name, and a worker dies of one that it lacks. So ask with a standard one."""
    try:
        theirs = executor.submit(pkgutil.resolve_name, "fastcm:__version__").result()
        found = f"has fastcm {theirs}"
    except (ImportError, AttributeError) as error:
        theirs, found = None, f"cannot import fastcm ({error})"
    if theirs != VERSION:
        raise InputError(MISMATCH.format(found=found, version=VERSION))


def _run_task(version: str, task: bytes, work: bytes) -> Outcome:
    return version_checked(version, task)(work)


class _ExecutorBackend:
    """The workers of a `concurrent.futures` executor cannot reach each other, so their parts merge here."""

    def __init__(self, executor: Executor, slots: int, work: Pass[Any]) -> None:
        self.slots, self.window = slots, 2 * slots
        self._executor, self._work, self._merger = executor, pickled(work), PartMerger(work)

    def submit(self, splits: list[Split]) -> Future[Outcome]:
        return self._executor.submit(_run_task, VERSION, pickled(partial(scan_splits, splits)), self._work)

    def collect(self, future: Future[Outcome]) -> int:
        outcome = future.result()
        self._merger.add(part_of(outcome))
        return outcome[0]

    def cancel(self, future: Future[Outcome]) -> None:
        future.cancel()

    def merged(self) -> Any:
        return self._merger.merged()
