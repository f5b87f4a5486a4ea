"""What `--group` keeps: sums over the groups, which a pass of its own finds once the rows of each have met."""

from collections.abc import Sequence

import numpy as np

from fastcm.formulas.estimate import Block, Estimate, Noise, undefined
from fastcm.formulas.group_metrics import Moments
from fastcm.options.point_rules import PointRule
from fastcm.statistics.contract import Axes, Part, Placed, Statistic, add_at, register, require
from fastcm.statistics.group_blocks import AT_K, HIT, PARTIAL, PLACES, POINT, TOTALS, WITHIN, group_means, shapes
from fastcm.statistics.group_errors import ByGroup, counts_groups_twice
from fastcm.statistics.reading import Reading

_NOT_JOINED = "a group may have rows in several of the merged states; if none has, pass --accept groups_not_joined"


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
        expected = {
            name: ((axes.subsets, *shape), "f8")
            for name, shape in shapes(axes.settings, asked)
            if PLACES in part or not name.removeprefix(TOTALS).startswith((PLACES, HIT))
        }
        require(axes.settings.group and expected == {name: (each.shape, each.dtype) for name, each in part.items()})
        return part

    def compute(self, part: Part, reading: Reading) -> Block:
        block, within, nothing = {}, Moments(part[WITHIN]), np.full(reading.subsets, np.nan)
        for name, mean in group_means(reading.settings).items():
            if mean.block not in part:
                block[name] = Estimate(nothing, usual_reason="a state of an earlier release has no sums for it")
                continue
            values = np.clip(mean.formula(*part[TOTALS + mean.block].sum(axis=-1).T), 0, 1)
            # `revise` fills it in.
            block[name] = Estimate(values, noise=Noise(nothing) if reading.options.ci else None)
        unranked = Estimate(nothing, usual_reason="a row with a weight has no one place in a list")
        block |= {
            f"{name}_at_{k}": unranked for k in reading.settings.top_k if reading.settings.weighted for name in AT_K
        }
        block["groups"] = Estimate(within.groups, is_count=True)
        block["ranked_groups"] = Estimate(within.totals[0], is_count=True)
        return undefined(block, block, counts_groups_twice(reading), _NOT_JOINED)

    def revise(self, part: Part, reading: Reading, block: Block, point: PointRule | None) -> Block:
        return ByGroup(reading, point).revised(block) if reading.options.ci else block
