"""The local engine: each thread reads its own splits into its own worker, so the data stays in one core's cache."""

import os
import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Generic

from fastcm.engines.passes import Part, Pass, Progress
from fastcm.sources.batch import Batch, Split

_TICK = 0.1
_END: Any = object()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_inline(work: Pass[Part], splits: Iterable[Split]) -> Part:
    worker = work.start()
    for split in splits:
        for batch in split.batches():
            worker.add(batch)
    return work.merge([worker.finish()])


def run_on_threads(work: Pass[Part], splits: Iterable[Split], threads: int, progress: Progress | None = None) -> Part:
    return work.merge(_Run(work, splits, threads, progress).parts())


class _SharedSplit:
    """Lets several threads take turns at the batches of one split."""

    def __init__(self, split: Split) -> None:
        self._batches, self._turn = split.batches(), threading.Lock()

    def batches(self) -> Iterator[Batch]:
        while True:
            with self._turn:
                batch = next(self._batches, None)
            if batch is None:
                return
            yield batch


class _Run(Generic[Part]):
    """The calling thread hands out the splits and otherwise only waits, so that it hears Ctrl-C at once."""

    def __init__(self, work: Pass[Part], splits: Iterable[Split], threads: int, progress: Progress | None) -> None:
        self._work, self._progress, self._threads = work, progress, threads
        self._total = None
        if isinstance(splits, list):
            if 0 < len(splits) < threads:
                copies = -(-threads // len(splits))
                splits = [shared for shared in map(_SharedSplit, splits) for _ in range(copies)]
            self._total = len(splits)
        self._splits = splits
        self._queue: queue.Queue[Any] = queue.Queue(0 if self._total is not None else threads)
        self._parts: list[Part] = []
        # By split and row, so that the first fault in the data is the one reported.
        self._errors: list[tuple[int, int, BaseException]] = []
        self._last_wanted = float("inf")
        self._rows, self._done, self._reported = [0] * threads, [0] * threads, 0

    def parts(self) -> list[Part]:
        team = [threading.Thread(target=self._serve, args=(seat,), daemon=True) for seat in range(self._threads)]
        try:
            for thread in team:
                thread.start()
            for numbered in enumerate(self._splits):
                self._put(numbered)
                if self._errors:
                    break
            self._put(_END)
            for thread in team:
                while thread.is_alive():
                    thread.join(_TICK)
                    self._report()
        except BaseException:
            self._last_wanted = -1
            self._put(_END)
            for thread in team:
                if thread.ident is not None:
                    thread.join(_TICK)
            raise
        if self._errors:
            raise min(self._errors, key=lambda error: error[:2])[2]
        return self._parts

    def _put(self, item: Any) -> None:
        if item is _END:
            self._queue.maxsize = 0
        while True:
            try:
                self._queue.put(item, timeout=_TICK)
                return
            except queue.Full:
                continue
            finally:
                self._report()

    def _report(self) -> None:
        if self._progress is not None and self._last_wanted >= 0:
            rows = sum(self._rows)
            self._progress(rows - self._reported, sum(self._done) / self._total if self._total else None)
            self._reported = rows

    def _serve(self, seat: int) -> None:
        worker = None
        while (item := self._queue.get()) is not _END:
            number, split = item
            offset = 0
            try:
                for batch in split.batches() if number <= self._last_wanted else ():
                    offset = batch.offset
                    worker = worker or self._work.start()
                    worker.add(batch)
                    self._rows[seat] += batch.rows
                    if number > self._last_wanted:
                        break
            except BaseException as error:
                self._fail(number, offset, error, isinstance(split, _SharedSplit))
            self._done[seat] += 1
        self._queue.put(_END)
        if worker is not None and self._last_wanted == float("inf"):
            try:
                self._parts.append(worker.finish())
            except BaseException as error:
                self._fail(0, 0, error, True)

    def _fail(self, number: int, offset: int, error: BaseException, at_once: bool) -> None:
        self._errors.append((0 if at_once else number, offset, error))
        self._last_wanted = min(self._last_wanted, -1 if at_once else number - 1)
