"""Standard streams that may be full or closed, and still leave the exit status its meaning."""

import io
import os
import sys
from typing import TextIO

from fastcm.errors import InputError


def guard_streams() -> None:
    # A closed stream gets a stand-in that fails as it would. Otherwise the next file opened would take its number.
    sys.stdin = sys.stdin or _null_device(os.O_WRONLY, "r")
    sys.stdout = _Guarded(sys.stdout or _null_device(os.O_RDONLY, "w"), holds_result=True)
    sys.stderr = _Guarded(sys.stderr or _null_device(os.O_WRONLY, "w"), holds_result=False)


def _null_device(flags: int, mode: str) -> TextIO:
    return io.TextIOWrapper(io.FileIO(os.open(os.devnull, flags), mode), errors="backslashreplace")


class _Guarded(io.TextIOBase):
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
