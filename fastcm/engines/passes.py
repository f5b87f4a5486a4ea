"""What an engine runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from fastcm.sources.batch import Batch, Request, Split

Part = TypeVar("Part")
Made = TypeVar("Made", covariant=True)
# Told the rows read since its last call, and the share of the splits that is done (None when that is unknown).
Progress = Callable[[int, float | None], None]


class Worker(Protocol[Made]):
    def add(self, batch: Batch) -> None: ...

    def finish(self) -> Made: ...


class Pass(Protocol[Part]):
    """One reading of the data. It is picklable, and so are its parts.

    `merge` takes any number of parts, in any order and nesting, and every part goes through it at least once.
    """

    request: Request

    def start(self) -> Worker[Part]: ...

    def merge(self, parts: Sequence[Part]) -> Part: ...


def batches_of(splits: Iterable[Split]) -> Iterator[Batch]:
    return (batch for split in splits for batch in split.batches())
