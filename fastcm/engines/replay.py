"""Keep batches for later, in a temporary file that has no name and so cannot be left behind."""

import os
import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, BatchSplit, Split


class BatchFile:
    """Threads may share it. `purpose` begins the error of a full disk."""

    def __init__(self, purpose: str) -> None:
        self._purpose, self._lock = purpose, threading.Lock()
        with self._locked():
            self._file = tempfile.TemporaryFile(prefix="fastcm-")  # noqa: SIM115

    def keep(self, value: object) -> int:
        """Return where it is."""
        with self._locked():
            position = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return position

    def read(self, position: int) -> Any:
        with self._locked():
            self._file.seek(position)
            return pickle.load(self._file)

    def close(self) -> None:
        # What a full disk refused is tried once more.
        with self._lock, suppress(OSError):
            self._file.close()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise InputError(
                f"{self._purpose} in {tempfile.gettempdir()} failed: {error.strerror}. "
                "Set TMPDIR to a folder with room."
            ) from None


class Replay(BatchFile):
    """Splits that can be read again, once they have been read to their end."""

    def __init__(self, splits: Iterable[Split]) -> None:
        super().__init__("The input can be read only once, and keeping it")
        self._unread: Iterable[Split] | None = splits
        self.positions: list[int] = []

    def __iter__(self) -> Iterator[Split]:
        unread, self._unread = self._unread, None
        if unread is None:
            return map(BatchSplit, map(self.read, self.positions))
        return (_RecordedSplit(self, split) for split in unread)


class _RecordedSplit(NamedTuple):
    replay: Replay
    split: Split

    def batches(self) -> Iterator[Batch]:
        for batch in self.split.batches():
            self.replay.positions.append(self.replay.keep(batch))
            yield batch
