"""The local engine: each thread reads its own splits into its own worker, so the data stays in one core's cache."""

import itertools
import math
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from fastcm.engines.protocols import Part, Pass, Progress, Worker, batches_of
from fastcm.sources.batch import Split

Item = TypeVar("Item")

POLL_SECONDS = 0.1
# What the workers may hold together. Two always run.
_WORKERS_BYTES, _FEWEST_WORKERS = 2**30, 2
_BEFORE_ALL, _AFTER_ALL = (-math.inf, 0), (math.inf, 0)


def run_inline(work: Pass[Part], splits: Iterable[Split], progress: Progress | None = None) -> Part:
    """For a source so small that there is no progress to tell."""
    worker = work.start()
    for batch in batches_of(splits):
        worker.add(batch)
    return work.merge([worker.finish()])


def run_on_threads(work: Pass[Part], splits: Iterable[Split], threads: int, progress: Progress | None = None) -> Part:
    return work.merge(_ThreadedPass(work, splits, threads, progress).parts())


def fitting_workers(worker: Worker[Part]) -> int:
    return max(_WORKERS_BYTES // max(getattr(worker, "expected_bytes", 0), 1), _FEWEST_WORKERS)


def map_on_threads(
    function: Callable[[Item, Callable[[], None]], Part], items: Iterable[Item], threads: int, name: str
) -> list[Part]:
    """The function is also given one to call now and then, which raises after a fault or Ctrl-C."""
    stopped = threading.Event()

    def check_stop() -> None:
        if stopped.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(threads, name)
    try:
        futures = [pool.submit(function, item, check_stop) for item in items]
        waiting = set(futures)
        while waiting:
            # The calling thread wakes, to hear a Ctrl-C that the system gave to another thread.
            done, waiting = wait(waiting, POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        # A thread may be deep in a sort or a compile. It closes its own files when it next looks up.
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)


class _Cursor:
    """A position in one split. Threads that find no split left take turns at those that others are reading."""

    def __init__(self, number: int, split: Split) -> None:
        self.number, self.batches = number, batches_of([split])
        self.batch_numbers, self.lock = itertools.count(), threading.Lock()
        self.readers = 0


class _ThreadedPass(Generic[Part]):
    """The calling thread hands out the splits and otherwise only waits, so that it hears Ctrl-C at once."""

    def __init__(self, work: Pass[Part], splits: Iterable[Split], threads: int, progress: Progress | None) -> None:
        self._work, self._progress, self._threads, self._splits = work, progress, threads, splits
        self._total = len(splits) if isinstance(splits, list) else None
        # None tells the threads to finish. A stream is read ahead by one split for each thread.
        self._queue: queue.SimpleQueue[_Cursor | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(self._total or threads)
        self._unfinished: dict[int, _Cursor] = {}
        self._parts: list[Part] = []
        # By split and batch. All that comes before a fault is still read, so the first in the data is the one reported.
        self._errors: list[tuple[tuple[float, int], BaseException]] = []
        self._rows, self._done, self._reported = [0] * threads, [0] * threads, 0
        # The threads that may take a split. That is known after the first batch, which the others wait for.
        self._allowed, self._is_sized = threads, threading.Event()

    def parts(self) -> list[Part]:
        threads = [threading.Thread(target=self._scan, args=(index,), daemon=True) for index in range(self._threads)]
        try:
            for thread in threads:
                thread.start()
            for cursor in self._cursors():
                while not self._room.acquire(timeout=POLL_SECONDS):
                    self._report()
                self._unfinished[cursor.number] = cursor
                self._queue.put(cursor)
                self._report()
                if self._errors:
                    break
            self._queue.put(None)
            for thread in threads:
                while thread.is_alive():
                    thread.join(POLL_SECONDS)
                    self._report()
        except BaseException as error:
            self._errors.append((_BEFORE_ALL, error))
            self._queue.put(None)
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(POLL_SECONDS)
            raise
        if self._errors:
            raise min(self._errors, key=lambda error: error[0])[1]
        return self._parts

    def _cursors(self) -> Iterator[_Cursor]:
        try:
            yield from itertools.starmap(_Cursor, enumerate(self._splits))
        except Exception as error:
            self._errors.append((_AFTER_ALL, error))

    def _report(self) -> None:
        if self._progress is not None:
            rows = sum(self._rows)
            self._progress(rows - self._reported, sum(self._done) / self._total if self._total else None)
            self._reported = rows

    def _turns(self, index: int) -> Iterator[_Cursor]:
        """A thread's splits: whole ones while there are any, and then the unfinished one with the fewest readers."""
        if index >= _FEWEST_WORKERS:
            self._is_sized.wait()
        while index < self._allowed:
            if (cursor := self._queue.get()) is None:
                self._queue.put(None)
                break
            self._room.release()
            yield cursor
        while index < self._allowed and (unfinished := self._unfinished.copy()):
            yield min(unfinished.values(), key=lambda cursor: cursor.readers)

    def _scan(self, index: int) -> None:
        worker = None
        for cursor in self._turns(index):
            cursor.readers += 1
            try:
                while True:
                    with cursor.lock:
                        position = cursor.number, next(cursor.batch_numbers)
                        batch = next(cursor.batches, None) if self._is_wanted(position) else None
                    if batch is None:
                        break
                    worker = worker or self._work.start()
                    worker.add(batch)
                    self._rows[index] += batch.origin_rows
                    # It is not to be held while the next is decoded.
                    del batch
                    self._allowed = min(self._allowed, fitting_workers(worker))
                    if not self._is_sized.is_set():
                        self._is_sized.set()
            except BaseException as error:
                self._errors.append((position, error))
            self._done[index] += self._unfinished.pop(cursor.number, None) is not None
        self._is_sized.set()
        if worker is not None and not self._errors:
            try:
                self._parts.append(worker.finish())
            except BaseException as error:
                self._errors.append((_AFTER_ALL, error))

    def _is_wanted(self, position: tuple[int, int]) -> bool:
        return all(position < failed for failed, _ in self._errors)
