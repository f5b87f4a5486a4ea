"""Submit a source's splits to an executor or to Dask, a few tasks ahead, so that this process holds little."""

import queue
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from fastcm.engines.passes import Progress
from fastcm.errors import InputError
from fastcm.sources.batch import Split
from fastcm.sources.files import BatchSplit

# A task costs a fresh accumulator and a merge, so there are few; but each is short, as a running one cannot be stopped.
TASKS_A_SLOT = 4
MOST_SPLITS = 256
_SENT_BYTES = 4 * 2**20
_SENT_AT_ONCE = 8
_POLL_SECONDS = 0.1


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


def workers_can_read(splits: Iterable[Split]) -> bool:
    return isinstance(splits, list) and all(getattr(split, "remote", False) for split in splits)


def run_tasks(backend: TaskBackend, splits: Iterable[Split], progress: Progress | None) -> Any:
    if isinstance(splits, list) and workers_can_read(splits):
        size = min(max(1, -(-len(splits) // (TASKS_A_SLOT * backend.slots))), MOST_SPLITS)
        starts = range(0, len(splits), size)
        _RunningTasks(backend, progress, len(starts)).run((splits[at : at + size] for at in starts), backend.window)
    else:
        _RunningTasks(backend, progress, None).run(_read_here(splits), min(backend.window, _SENT_AT_ONCE))
    return backend.merged()


def _read_here(splits: Iterable[Split]) -> Iterator[list[Split]]:
    """Only this process can read its memory and its pipes, so their batches travel with the tasks."""
    task: list[Split] = []
    size = 0
    try:
        for split in splits:
            for batch in split.batches():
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


class _RunningTasks:
    def __init__(self, backend: TaskBackend, progress: Progress | None, total: int | None) -> None:
        self._backend, self._progress, self._total = backend, progress, total
        # In the order of the data.
        self._futures: list[Any] = []
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._done = 0
        self._fault: InputError | None = None

    def run(self, tasks: Iterable[list[Split]], window: int) -> None:
        try:
            try:
                for splits in tasks:
                    self._futures.append(self._backend.submit(splits))
                    self._futures[-1].add_done_callback(self._finished.put)
                    self._wait_until(window - 1)
                    if self._fault:
                        break
            except InputError as error:
                self._fault = self._fault or error
            self._wait_until(0)
        finally:
            self._cancel_from(0)
        if self._fault:
            raise self._fault

    def _wait_until(self, running: int) -> None:
        while len(self._futures) > running or not self._finished.empty():
            try:
                future = self._finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if future in self._futures:
                self._collect(future)

    def _collect(self, future: Any) -> None:
        try:
            rows = self._backend.collect(future)
        except InputError as error:
            # Earlier tasks run on, so that the first fault in the data is the one reported, as on threads.
            self._fault = error
            self._cancel_from(self._futures.index(future))
            return
        self._futures.remove(future)
        self._done += 1
        if self._progress:
            self._progress(rows, self._done / self._total if self._total else None)

    def _cancel_from(self, first: int) -> None:
        while len(self._futures) > first:
            self._backend.cancel(self._futures.pop())
