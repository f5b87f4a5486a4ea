"""What the rows in each cell of the confusion matrix are worth."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fastcm.formulas.amount_metrics import SHARES, TOTALS
from fastcm.formulas.counts import Counts, compute
from fastcm.formulas.estimate import Block, Estimate
from fastcm.options.settings import Settings
from fastcm.statistics.confusion import CellCounts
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

    def shapes(self, settings: Settings) -> Mapping[str, tuple[int, ...]]:
        return CellCounts().shapes(settings)

    def start(self, settings: Settings) -> "_AmountCounter":
        return _AmountCounter(settings)

    def compute(self, part: Part, reading: Reading) -> Block:
        amounts, squares = (Counts(*sums) for sums in part["sums"][:, 0].transpose(1, 2, 0))
        block = dict(zip(TOTALS, map(Estimate, amounts), strict=True))
        shares = of_counts(amounts, squares, reading, {name: partial(compute, name) for name in SHARES.values()})
        return block | dict(zip(SHARES, shares.values(), strict=True))


class _AmountCounter:
    def __init__(self, settings: Settings) -> None:
        self._cells = CellCounts().start(settings._replace(weighted=True))

    def add(self, rows: Rows) -> None:
        amounts: np.ndarray = rows.extra["amount"]
        self._cells.add(replace(rows, weights=amounts if rows.weights is None else amounts * rows.weights))

    def freeze(self, subsets: int) -> Part:
        return self._cells.freeze(subsets)
