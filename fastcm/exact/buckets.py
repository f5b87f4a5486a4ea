"""Rows, dealt into consecutive ranges of (unit, score)."""

import threading
from collections.abc import Iterator

import numpy as np

from fastcm.exact.records import Records
from fastcm.exact.shelves import DiskShelf, MemoryShelf
from fastcm.kernels.descending import find_places, guess_places
from fastcm.kernels.jit import frozen

Halves = tuple[Records, Records]
_GUIDE_BITS = 16


def _guide(cuts: np.ndarray) -> tuple[np.ndarray, int]:
    """For each value of a score's leading bits, its lowest bucket; and the most buckets that it can lie above that."""
    size = cuts.itemsize
    shift = 8 * size - _GUIDE_BITS
    leads = np.arange(2**_GUIDE_BITS, dtype=f"u{size}") << shift
    # The far end is NaN beside an infinity, which then stands for both.
    near, far = leads.view(cuts.dtype), (leads + (2**shift - 1)).view(cuts.dtype)
    ends = [cuts[1:].searchsorted(end, "right").astype(np.int16) for end in (near, np.where(np.isnan(far), near, far))]
    return np.minimum(*ends), int(np.abs(ends[0] - ends[1]).max())


class Buckets:
    """Bucket i runs from cut i up to cut i + 1. The first takes all that is lower too."""

    def __init__(self, cut_units: np.ndarray, cut_scores: np.ndarray, types: Records, chunk: int, spills: bool) -> None:
        self.cut_units, self.cut_scores, self.types, self.chunk = cut_units, cut_scores, types, chunk
        # The negatives and the positives of each bucket.
        self.sizes = np.zeros((len(cut_units), 2), np.int64)
        self._guide, reach = None, len(cut_units) - 1
        if types.units is None and chunk > 2**_GUIDE_BITS:
            self._guide, reach = _guide(cut_scores.astype(types.scores))
        self._step = (1 << reach.bit_length()) // 2
        padding = 0, 2 * self._step
        self._cuts = (
            np.pad(cut_scores.astype(types.scores), padding, constant_values=np.nan),
            np.pad(cut_units.astype(np.int32), padding, constant_values=np.iinfo(np.int32).max),
        )
        self._shelf = DiskShelf(types, chunk, len(cut_units)) if spills else MemoryShelf()
        self._turn = threading.Lock()

    def close(self) -> None:
        self._shelf.close()

    def find(self, labels: np.ndarray, records: Records, places: np.ndarray) -> None:
        units = None if records.units is None else frozen(records.units)
        scores = frozen(records.scores)
        if self._guide is None:
            places[:] = 0
        else:
            guess_places(scores.view(f"u{scores.itemsize}"), 8 * scores.itemsize - _GUIDE_BITS, self._guide, places)
        find_places(frozen(labels), scores, units, self._cuts, self._step, places)

    def put(self, records: Records, places: np.ndarray) -> None:
        dealt = Records.empty(self.types, len(places))
        offsets = records.deal(places, self.sizes.size, dealt)
        self._shelf.put(offsets, dealt)
        with self._turn:
            self.sizes += np.diff(offsets).reshape(-1, 2)

    def parts(self, bucket: int) -> Iterator[Halves]:
        """Yield the negatives and the positives of a bucket, at most a chunk at a time."""
        for records, negatives in self._shelf.parts(bucket):
            yield records.part(slice(negatives)), records.part(slice(negatives, None))

    def load(self, bucket: int) -> list[Records]:
        halves, filled = [Records.empty(self.types, size) for size in self.sizes[bucket]], [0, 0]
        for parts in self.parts(bucket):
            for label, part in enumerate(parts):
                halves[label].put(filled[label], part)
                filled[label] += len(part.scores)
        return halves


class Dealer:
    """Gathers rows into chunks for some buckets. One thread uses it at a time."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets, self._size = buckets, 0
        self._held, self._places = Records.empty(buckets.types, buckets.chunk), np.empty(buckets.chunk, np.int32)

    def add(self, labels: np.ndarray, records: Records) -> None:
        start = 0
        while start < len(labels):
            count = min(len(labels) - start, len(self._places) - self._size)
            source, target = slice(start, start + count), slice(self._size, self._size + count)
            self._held.put(self._size, records.part(source))
            self._buckets.find(labels[source], self._held.part(target), self._places[target])
            start, self._size = source.stop, target.stop
            if self._size == len(self._places):
                self.flush()

    def flush(self) -> None:
        size, self._size = self._size, 0
        if size:
            self._buckets.put(self._held.part(slice(size)), self._places[:size])
