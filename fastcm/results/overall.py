"""The table of a multiclass or multilabel task's subsets."""

from typing import Any

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.amounts import SHARES
from fastcm.formulas.averages import OverClasses, over_classes
from fastcm.formulas.catalog import family, find
from fastcm.formulas.counts import Counts, mean_iou, ratio
from fastcm.formulas.probability import calibration_error
from fastcm.options.table import Options
from fastcm.results.binary import NO_ROWS, not_probabilities, why_not_probabilities
from fastcm.results.by_group import ByGroup
from fastcm.results.cells import Cells
from fastcm.results.metric_table import MetricTable
from fastcm.state.state import State
from fastcm.statistics import STATISTICS
from fastcm.statistics.row_means import moments_of


def overall_table(
    state: State,
    cells: Cells,
    averaged: np.ndarray,
    classes: MetricTable,
    errors: dict[str, np.ndarray],
    options: Options,
) -> MetricTable:
    """`averaged` marks the classes of the averages. `classes` and `errors` are those of each against the rest."""
    table = MetricTable()
    z = intervals.critical(options.confidence) if options.ci else None
    mass = cells.total(cells.counts.total)
    with np.errstate(all="ignore"):
        _add_count_metrics(table, state, cells, averaged, options.beta, z)
        if state.histograms is not None:
            _add_ranking_averages(table, cells, classes, errors, z)
        add_estimates(table, state, options)
        if state.task.exclusive_classes and "losses" in state.parts:
            ones = moments_of(state.parts, state.settings)["one"]
            table.values["ece"] = calibration_error(state.parts["losses"]["top_calibration"], ones[:, 0])
    table.undefine(table.values, mass == 0, NO_ROWS)
    if state.task.exclusive_classes and state.settings.scored:
        outside = cells.total(not_probabilities(state) * 1.0) > 0
        table.undefine(("log_loss", "brier", "ece"), outside, why_not_probabilities(state))
    return table


def add_mean_iou(table: MetricTable, state: State, cells: Cells, options: Options) -> None:
    """Masks of two classes are a binary task, and have a mean IoU too."""
    if "jaccard" in table.values:
        with np.errstate(all="ignore"):
            table.values["jaccard_macro"] = value = mean_iou(cells.counts)
        if options.ci:
            error = intervals.delta_method(mean_iou, cells.counts, cells.squares)
            error = ByGroup.of(state, options).error("jaccard_macro") if state.settings.group else error
            z = intervals.critical(options.confidence)
            table.ci["jaccard_macro"] = intervals.transformed(value, error, z, (0, 1))


def row_mean_table(state: State, options: Options) -> MetricTable:
    """Of a task with too many classes to keep anything by class."""
    table, moments = MetricTable(), moments_of(state.parts, state.settings)
    add_estimates(table, state, options)
    outside = (moments["out_of_range"][:, 0] > 0) | state.settings.negates
    table.undefine(("log_loss", "brier"), outside, why_not_probabilities(state))
    return table


def _add_count_metrics(
    table: MetricTable, state: State, cells: Cells, averaged: np.ndarray, beta: float | None, z: float | None
) -> None:
    unit, scaled = _scaled(cells)
    for name, formula in over_classes(state.task, beta, averaged).items():
        sums = [cells.total(term) for term in formula.terms(scaled)]
        limits = find(name).range
        table.values[name] = value = np.clip(formula.value(*sums), *limits)
        if z is not None and name == "accuracy":
            hits, misses, hits2, misses2 = (
                cells.total(cell) for c in (cells.counts, cells.squares) for cell in (c.tp, c.fn)
            )
            table.ci[name] = intervals.wilson(hits, misses, hits2, misses2, z)
        elif z is not None:
            error = unit * _error(state, cells, _influence(formula, scaled, sums, cells.subsets))
            table.ci[name] = intervals.transformed(value, error, z, limits)


def _scaled(cells: Cells) -> tuple[np.ndarray, Counts]:
    """By a power of two for each subset, so that scaling is exact and products of the cells stay in range."""
    unit = np.ldexp(1.0, -np.frexp(cells.total(cells.counts.tp + cells.counts.fn))[1])
    return unit, Counts(*(cell * unit[cells.subsets] for cell in cells.counts))


