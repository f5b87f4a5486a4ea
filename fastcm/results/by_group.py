"""Standard errors that take the group as the unit: of one model's metrics, or of a candidate's lead over a baseline."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas import intervals, points, ranking
from fastcm.formulas.amounts import SHARES
from fastcm.formulas.catalog import CATALOG, family
from fastcm.formulas.counts import CELLS, Counts, mean_iou, of_cells
from fastcm.formulas.groups import Moments, change
from fastcm.formulas.probability import entropy
from fastcm.options.points import PointRule
from fastcm.options.table import Options
from fastcm.render.formats import plural
from fastcm.results.metric_table import MetricTable
from fastcm.state.state import Note, State
from fastcm.statistics import groups
from fastcm.statistics.contract import Part
from fastcm.statistics.exact import point_name

_FEW = 30
_ALL, _SIDES = (0, 1, 2, 3), ((0, 2), (1, 3))


class _Formula(NamedTuple):
    block: str
    # It takes the block's totals.
    function: Callable[..., Any]
    # The metric rests on the groups that have each of these sets of quantities, in the block `counted`.
    rests_on: tuple[tuple[int, ...], ...] = _SIDES
    counted: str = ""


def _count_formulas(block: str, beta: float | None) -> dict[str, _Formula]:
    def of_totals(name: str, *totals: Any) -> Any:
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


def counts_groups_twice(state: State, options: Options) -> bool:
    """Whether a merge may have, which makes the groups seem smaller, and more than they are."""
    return "groups_not_joined" in dict(state.notes) and "groups_not_joined" not in options.accept


def _sums(state: State, options: Options) -> Part:
    return {} if counts_groups_twice(state, options) else state.parts[groups.Groups.name]


class ByGroup:
    def __init__(self, part: Part, formulas: dict[str, _Formula], subsets: int) -> None:
        self._part, self._formulas, self._none = part, formulas, np.full(subsets, np.nan)

    @classmethod
    def of(cls, state: State, options: Options) -> "ByGroup":
        means = groups.group_means(state.settings).items()
        formulas = {name: _Formula(mean.block, mean.formula, ((mean.bottom,),)) for name, mean in means}
        formulas |= _count_formulas(groups.CELLS, options.beta) | _score_formulas(options.max_fpr)
        of_amounts = _count_formulas(groups.AMOUNTS, None)
        formulas |= {name: of_amounts[of_counts] for name, of_counts in SHARES.items()}
        return cls(_sums(state, options), formulas, state.subsets)

    @classmethod
    def at_point(cls, state: State, options: Options, rule: PointRule, cells: Counts) -> "ByGroup":
        """After a merge the point may lie at another threshold than the sums were taken at, which its cells show."""
        kept = _sums(state, options).get(block := point_name(rule))
        fits = kept is not None and (np.isclose(Moments(kept).totals, cells, 1e-9, 0) | np.isnan(cells)).all()
        return cls(
            {block: kept} if kept is not None and fits else {}, _count_formulas(block, options.beta), state.subsets
        )

    def __contains__(self, name: str) -> bool:
        return name in self._formulas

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

    def count_interval(self, name: str, value: np.ndarray, z: Any) -> np.ndarray:
        if CATALOG[name].interval == "Wilson" or name in SHARES:
            return intervals.wilson_by_error(value, self.error(name), self.groups(name), z)
        return intervals.transformed(value, self.error(name), z, CATALOG[name].range)

    def explain(self, table: MetricTable) -> None:
        """Tell a table why it may lack an interval."""
        table.units = "groups"
        table.unsummed = [name for name, formula in self._formulas.items() if formula.block not in self._part]


def group_warnings(state: State, options: Options) -> Iterator[Note]:
    if counts_groups_twice(state, options):
        return
    if _count(state) == state.rows[0, 0] > 1:
        yield "lone_rows", f"No two rows have the same {_key(state)}, so no group can be ranked. Is it a row id?"
    if options.ci:
        yield from few_groups(state, options)


def few_groups(state: State, options: Options) -> Iterator[Note]:
    if (effective := np.fmax(ByGroup.of(state, options).groups("accuracy")[0], 1)) < _FEW - 1e-9:
        sizes = f", which count as {effective:.3g} of equal size" if effective < 0.9 * _count(state) else ""
        yield (
            "few_groups",
            f"{_key(state)} makes {plural(_count(state), 'group')}{sizes}. With fewer than {_FEW}, intervals and tests "
            "are too sure. Group by a finer key or, if one id stands for unknown users, leave it out with --where.",
        )


def _count(state: State) -> int:
    return int(Moments(state.parts[groups.Groups.name][groups.CELLS]).groups[0])


def _key(state: State) -> str:
    return ",".join(state.settings.group)
