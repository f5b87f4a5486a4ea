"""What a threshold adds to the noise of the counts, when a rule has picked it on the same rows.

The rule holds one quantity, such as the false-positive rate, at its target. A row that moves that quantity also moves
the threshold, and with it every count metric along the curve. That is a second influence of the row, beside its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcm.formulas import intervals, points
from fastcm.formulas.catalog import CATALOG
from fastcm.formulas.counts import CELLS, Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.options.point_rules import PointRule
from fastcm.statistics.reading import Reading
from fastcm.statistics.units import OfUnits, over_units

Formula = Callable[[Counts], np.ndarray]
_HELD = {"fpr": "fpr", "recall": "recall", "precision": "precision", "top": "selection_rate"}


class Picked(NamedTuple):
    # The name of the quantity, and the cells that it was taken on with their sums of w².
    held: str
    counts: Counts
    squares: Counts
    # The cells where the rule would land at each end of the quantity's interval.
    ends: tuple[Counts, Counts]
    # The effective rows on the scarcer side of the quantity, which tell the curve's slope.
    rows: np.ndarray

    @np.errstate(all="ignore")
    def pull(self, formula: Formula) -> Counts:
        """The second influence of a row in each cell."""
        low, high = self.ends
        slope = np.nan_to_num(
            (formula(high) - formula(low)) / (compute(self.held, high) - compute(self.held, low)), posinf=0, neginf=0
        )
        by_cell = intervals.cell_slopes(partial(compute, self.held), self.counts)
        return Counts(*(np.nan_to_num(-slope * own) for own in by_cell))

    def error(self, formula: Formula, c: Counts, squares: Counts) -> np.ndarray:
        """Of a metric on these cells, which may be those of a slice of the rows that picked the threshold."""
        pull, own = self.pull(formula), intervals.cell_slopes(formula, c)
        others = np.maximum(np.subtract(self.squares, squares), 0)
        return intervals.error_of([*map(np.add, own, pull), *pull], [*squares, *others])


def picked(reading: Reading, rule: PointRule | None, c: Counts, squares: Counts) -> Picked | None:
    """For the first units of the reading, which have these cells. None unless the rule holds a quantity."""
    if rule is None or rule.kind not in _HELD or reading.histograms is None:
        return None
    held = _HELD[rule.kind]
    value = compute(held, c)
    noise = intervals.count_noise(partial(compute, held), CATALOG[held].among or CELLS, c, squares)
    targets = np.nan_to_num(intervals.wilson(value, noise.error, noise.units, 2.0))

    def landings(units: np.ndarray, bins: CumulativeBins) -> OfUnits:
        moved = (replace(rule, values=(own[units, None],)) for own in targets)
        return {"cells": np.array([points.best_point(each, bins, reading.score_types)[points.CELLS] for each in moved])}

    ends = over_units(reading, landings, len(c.tp))["cells"]
    low, high = (Counts(*np.where(np.isnan(end), c, end)) for end in ends)
    return Picked(held, c, squares, (low, high), noise.units * np.minimum(value, 1 - value))


def picked_on_the_whole(reading: Reading) -> Picked | None:
    """By the rule of `--threshold`."""
    counts, squares = (Counts(*(cell[:1] for cell in sums)) for sums in (reading.cells.counts, reading.cells.squares))
    return picked(reading, reading.threshold_rule, counts, squares)
