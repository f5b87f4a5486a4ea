"""What `--group` keeps: sums over the groups, which a pass of its own finds once the rows of each have met."""

import numpy as np

from fastcm.formulas.estimate import Block, Estimate, Noise, undefined
from fastcm.formulas.group_metrics import Moments
from fastcm.options.point_rules import PointRule
from fastcm.statistics.contract import Axes, Part, Summed, register, require, require_sums
from fastcm.statistics.group_blocks import AT_K, HIT, PARTIAL, PLACES, POINT, TOTALS, WITHIN, group_means, shapes
from fastcm.statistics.group_errors import ByGroup, counts_groups_twice
from fastcm.statistics.reading import Reading

_NOT_JOINED = "a group may have rows in several of the merged states; if none has, pass --accept groups_not_joined"


@register
class Groups(Summed):
    name = "groups"
    # An Evaluator's own rows are still held as `GroupRows`.
    may_be_absent = True
    caveat = (
        "groups_not_joined",
        "States merge by adding up, so a group with rows in several of them would count once in each. Metrics and "
        "intervals by group need all of the data in one run, or --accept groups_not_joined.",
    )

    def validate(self, part: Part, axes: Axes) -> Part:
        require(axes.settings.group)
        asked = [name for name in part if name.startswith((PARTIAL, POINT))]
        expected = {
            name: shape
            for name, shape in shapes(axes.settings, asked)
            if PLACES in part or not name.removeprefix(TOTALS).startswith((PLACES, HIT))
        }
        return require_sums(part, expected, axes.subsets)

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
