"""Make bins of whatever holds rows: earlier bins, dense windows, and rows that wait. A merge is the same step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcm.formulas.histograms import Histograms, pinned_scores
from fastcm.kernels.histogram.bins import gather_bins, make_bins
from fastcm.kernels.histogram.key_sort import DIGIT_BITS
from fastcm.kernels.histogram.waiting_rows import HASH_BITS, gather_rows
from fastcm.kernels.histogram.windows import FIRST_ENTRY, KEYS, gather_windows, plan_windows
from fastcm.kernels.jit import frozen
from fastcm.kernels.thread_pool import in_parallel
from fastcm.options.settings import Settings
from fastcm.ragged import offsets_of, spans

# So many entries, and the keys that sort them, stay in the cache.
_SPAN = 2**16


class Entries:
    """Room for the entries of a span of units, and for sorting them."""

    def __init__(self, size: int, settings: Settings) -> None:
        self.pins: np.ndarray | None = frozen(pinned_scores(settings.pins)) if settings.pins else None
        # One block, which the C library keeps for the next call. Several it would give back, to be faulted in again.
        block = np.empty((11 if settings.weighted else 7, size + 2))
        self.entries = block[3:].reshape(size + 2, -1)
        self.tables = np.empty(2**HASH_BITS, np.uint32), np.empty((4, 4), np.uint64)
        (keys, spare_keys), (order, spare_order) = block[:2].view(np.uint64), block[2].view(np.uint32).reshape(2, -1)
        counts, pending = np.empty(2 << DIGIT_BITS, np.uint32), np.empty(size // 8 + 2, np.uint32)
        self.scratch = keys, order, spare_keys, spare_order, counts, pending
        # For each unit of the span: where its next entry goes, its shift, and the most bins that it may have.
        self.cursors = self.shifts = self.budgets = np.empty(0, np.int64)


class Bins:
    def __init__(self, histograms: Histograms) -> None:
        self.histograms, self.sizes = histograms, np.diff(histograms.offsets)

    def gather(self, units: np.ndarray, targets: np.ndarray, into: Entries) -> None:
        bins, offsets, _ = self.histograms
        gather_bins(frozen(bins.T), frozen(offsets), units, targets, into.cursors, into.entries)


class Windows:
    """Dense entries over the keys where each unit's bins lie densest. There a row's entry is a subtraction away."""

    def __init__(self, histograms: Histograms, most_entries: int) -> None:
        self.table = np.zeros((len(histograms.shifts), 4, 4), np.uint64)
        bins, offsets, shifts = histograms
        plan_windows(frozen(bins.T), frozen(offsets), frozen(shifts), self.table)
        keys = self.table[..., KEYS]
        if keys.sum() > most_entries:
            # The coarsest units have the most rows.
            order = np.argsort(-shifts, kind="stable")
            keys[order[keys.sum(axis=1)[order].cumsum() > most_entries]] = 0
        self.sizes = keys.sum(axis=1).astype(np.int64)
        # Entry 0 stands for all rows outside.
        self.table[..., FIRST_ENTRY] = 1 + keys.cumsum().reshape(keys.shape) - keys
        self.size = 1 + int(self.sizes.sum())
        self.entries = np.empty((0, 4))

    def allocate(self, score_type: np.dtype, weighted: bool) -> None:
        blank = np.array([-np.inf, -np.inf, *[0] * (6 if weighted else 2)], np.float64 if weighted else score_type)
        # Aligned, so that no entry lies across two cache lines.
        size = -(-self.size // 64) * 64 * blank.nbytes
        memory = np.empty(size + 64, np.uint8)
        self.entries = memory[-memory.ctypes.data % 64 :][:size].view(blank.dtype).reshape(-1, len(blank))
        self.entries.reshape(-1, 64 * len(blank))[:] = np.tile(blank, 64)

    def gather(self, units: np.ndarray, targets: np.ndarray, into: Entries) -> None:
        gather_windows(self.table, self.entries, units, targets, into.cursors, into.entries)


class WaitingRows:
    """Each unit's rows lie together, from its start on."""

    def __init__(self, columns: Sequence[Any], starts: np.ndarray, sizes: np.ndarray) -> None:
        (labels, scores, self._weights), self.sizes = columns, sizes
        self._rows = labels, scores, starts, sizes

    def gather(self, units: np.ndarray, targets: np.ndarray, into: Entries) -> None:
        room = into.cursors, into.entries, into.tables, into.scratch
        gather_rows(self._rows, self._weights, into.pins, (into.shifts, into.budgets), units, targets, *room)


