"""What an engine runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeGuard, TypeVar

from fastcm.sources.batch import Batch, Request, Split

Part = TypeVar("Part")
Made = TypeVar("Made", covariant=True)
# Told the rows read since its last call, and the share of the splits that is done (None when that is unknown).
Progress = Callable[[int, float | None], None]


class Worker(Protocol[Made]):
    """It may have `expected_bytes`: what it may come to hold, by the batches so far. That limits the threads."""

    def add(self, batch: Batch) -> None: ...

    def finish(self) -> Made: ...


class Pass(Protocol[Part]):
    """One reading of the data. It is picklable, and so are its parts.

    `merge` takes any number of parts, in any order and nesting, and every part goes through it at least once.
    """

    request: Request

    def start(self) -> Worker[Part]: ...

    def merge(self, parts: Sequence[Part]) -> Part: ...


class Shuffle(Protocol[Part]):
    """A reading whose rows must meet others first. It is picklable, and so are its parts."""

    request: Request
    # How many tasks should gather.
    tasks: int

    def scatter(self, batches: Iterable[Batch]) -> Iterator[Mapping[int, bytes]]:
        """Yield parcels by their bucket, some at a time."""

    def gather(self, parcels: Iterable[bytes]) -> Part:
        """Take all of the parcels of some buckets."""

    def merge(self, parts: Sequence[Part]) -> Part: ...


def batches_of(splits: Iterable[Split]) -> Iterator[Batch]:
    return (batch for split in splits for batch in split.batches())


def workers_can_read(splits: Iterable[Split]) -> TypeGuard[list[Split]]:
    return isinstance(splits, list) and all(getattr(split, "remote", False) for split in splits)
