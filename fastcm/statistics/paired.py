"""The sums of a comparison's second pass, which sets each row's part in one model against its part in the other."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcm.formulas.histograms import Histograms, rounded
from fastcm.kernels import histogram as kernels
from fastcm.kernels.jit import frozen
from fastcm.kernels.tally import sum_differences
from fastcm.options.settings import Settings
from fastcm.statistics.contract import OtherRows, Summed
from fastcm.statistics.histogram.joining import Windows
from fastcm.statistics.rows import Rows

_SUMS, _MOST_ENTRIES = 17, 2**22


class PairedSums(NamedTuple):
    # Of the candidate's loss less the baseline's, x: the sums of w·x, w²·x and w²·x².
    log_loss: np.ndarray
    brier: np.ndarray
    # The sum of w² × (the difference of a row's influences)²: on ROC AUC, over the negatives and over the positives,
    # and on average precision.
    roc_auc: np.ndarray
    average_precision: np.ndarray
    # The sums of w, and of w², over the rows that one model alone flags: the positives that the baseline does, those
    # that the candidate does, and the negatives likewise.
    discordant: np.ndarray
    discordant2: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "PairedSums":
        return cls(sums[:, :3], sums[:, 3:6], sums[:, 6:8].T, sums[:, 8], sums[:, 9:13].T, sums[:, 13:17].T)


class Influences:
    """What a row does to a model's metrics, found through its bin in the first pass's histograms."""

    def __init__(self, histograms: Histograms, values: np.ndarray, settings: Settings) -> None:
        """`values` has the shape (bins, label, metric)."""
        self._histograms, self.values = histograms, values
        # A pin parts two bins that share a key.
        self._most_entries = 0 if settings.pins else _MOST_ENTRIES

    def bins_of(self, scores: np.ndarray, row_offsets: np.ndarray) -> np.ndarray:
        found, slots = np.empty(len(scores), np.int64), np.zeros(kernels.BLOCK + 1, np.uint32)
        bins, offsets, _ = self._histograms
        if kernels.find_bins(scores, row_offsets, self._windows, frozen(bins.T), frozen(offsets), found, slots):
            raise OtherRows
        return found

    @cached_property
    def _windows(self) -> tuple[np.ndarray, np.ndarray]:
        """Built where they are first used, so that only the bins travel to a worker."""
        (bins, offsets, _), windows = self._histograms, Windows(self._histograms, self._most_entries)
        bin_of = np.full(windows.size, -1)
        kernels.index_windows(frozen(bins.T), frozen(offsets), windows.table, bin_of)
        return windows.table, bin_of


class PairedDifferences(Summed):
    """It needs the histograms of a first pass, so no scan enables it and no state keeps it."""

    name = "paired"

    def __init__(self, models: Sequence[Influences]) -> None:
        self._models = models

    def shapes(self, settings: Settings) -> dict[str, tuple[int, ...]]:
        return {"sums": (_SUMS,)}

    def sums(self, rows: Rows) -> Mapping[str, np.ndarray]:
        sums, logits = np.zeros((rows.subsets, _SUMS)), rows.settings.logits or None
        thresholds = tuple(rounded(rows.settings.threshold, stored) for [stored] in rows.score_types)
        influences = tuple(frozen(model.values) for model in self._models)
        for ordered, offsets in rows.by_subset():
            scores = tuple(map(frozen, ordered.scores))
            bins = tuple(model.bins_of(own, offsets) for model, own in zip(self._models, scores, strict=True))
            weights = None if ordered.weights is None else frozen(ordered.weights)
            sum_differences(frozen(ordered.label), scores, weights, logits, offsets, thresholds, bins, influences, sums)
        return {"sums": sums}
