"""The tasks of remote workers. They travel as built-in values, so a worker checks its fastcm before unpickling ours."""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from fastcm.engines.protocols import Pass, Shuffle, batches_of
from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request, Split
from fastcm.storage import reason
from fastcm.version import VERSION

# The rows read, the message of a refusal, and the pickled part. A refusal is a value, so no engine logs or retries it.
Outcome = tuple[int, str | None, bytes]
Task = Callable[..., Outcome]
# Gives the batches of a frame's partition, which comes after its number.
Reader = Callable[[Request, int, Any], Iterable[Batch]]

# The most parts that one merge holds.
FAN_IN = 8
MISMATCH = "A worker {found}, but this process runs fastcm {version}. Install fastcm=={version} on every worker."
_REFUSAL_PREFIX = "fastcm refuses: "


def pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The input cannot be sent to the workers: {reason(error)}. Pass a filesystem that can be pickled."
        ) from None


def serialized(function: Task, *arguments: object) -> Task:
    return version_checked(VERSION, pickled(partial(function, *arguments)))


def version_checked(version: str, task: bytes) -> Task:
    """Dask and Spark send a closure by value, so this one must refer to no global of fastcm."""
    mismatch = MISMATCH

    def fastcm_task(*inputs: object) -> Outcome:
        import importlib
        import platform

        try:
            package = importlib.import_module("fastcm")
            theirs = getattr(package, "__version__", "of an unknown version")
            function = pickle.loads(task) if theirs == version else None
            found = f"has fastcm {theirs}"
        except ImportError as error:
            function, found = None, f"cannot import fastcm ({error})"
        if function is None:
            return 0, mismatch.format(found=f"on {platform.node()} {found}", version=version), b""
        try:
            return function(*inputs)
        except package.InputError as error:
            return 0, str(error), b""

    return fastcm_task


def raising(task: Task) -> Callable[..., bytes]:
    """A frame's engine is handed the whole job at once, and only an exception makes it cancel the other tasks.

    The task gains a first argument: how many partitions, from the first, may hold an earlier fault than its own.
    """
    prefix = _REFUSAL_PREFIX

    def fastcm_task(earlier: int, *inputs: object) -> bytes:
        _, refusal, part = task(*inputs)
        if refusal is not None:
            raise RuntimeError(f"{prefix}{earlier} {json.dumps(refusal)}")
        return part

    return fastcm_task


@contextmanager
def restoring_refusals(refusals_before: Callable[[int], Iterable[str | None]] = lambda _: ()) -> Iterator[None]:
    """Undo `raising`; Spark keeps only an exception's text. Earlier partitions were cancelled, so read them again."""
    try:
        yield
    except Exception as error:
        if not (found := re.search(_REFUSAL_PREFIX + r'(\d+) ("(?:[^"\\]|\\.)*")', str(error))):
            raise
        earlier = refusals_before(int(found[1])) if int(found[1]) else ()
        raise InputError(next(filter(None, earlier), json.loads(found[2]))) from None


def part_of(outcome: Outcome) -> bytes:
    _, refusal, part = outcome
    if refusal is not None:
        raise InputError(refusal)
    return part


class PartMerger:
    """Merges parts as they come."""

    def __init__(self, work: Pass[Any] | Shuffle[Any], parts: Iterable[bytes] = ()) -> None:
        self._work = work
        self._parts: list[Any] = []
        for part in parts:
            self.add(part)

    def add(self, part: bytes) -> None:
        if len(self._parts) == FAN_IN:
            self._parts = [self.merged()]
        self._parts.append(pickle.loads(part))

    def merged(self) -> Any:
        return self._work.merge(self._parts)


def _scan(work: Pass[Any], batches: Iterable[Batch]) -> Outcome:
    worker, rows = work.start(), 0
    for batch in batches:
        worker.add(batch)
        rows += batch.origin_rows
    # Merging shrinks a part to its budget before it travels.
    return rows, None, pickled(work.merge([worker.finish()]))


def scan_splits(splits: list[Split], work: bytes) -> Outcome:
    return _scan(pickle.loads(work), batches_of(splits))


def scan_partition(read: Reader, sent: bytes, number: int, partition: object) -> Outcome:
    work = pickle.loads(sent)
    return _scan(work, read(work.request, number, partition))


def scatter_partition(read: Reader, sent: bytes, number: int, partition: object) -> Iterator[Mapping[int, bytes]]:
    """The first pass has checked the workers' version. It raises as a task of `raising` does."""
    work = pickle.loads(sent)
    try:
        yield from work.scatter(read(work.request, number, partition))
    except InputError as error:
        raise RuntimeError(f"{_REFUSAL_PREFIX}0 {json.dumps(str(error))}") from None


def gather_parcels(work: bytes, parcels: Iterable[bytes]) -> Outcome:
    return 0, None, pickled(pickle.loads(work).gather(parcels))


def merge_parts(work: bytes, parts: Iterable[bytes]) -> Outcome:
    return 0, None, pickled(PartMerger(pickle.loads(work), parts).merged())


def merge_outcomes(work: bytes, *outcomes: Outcome) -> Outcome:
    return merge_parts(work, map(part_of, outcomes))
