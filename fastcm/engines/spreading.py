"""Feed a source's splits to someone else's scheduler, a few tasks ahead, so that this process holds little."""

import queue
from collections.abc import Callable, Iterable, Iterator
from functools import partial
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
_TICK = 0.1


class Crew(Protocol):
    """The workers of one pass. Tasks are known by their numbers."""

    # How many tasks can run at once, and how many to keep submitted.
    slots: int
    window: int

    def start(self, number: int, splits: list[Split], when_done: Callable[[Any], None]) -> None: ...

    def collect(self, number: int) -> int | None:
        """Add a finished task to the total, and return its rows, or None if it had to be started again."""

    def cancel(self, number: int) -> None: ...

    def merged(self) -> Any: ...


def workers_can_read(splits: Iterable[Split]) -> bool:
    return isinstance(splits, list) and all(getattr(split, "remote", False) for split in splits)


def spread(crew: Crew, splits: Iterable[Split], progress: Progress | None) -> Any:
    if isinstance(splits, list) and workers_can_read(splits):
        size = min(max(1, -(-len(splits) // (TASKS_A_SLOT * crew.slots))), MOST_SPLITS)
        starts = range(0, len(splits), size)
        _Feed(crew, progress, len(starts)).run((splits[at : at + size] for at in starts), crew.window)
    else:
        _Feed(crew, progress, None).run(_read_here(splits), min(crew.window, _SENT_AT_ONCE))
    return crew.merged()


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


class _Feed:
    def __init__(self, crew: Crew, progress: Progress | None, tasks: int | None) -> None:
        self._crew, self._progress, self._tasks = crew, progress, tasks
        self._running: set[int] = set()
        self._finished: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._done = 0
        self._fault: InputError | None = None

    def run(self, tasks: Iterable[list[Split]], window: int) -> None:
        try:
            try:
                for number, splits in enumerate(tasks):
                    self._crew.start(number, splits, partial(self._announce, number))
                    self._running.add(number)
                    self._wait_until(window - 1)
                    if self._fault:
                        break
            except InputError as error:
                self._fault = self._fault or error
            self._wait_until(0)
        finally:
            self._cancel_after(-1)
        if self._fault:
            raise self._fault

    def _announce(self, number: int, _: Any) -> None:
        self._finished.put(number)

    def _wait_until(self, running: int) -> None:
        while len(self._running) > running or not self._finished.empty():
            try:
                number = self._finished.get(timeout=_TICK)
            except queue.Empty:
                continue
            if number in self._running:
                self._collect(number)

    def _collect(self, number: int) -> None:
        try:
            rows = self._crew.collect(number)
        except InputError as error:
            # Earlier tasks run on, so that the first fault in the data is the one reported, as on threads.
            self._fault = error
            self._cancel_after(number - 1)
            return
        if rows is not None:
            self._running.remove(number)
            self._done += 1
            if self._progress:
                self._progress(rows, self._done / self._tasks if self._tasks else None)

    def _cancel_after(self, last_wanted: int) -> None:
        for number in [number for number in self._running if number > last_wanted]:
            self._running.remove(number)
            self._crew.cancel(number)
