"""One model's quantities for each of some members. A member is a group, or its part in one slice."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.probability import sigmoid
from fastcm.kernels import member_sums as kernels
from fastcm.kernels.jit import frozen
from fastcm.options.settings import Settings
from fastcm.passes.exact.score_order import stable_sort
from fastcm.passes.spill.partitions import Columns, partition
from fastcm.statistics.group_blocks import (
    AMOUNTS,
    CELLS,
    HIT,
    PLACES,
    RANKING,
    TOP,
    WITHIN,
    quantities_of,
    ranked_places,
)
from fastcm.statistics.group_rows import AMOUNT, OUTCOME, RELEVANCE, SCORE, WEIGHT
from fastcm.statistics.paired import Influences


class Lookups(NamedTuple):
    """What the scan found of a model, and its rows are now judged by."""

    settings: Settings
    # Two at a time: on ROC AUC and average precision, and then on the area of the block `partial`.
    influences: Sequence[Influences]
    partial: str | None
    # By block: each subset's threshold.
    points: Mapping[str, np.ndarray]
    # A power of two that brings the weights near 1, so that their products stay in range.
    unit: float
    # `gains[n]` sums the discounts of the first n places.
    gains: np.ndarray

    @property
    def subsets(self) -> int:
        return self.influences[0].units


class MemberSums:
    def __init__(self, model: int, lookups: Lookups, subsets: np.ndarray) -> None:
        """`subsets` has each member's. They ascend."""
        self._model, self._lookups, self._subsets, count = model, lookups, subsets, len(subsets)
        self._places = frozen(np.array(ranked_places(lookups.settings), np.int64)), frozen(lookups.gains)
        unweighted = kernels.AT_K + 3 * len(self._places[0])
        self._ranks = np.zeros((count, kernels.EXTRAS + kernels.ROUNDINGS if lookups.settings.weighted else unweighted))
        # With `--relevance`, each member's highest grades: their members, their places from 0, and the grades.
        self._best = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        self._cells = np.zeros((quantities_of(CELLS), count))
        self._amounts = np.zeros((quantities_of(CELLS), count * (AMOUNT in lookups.settings.extras)))
        self._influences = np.zeros((len(lookups.influences), 2, count))
        self._points = {block: np.zeros((quantities_of(block), count)) for block in lookups.points}

    def add(self, records: Columns, members: np.ndarray, *, is_all: bool) -> None:
        """Unless these are all of the rows, none of them may have a higher score than an earlier one."""
        offsets, scores, outcomes, weights, amounts, grades = self._by_member(records, members)
        probabilities = self._probabilities(scores, outcomes)
        kernels.add_totals(offsets, outcomes, weights, *probabilities, self._cells)
        if amounts is not None:
            worth = amounts if weights is None else frozen(amounts * weights)
            kernels.add_totals(offsets, outcomes, worth, *probabilities, self._amounts)
        subset_offsets = offsets[2 * self._subsets.searchsorted(np.arange(self._subsets[-1] + 2, dtype=np.int32))]
        for influences, sums in zip(self._lookups.influences, self._influences, strict=True):
            of_rows = influences.of_rows(frozen(~outcomes & 1), scores, subset_offsets)
            kernels.add_influences(offsets, weights, of_rows, sums)
        for block, cells in self._points.items():
            kernels.add_cells(offsets, scores, weights, frozen(self._lookups.points[block][self._subsets]), cells)
        weights = None if weights is None else frozen(weights * self._lookups.unit)
        left, members = np.empty(len(scores), np.int64), np.empty(len(scores), np.uint32)
        if grades is not None and len(self._places[0]):
            self._keep_best(offsets, grades)
        else:
            grades = frozen(np.empty(0))
        ranking = *self._places, self._ranks
        count = kernels.rank_directly(offsets, scores, weights, is_all, grades, *ranking, left, members)
        if count:
            order, negated = stable_sort(-scores.take(left[:count]))
            chosen = left.take(order)
            weights = None if weights is None else frozen(weights.take(chosen))
            ranked = frozen(members.take(order)), frozen(outcomes.take(chosen)), weights, frozen(-negated)
            kernels.rank_sorted(*ranked, frozen(grades.take(chosen)) if len(grades) else grades, *ranking)

    def _by_member(self, records: Columns, members: np.ndarray) -> list[Any]:
        """Put each member's positives first, so the offsets have two entries for each. A lacking column is None."""
        names = SCORE.format(self._model), OUTCOME.format(self._model), WEIGHT, AMOUNT, RELEVANCE
        columns = {name: records[name] for name in names if name in records}
        kernels.find_sides(frozen(members), frozen(records[names[1]]), sides := np.empty(len(members), np.int32))
        offsets, ordered = partition(sides, 2 * len(self._subsets), columns)
        return [frozen(offsets), *(frozen(ordered[name]) if name in ordered else None for name in names)]

    def _keep_best(self, offsets: np.ndarray, grades: np.ndarray) -> None:
        members = np.append(self._best[0], np.repeat(np.arange(len(self._subsets)), np.diff(offsets)[::2]))
        grades = np.append(self._best[2], grades[grades > 0])
        order = np.lexsort((-grades, members))
        members, grades = members[order], grades[order]
        places = np.arange(len(members)) - members.searchsorted(members)
        kept = places < self._places[0][-1]
        self._best = members[kept], places[kept], grades[kept]

    def _probabilities(self, scores: np.ndarray, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And the log likelihoods, which serve standard errors alone, so that float32 will do."""
        if not self._lookups.settings.logits:
            kernels.find_likelihoods(outcomes, scores, own := np.empty(len(scores), np.float32))
            return scores, frozen(np.log(own, out=own))
        with np.errstate(over="ignore"):
            against = np.where(outcomes & 1, scores, -scores).astype(np.float32)
            logs = -np.maximum(against, 0) - np.log1p(np.exp(-np.abs(against)))
            return frozen(sigmoid(scores)), frozen(logs)

    def blocks(self) -> dict[str, np.ndarray]:
        """Finish, and return each block in the shape (quantities, members)."""
        lookups, within = self._lookups, np.zeros((quantities_of(WITHIN), len(self._subsets)))
        kernels.finish_ranks(lookups.unit if lookups.settings.weighted else None, *self._places, self._ranks, within)
        positives = self._cells[0] + self._cells[2]
        found = {CELLS: self._cells, RANKING: np.array([positives, *self._influences[0]]), WITHIN: within}
        if AMOUNT in lookups.settings.extras:
            found[AMOUNTS] = self._amounts[: quantities_of(AMOUNTS)]
        if lookups.partial:
            found[lookups.partial] = np.array([positives, self._influences[1, 1]])
        return found | ({} if lookups.settings.weighted else self._of_places(positives)) | self._points

    def _of_places(self, positives: np.ndarray) -> dict[str, np.ndarray]:
        (top_k, gains), (members, places, grades), ranks = self._places, self._best, self._ranks.T
        counts, positives = positives > 0, np.maximum(positives, 1)
        found = {PLACES: np.array([counts, ranks[kernels.RECIPROCAL], ranks[kernels.PRECISIONS] / positives])}
        for at, k in enumerate(top_k.tolist()):
            hits, gain, any_hit = ranks[kernels.AT_K + 3 * at :][:3]
            if len(grades):
                most = np.bincount(members, grades * (places < k) / np.log2(places + 2), len(counts)) + ~counts
            else:
                most = gains.take(np.minimum(positives, k).astype(np.intp))
            found[f"{TOP}{k}"] = np.array([counts, hits / k, hits / positives, gain / most])
            found[f"{HIT}{k}"] = np.array([counts, any_hit])
        return found
