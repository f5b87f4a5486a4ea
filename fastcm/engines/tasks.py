"""What a remote worker runs. The pass and the parts come and go pickled."""

import pickle
from collections.abc import Iterable
from typing import Any

from fastcm.engines.passes import Pass
from fastcm.engines.sealing import Outcome, packed, part_of
from fastcm.sources.batch import Batch, Split

# The most parts that one merge holds.
FAN_IN = 8


class Total:
    """Merges parts as they come."""

    def __init__(self, work: Pass[Any], parts: Iterable[bytes] = ()) -> None:
        self._work = work
        self._parts: list[Any] = []
        for part in parts:
            self.add(part)

    def add(self, part: bytes) -> None:
        if len(self._parts) == FAN_IN:
            self._parts = [self.merged()]
        self._parts.append(pickle.loads(part))

    def merged(self) -> Any:
        return self._work.merge(self._parts)


def scan_batches(work: Pass[Any], batches: Iterable[Batch]) -> Outcome:
    worker, rows = work.start(), 0
    for batch in batches:
        worker.add(batch)
        rows += batch.rows
    # Merging shrinks a part to its budget before it travels.
    return rows, None, packed(work.merge([worker.finish()]))


def scan_splits(splits: list[Split], work: bytes) -> Outcome:
    return scan_batches(pickle.loads(work), (batch for split in splits for batch in split.batches()))


def merge_parts(work: bytes, parts: Iterable[bytes]) -> Outcome:
    return 0, None, packed(Total(pickle.loads(work), parts).merged())


def merge_outcomes(work: bytes, *outcomes: Outcome) -> Outcome:
    return merge_parts(work, map(part_of, outcomes))
