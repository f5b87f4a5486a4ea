"""Run a pass as tasks on an executor, a few tasks ahead, so that this process holds little."""

import pkgutil
import queue
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import suppress
from functools import partial
from typing import Any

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


class Tasks:
    """The tasks of one pass, each known by its future. An executor's workers cannot meet, so their parts merge here."""

    def __init__(self, executor: Any, work: Pass[Any], slots: int, window: int) -> None:
        """`slots` tasks can run at once, and `window` are kept submitted."""
        self._executor, self._slots, self._window = executor, slots, window
        self._work: Any = pickled(work)
        self._merger, self._running = PartMerger(work), list[Any]()

    def run(self, splits: Iterable[Split], progress: Progress | None) -> Any:
        if workers_can_read(splits):
            size = min(max(1, -(-len(splits) // (TASKS_A_SLOT * self._slots))), MOST_SPLITS)
            starts = range(0, len(splits), size)
            tasks: Iterable[list[Split]] = (splits[at : at + size] for at in starts)
            total, window = len(starts), self._window
        else:
            tasks, total, window = _read_here(splits), 0, min(self._window, _SENT_AT_ONCE)
        try:
            for done, future in enumerate(self._finished(tasks, window), 1):
                rows = self._take(future)
                if progress:
                    progress(rows, done / total if total else None)
        except InputError:
            # Earlier tasks run on, so that the first fault in the data is the one reported, as on threads.
            while self._running:
                self._take(self._running[0])
            raise
        finally:
            self._cancel_from(0)
        return self.merged()

    def _finished(self, tasks: Iterable[list[Split]], window: int) -> Iterator[Any]:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for splits in tasks:
            self._running.append(self.submit(splits))
            self._running[-1].add_done_callback(finished.put)
            while len(self._running) == window or not finished.empty():
                yield _next(finished)
        while self._running:
            yield _next(finished)

    def _take(self, future: Any) -> int:
        try:
            rows = self.collect(future)
        except InputError:
            self._cancel_from(self._running.index(future))
            raise
        self._running.remove(future)
        return rows

    def _cancel_from(self, first: int) -> None:
        while len(self._running) > first:
            self.cancel(self._running.pop())

    def submit(self, splits: list[Split]) -> Any:
        return self._executor.submit(_run_task, VERSION, pickled(partial(scan_splits, splits)), self._work)

    def collect(self, future: Any) -> int:
        """Take a finished task's part, and return its rows."""
        outcome = future.result()
        self._merger.add(part_of(outcome))
        return outcome[0]

    def cancel(self, future: Any) -> None:
        future.cancel()

    def merged(self) -> Any:
        return self._merger.merged()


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
        return Tasks(executor, work, slots, window=2 * slots).run(splits, progress)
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
