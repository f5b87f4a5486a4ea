"""Standard errors that take the group as the unit: of one model's metrics, or of a candidate's lead over a baseline."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcm.formulas import points, ranking
from fastcm.formulas.amount_metrics import SHARES
from fastcm.formulas.catalog import family
from fastcm.formulas.counts import CELLS, Counts, mean_iou, of_cells
from fastcm.formulas.estimate import Block
from fastcm.formulas.group_metrics import Moments, change
from fastcm.formulas.probability import entropy
from fastcm.options.point_rules import PointRule
from fastcm.statistics import group_blocks as groups
from fastcm.statistics.contract import Part
from fastcm.statistics.exact import point_name
from fastcm.statistics.reading import Reading

_TOO_FEW = "too few groups, or groups too much alike, to tell the spread"
_UNSUMMED = (
    "the state has no sums by group for it. They are kept for one run over the data, with its --at and --max-fpr"
)
_ALL, _SIDES = (0, 1, 2, 3), ((0, 2), (1, 3))


class _Formula(NamedTuple):
    block: str
    # It takes the block's totals.
    function: Callable[..., np.ndarray]
    # The metric rests on the groups that have each of these sets of quantities, in the block `counted`.
    rests_on: tuple[tuple[int, ...], ...] = _SIDES
    counted: str = ""


def _count_formulas(block: str, beta: float | None) -> dict[str, _Formula]:
    def of_totals(name: str, *totals: np.ndarray) -> np.ndarray:
        return of_cells(name, beta, *totals[:4])

    found = {"lift": _Formula(block, lambda *totals: points.lift(Counts(*totals[:4])))}
    found["jaccard_macro"] = _Formula(block, lambda *totals: mean_iou(Counts(*totals[:4])))
    for metric in family("counts"):
        rests_on = (tuple(map(CELLS.index, metric.among)),) if metric.among else _SIDES
        found[metric.name] = _Formula(block, partial(of_totals, metric.name), rests_on)
    return found


def _score_formulas(max_fpr: float | None) -> dict[str, _Formula]:
    def mean(place: int) -> _Formula:
        return _Formula(groups.CELLS, lambda *t: t[place] / sum(t[:4]), (_ALL,))

    def linearised(block: str, place: int, factor: float = 1) -> _Formula:
        return _Formula(block, lambda *t: factor * t[place] / t[0], _SIDES, groups.CELLS)

    found = {
        "roc_auc": linearised(groups.RANKING, 1),
        "gini": linearised(groups.RANKING, 1, 2),
        "average_precision": linearised(groups.RANKING, 2),
        "pr_auc": linearised(groups.RANKING, 2),
        "log_loss": mean(4),
        "brier": mean(5),
        "mean_score": mean(6),
        "normalized_entropy": _Formula(groups.CELLS, lambda *t: t[4] / sum(t[:4]) / entropy(t[0] + t[2], t[1] + t[3])),
        "calibration_ratio": _Formula(groups.CELLS, lambda *t: t[6] / (t[0] + t[2]), _SIDES[:1]),
    }
    if max_fpr is not None:
        block, slope = groups.partial_block(max_fpr), ranking.mcclish(1, max_fpr) - ranking.mcclish(0, max_fpr)
        found |= {"partial_auc_raw": linearised(block, 1), "partial_auc": linearised(block, 1, slope)}
    return found


def counts_groups_twice(reading: Reading) -> bool:
    """Whether a merge may have, which makes the groups seem smaller, and more than they are."""
    return "groups_not_joined" in reading.noted and "groups_not_joined" not in reading.options.accept


class ByGroup:
    def __init__(self, reading: Reading, point: PointRule | None = None) -> None:
        self._part = {} if counts_groups_twice(reading) else reading.parts["groups"]
        self._none, self._point, beta = np.full(reading.subsets, np.nan), point, reading.options.beta
        if point:
            self._formulas = _count_formulas(point_name(point), beta)
            return
        means = groups.group_means(reading.settings).items()
        self._formulas = {name: _Formula(mean.block, mean.formula, ((mean.bottom,),)) for name, mean in means}
        self._formulas |= _count_formulas(groups.CELLS, beta) | _score_formulas(reading.options.max_fpr)
        self._formulas |= {name: _count_formulas(groups.AMOUNTS, None)[of_counts] for name, of_counts in SHARES.items()}

    def revised(self, block: Block) -> Block:
        """Put the noise by group in place of that by row."""
        if self._point and (kept := self._part.get(point_name(self._point))) is not None:
            # After a merge the point may lie at another threshold than the sums were taken at, which its cells show.
            cells = np.array([block[cell].values for cell in CELLS])
            if not (np.isclose(Moments(kept).totals, cells, 1e-9, 0) | np.isnan(cells)).all():
                self._part = {}
        found = dict(block)
        for name, own in block.items():
            if own.noise:
                units, error = self.groups(name), self.error(name)
                if self._formulas[name].block == groups.PLACES:
                    # Near 1, the few groups that do badly decide the spread, so allow for one more.
                    error = np.hypot(error, 0.5 / units)
                noise = own.noise._replace(error=error, units=units, freedom=units - 1)
                reason = _TOO_FEW if self._formulas[name].block in self._part else _UNSUMMED
                found[name] = own._replace(noise=noise, no_ci=reason)
        return found

    def groups(self, name: str) -> np.ndarray:
        """The effective number of groups, of the kind that the metric has the fewest of. NaN for fewer than two."""
        formula = self._formulas[name]
        if formula.block not in self._part:
            return self._none
        moments = Moments(self._part[formula.counted or formula.block])
        return np.min([moments.effective_groups(places) for places in formula.rests_on], axis=0)

    def error(self, name: str) -> np.ndarray:
        block, function, *_ = self._formulas[name]
        return Moments(self._part[block]).error(function) + 0 * self.groups(name) if block in self._part else self._none

    def paired_error(self, name: str, changes: Part) -> np.ndarray:
        """`changes` has the `Moments` of a baseline's quantities and of what the candidate adds to them."""
        block, function, *_ = self._formulas[name]
        return Moments(changes[block]).error(change(function)) + 0 * self.groups(name)
