"""What the rows in each cell of the confusion matrix are worth."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.amounts import SHARES, TOTALS
from fastcm.formulas.counts import Counts, compute
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.confusion import Cells
from fastcm.statistics.contract import Estimate, Part, Summed, register
from fastcm.statistics.rows import Rows


@register
class Amounts(Summed):
    """The cells of the same rows, each weighted by its amount."""

    name = "amounts"

    def enabled(self, settings: Settings) -> bool:
        return settings.has_amount

    def columns(self, options: Options) -> Mapping[str, str]:
        return {"amount": options.amount} if options.amount else {}

    def shapes(self, settings: Settings) -> Mapping[str, tuple[int, ...]]:
        return Cells().shapes(settings)

    def start(self, settings: Settings) -> "_AmountCounter":
        return _AmountCounter(settings)

    def compute(self, part: Part, settings: Settings, options: Options) -> Mapping[str, Estimate]:
        amounts, squares = (Counts(*sums) for sums in part["sums"][:, 0].transpose(1, 2, 0))
        found = dict(zip(TOTALS, map(Estimate, amounts), strict=True))
        for name, of_counts in SHARES.items():
            ci = None
            # These sums take rows as independent, so with groups the interval comes from theirs.
            if options.ci and not settings.group:
                ci = intervals.count_interval(of_counts, amounts, squares, None, intervals.critical(options.confidence))
            found[name] = Estimate(compute(of_counts, amounts), ci)
        return found


class _AmountCounter:
    def __init__(self, settings: Settings) -> None:
        self._cells = Cells().start(Settings(**vars(settings) | {"weighted": True}))

    def add(self, rows: Rows) -> None:
        amounts: np.ndarray = rows.extra["amount"]
        self._cells.add(replace(rows, weights=amounts if rows.weights is None else amounts * rows.weights))

    def freeze(self, subsets: int) -> Part:
        return self._cells.freeze(subsets)
