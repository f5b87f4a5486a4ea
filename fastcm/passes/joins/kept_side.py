"""One source of a join, read once and kept in a temporary file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcm.engines.protocols import Progress, batches_of
from fastcm.engines.replay import BatchFile
from fastcm.engines.threads import run_on_threads
from fastcm.errors import listing
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.table import Options
from fastcm.passes.joins.packed_column import Packing
from fastcm.passes.joins.sides import Side
from fastcm.passes.spill.partitions import Columns
from fastcm.ragged import offsets_of, spans
from fastcm.scan.batch_columns import absent
from fastcm.scan.group_keys import checked_ids, group_keys
from fastcm.scan.places import BatchPlaces
from fastcm.sources import open_source
from fastcm.sources.batch import Batch, ColumnRequest
from fastcm.statistics.group_rows import CHECK, KEY

# A row's number among all of its source's.
PLACE = "place"


class _Entry(NamedTuple):
    origin: str
    offset: int
    rows: int
    # Where the file has the batch, and its keys.
    batch: int
    keys: int


class Origins(NamedTuple):
    """Where the rows of a source came from."""

    source: str
    entries: list[_Entry]
    starts: np.ndarray

    def of(self, place: int) -> tuple[str, int]:
        """The origin, and the row there, from 0."""
        number = int(self.starts.searchsorted(place, "right")) - 1
        return self.entries[number].origin, self.entries[number].offset + int(place - self.starts[number])

    def place(self, column: str, places: np.ndarray, row: int, main: str) -> str:
        if places[row] < 0:
            return f"{main} (no match in {self.source})"
        origin, row = self.of(places[row])
        return f"{origin}, column {column!r}, row {row + 1:,}"


class KeptSide:
    """It is the pass that reads the source, and that pass's one worker."""

    def __init__(
        self, side: Side, options: Options, file: BatchFile, most_rows: int, progress: Progress | None
    ) -> None:
        self.side, self.request, self._options, self._file, self._most = side, side.request, options, file, most_rows
        self.source = open_source(side.source, replace(side.request, threads=options.threads), options.filesystem)
        self.packings = defaultdict[ColumnRequest, Packing](Packing)
        self.entries: list[_Entry] = []
        run_on_threads(self, self.source.splits, options.threads or usable_cores(), progress)
        self.entries.sort()
        sizes = np.array([entry.rows for entry in self.entries], np.int64)
        self.starts, self.blocks = offsets_of(sizes), list(spans(sizes, self._most))
        self.origins = Origins(self.source.name, self.entries, self.starts)

    def start(self) -> "KeptSide":
        return self

    def add(self, batch: Batch) -> None:
        for piece in batch.pieces(self._most):
            self._keep(piece)

    def finish(self) -> None: ...

    def merge(self, parts: Sequence[None]) -> None: ...

    def _keep(self, batch: Batch) -> None:
        keys = [ColumnRequest(key, "id") for key in self._options.on]
        gaps = [each.reshape(batch.rows, -1)[:, 0] for key in keys if (each := absent(batch.columns[key])) is not None]
        keyed = ~np.logical_or.reduce(gaps) if gaps else None
        hashed = group_keys([checked_ids(batch, key, keyed, "--on") for key in keys])
        columns = {name: batch.columns[own] for name, own in self.side.columns.items() if own in batch.columns}
        for name, column in columns.items() if self.side.name else ():
            self.packings[name].note(column, f"{batch.origin}, column {name.name!r}")
        # Integers have no check, which then needs no room.
        checks = hashed[CHECK] if hashed[CHECK].strides[0] else None
        kept = self._file.keep(replace(batch, columns=columns)), self._file.keep((hashed[KEY], checks, keyed))
        self.entries.append(_Entry(batch.origin, batch.offset, batch.rows, *kept))

    def batch(self, number: int) -> Batch:
        batch: Batch = self._file.read(self.entries[number].batch)
        return batch

    def records(self, block: slice) -> Iterator[Columns]:
        """The rows that have a key: that, their places and, of a joined source, their columns."""
        for number in range(block.start, block.stop):
            keys, checks, keyed = self._file.read(self.entries[number].keys)
            found = {PLACE: np.arange(*self.starts[number : number + 2])}
            for name, column in self.batch(number).columns.items() if self.side.name else ():
                found |= self.packings[name].packed(name, column)
            found = found if keyed is None else {name: values[keyed] for name, values in found.items()}
            yield found | {KEY: keys, CHECK: np.broadcast_to(np.uint32(0), len(keys)) if checks is None else checks}

    def shown_key(self, place: int) -> str:
        """Only a hash of the key is kept, so the source is read again if it can be."""
        origin, row = self.origins.of(place)
        text, keys = f"row {row + 1:,} of {origin}", [ColumnRequest(key, "kept") for key in self._options.on]
        if isinstance(self.source.splits, list):
            again = open_source(self.side.source, replace(self.request, columns=tuple(keys)), self._options.filesystem)
            for batch in batches_of(again.splits):
                if batch.origin == origin and 0 <= row - batch.offset < batch.rows:
                    [values] = BatchPlaces(batch, None, keys[0], keys).kept(np.array([row - batch.offset]))
                    return f"{listing(values.values())} in {text}"
        return text
