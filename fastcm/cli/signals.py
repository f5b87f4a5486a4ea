"""Ctrl-C, SIGTERM and SIGHUP all unwind the command, which removes its drafts, and end it with 128 + the signal."""

import os
import signal
import sys
import threading
import time
from typing import NoReturn

_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_REPEATS = 50


class StopSignals:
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
            threading.Thread(target=_repeat, args=(reader, wanted, threading.get_ident()), daemon=True).start()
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


def _repeat(reader: int, wanted: list[signal.Signals], thread: int) -> None:
    """Python misses a signal that lands between two reads of a pipe that then stalls, so send it again for a while."""
    while (number := os.read(reader, 1)[0]) not in wanted:
        pass
    for _ in range(_REPEATS):
        time.sleep(0.1)
        signal.pthread_kill(thread, number)
    os._exit(128 + number)
