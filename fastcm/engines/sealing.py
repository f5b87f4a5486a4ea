"""Tasks and outcomes travel as built-in values, so a worker's fastcm is checked before any of ours is unpickled."""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fastcm.errors import InputError
from fastcm.storage import reason
from fastcm.version import VERSION

# The rows read, the message of a refusal, and the pickled part. A refusal is a value, so no engine logs or retries it.
Outcome = tuple[int, str | None, bytes]
Task = Callable[..., Outcome]

MISMATCH = "A worker {found}, but this process runs fastcm {version}. Install fastcm=={version} on every worker."
_MARK = "fastcm refuses: "


def packed(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The input cannot be sent to the workers: {reason(error)}. Pass a filesystem that can be pickled."
        ) from None


def sealed(function: Task, *arguments: Any) -> Task:
    return guarded(VERSION, packed(partial(function, *arguments)))


def guarded(version: str, task: bytes) -> Task:
    """Dask and Spark send a closure by value, so this one must refer to no global of fastcm."""
    mismatch = MISMATCH

    def fastcm_task(*held: Any) -> Outcome:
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
            return function(*held)
        except package.InputError as error:
            return 0, str(error), b""

    return fastcm_task


def part_of(outcome: Outcome) -> bytes:
    _, refusal, part = outcome
    if refusal is not None:
        raise InputError(refusal)
    return part


def raising(task: Task) -> Callable[..., bytes]:
    """For an engine that is handed the whole job at once: only an exception makes it cancel the other tasks.

    The task gains a first argument: how many partitions, from the first, may hold an earlier fault than its own.
    """
    mark = _MARK

    def fastcm_task(earlier: int, *held: Any) -> bytes:
        _, refusal, part = task(*held)
        if refusal is not None:
            raise RuntimeError(f"{mark}{earlier} {json.dumps(refusal)}")
        return part

    return fastcm_task


@contextmanager
def restoring_refusals(refusals_before: Callable[[int], Iterable[str | None]]) -> Iterator[None]:
    """Undo `raising`; Spark keeps only an exception's text. Earlier partitions were cancelled, so read them again."""
    try:
        yield
    except Exception as error:
        if not (found := re.search(_MARK + r'(\d+) ("(?:[^"\\]|\\.)*")', str(error))):
            raise
        earlier = refusals_before(int(found[1])) if int(found[1]) else ()
        raise InputError(next(filter(None, earlier), json.loads(found[2]))) from None
