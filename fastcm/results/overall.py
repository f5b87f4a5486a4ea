"""The sheet of a multiclass or multilabel task's groups."""

from typing import Any

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.averages import OverClasses, over_classes
from fastcm.formulas.catalog import family, find
from fastcm.formulas.counts import Counts, ratio
from fastcm.formulas.probability import calibration_error
from fastcm.results.binary import NO_ROWS, NOT_PROBABILITIES, outside_unit_interval
from fastcm.results.cells import Cells
from fastcm.results.sheet import Sheet
from fastcm.spec.questions import Questions
from fastcm.state.state import State, row_measures


def overall_sheet(
    state: State, cells: Cells, averaged: np.ndarray, classes: Sheet, errors: dict[str, np.ndarray], asked: Questions
) -> Sheet:
    """`averaged` marks the classes of the averages. `classes` and `errors` are those of each against the rest."""
    sheet = Sheet()
    z = intervals.critical(asked.confidence) if asked.ci else None
    mass = cells.total(cells.counts.total)
    with np.errstate(all="ignore"):
        _add_count_metrics(sheet, state, cells, averaged, asked.beta, z)
        if state.settings.scored:
            _add_ranking_averages(sheet, cells, classes, errors, z)
        _add_row_means(sheet, state, z)
    sheet.undefine(sheet.values, mass == 0, NO_ROWS)
    if state.task == "multiclass" and state.settings.scored:
        outside = cells.total(outside_unit_interval(state) * 1.0) > 0
        sheet.undefine(("log_loss", "brier", "ece"), outside, NOT_PROBABILITIES)
    return sheet


def _add_count_metrics(
    sheet: Sheet, state: State, cells: Cells, averaged: np.ndarray, beta: float | None, z: float | None
) -> None:
    # A power of two, so that scaling is exact and products of the cells stay in range.
    unit = np.ldexp(1.0, -np.frexp(cells.total(cells.counts.tp + cells.counts.fn))[1])
    scaled = Counts(*(cell * unit[cells.groups] for cell in cells.counts))
    for name, formula in over_classes(state.task, beta, averaged).items():
        sums = [cells.total(term) for term in formula.terms(scaled)]
        limits = find(name).range
        sheet.values[name] = value = np.clip(formula.value(*sums), *limits)
        if z is not None and name == "accuracy":
            hits, misses, hits2, misses2 = (
                cells.total(cell) for c in (cells.counts, cells.squares) for cell in (c.tp, c.fn)
            )
            sheet.ci[name] = intervals.wilson(hits, misses, hits2, misses2, z)
        elif z is not None:
            error = unit * _error(state, cells, _influence(formula, scaled, sums, cells.groups))
            sheet.ci[name] = intervals.transformed(value, error, z, limits)


def _influence(formula: OverClasses, c: Counts, sums: list[np.ndarray], groups: np.ndarray) -> Counts:
    """The derivative of a group's metric by each cell of each of its classes."""
    by_sum = intervals.slopes(formula.value, sums)

    def linearised(*cells: Any) -> Any:
        return sum(slope[groups] * term for slope, term in zip(by_sum, formula.terms(Counts(*cells)), strict=True))

    return Counts(*intervals.slopes(linearised, c))


def _error(state: State, cells: Cells, g: Counts) -> np.ndarray:
    if state.pairs is None or cells.pair_items is None:
        # How a row's labels go together is not kept, so take the worst case: the labels' errors add up.
        return cells.total(
            np.sqrt(sum(np.where(w2 > 0, slope**2 * w2, 0) for slope, w2 in zip(g, cells.squares, strict=True)))
        )
    # A row is a true negative of every class but its true and its predicted one.
    group, (truth, pred) = state.pairs.index[0], cells.pair_items
    own = np.where(truth == pred, (g.tp - g.tn)[truth], (g.fn - g.tn)[truth] + (g.fp - g.tn)[pred])
    return np.sqrt(np.bincount(group, (cells.total(g.tn)[group] + own) ** 2 * state.pairs.mass[1], state.groups))


def _add_ranking_averages(
    sheet: Sheet, cells: Cells, classes: Sheet, errors: dict[str, np.ndarray], z: float | None
) -> None:
    for metric in family("ranking"):
        for average in metric.averages:
            name, defined = f"{metric.name}_{average}", ~np.isnan(classes.values[metric.name])
            weights = defined * (1.0 if average == "macro" else cells.counts.tp + cells.counts.fn)
            # The classes' standard errors are averaged too, which is the worst case of their dependence.
            of_classes = (classes.values[metric.name], *classes.bounds[metric.name], errors.get(metric.name, 0))
            value, lower, upper, error = (
                np.minimum(ratio(cells.total(np.where(defined, values, 0) * weights), cells.total(weights)), 1)
                for values in of_classes
            )
            sheet.values[name], sheet.bounds[name] = value, np.array([lower, upper])
            sheet.undefine([name], np.isnan(value), "no class has both rows of its own and other rows")
            if z is not None:
                sheet.ci[name] = intervals.transformed(value, error, z, metric.range)


def _add_row_means(sheet: Sheet, state: State, z: float | None) -> None:
    measures = dict(
        zip(row_measures(state.settings), np.moveaxis(state.sums.get("moments", np.empty((0, 0))), 1, 0), strict=True)
    )
    ones = measures.pop("one", np.empty(0))
    measures.pop("unnormalised", None)
    for name, moments in measures.items():
        metric = find(name)
        limits = (0, 2) if name == "brier" and state.settings.width > 2 else metric.range
        sheet.values[name] = value = np.clip(moments[:, 0] / ones[:, 0], *limits)
        if z is not None and metric.interval == "Wilson":
            hits, hits2 = moments[:, 0], moments[:, 1]
            sheet.ci[name] = intervals.wilson(
                hits, np.maximum(ones[:, 0] - hits, 0), hits2, np.maximum(ones[:, 1] - hits2, 0), z
            )
        elif z is not None:
            sheet.ci[name] = intervals.transformed(value, intervals.mean_error(ones, moments), z, limits)
    if "top_calibration" in state.sums:
        sheet.values["ece"] = calibration_error(state.sums["top_calibration"], ones[:, 0])
