"""Read a stream twice, by keeping its batches in a temporary file that has no name and so cannot be left behind."""

import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, BatchSplit, Split


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The input can be read only once, and keeping it in {tempfile.gettempdir()} failed: {error.strerror}. "
            "Set TMPDIR to a folder with room, or pass a file."
        ) from None


@contextmanager
def replayable(splits: Iterable[Split]) -> Iterator[Iterable[Split]]:
    """Give the splits as an iterable that can be read again, once it has been read to its end."""
    with _explaining_errors():
        file = tempfile.TemporaryFile(prefix="fastcm-")  # noqa: SIM115 (closing it writes, and may fail too)
    try:
        yield _Replay(splits, file)
    finally:
        with _explaining_errors():
            file.close()


class _Replay:
    def __init__(self, splits: Iterable[Split], file: IO[bytes]) -> None:
        self._unread: Iterable[Split] | None = splits
        self._file, self._lock, self._batches = file, threading.Lock(), 0

    def __iter__(self) -> Iterator[Split]:
        unread, self._unread = self._unread, None
        return self._read_back() if unread is None else (_RecordedSplit(self, split) for split in unread)

    def record(self, batch: Batch) -> None:
        with self._lock, _explaining_errors():
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._batches += 1

    def _read_back(self) -> Iterator[Split]:
        with _explaining_errors():
            self._file.seek(0)
            for _ in range(self._batches):
                yield BatchSplit(pickle.load(self._file))


class _RecordedSplit(NamedTuple):
    replay: _Replay
    split: Split

    def batches(self) -> Iterator[Batch]:
        for batch in self.split.batches():
            self.replay.record(batch)
            yield batch
