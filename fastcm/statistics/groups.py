"""What `--group` keeps: sums over the groups, which a pass of its own finds once the rows of each have met.

Each group gives a few blocks of quantities, and a state has the `Moments` of each block. A metric is a function of one
block's totals, so its standard error follows from that block alone.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.counts import ratio
from fastcm.formulas.groups import Moments, triangle
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.contract import Axes, Estimate, Part, Placed, Statistic, add_at, register, require

# The four cells, and the sums of log loss, squared error and probability.
CELLS = "cells"
# The positives, and their mass times the group's influence on ROC AUC and on average precision.
RANKING = "ranking"
# If the group has both classes: 1, its mass, its ROC AUC, and the product of those two.
WITHIN = "within"
# For each K, if the group has a positive: 1, its precision, its recall and its NDCG.
TOP = "top_"
# With `--amount`: what the rows of the four cells are worth.
AMOUNTS = "amounts"
# As RANKING, for the partial area at one `--max-fpr`; and the four cells at one operating point.
PARTIAL, POINT = "partial_auc_raw_", "point_"
_QUANTITIES = {CELLS: 7, RANKING: 3, WITHIN: 4, TOP: 4, AMOUNTS: 4, PARTIAL: 2, POINT: 4}
# Leads the name of a block's totals, each kept as three parts that add exactly, so that no order changes a bit.
TOTALS, DIGITS = "totals_", 3
AT_K = ("precision", "recall", "ndcg")


class GroupMean(NamedTuple):
    """A metric that is one total of a block over another."""

    block: str
    top: int
    bottom: int

    @property
    def formula(self) -> Callable[..., Any]:
        return partial(_quotient, self.top, self.bottom)


def _quotient(top: int, bottom: int, *totals: Any) -> Any:
    return ratio(totals[top], totals[bottom])


def group_means(settings: Settings) -> dict[str, GroupMean]:
    means = {"gauc": GroupMean(WITHIN, 3, 1), "gauc_macro": GroupMean(WITHIN, 2, 0)}
    for k in ranked_places(settings):
        means |= {f"{name}_at_{k}": GroupMean(f"{TOP}{k}", at, 0) for at, name in enumerate(AT_K, 1)}
    return means


def ranked_places(settings: Settings) -> tuple[int, ...]:
    """A weighted row has no one place in a list."""
    return () if settings.weighted else settings.top_k


def partial_block(max_fpr: float) -> str:
    return f"{PARTIAL}{max_fpr!r}"


def quantities_of(block: str) -> int:
    return _QUANTITIES[next((kind for kind in _QUANTITIES if block.startswith(kind)), block)]


def shapes(settings: Settings, asked: Sequence[str] = ()) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each array's shape for one subset. `asked` has the blocks of `--at` and `--max-fpr`."""
    exact = dict.fromkeys(mean.block for mean in group_means(settings).values())
    blocks = CELLS, RANKING, *exact, *[AMOUNTS] * settings.has_amount, *asked
    yield from ((block, (triangle(quantities_of(block)),)) for block in blocks)
    yield from ((TOTALS + block, (quantities_of(block), DIGITS)) for block in exact)


@register
class Groups(Statistic):
    name = "groups"
    # An Evaluator's own rows are still held as `GroupRows`.
    may_be_absent = True
    caveat = (
        "groups_not_joined",
        "States merge by adding up, so a group with rows in several of them would count once in each. Metrics and "
        "intervals by group need all of the data in one run, or --accept groups_not_joined.",
    )

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        shared = [name for name in parts[0].part if all(name in part for part, _, _ in parts)]
        totals = {name: np.zeros((axes.subsets, *parts[0].part[name].shape[1:])) for name in shared}
        for part, subsets, _ in parts:
            for name, total in totals.items():
                add_at(total, subsets, part[name])
        return totals

    def validate(self, part: Part, axes: Axes) -> Part:
        asked = [name for name in part if name.startswith((PARTIAL, POINT))]
        expected = {name: ((axes.subsets, *shape), "f8") for name, shape in shapes(axes.settings, asked)}
        require(axes.settings.group and expected == {name: (each.shape, each.dtype) for name, each in part.items()})
        return part

    def compute(self, part: Part, settings: Settings, options: Options) -> Mapping[str, Estimate]:
        found, within = {}, Moments(part[WITHIN])
        for name, mean in group_means(settings).items():
            moments, ci = Moments(part[mean.block]), None
            values = np.clip(mean.formula(*part[TOTALS + mean.block].sum(axis=-1).T), 0, 1)
            if options.ci:
                groups, z = moments.effective_groups([mean.bottom]), intervals.critical(options.confidence)
                ci = intervals.wilson_by_error(values, moments.error(mean.formula), groups, z)
            found[name] = Estimate(values, ci)
        undefined = Estimate(
            np.full(len(within.groups), np.nan), reason="a row with a weight has no one place in a list"
        )
        found |= {f"{name}_at_{k}": undefined for k in settings.top_k if settings.weighted for name in AT_K}
        return found | {
            "groups": Estimate(within.groups, is_count=True),
            "ranked_groups": Estimate(within.totals[0], is_count=True),
        }