def count_slopes(state: State, cells: Cells, averaged: np.ndarray, beta: float | None) -> dict[str, np.ndarray]:
    """For each metric over all classes' counts, its derivative by each cell of each item."""
    (unit, scaled), found = _scaled(cells), {}
    with np.errstate(all="ignore"):
        for name, formula in over_classes(state.task, beta, averaged).items():
            sums = [cells.total(term) for term in formula.terms(scaled)]
            found[name] = np.array(_influence(formula, scaled, sums, cells.subsets)) * unit[cells.subsets]
    return found


def _influence(formula: OverClasses, c: Counts, sums: list[np.ndarray], subsets: np.ndarray) -> Counts:
    """The derivative of a subset's metric by each cell of each of its classes."""
    by_sum = intervals.slopes(formula.value, sums)

    def linearised(*cells: Any) -> Any:
        return sum(slope[subsets] * term for slope, term in zip(by_sum, formula.terms(Counts(*cells)), strict=True))

    return Counts(*intervals.slopes(linearised, c))


def _error(state: State, cells: Cells, g: Counts) -> np.ndarray:
    if state.confusion is None or cells.pair_items is None:
        # How a row's labels go together is not kept, so take the worst case: the labels' errors add up.
        return cells.total(
            np.sqrt(sum(np.where(w2 > 0, slope**2 * w2, 0) for slope, w2 in zip(g, cells.squares, strict=True)))
        )
    # A row is a true negative of every class but its true and its predicted one.
    subset, (truth, pred) = state.confusion.pairs[0], cells.pair_items
    own = np.where(truth == pred, (g.tp - g.tn)[truth], (g.fn - g.tn)[truth] + (g.fp - g.tn)[pred])
    return np.sqrt(np.bincount(subset, (cells.total(g.tn)[subset] + own) ** 2 * state.confusion.mass[1], state.subsets))


def average_weights(name: str, cells: Cells, classes: MetricTable) -> dict[str, np.ndarray]:
    """For each average of a ranking metric, the weight of each item."""
    support = cells.counts.tp + cells.counts.fn
    return {
        f"{name}_{average}": ~np.isnan(classes.values[name]) * (1.0 if average == "macro" else support)
        for average in find(name).averages
    }


def _add_ranking_averages(
    table: MetricTable, cells: Cells, classes: MetricTable, errors: dict[str, np.ndarray], z: float | None
) -> None:
    for metric in family("ranking"):
        for name, weights in average_weights(metric.name, cells, classes).items():
            # The classes' standard errors are averaged too, which is the worst case of their dependence.
            of_classes = (classes.values[metric.name], *classes.bounds[metric.name], errors.get(metric.name, 0))
            value, lower, upper, error = (
                np.minimum(ratio(cells.total(np.where(weights > 0, values, 0) * weights), cells.total(weights)), 1)
                for values in of_classes
            )
            table.values[name], table.bounds[name] = value, np.array([lower, upper])
            table.undefine([name], np.isnan(value), "no class has both rows of its own and other rows")
            if z is not None:
                table.ci[name] = intervals.transformed(value, error, z, metric.range)


def add_estimates(table: MetricTable, state: State, options: Options) -> None:
    """Add the metrics that statistics compute from their own parts."""
    for statistic, part in state.parts.items():
        with np.errstate(all="ignore"):
            estimates = STATISTICS[statistic].compute(part, state.settings, options)
        table.values |= {name: estimate.values for name, estimate in estimates.items()}
        table.ci |= {name: estimate.ci for name, estimate in estimates.items() if estimate.ci is not None}
        table.integers = [*table.integers, *(name for name, estimate in estimates.items() if estimate.is_count)]
        for name, estimate in estimates.items():
            if estimate.reason:
                table.undefine([name], np.isnan(estimate.values), estimate.reason)
    if state.settings.group and state.settings.has_amount and options.ci:
        by_group, z = ByGroup.of(state, options), intervals.critical(options.confidence)
        table.ci |= {name: by_group.count_interval(name, table.values[name], z) for name in SHARES}
