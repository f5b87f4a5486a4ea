"""The working histograms of the whole, or of the slices: bins so far, windows for most rows, and the rows that wait."""

from typing import Any

import numpy as np

from fastcm.kernels.histogram.waiting_rows import order_by_unit
from fastcm.kernels.histogram.windows import AHEAD, BLOCK, fill_windows
from fastcm.kernels.jit import frozen
from fastcm.options.settings import Settings
from fastcm.statistics.contract import grown
from fastcm.statistics.histogram.pieces import Bins, Pieces, WaitingRows, Windows, joined
from fastcm.statistics.rows import Problems

# The most values that wait while there are few bins, and the most entries of the windows.
_MOST_WAITING, _MOST_ENTRIES = 2**23, 2**22
_FEWEST_WAITING, _FEW_ROWS = 2**15, 2**14
# Counts in float32 stop at 2^24.
_MOST_IN_FLOAT32 = 2**24
# The windows are planned anew when the rows have grown this many times, since their shifts will have risen.
_GROWTH = 16


class BinStore:
    """A shift only ever rises to one that some of the rows provably need, so the final bins are never too coarse."""

    def __init__(self, settings: Settings, sliced: bool) -> None:
        self._settings, self._sliced, self._subsets = settings, sliced, 1
        self._bins: Bins | None = None
        self._windows: Windows | None = None
        # Labels, scores, weights and slices, with a row for each class; and how many each class has there.
        self._waiting: tuple[Any, ...] = ()
        self._counts = np.zeros(settings.width, np.int64)
        self._scratch = tuple(np.zeros(BLOCK + AHEAD, kind) for kind in (np.uint32, np.uint32, np.uint64))
        # The values so far, for all classes: in all, when the bins were made, and before which windows are not tried.
        self._values = self._binned = self._rest_until = 0
        # The rows that an entry of the windows is sure to have room for.
        self._limit, self._room = self._most_waiting(), 0

    def add(self, problems: Problems, slices: np.ndarray | None, subsets: int) -> None:
        first, labels, scores, _, weights, _ = problems
        if subsets != self._subsets:
            self._subsets = subsets
            self._limit = self._most_waiting()
        counts, start = self._counts[first : first + len(scores)], 0
        if self._waiting and self._waiting[1].dtype != scores.dtype:
            self._make_bins()
            self._waiting = ()
        while start < scores.shape[1]:
            waiting = max(counts.tolist())
            if waiting >= self._limit or (self._windows and self._is_outgrown(self._windows, scores.shape[1])):
                self._make_bins()
                continue
            if self._windows is None and self._bins and self._values >= self._rest_until:
                self._plan_windows(self._bins, scores.dtype)
            # With no windows yet, just enough rows wait to plan some.
            stop = scores.shape[1] if self._windows else min(scores.shape[1], start + self._limit - waiting)
            columns = [labels, scores, weights, slices]
            if stop - start < scores.shape[1]:
                columns = [None if column is None else frozen(column[..., start:stop]) for column in columns]
            if not self._waiting or waiting + stop - start > self._waiting[0].shape[1]:
                self._make_room(columns, waiting + stop - start)
            if self._windows:
                self._fill(self._windows, columns, first)
            else:
                self._hold(columns, first, counts)
            self._values, start = self._values + len(scores) * (stop - start), stop

    def pieces(self) -> list[Pieces]:
        found: list[Pieces | None] = [self._bins, self._windows]
        if self._counts.any():
            found.append(self._waiting_rows())
        return [pieces for pieces in found if pieces]

    def _most_waiting(self) -> int:
        """The rows of a class that may wait. Making bins goes over all that there are, so it must not be frequent."""
        settings, held = self._settings, self._bins.histograms.offsets[-1] if self._bins else 0
        budget = settings.slice_budget(self._subsets - 1) * (self._subsets - 1) if self._sliced else settings.bins
        # A few rows of each of thousands of classes take less room than their bins would.
        most = _MOST_WAITING if self._sliced else max(_MOST_WAITING, _FEW_ROWS * settings.width)
        values = max(min(max(4 * budget * settings.width, 8 * held), most), 2 * held, _FEWEST_WAITING)
        return int(values // settings.width)

    def _is_outgrown(self, windows: Windows, coming: int) -> bool:
        if self._room < coming and windows.entries.dtype == np.float32:
            self._room = _MOST_IN_FLOAT32 - int(max(windows.entries[1:, side].max() for side in (2, 3)))
            return self._room < coming
        return self._values >= _GROWTH * self._binned

    def _plan_windows(self, bins: Bins, score_type: np.dtype) -> None:
        self._rest_until = self._values + self._values // 2
        if not self._settings.pins and (windows := Windows(bins.histograms, _MOST_ENTRIES)).size > 1:
            windows.allocate(score_type, self._settings.weighted)
            self._windows, self._binned, self._room = windows, self._values, _MOST_IN_FLOAT32

    def _make_room(self, columns: list[Any], needed: int) -> None:
        # Memory that is never written costs nothing.
        shape, held = (self._settings.width, needed + self._limit), self._counts.max()
        fresh = tuple(None if column is None else np.empty(shape, column.dtype) for column in columns)
        for new, old in zip(fresh, self._waiting, strict=False):
            if new is not None:
                new[:, :held] = old[:, :held]
        self._waiting = fresh

    def _fill(self, windows: Windows, columns: list[Any], first: int) -> None:
        labels, scores, weights, slices = columns
        self._room -= scores.shape[1]
        windows.table = table = grown(windows.table, self._subsets * len(self._counts))
        fill_windows(
            labels, scores, weights, slices, first, table, windows.entries, self._waiting, self._counts, self._scratch
        )

    def _hold(self, columns: list[Any], first: int, counts: np.ndarray) -> None:
        # Classes whose counts differ are brought level by turns.
        for count in set(counts.tolist()):
            classes = np.flatnonzero(counts == count) if (counts != count).any() else slice(None)
            for waiting, column in zip(self._waiting, columns, strict=True):
                if column is not None:
                    values = column[classes] if column.ndim == 2 else column
                    waiting[first : first + len(counts)][classes, count : count + column.shape[-1]] = values
        counts += columns[0].shape[1]

    def _waiting_rows(self) -> WaitingRows:
        labels, scores, weights, slices = self._waiting
        if slices is None:
            flat = [None if column is None else column.reshape(-1) for column in (labels, scores, weights)]
            return WaitingRows(flat, np.arange(len(labels)) * labels.shape[1], self._counts.copy())
        rows = self._counts.sum()
        ordered = tuple(None if column is None else np.empty(rows, column.dtype) for column in self._waiting[:3])
        starts, sizes = np.zeros((2, self._subsets * self._settings.width), np.int64)
        order_by_unit((labels, scores, slices), weights, self._counts, starts, sizes, ordered)
        return WaitingRows(ordered, starts, sizes)

    def _make_bins(self) -> None:
        units = np.arange(self._subsets * self._settings.width)
        placed = [(pieces, units) for pieces in self.pieces()]
        self._bins = Bins(joined(placed, self._settings, self._subsets))
        # Windows that missed most rows, as when the scores come sorted, are not worth planning again soon.
        if self._windows:
            self._rest_until = 4 * self._values if 2 * self._counts.sum() > self._values - self._binned else 0
        self._windows, self._counts[:], self._limit = None, 0, self._most_waiting()
