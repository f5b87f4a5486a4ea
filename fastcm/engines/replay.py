"""Read a stream twice, by keeping its batches in a temporary file that has no name and so cannot be left behind."""

import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Split


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The input can be read only once, and keeping it in {tempfile.gettempdir()} failed: {error.strerror}. "
            "Set TMPDIR to a folder with room, or pass a file."
        ) from None


class Replay:
    def __init__(self, splits: Iterable[Split]) -> None:
        self._unread: Iterable[Split] | None = splits
        self._kept: list[Split] = []
        self._turn = threading.Lock()

    def __enter__(self) -> "Replay":
        with _clear_errors():
            self._file = tempfile.TemporaryFile(prefix="fastcm-")
        return self

    def __exit__(self, *_: Any) -> None:
        with self._turn, _clear_errors():
            self._file.close()

    def splits(self) -> Iterable[Split]:
        unread, self._unread = self._unread, None
        return self._kept if unread is None else (_Recorded(self, split) for split in unread)

    def keep(self, batch: Batch) -> None:
        content = pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
        with self._turn, _clear_errors():
            self._kept.append(_Kept(self, self._file.seek(0, 2), len(content)))
            self._file.write(content)

    def fetch(self, start: int, size: int) -> Batch:
        with self._turn, _clear_errors():
            self._file.seek(start)
            content = self._file.read(size)
        return pickle.loads(content)


class _Recorded(NamedTuple):
    replay: Replay
    split: Split

    def batches(self) -> Iterator[Batch]:
        for batch in self.split.batches():
            self.replay.keep(batch)
            yield batch


class _Kept(NamedTuple):
    replay: Replay
    start: int
    size: int

    def batches(self) -> Iterator[Batch]:
        yield self.replay.fetch(self.start, self.size)
