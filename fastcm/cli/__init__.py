"""The command's process: its signals, standard streams and exit status.

It imports the rest late, so that a broken install has a status too.
"""

import gc
import io
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from itertools import pairwise
from typing import NoReturn, TextIO

from fastcm.errors import InputError

DONE, RULE_FAILED, BAD_INPUT, UNDECIDED, INTERNAL_ERROR = 0, 1, 2, 3, 70
_COMPLETION = "_FASTCM_COMPLETE"
_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SIGNAL_REPEATS = 50


def main() -> NoReturn:
    _guard_streams()
    signals = _StopSignals()
    try:
        signals.listen()
        status = _run()
    except BaseException as error:
        # A library may turn the interrupt into an error of its own.
        status = INTERNAL_ERROR if signals.received else _explained(error)
    if signals.received:
        _replace_verdict("The run was stopped.")
        signals.exit()
    sys.exit(status)


def _run() -> int:
    import click

    from fastcm import engines
    from fastcm.cli.commands import fastcm

    engines.may_fork = sys.platform == "linux"
    # Importing Numba and pyarrow makes many objects and no garbage, so the usual collections only cost time.
    gc.set_threshold(200_000)
    # Nothing here multiplies matrices, and the library's idle threads would spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if instruction := os.environ.get(_COMPLETION):
        from click.shell_completion import shell_complete

        return BAD_INPUT if shell_complete(fastcm, {}, "fastcm", _COMPLETION, instruction) else DONE
    try:
        # Click's own `main` would take any EOFError for Ctrl-C, and end any broken pipe with status 1.
        with fastcm.make_context("fastcm", sys.argv[1:]) as context:
            return fastcm.invoke(context) or DONE
    except click.exceptions.Exit:
        return DONE
    except click.ClickException as error:
        error.show()
        _replace_verdict(error.format_message())
        return BAD_INPUT
    finally:
        gc.freeze()


def _explained(error: BaseException) -> int:
    """Say what went wrong, and return the status for it."""
    if isinstance(error, InputError):
        from fastcm.text import printable

        message = printable(str(error))
    elif isinstance(error, MemoryError):
        message = "out of memory. Use fewer --threads, slices or bins."
    elif isinstance(error, FileNotFoundError) and _working_folder_is_gone():
        message = "The working folder has been deleted. Change to a folder that exists."
    else:
        traceback.print_exception(error)
        print("This is a fault in fastcm or in its installation, not a verdict on the model.", file=sys.stderr)
        _replace_verdict(f"A fault in fastcm or in its installation: {error!r}")
        return INTERNAL_ERROR
    print(f"Error: {message}", file=sys.stderr)
    _replace_verdict(message)
    return BAD_INPUT


def _replace_verdict(message: str) -> None:
    """Write an error to the file of `--junit`, even if the rest of the call could not be parsed."""
    words = [part for word in sys.argv[1:] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    given = dict(pairwise(words))
    # The run's own error is the one to tell.
    with suppress(Exception):
        if {"--junit", "--config"} & given.keys():
            from fastcm.cli.config import toml_of
            from fastcm.cli.outputs import write_junit_error

            write_junit_error(given.get("--junit") or toml_of(given["--config"])["junit"], message)


def _working_folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


class _StopSignals:
    """Ctrl-C, SIGTERM and SIGHUP all unwind the command, which removes its drafts, and end it with 128 + the signal."""

    def __init__(self) -> None:
        self.received: int | None = None

    def listen(self) -> None:
        """A signal that is ignored, as SIGHUP is under nohup, stays ignored."""
        if threading.current_thread() is not threading.main_thread():
            return
        wanted = [each for each in _STOPPING if signal.getsignal(each) in (signal.SIG_DFL, signal.default_int_handler)]
        if hasattr(signal, "pthread_kill"):
            reader, writer = os.pipe()
            os.set_blocking(writer, False)
            signal.set_wakeup_fd(writer)
            threading.Thread(target=_repeat_signal, args=(reader, wanted, threading.get_ident()), daemon=True).start()
        for number in wanted:
            signal.signal(number, self._unwind)

    def _unwind(self, number: int, _: object) -> None:
        # Only once, so that a second signal does not cut the cleaning short.
        if not self.received:
            self.received = number
            raise KeyboardInterrupt

    def exit(self) -> NoReturn:
        number = signal.Signals(self.received or signal.SIGINT)
        print("Interrupted." if number == signal.SIGINT else f"Stopped by {number.name}.", file=sys.stderr)
        # Other threads may be deep in a read or a compile, which a normal exit would wait for.
        os._exit(128 + number)


def _repeat_signal(reader: int, wanted: list[signal.Signals], thread: int) -> None:
    """Python misses a signal that lands between two reads of a pipe that then stalls, so send it again for a while."""
    # Without this, a run on a stalled pipe, as in the tests, outlives its signal more often than not.
    while (number := os.read(reader, 1)[0]) not in wanted:
        pass
    for _ in range(_SIGNAL_REPEATS):
        time.sleep(0.1)
        signal.pthread_kill(thread, number)
    os._exit(128 + number)


def _guard_streams() -> None:
    # A closed stream gets a stand-in that fails as it would. Otherwise the next file opened would take its number.
    sys.stdin = sys.stdin or _null_device(os.O_WRONLY, "r")
    sys.stdout = _GuardedStream(sys.stdout or _null_device(os.O_RDONLY, "w"), holds_result=True)
    sys.stderr = _GuardedStream(sys.stderr or _null_device(os.O_WRONLY, "w"), holds_result=False)


def _null_device(flags: int, mode: str) -> TextIO:
    return io.TextIOWrapper(io.FileIO(os.open(os.devnull, flags), mode), errors="backslashreplace")


class _GuardedStream(io.TextIOBase):
    """Writes at once. Losing the result is an error; losing a message is not."""

    def __init__(self, stream: TextIO, holds_result: bool) -> None:
        self._stream, self._holds_result = stream, holds_result

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def write(self, text: str) -> int:
        try:
            # Click probes a stream with empty writes, and hides their errors.
            if text != "":
                self._stream.write(text)
                self._stream.flush()
        except OSError as error:
            # What is left in the buffer would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            # A reader that has seen enough must not change the verdict.
            if self._holds_result and not isinstance(error, BrokenPipeError):
                raise InputError(f"Cannot write to standard output: {error.strerror}.") from None
        return len(text)
