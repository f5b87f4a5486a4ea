"""Any `concurrent.futures` executor. Its workers cannot reach each other, so their parts merge in this process."""

import os
import pkgutil
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from typing import Any

from fastcm.engines.passes import Part, Pass, Progress
from fastcm.engines.sealing import MISMATCH, Outcome, guarded, packed, part_of
from fastcm.engines.spreading import spread
from fastcm.engines.tasks import Total, scan_splits
from fastcm.errors import InputError
from fastcm.sources.batch import Split
from fastcm.storage import reason
from fastcm.version import VERSION

_SMALL_PASS = 2**16
# On a worker: the last large pass that it was sent, by its token.
_last_pass: dict[bytes, bytes] = {}


def run_on_executor(
    executor: Executor, slots: int, work: Pass[Part], splits: Iterable[Split], progress: Progress | None
) -> Part:
    try:
        _check_version(executor)
        return spread(_Pool(executor, slots, work), splits, progress)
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


def _run_task(version: str, task: bytes, token: bytes | None, work: bytes | None) -> Outcome | None:
    """Return None if the pass was left out and this worker does not have it."""
    if token and work:
        _last_pass.clear()
        _last_pass[token] = work
    elif token:
        work = _last_pass.get(token)
    return None if work is None else guarded(version, task)(work)


class _Pool:
    def __init__(self, executor: Executor, slots: int, work: Pass[Any]) -> None:
        self.slots, self.window = slots, 2 * slots
        self._executor, self._work, self._total = executor, packed(work), Total(work)
        self._token = os.urandom(16) if len(self._work) > _SMALL_PASS else None
        self._tasks: dict[int, tuple[Future[Outcome | None], bytes, Callable[[Any], None]]] = {}

    def start(self, number: int, splits: list[Split], when_done: Callable[[Any], None]) -> None:
        with_pass = self._token is None or number < self.slots
        self._submit(number, packed(partial(scan_splits, splits)), when_done, with_pass)

    def _submit(self, number: int, task: bytes, when_done: Callable[[Any], None], with_pass: bool) -> None:
        future = self._executor.submit(_run_task, VERSION, task, self._token, self._work if with_pass else None)
        self._tasks[number] = future, task, when_done
        future.add_done_callback(when_done)

    def collect(self, number: int) -> int | None:
        future, task, when_done = self._tasks.pop(number)
        if (outcome := future.result()) is None:
            self._submit(number, task, when_done, with_pass=True)
            return None
        self._total.add(part_of(outcome))
        return outcome[0]

    def cancel(self, number: int) -> None:
        if number in self._tasks:
            self._tasks.pop(number)[0].cancel()

    def merged(self) -> Any:
        return self._total.merged()
