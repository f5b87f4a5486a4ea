"""Bring the rows of each group together, through a spill on this machine or through a cluster's shuffle."""

import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from fastcm.engines.passes import Pass
from fastcm.engines.threads import map_on_threads
from fastcm.groups.quantities import Lookups
from fastcm.groups.summing import PARTITION_BITS, TASK_BITS, Summed, Summer, hash_partitions
from fastcm.scan.passes import ScanPass
from fastcm.sources.batch import Batch
from fastcm.spill.partitions import Columns, Spill, SpillWriter, Types, partition, select
from fastcm.spill.splitting import Piece, Splitter, pieces
from fastcm.state.state import State
from fastcm.statistics.group_rows import KEY, record_bytes, records

_LEAST_SHARE, _MOST_PARTITIONS = 2**22, 4096
# The rows of a part stay in the cache. Larger chunks gain nothing, and a longer sort would keep Ctrl-C waiting.
_PART_ROWS, _CHUNK_ROWS, _SORT_ROWS = 2**15, 2**20, 2**21
# What a row takes while it is summed, besides copies of its record; and a group, for each model and each `--by`.
_ROW_BYTES, _GROUP_BYTES = 96, 320
# The records of one task on a cluster. An engine hashes the buckets to its tasks, which takes several each to even out.
_TASK_BYTES, _BUCKETS_A_TASK = 2**26, 4


class Budget(NamedTuple):
    # The threads that hold buffers at one time. The rows below are for each.
    threads: int
    # The memory for partitioned rows, over all threads. The rest go to a file.
    kept_bytes: int
    partitions: int
    # The rows that are partitioned at once, those that are read back at once, and those that are summed at once.
    chunk_rows: int
    piece_rows: int
    part_rows: int


