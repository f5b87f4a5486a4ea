"""Bring the rows of each group together, through a spill on this machine or through a cluster's shuffle."""

import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count

import numpy as np

from fastcm.engines.threads import map_on_threads
from fastcm.options.settings import Settings
from fastcm.options.spellings import identities, with_nulls
from fastcm.passes.groups.quantities import Lookups
from fastcm.passes.groups.sums import PARTITION_BITS, TASK_BITS, Summed, Summer, added
from fastcm.passes.spill.partitions import Columns, Spill, SpillWriter, hash_partitions, partition, select
from fastcm.passes.spill.splitter import Splitter, pieces
from fastcm.scan.row_reader import RowReader
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources.batch import Batch
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows
from fastcm.statistics.group_rows import KEY, SUBSET, record_bytes, record_types, records
from fastcm.statistics.rows import Rows

_LEAST_SHARE, _PARTITIONS = 2**24, 256
# The rows of a part stay in the cache. Larger chunks gain nothing, and a longer sort would keep Ctrl-C waiting.
_PART_ROWS, _CHUNK_ROWS, _SORT_ROWS = 3 * 2**15, 2**20, 2**21
# What a row takes while it is summed, besides copies of its record; and a member, for each model.
_ROW_BYTES, _MEMBER_BYTES = 96, 320
# The records of one task on a cluster. An engine hashes the buckets to its tasks, which takes several each to even out.
_TASK_BYTES, _BUCKETS_A_TASK, _MOST_TASKS = 2**26, 4, 4096


class GroupSpill(Spill):
    """Records, partitioned by the hash of their group. They may fill 60% of the memory, and the work gets the rest."""

    def __init__(self, settings: Settings, models: int, memory: int, threads: int) -> None:
        types, kept = record_types(settings, models), memory * 3 // 5
        # However many threads read, only these hold rows.
        self.threads = max(1, min(threads, (memory - kept) // _LEAST_SHARE))
        share, record = (memory - kept) // self.threads, record_bytes(types)
        self._piece_rows = min(share * 2 // 3 // (2 * record + _ROW_BYTES), _SORT_ROWS)
        member = (_MEMBER_BYTES + 72 * len(settings.top_k)) * models
        self._part_rows = max(min(share // 3 // member, self._piece_rows, _PART_ROWS), 16)
        super().__init__(types, _PARTITIONS, min(share // (2 * record + 8), _CHUNK_ROWS), kept, "--group")
        self._writers: queue.SimpleQueue[SpillWriter] = queue.SimpleQueue()
        for _ in range(self.threads):
            self._writers.put(SpillWriter(self))

    def add(self, chunk: Columns) -> None:
        writer = self._writers.get()
        try:
            for start in range(0, len(chunk[KEY]), self.chunk_rows):
                some = select(chunk, slice(start, start + self.chunk_rows))
                writer.add(hash_partitions(some[KEY], PARTITION_BITS, _PARTITIONS), some)
        finally:
            self._writers.put(writer)

    def summed(self, models: Sequence[Lookups], source: str, subset_of: np.ndarray | None = None) -> Summed:
        """`subset_of` translates the records' subsets, unless they are the states' own."""
        while not self._writers.empty():
            self._writers.get().flush()
        subsets = np.arange(models[0].subsets, dtype=np.int32) if subset_of is None else subset_of
        # From a file, a piece costs a read in every chunk, so they are as few as memory allows.
        found = pieces(self, self._piece_rows if self.has_file else self._part_rows)
        waiting = iter(sorted(found, key=lambda piece: -piece.rows))

        def sum_pieces(_: int, check_stop: Callable[[], None]) -> Summed:
            summer = Summer(models, subsets, Splitter(self._piece_rows, check_stop), self._part_rows)
            for piece in waiting:
                summer.add(piece)
            return summer.summed

        threads = max(1, min(self.threads, len(found)))
        try:
            return added(map_on_threads(sum_pieces, range(threads), threads, "fastcm-group"))
        except OtherRows:
            raise OtherRows.of(source) from None


def _records(reader: RowReader, rows: Rows) -> Columns:
    return records(rows, [layout.settings.threshold for layout in reader.layouts])


class SpillingScan:
    """Takes the rows of a scan on threads. Each numbers the slices its own way, so a subset also names its thread."""

    def __init__(self, spill: GroupSpill, threads: int) -> None:
        self.spill, self._stride = spill, threads
        self._numbers, self._readers = count(), dict[int, RowReader]()

    def start(self, reader: RowReader) -> Callable[[Rows], None]:
        self._readers[number := next(self._numbers)] = reader

        def add(rows: Rows) -> None:
            tagged = {SUBSET.format(at): subsets * self._stride + number for at, subsets in enumerate(rows.slices)}
            self.spill.add(_records(reader, rows) | tagged)

        return add

    def subset_of(self, state: State) -> np.ndarray:
        """Translate the records' subsets to those of the scan's state, whose slices are distinct."""
        by, slices = state.settings.by, {number: reader.slicer.slices() for number, reader in self._readers.items()}
        tags = [subset * self._stride + number for number, own in slices.items() for subset in range(1, len(own) + 1)]
        keys = identities(by, with_nulls(by, [key for own in slices.values() for key in own], state.text_keys))
        subset_of = {
            key: subset for subset, key in enumerate(identities(by, with_nulls(by, state.slices, state.text_keys)), 1)
        }
        found = np.zeros(max(tags, default=0) + 1, np.int32)
        found[tags] = [subset_of[key] for key in keys]
        return found


class GroupShuffle:
    """A second pass. A parcel has the bytes of each column of some records, one column after another."""

    def __init__(self, scan: ScanPass, state: State, models: Sequence[Lookups], memory: int, source: str) -> None:
        self.request, self._scan, self._models, self._memory, self._source = scan.request, scan, models, memory, source
        self._state = State(state.settings, state.labels, state.slices)
        self._types = record_types(state.settings, len(models))
        self._task_rows = min(_TASK_BYTES, memory // 4) // record_bytes(self._types)
        self.tasks = min(int(state.rows[0, 0]) // self._task_rows + 1, _MOST_TASKS)

    def scatter(self, batches: Iterable[Batch]) -> Iterator[dict[int, bytes]]:
        reader, waiting, size = self._scan.reader(self._state.labels, self._state, keys_groups=True), [], 0
        for batch in batches:
            if (rows := reader.read(batch).rows) is not None:
                waiting.append(_records(reader, rows))
                size += len(rows)
            if size >= self._task_rows:
                yield self._parcels(waiting)
                waiting, size = [], 0
        if waiting:
            yield self._parcels(waiting)

    def gather(self, parcels: Iterable[bytes]) -> Summed:
        with closing(GroupSpill(self._state.settings, len(self._models), self._memory, 1)) as spill:
            for parcel in parcels:
                spill.add(self._unpacked(parcel))
            return spill.summed(self._models, self._source)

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
