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
from fastcm.engines.serialization import FAN_IN, merge_outcomes, part_of, scan_splits, serialized
from fastcm.engines.task_backend import TASKS_A_SLOT, Tasks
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
    with explaining_failures(), closing(_DaskTasks(client, work, as_tree=workers_can_read(splits))) as tasks:
        return tasks.run(splits, progress)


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


class _DaskTasks(Tasks):
    """Without `as_tree` the parts merge here: the scheduler keeps every task below a tree, and so the data in it."""

    def __init__(self, client: "Client", work: Pass[Any], as_tree: bool) -> None:
        slots = max(1, sum(client.nthreads().values()))
        super().__init__(client, work, slots, window=max(TASKS_A_SLOT * slots, _LEAST_WINDOW))
        self._as_tree, self._run_id, self._keys = as_tree, uuid.uuid4().hex, count()
        # Each running task's outcome, by the future of as much of it as comes here.
        self._outcomes: dict[Future, Future] = {}
        # The outcomes that wait for a merge, from the highest in the tree, and how many scans they hold.
        self._tree, self._scans = list["Future"](), 0
        if len(self._work) > _SMALL_PASS:
            self._work = self._submit("pass", bytes, self._work)

    def _submit(self, kind: str, function: Callable[..., object], *arguments: object) -> "Future":
        key = (f"fastcm-{kind}-{self._run_id}", next(self._keys))
        with no_size_warning():
            return self._executor.submit(function, *arguments, key=key, priority=int(kind != "scan"))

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
            self._add_to_tree(outcome)
        else:
            self._merger.add(*part)
        future.release()
        return rows

    def _add_to_tree(self, outcome: "Future") -> None:
        """As a number is counted up in base `FAN_IN`: each carry is a merge."""
        self._tree.append(outcome)
        self._scans = carried = self._scans + 1
        while carried % FAN_IN == 0:
            self._merge_last(FAN_IN)
            carried //= FAN_IN

    def _merge_last(self, count: int) -> None:
        self._tree[-count:] = [self._submit("merge", serialized(merge_outcomes), self._work, *self._tree[-count:])]

    def cancel(self, future: "Future") -> None:
        # Dask drops a task that no one wants. Unlike `cancel`, this does not wait for the scheduler.
        self._outcomes.pop(future, future).release()
        future.release()

    def merged(self) -> Any:
        if self._tree:
            self._merge_last(len(self._tree))
            self._merger.add(part_of(self._tree[0].result()))
        return self._merger.merged()

    def close(self) -> None:
        for future in (*self._tree, self._work):
            if not isinstance(future, bytes):
                future.release()
