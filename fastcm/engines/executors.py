"""Any `concurrent.futures` executor. Its workers cannot reach each other, so their parts merge in this process."""

import pkgutil
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from typing import Any

from fastcm.engines.passes import Part, Pass, Progress
from fastcm.engines.scheduling import run_tasks
from fastcm.engines.serialization import MISMATCH, Outcome, PartMerger, part_of, pickled, scan_splits, version_checked
from fastcm.errors import InputError
from fastcm.sources.batch import Split
from fastcm.storage import reason
from fastcm.version import VERSION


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
