"""Steps that Ctrl-C must not cut in two."""

import _thread
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


def uninterrupted(step: Callable[[], Value]) -> Value:
    """Run a step on another thread, where no signal handler runs. An interrupt finds it finished, or cancels it."""
    if threading.get_ident() != threading.main_thread().ident:
        return step()
    # Bare locks, since an interrupt can leave an Event, a Future or `Thread.join` in disorder.
    running, finished = threading.Lock(), threading.Lock()
    finished.acquire()
    cancelled = False
    value: Any = None
    errors: list[BaseException] = []

    def run() -> None:
        nonlocal value
        with running:
            try:
                value = None if cancelled else step()
            except BaseException as error:
                errors.append(error)
        finished.release()

    try:
        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:
            # No thread starts while the interpreter exits.
            run()
        finished.acquire()
    except BaseException:
        cancelled = True
        while True:
            try:
                with running:
                    break
            except BaseException:
                continue
        raise
    if errors:
        raise errors.pop()
    return value
