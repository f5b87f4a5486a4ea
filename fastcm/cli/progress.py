"""Tell a waiting user what is going on: a first compile, and on a terminal the progress of a long run."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastcm.kernels import compile_listeners

_DELAY_SECONDS = 1.0


class ProgressDisplay:
    """An engine's `Progress`. It also times the run, from when the source is open."""

    def __init__(self) -> None:
        self.seconds: float | None = None
        self._started: float | None = None
        self._on_terminal = sys.stderr.isatty()
        self._announced_compiling = False
        self._rows = 0
        self._bar: Any = None

    def __call__(self, rows: int, share: float | None) -> None:
        now = time.perf_counter()
        self._started = self._started or now
        self._rows += rows
        if self._on_terminal and self._rows and now - self._started > _DELAY_SECONDS:
            self._bar = self._bar or _bar()
            note = f"{self._rows:,} rows, {self._rows / (now - self._started) / 1e6:,.1f}M a second"
            self._bar.update(0, total=None if share is None else 1, completed=share or 0, description=note)

    def compiling(self, first_run: bool) -> None:
        if not self._announced_compiling and (first_run or self._on_terminal):
            self._announced_compiling = True
            print("Compiling for this machine, which takes a few seconds. Later runs start at once.", file=sys.stderr)

    def stop(self) -> None:
        if self._started is not None:
            self.seconds = time.perf_counter() - self._started
        if self._bar:
            self._bar.stop()


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    bar.start()
    return bar


@contextmanager
def watching() -> Iterator[ProgressDisplay]:
    display = ProgressDisplay()
    compile_listeners.append(display.compiling)
    try:
        yield display
    finally:
        compile_listeners.remove(display.compiling)
        display.stop()
