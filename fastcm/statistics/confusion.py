"""Confusion counts: the four cells of each binary problem or, among exclusive classes, each pair that occurs."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from fastcm.float_types import rounded
from fastcm.kernels.jit import frozen
from fastcm.kernels.tally import BLOCK, count_cells, count_cells_by_slice
from fastcm.options import limits
from fastcm.options.settings import Settings
from fastcm.statistics.cells import SparseConfusion
from fastcm.statistics.contract import Axes, Part, Placed, Shapes, Summed, grown, register, require, with_whole
from fastcm.statistics.count_metrics import CountsReadout
from fastcm.statistics.rows import Rows

# A prediction that names no class has the number after the last.
_SIDE = limits.CLASSES + 1


@register
class CellCounts(CountsReadout, Summed):
    name = "cells"

    def enabled(self, settings: Settings) -> bool:
        return not settings.counts_pairs

    def shapes(self, settings: Settings) -> Shapes:
        # The sums of w and of w², for TP, FP, FN and TN.
        return {"sums": (settings.width, 2, 4)}

    def start(self, settings: Settings) -> "CellCounter":
        return CellCounter(settings)


@lru_cache
def thresholds_for(threshold: float | None, stored: tuple[str, ...], held: np.dtype) -> np.ndarray:
    """For each class, the lowest number of the type `held` that meets the threshold, rounded as its scores were."""
    assert threshold is not None
    wanted = np.array([rounded(threshold, kind) for kind in stored])
    with np.errstate(over="ignore"):
        nearest = wanted.astype(held)
        # Small integers come as float32, and their threshold is not rounded.
        return frozen(np.where(nearest >= wanted, nearest, np.nextafter(nearest, held.type(np.inf))))


class CellCounter:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._places = settings, np.empty(BLOCK, np.uint32)
        self._whole = np.zeros((settings.width, 2, 4))
        self._by_slice = np.zeros((0, settings.width, 4, 3 if settings.weighted else 1))

    def add(self, rows: Rows) -> None:
        if rows.slices and len(self._by_slice) < rows.subsets:
            self._by_slice = grown(self._by_slice, rows.subsets + rows.subsets // 4)
        for first, labels, scores, pred, weights, groupings in rows.problems():
            classes = slice(first, first + len(labels))
            if pred is None:
                thresholds = thresholds_for(self._settings.threshold, rows.score_types[0], scores.dtype)[classes]
            else:
                scores, thresholds = pred, frozen(np.ones(len(labels), np.uint8))
            for slices in groupings:
                layout, out = (first, self._settings.width), self._by_slice.reshape(-1)
                count_cells_by_slice(labels, scores, thresholds, weights, slices, layout, out, self._places)
            if not groupings:
                # Fresh sums for each batch keep the rounding of long sums small.
                sums = np.zeros((len(labels), 2, 4))
                count_cells(labels, scores, thresholds, weights, sums)
                self._whole[classes] += sums

    def freeze(self, subsets: int) -> Part:
        if not self._settings.by:
            return {"sums": self._whole[None]}
        cells = np.moveaxis(self._by_slice[:subsets], -1, 0)
        sums = (cells[0] + cells[2], cells[1]) if self._settings.weighted else (cells[0], cells[0])
        return {"sums": with_whole(np.stack(sums, axis=2), self._settings)}


@register
class ClassPairs(CountsReadout):
    name = "class_pairs"

    def enabled(self, settings: Settings) -> bool:
        return settings.counts_pairs and not settings.is_wide

    def start(self, settings: Settings) -> "_PairCounter":
        return _PairCounter()

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        renumbered = []
        for part, subsets, labels in parts:
            classes = np.append(labels, axes.labels)[part["pairs"][1:]]
            renumbered.append(SparseConfusion(np.stack([subsets[part["pairs"][0]], *classes]), part["mass"]))
        return _added(renumbered)._asdict()

    def validate(self, part: Part, axes: Axes) -> Part:
        pairs, mass = SparseConfusion(**part)
        ends = np.array([[axes.subsets], [axes.labels], [axes.labels + bool(axes.settings.classes)]])
        require(pairs.dtype == np.int64 and pairs.ndim == 2 and mass.shape == (2, pairs.shape[1]))
        require(((pairs >= 0) & (pairs < ends)).all())
        return part


class _PairCounter:
    def __init__(self) -> None:
        self._counted = [SparseConfusion(np.empty((3, 0), np.int64), np.empty((2, 0)))]

    def add(self, rows: Rows) -> None:
        pred = rows.predicted_classes()
        self._counted += [_count(rows.label, pred, rows.weights, slices) for slices in (None, *rows.slices)]
        # Adding up goes over all that is held, so it waits until as much is new.
        held, *fresh = (each.mass.size for each in self._counted)
        if sum(fresh) >= held:
            self._counted = [_added(self._counted)]

    def freeze(self, subsets: int) -> Part:
        return _added(self._counted)._asdict()


def _added(parts: Sequence[SparseConfusion]) -> SparseConfusion:
    (subset, truth, pred), mass = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    keys, target = np.unique((subset * _SIDE + truth) * _SIDE + pred, return_inverse=True)
    sums = np.array([np.bincount(target, row, len(keys)) for row in mass], np.float64)
    return SparseConfusion(_unpacked(keys, _SIDE), sums)


def _count(
    truth: np.ndarray, pred: np.ndarray, weights: np.ndarray | None, slices: np.ndarray | None
) -> SparseConfusion:
    side = int(max(truth.max(), pred.max())) + 1
    cells, size = (truth * side + pred).astype(np.int64), side**2
    if slices is not None:
        cells += slices.astype(np.int64) * size
        size *= int(slices.max()) + 1
    keys, cells = (np.arange(size), cells) if size <= 2 * len(cells) else np.unique(cells, return_inverse=True)
    if weights is None:
        mass = np.tile(np.bincount(cells, minlength=len(keys)).astype(np.float64), (2, 1))
    else:
        # The high bits add up exactly, so that a long run of equal weights is not rounded off.
        high = (np.ascontiguousarray(weights).view(np.int64) & -(2**29)).view(np.float64)
        sums = partial(np.bincount, cells, minlength=len(keys))
        mass = np.stack([sums(high) + sums(weights - high), sums(weights**2)])
    return SparseConfusion(_unpacked(keys[used := mass[0] > 0], side), mass[:, used])


def _unpacked(keys: np.ndarray, side: int) -> np.ndarray:
    return np.stack([keys // side**2, keys // side % side, keys % side])
