"""The read-out of confusion counts: the metrics of each binary problem, and those over all classes."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.averages import OverClasses, over_classes
from fastcm.formulas.catalog import CATALOG, family, find
from fastcm.formulas.counts import CELLS, Counts, compute, mean_iou
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.statistics.cells import Cells
from fastcm.statistics.class_means import RARE, error_over_labels, with_bias
from fastcm.statistics.contract import Part, Statistic
from fastcm.statistics.picked import Formula, Picked, picked_on_the_whole
from fastcm.statistics.reading import Reading


class CountsReadout(Statistic):
    def compute_problems(self, part: Part, reading: Reading) -> Block:
        cells, moved = reading.cells, picked_on_the_whole(reading) if reading.options.ci else None
        return of_counts(cells.counts, cells.squares, reading, count_formulas(reading), moved)

    def compute(self, part: Part, reading: Reading) -> Block:
        if reading.task.has_classes:
            return _over_classes(reading)
        # Masks of two classes are a binary task, and have a mean IoU too.
        cells, moved = reading.cells, picked_on_the_whole(reading) if reading.options.ci else None
        return of_counts(cells.counts, cells.squares, reading, {"jaccard_macro": mean_iou}, moved)


def count_formulas(reading: Reading) -> dict[str, Formula]:
    beta = reading.options.beta
    return {
        own.name: partial(compute, own.name, beta=beta) for own in family("counts") if not own.needs or beta is not None
    }


def of_counts(
    c: Counts, squares: Counts, reading: Reading, formulas: Mapping[str, Formula], moved: Picked | None = None
) -> dict[str, Estimate]:
    """`moved` is given where a rule has picked the threshold."""
    block, steady = {}, intervals.steadied(c, squares) if reading.options.ci else None
    for name, formula in formulas.items():
        metric, noise = find(name), None
        if steady and metric.interval:
            noise = intervals.count_noise(formula, metric.among if name in CATALOG else (), c, steady)
            if moved and name != moved.held:
                stretch = intervals.stretch_of(moved.error(formula, c, steady), noise.error)
                noise = noise._replace(stretch=stretch, freedom=intervals.freedom_of(moved.rows + 0 * c.tp))
        block[name] = Estimate(formula(c), noise=noise, is_count=name in CELLS and not reading.settings.weighted)
    return block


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
        is_mean = name.endswith(("_macro", "_weighted", "balanced_accuracy"))
        if noise and is_mean:
            noise = with_bias(noise, formula, reading, not name.endswith("_weighted"))
        block[name] = Estimate(np.clip(formula.value(*sums), *find(name).range), noise=noise, no_ci=RARE * is_mean)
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
        return error_over_labels(reading, intervals.error_of(g, cells.squares))
    # A row is a true negative of every class but its true and its predicted one.
    subset, (truth, pred) = reading.confusion.pairs[0], cells.pair_items
    own = np.where(truth == pred, (g.tp - g.tn)[truth], (g.fn - g.tn)[truth] + (g.fp - g.tn)[pred] * (pred >= 0))
    return np.sqrt(
        np.bincount(subset, (cells.total(g.tn)[subset] + own) ** 2 * reading.confusion.mass[1], reading.subsets)
    )
