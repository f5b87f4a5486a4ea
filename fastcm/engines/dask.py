"""A Dask cluster. Parts stay on the workers and merge there as a tree; Dask recomputes what a lost worker held."""

import operator
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

from fastcm.engines.protocols import Part, Pass, Progress, workers_can_read
from fastcm.engines.serialization import FAN_IN, PartMerger, merge_outcomes, part_of, pickled, scan_splits, serialized
from fastcm.engines.task_backend import TASKS_A_SLOT, run_tasks
from fastcm.errors import InputError
from fastcm.sources.batch import Split
from fastcm.storage import reason

if TYPE_CHECKING:
    from distributed import Client, Future

# Tasks that depend on one key start on the worker that holds it, so a small pass goes inside each task instead.
_SMALL_PASS = 2**16
# An adaptive cluster grows only if it sees tasks waiting.
_LEAST_WINDOW = 64


def connect(address: object) -> "Client":
    # Dask would take a password for part of the host's name, and repeat it in its errors.
    if not isinstance(address, str) or not address.strip() or "@" in address or "?" in address:
        raise InputError(
            "--scheduler takes an address such as tcp://HOST:8786, with no user, password or query. "
            "TLS is set in Dask's own configuration. In Python, pass a client as executor=."
        )
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'fastcm[dask]'") from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {reason(error)}. Check the address, and that it is running."
        ) from None


@contextmanager
def no_size_warning() -> Iterator[None]:
    """Dask advises scattering what is large, but scattered data is lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def run_on_dask(client: "Client", work: Pass[Part], splits: Iterable[Split], progress: Progress | None) -> Part:
    if client.asynchronous or client.status != "running":
        raise InputError("The Dask client is closed or asynchronous. Pass one that is running and synchronous.")
    with explaining_failures(), closing(_DaskBackend(client, work, as_tree=workers_can_read(splits))) as backend:
        return run_tasks(backend, splits, progress)


@contextmanager
def explaining_failures() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise InputError("Several Dask workers died on the same task. They may have run out of memory.") from error
    except (CancelledError, CommClosedError) as error:
        raise InputError(f"The Dask cluster did not finish the run: {reason(error)}.") from error


class _DaskBackend:
    """Without `as_tree` the parts merge here: the scheduler keeps every task below a tree, and so the data in it."""

    def __init__(self, client: "Client", work: Pass[Any], as_tree: bool) -> None:
        self.slots = max(1, sum(client.nthreads().values()))
        self.window = max(TASKS_A_SLOT * self.slots, _LEAST_WINDOW)
        self._client, self._as_tree, self._merger = client, as_tree, PartMerger(work)
        self._run_id, self._keys = uuid.uuid4().hex, count()
        self._merge = serialized(merge_outcomes)
        # Each running task's outcome, by the future of as much of it as comes here.
        self._outcomes: dict[Future, Future] = {}
        # The outcomes that wait for a merge, by their height in the tree.
        self._levels: dict[int, list[Future]] = {}
        self._work: Any = pickled(work)
        self._others = []
        if len(self._work) > _SMALL_PASS:
            self._work = self._submit("pass", bytes, self._work)
            self._others.append(self._work)

    def _submit(self, kind: str, function: Callable[..., object], *arguments: object) -> "Future":
        key = (f"fastcm-{kind}-{self._run_id}", next(self._keys))
        with no_size_warning():
            return self._client.submit(function, *arguments, key=key, priority=int(kind != "scan"))

    def submit(self, splits: list[Split]) -> "Future":
        outcome = self._submit("scan", serialized(scan_splits, splits), self._work)
        future = self._submit("rows", operator.itemgetter(0, 1), outcome) if self._as_tree else outcome
        self._outcomes[future] = outcome
        return future

    def collect(self, future: "Future") -> int:
        rows, refusal, *part = future.result()
        if refusal is not None:
            raise InputError(refusal)
        outcome = self._outcomes.pop(future)
        if self._as_tree:
            self._add_to_tree(outcome, 0)
        else:
            self._merger.add(*part)
        future.release()
        return rows

    def _add_to_tree(self, outcome: "Future", height: int) -> None:
        level = self._levels.setdefault(height, [])
        if len(level) == FAN_IN:
            self._add_to_tree(self._submit("merge", self._merge, self._work, *level), height + 1)
            level.clear()
        level.append(outcome)

    def _waiting(self) -> "list[Future]":
        return [outcome for level in self._levels.values() for outcome in level]

    def cancel(self, future: "Future") -> None:
        # Dask drops a task that no one wants. Unlike `cancel`, this does not wait for the scheduler.
        self._outcomes.pop(future, future).release()
        future.release()

    def merged(self) -> Any:
        if waiting := self._waiting():
            self._others.append(self._submit("merge", self._merge, self._work, *waiting))
            self._merger.add(part_of(self._others[-1].result()))
        return self._merger.merged()

    def close(self) -> None:
        for future in (*self._waiting(), *self._others):
            future.release()