# Some of the rows of some units. `sizes` has the most entries that each unit makes, and `gather` makes them.
Pieces = Bins | Windows | WaitingRows


def joined(
    placed: Sequence[tuple[Pieces, np.ndarray]], settings: Settings, subsets: int, threads: int = 1
) -> Histograms:
    """Each of the pieces comes with the number that each of its units has in the result."""
    budgets = np.full(subsets * settings.width, settings.slice_budget(subsets - 1))
    budgets[: settings.width] = settings.bins
    if finished := _finished(placed, budgets):
        return finished
    # One more than the entries, since windows are gathered with no branch.
    sizes, shifts, sources = np.ones_like(budgets), np.zeros_like(budgets), []
    # Waiting rows come last, since the entries of the others ascend already.
    for pieces, places in sorted(placed, key=lambda pair: isinstance(pair[0], WaitingRows)):
        places = places[: len(pieces.sizes)]
        np.add.at(sizes, places, pieces.sizes)
        if isinstance(pieces, Bins):
            np.maximum.at(shifts, places, pieces.histograms.shifts)
        units = np.flatnonzero(pieces.sizes)
        units = units[np.argsort(places[units], kind="stable")]
        sources.append((pieces, units, places[units]))

    # However coarse, the bins never join two regions or cross a pin, in any of its three float types.
    room = offsets_of(np.minimum(sizes - 1, np.maximum(budgets, 4 + 6 * len(settings.pins))))
    starts, lengths = offsets_of(sizes), np.zeros_like(budgets)
    bins = np.empty((room[-1], 6 if settings.weighted else 4))

    def join(share: Sequence[slice]) -> slice:
        into = Entries(max(starts[span.stop] - starts[span.start] for span in share), settings)
        filled = first = room[share[0].start]
        for span in share:
            own_starts = starts[span] - starts[span.start]
            into.cursors, into.shifts, into.budgets = own_starts.copy(), shifts[span], budgets[span]
            for pieces, units, places in sources:
                low, high = places.searchsorted((span.start, span.stop))
                if high > low:
                    pieces.gather(units[low:high], places[low:high] - span.start, into)
            limits = own_starts, into.cursors, into.budgets
            out = into.shifts, lengths[span], bins[filled:]
            filled += make_bins(into.entries, *limits, into.pins, *out, into.scratch)
        return slice(first, filled)

    filled = 0
    for made in in_parallel(join, _shared_out(list(spans(sizes, _SPAN)), starts, threads)):
        # Close the gap that the share before left. In steps, since an overlapping copy is buffered.
        for start in range(made.start, made.stop if made.start > filled else 0, _SPAN):
            step = bins[start : min(start + _SPAN, made.stop)]
            bins[filled + start - made.start :][: len(step)] = step
        filled += made.stop - made.start
    return Histograms(bins[:filled].T, offsets_of(lengths), shifts)


def _finished(placed: Sequence[tuple[Pieces, np.ndarray]], budgets: np.ndarray) -> Histograms | None:
    """The bins themselves, if they are all there is and already as they should be."""
    if len(placed) == 1 and isinstance(bins := placed[0][0], Bins) and len(bins.sizes) == len(budgets):
        in_place = np.array_equal(placed[0][1], np.arange(len(budgets)))
        return bins.histograms if in_place and (bins.sizes <= budgets).all() else None
    return None


def _shared_out(every: list[slice], starts: np.ndarray, threads: int) -> list[list[slice]]:
    """Cut the spans into runs with about as many entries."""
    shares: dict[int, list[slice]] = {}
    for span in every:
        shares.setdefault((starts[span.start] + starts[span.stop]) * threads // (2 * starts[-1]), []).append(span)
    return list(shares.values())