class Grouping(NamedTuple):
    """All that it takes to sum some records by group."""

    models: Sequence[Lookups]
    types: Types
    rows: int
    memory: int
    threads: int

    def summed(self, fill: Callable[[Spill, int], None]) -> Summed:
        """`fill` writes the records to a spill, with up to so many writers."""
        budget = self._budget()
        with closing(Spill(self.types, budget.partitions, budget.chunk_rows, budget.kept_bytes, "--group")) as spill:
            fill(spill, budget.threads)
            waiting = iter(sorted(pieces(spill, budget.part_rows), key=lambda piece: -piece.rows))

            def sum_pieces(pieces: Iterator[Piece], check_stop: Callable[[], None]) -> Summed:
                summer = Summer(self.models, Splitter(budget.piece_rows, check_stop), budget.part_rows)
                for piece in pieces:
                    summer.add(piece)
                return summer.summed

            return added(map_on_threads(sum_pieces, [waiting] * budget.threads, budget.threads, "fastcm-group"))

    def of_records(self, chunks: Iterable[Columns]) -> Summed:
        def fill(spill: Spill, _: int) -> None:
            writer = SpillWriter(spill)
            for chunk in chunks:
                for start in range(0, len(chunk[KEY]), spill.chunk_rows):
                    _write(writer, select(chunk, slice(start, start + spill.chunk_rows)))
            writer.flush()

        return self.summed(fill)

    def of_batches(self, run: Callable[[Pass[None]], None], reading: "Reading") -> Summed:
        return self.summed(lambda spill, writers: run(_SpillPass(reading, spill, writers)))

    def _budget(self) -> Budget:
        record, settings = record_bytes(self.types), self.models[0].settings
        fits = self.rows * record <= self.memory * 2 // 3
        kept = self.rows * record * 9 // 8 if fits else 0
        threads = max(1, min(self.threads, (self.memory - kept) // _LEAST_SHARE, self.rows // _PART_ROWS))
        share = (self.memory - kept) // threads
        chunk_rows = min(share // (3 * record + 8), _CHUNK_ROWS if fits else 4 * _CHUNK_ROWS, self.rows + 1)
        piece_rows = min(share * 3 // 4 // (3 * record + _ROW_BYTES), _SORT_ROWS)
        group = (_GROUP_BYTES + 48 * len(settings.top_k)) * (len(self.models) + 1) * (len(settings.by) + 1)
        part_rows = max(min(share // 4 // group, piece_rows, _PART_ROWS), 16)
        # From a file, each partition costs a read in every chunk, so they are as few as memory allows.
        partitions = self.rows // ((part_rows if fits else piece_rows) * 3 // 4) + 1
        return Budget(threads, kept, min(partitions, _MOST_PARTITIONS), chunk_rows, piece_rows, part_rows)


def added(parts: Sequence[Summed]) -> Summed:
    for part in parts[1:]:
        parts[0].add(part)
    return parts[0]


def _write(writer: SpillWriter, chunk: Columns) -> None:
    writer.add(hash_partitions(chunk[KEY], PARTITION_BITS, writer.partitions), chunk)


class Reading:
    """Reads records from the rows that some states were counted from."""

    def __init__(self, scan: ScanPass, states: Sequence[State]) -> None:
        self.scan, self._thresholds = scan, [state.settings.threshold for state in states]
        self._state = State(states[0].settings, states[0].labels, states[0].slices)

    def start(self) -> Callable[[Batch], Columns | None]:
        reader = self.scan.reader(self._state.labels, self._state, keys_groups=True)
        return lambda batch: None if (rows := reader.read(batch).rows) is None else records(rows, self._thresholds)


class _SpillPass:
    """Only threads can run it: the workers share the spill."""

    def __init__(self, reading: Reading, spill: Spill, writers: int) -> None:
        self.request, self.reading = reading.scan.request, reading
        # However many threads read, only these hold rows.
        self.writers: queue.SimpleQueue[SpillWriter] = queue.SimpleQueue()
        for _ in range(writers):
            self.writers.put(SpillWriter(spill))

    def start(self) -> "_SpillWorker":
        return _SpillWorker(self.reading.start(), self.writers)

    def merge(self, parts: Sequence[None]) -> None:
        while not self.writers.empty():
            self.writers.get().flush()


class _SpillWorker(NamedTuple):
    read: Callable[[Batch], Columns | None]
    writers: queue.SimpleQueue[SpillWriter]

    def add(self, batch: Batch) -> None:
        if (chunk := self.read(batch)) is not None:
            writer = self.writers.get()
            try:
                _write(writer, chunk)
            finally:
                self.writers.put(writer)

    def finish(self) -> None:
        """What the writers still hold is flushed by the merge."""


class GroupShuffle:
    """A parcel has the bytes of each column of some records, one column after another."""

    def __init__(self, grouping: Grouping, reading: Reading) -> None:
        self.request, self._reading, self._types = reading.scan.request, reading, grouping.types
        size = grouping.rows * record_bytes(grouping.types)
        self.tasks = min(size // min(_TASK_BYTES, grouping.memory // 4) + 1, _MOST_PARTITIONS)
        self._grouping = grouping._replace(rows=grouping.rows * min(self.tasks, 2) // self.tasks, threads=1)

    def scatter(self, batches: Iterable[Batch]) -> Iterator[dict[int, bytes]]:
        waiting, size = [], 0
        for chunk in filter(None, map(self._reading.start(), batches)):
            waiting.append(chunk)
            size += len(chunk[KEY]) * record_bytes(self._types)
            if size >= min(_TASK_BYTES, self._grouping.memory // 4):
                yield self._parcels(waiting)
                waiting, size = [], 0
        if waiting:
            yield self._parcels(waiting)

    def gather(self, parcels: Iterable[bytes]) -> Summed:
        return self._grouping.of_records(map(self._unpacked, parcels))

    def merge(self, parts: Sequence[Summed]) -> Summed:
        return added(parts)

    def _parcels(self, chunks: Sequence[Columns]) -> dict[int, bytes]:
        joined = {name: np.concatenate([each[name] for each in chunks], dtype=to) for name, to in self._types.items()}
        buckets = self.tasks * _BUCKETS_A_TASK
        offsets, ordered = partition(hash_partitions(joined[KEY], TASK_BITS, buckets), buckets, joined)
        return {
            bucket: b"".join(values.data for values in select(ordered, slice(*offsets[bucket : bucket + 2])).values())
            for bucket in np.flatnonzero(np.diff(offsets)).tolist()
        }

    def _unpacked(self, parcel: bytes) -> Columns:
        rows, columns, start = len(parcel) // record_bytes(self._types), {}, 0
        for name, kind in self._types.items():
            columns[name] = np.frombuffer(parcel, kind, rows, start)
            start += columns[name].nbytes
        return columns
