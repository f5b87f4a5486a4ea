"""What the rows in each cell of the confusion matrix are worth."""

from dataclasses import replace
from functools import partial

from fastcm.formulas.amount_metrics import SHARES, TOTALS
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.estimate import Block, Estimate
from fastcm.options.settings import Settings
from fastcm.statistics.confusion import CellCounter, CellCounts
from fastcm.statistics.contract import Part, Summed, register
from fastcm.statistics.count_metrics import of_counts
from fastcm.statistics.reading import Reading
from fastcm.statistics.rows import Rows


@register
class Amounts(Summed):
    """The cells of the same rows, each weighted by its amount."""

    name = "amounts"

    def enabled(self, settings: Settings) -> bool:
        return "amount" in settings.extras

    shapes = CellCounts.shapes

    def start(self, settings: Settings) -> "_AmountCounter":
        return _AmountCounter(settings._replace(weighted=True))

    def compute(self, part: Part, reading: Reading) -> Block:
        amounts, squares = (Counts(*sums) for sums in part["sums"][:, 0].transpose(1, 2, 0))
        block = dict(zip(TOTALS, map(Estimate, amounts), strict=True))
        shares = of_counts(amounts, squares, reading, {name: partial(compute, name) for name in SHARES.values()})
        return block | dict(zip(SHARES, shares.values(), strict=True))


class _AmountCounter(CellCounter):
    def add(self, rows: Rows) -> None:
        amounts = rows.extra["amount"]
        super().add(replace(rows, weights=amounts if rows.weights is None else amounts * rows.weights))
