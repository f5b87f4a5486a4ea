"""One model's quantities for each of some groups, from rows that come by falling score."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.counts import ratio
from fastcm.kernels import groups as kernels
from fastcm.kernels.jit import frozen
from fastcm.options.settings import Settings
from fastcm.statistics.groups import CELLS, RANKING, TOP, WITHIN, quantities_of, ranked_places


class Lookups(NamedTuple):
    """What the first pass found of a model, and its rows are now judged by."""

    settings: Settings
    # The lowest score of each bin, and the subsets' offsets among the bins.
    lows: np.ndarray
    offsets: np.ndarray
    # In the shape (bins, label, metric): on ROC AUC, on average precision, and on the area of the block `partial`.
    influences: np.ndarray
    partial: str | None
    # By block: each subset's threshold.
    points: Mapping[str, np.ndarray]
    # A power of two that brings the weights near 1, so that their products stay in range.
    unit: float
    # `gains[n]` sums the discounts of the first n places.
    gains: np.ndarray


class RankedRows(NamedTuple):
    """Rows from the highest score down."""

    scores: np.ndarray
    outcomes: np.ndarray
    weights: Any
    probabilities: np.ndarray
    log_likelihoods: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, outcomes: np.ndarray, weights: Any, logits: bool) -> "RankedRows":
        scores, outcomes = frozen(scores.astype(np.float64, copy=False)), frozen(outcomes)
        if logits:
            probabilities = frozen(np.exp(-np.logaddexp(0, -scores)))
            logs = -np.logaddexp(0, np.where(outcomes & 1, scores, -scores))
        else:
            kernels.find_likelihoods(outcomes, probabilities := scores, logs := np.empty(len(scores)))
            np.log(logs, out=logs)
        return cls(scores, outcomes, None if weights is None else frozen(weights), probabilities, frozen(logs))


class GroupSums:
    """The running sums of some members. A member is a group, or its part in one slice."""

    def __init__(self, lookups: Lookups, subsets: np.ndarray) -> None:
        """`subsets` has each member's."""
        self._lookups, self._subsets, count = lookups, subsets, len(subsets)
        self._top_k = frozen(np.array(ranked_places(lookups.settings), np.int64))
        extras = kernels.ROUNDINGS if lookups.settings.weighted else 2 * len(self._top_k)
        self._ranks = np.zeros((count, kernels.EXTRAS + extras))
        self._totals = np.zeros((count, quantities_of(CELLS)))
        self._influences = np.zeros((count, lookups.influences.shape[-1]))
        self._points = {block: np.zeros((count, quantities_of(block))) for block in lookups.points}

    def add(self, rows: RankedRows, members: np.ndarray, subsets: np.ndarray | None) -> None:
        """`members` and `subsets` have each row's. With no `subsets`, it is the whole."""
        lookups, of_rows = self._lookups, (frozen(members), rows.outcomes, rows.weights)
        kernels.add_totals(*of_rows, rows.probabilities, rows.log_likelihoods, self._totals)
        bins, subsets = np.empty(len(members), np.uint32), None if subsets is None else frozen(subsets)
        kernels.find_sorted_bins(rows.scores, subsets, frozen(lookups.lows), frozen(lookups.offsets), bins)
        kernels.add_influences(*of_rows, frozen(bins), frozen(lookups.influences), self._influences)
        for block, cells in self._points.items():
            kernels.add_cells(*of_rows, rows.scores, frozen(lookups.points[block][self._subsets]), cells)
        scaled = None if rows.weights is None else frozen(rows.weights * lookups.unit)
        kernels.add_ranks(*of_rows[:2], scaled, rows.scores, self._top_k, frozen(lookups.gains), self._ranks)

    def blocks(self) -> dict[str, np.ndarray]:
        """Finish, and return each block in the shape (quantities, members)."""
        lookups, gains = self._lookups, frozen(self._lookups.gains)
        kernels.close_ranks(gains if lookups.settings.weighted else None, self._top_k, gains, self._ranks)
        positives, negatives, pairs, *hits_and_gains = self._ranks.T[kernels.POSITIVES :]
        with np.errstate(all="ignore"):
            ranked = positives * negatives > 0
            mass, area = ranked * (positives + negatives), np.where(ranked, pairs / (positives * negatives), 0)
            found = {CELLS: self._totals.T, WITHIN: np.array([ranked, mass, area, mass * area])}
            found[WITHIN][1::2] /= lookups.unit
            found[RANKING] = np.array([positives / lookups.unit, *self._influences.T[:2]])
            if lookups.partial:
                found[lookups.partial] = np.array([found[RANKING][0], self._influences[:, 2]])
            for at, k in enumerate(self._top_k):
                hits, gain = hits_and_gains[2 * at : 2 * at + 2]
                best = gains[np.minimum(positives, k).astype(np.int64)]
                found[f"{TOP}{k}"] = np.nan_to_num([positives > 0, hits / k, ratio(hits, positives), ratio(gain, best)])
        return found | {block: cells.T for block, cells in self._points.items()}
