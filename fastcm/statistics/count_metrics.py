"""The read-out of confusion counts: the metrics of each binary problem, and those over all classes."""

from collections.abc import Callable

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.averages import OverClasses, over_classes
from fastcm.formulas.catalog import family, find
from fastcm.formulas.counts import Counts, compute, mean_iou
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.statistics.cells import Cells
from fastcm.statistics.contract import Part, Statistic
from fastcm.statistics.reading import Reading


class CountsReadout(Statistic):
    def compute_problems(self, part: Part, reading: Reading) -> Block:
        return of_counts(reading.cells.counts, reading.cells.squares, reading)

    def compute(self, part: Part, reading: Reading) -> Block:
        if reading.task.has_classes:
            return _over_classes(reading)
        # Masks of two classes are a binary task, and have a mean IoU too.
        return {"jaccard_macro": of_formula(mean_iou, reading.cells.counts, reading.cells.squares, reading)}


def of_counts(c: Counts, squares: Counts, reading: Reading) -> dict[str, Estimate]:
    options, block = reading.options, {}
    for metric in family("counts"):
        if not metric.needs or options.beta is not None:
            noise = (
                intervals.count_noise(metric.name, c, squares, options.beta) if options.ci and metric.interval else None
            )
            is_count = metric.is_total and not reading.settings.weighted
            block[metric.name] = Estimate(compute(metric.name, c, options.beta), noise=noise, is_count=is_count)
    return block


def of_formula(formula: Callable[[Counts], np.ndarray], c: Counts, squares: Counts, reading: Reading) -> Estimate:
    return Estimate(
        formula(c), noise=Noise(intervals.delta_method(formula, c, squares)) if reading.options.ci else None
    )


def _over_classes(reading: Reading) -> Block:
    cells, block = reading.cells, {}
    unit, scaled = _scaled(cells)
    for name, formula in over_classes(reading.task, reading.options.beta, reading.averaged).items():
        sums, noise = [cells.total(term) for term in formula.terms(scaled)], None
        if reading.options.ci and name == "accuracy":
            sides = (cells.total(cell) for c in (cells.counts, cells.squares) for cell in (c.tp, c.fn))
            noise = intervals.proportion_noise(*sides)
        elif reading.options.ci:
            noise = Noise(unit * _error(reading, _influence(formula, scaled, sums, cells.subsets)))
        block[name] = Estimate(np.clip(formula.value(*sums), *find(name).range), noise=noise)
    return block


def _scaled(cells: Cells) -> tuple[np.ndarray, Counts]:
    """By a power of two for each subset, so that scaling is exact and products of the cells stay in range."""
    unit = np.ldexp(1.0, -np.frexp(cells.total(cells.counts.tp + cells.counts.fn))[1])
    return unit, Counts(*(cell * unit[cells.subsets] for cell in cells.counts))


def count_slopes(reading: Reading) -> dict[str, np.ndarray]:
    """For each metric over all classes' counts, its derivative by each cell of each item."""
    cells, (unit, scaled), found = reading.cells, _scaled(reading.cells), {}
    with np.errstate(all="ignore"):
        for name, formula in over_classes(reading.task, reading.options.beta, reading.averaged).items():
            sums = [cells.total(term) for term in formula.terms(scaled)]
            found[name] = np.array(_influence(formula, scaled, sums, cells.subsets)) * unit[cells.subsets]
    return found


def _influence(formula: OverClasses, c: Counts, sums: list[np.ndarray], subsets: np.ndarray) -> Counts:
    """The derivative of a subset's metric by each cell of each of its classes."""
    by_sum = intervals.slopes(formula.value, sums)

    def linearised(*cells: np.ndarray) -> np.ndarray | int:
        return sum(slope[subsets] * term for slope, term in zip(by_sum, formula.terms(Counts(*cells)), strict=True))

    return Counts(*intervals.slopes(linearised, c))


def _error(reading: Reading, g: Counts) -> np.ndarray:
    cells = reading.cells
    if reading.confusion is None or cells.pair_items is None:
        # How a row's labels go together is not kept, so take the worst case: the labels' errors add up.
        return cells.total(
            np.sqrt(sum(np.where(w2 > 0, slope**2 * w2, 0) for slope, w2 in zip(g, cells.squares, strict=True)))
        )
    # A row is a true negative of every class but its true and its predicted one.
    subset, (truth, pred) = reading.confusion.pairs[0], cells.pair_items
    own = np.where(truth == pred, (g.tp - g.tn)[truth], (g.fn - g.tn)[truth] + (g.fp - g.tn)[pred] * (pred >= 0))
    return np.sqrt(
        np.bincount(subset, (cells.total(g.tn)[subset] + own) ** 2 * reading.confusion.mass[1], reading.subsets)
    )
