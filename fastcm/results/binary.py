"""The tables of binary problems: a binary task's subsets, or each class against the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fastcm.formulas import influence, intervals, points, ranking
from fastcm.formulas.catalog import CATALOG, family
from fastcm.formulas.counts import CELLS, Counts, compute
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import HIGH, LOW, Histograms
from fastcm.formulas.probability import probability_metrics
from fastcm.kernels.threads import in_parallel, usable_cores
from fastcm.options.points import PointRule
from fastcm.options.table import Options
from fastcm.ragged import rectangles
from fastcm.results.by_group import ByGroup
from fastcm.results.cells import Cells, cells_of
from fastcm.results.metric_table import MetricTable
from fastcm.state.state import State
from fastcm.statistics import exact

NO_ROWS = "there are no rows"
_NOT_PROBABILITIES = "scores lie outside [0, 1]; pass --logits if they are logits"
_NEGATED = "with --direction lower, the scores are not the probability of a positive"
# Fewer bins are not worth starting a thread for.
_BINS_A_THREAD = 2**16

# By name, arrays whose last axis is the units.
OfUnits = dict[str, np.ndarray]


def count_table(c: Counts, squares: Counts, weighted: bool, options: Options, by_group: ByGroup | None) -> MetricTable:
    table = MetricTable(integers=() if weighted else CELLS)
    if by_group:
        by_group.explain(table)
    for metric in family("counts"):
        if not metric.needs or options.beta is not None:
            table.values[metric.name] = compute(metric.name, c, options.beta)
            if options.ci and metric.interval:
                z = intervals.critical(options.confidence)
                if by_group:
                    table.ci[metric.name] = by_group.count_interval(metric.name, table.values[metric.name], z)
                else:
                    table.ci[metric.name] = intervals.count_interval(metric.name, c, squares, options.beta, z)
    return table


def binary_table(state: State, cells: Cells, options: Options) -> tuple[MetricTable, dict[str, np.ndarray]]:
    """Return the table, and the standard errors of its metrics from scores if intervals are asked for."""
    c, errors = cells.counts, {}
    by_group = ByGroup.of(state, options) if state.settings.group and options.ci else None
    table = count_table(c, cells.squares, state.settings.weighted, options, by_group)
    if state.histograms is not None:
        shares = _on_threads(state.histograms, options, lambda _, some: ranking.shares(*some[:2], options.max_fpr))
        for name, stored in exact.ranking_names(options.max_fpr).items():
            shares[name] = exact.overlaid(state.exact, stored, shares[name])
        bounded = ranking.finish(shares, options.max_fpr)
        for metric in family("ranking"):
            if metric.name in bounded:
                table.values[metric.name], table.bounds[metric.name] = bounded[metric.name][0], bounded[metric.name][1:]
    if "losses" in state.parts:
        losses, residuals = (state.parts["losses"][name].reshape(len(c.tp), -1) for name in ("sums", "calibration"))
        probabilities = probability_metrics(losses, residuals, c.tp + c.fn, c.fp + c.tn)
        table.values |= probabilities
        table.undefine(probabilities, not_probabilities(state), why_not_probabilities(state))
    if options.ci and state.histograms is not None:
        errors = _add_score_intervals(table, state, options, by_group)
    table.undefine([name for name in table.values if name not in CELLS], c.total == 0, NO_ROWS)
    table.reasons.reverse()
    return table, errors


def operating_point(state: State, rule: PointRule, options: Options) -> np.ndarray:
    """The point that each unit picks, as a column."""
    assert state.histograms is not None
    name, types, rule = exact.point_name(rule), state.score_types, replace(rule, negated=state.settings.negates)
    found = over_units(state.histograms, options, lambda _, bins: {name: points.best_point(rule, bins, types)})
    point = exact.overlaid(state.exact, name, found[name])
    if rule.kind == "cost":
        cheapest = points.better_point(rule, points.flagging_nothing(rule, point), point)
        point = np.where(_can_flag_nothing(state.histograms), cheapest, point)
    return point


def point_table(state: State, rule: PointRule, options: Options) -> tuple[MetricTable, np.ndarray]:
    """Return each unit's metrics at the threshold that it picks, and those thresholds."""
    point = operating_point(state, rule, options)
    c, squares = Counts(*point[points.CELLS]), Counts(*point[points.SQUARES])
    by_group = ByGroup.at_point(state, options, rule, c) if state.settings.group and options.ci else None
    table = count_table(c, squares, state.settings.weighted, options, by_group)
    if rule.kind == "top":
        table.values["lift"] = points.lift(c)
        if options.ci:
            error = by_group.error("lift") if by_group else intervals.delta_method(points.lift, c, squares)
            z = intervals.critical(options.confidence)
            table.ci["lift"] = intervals.transformed(table.values["lift"], error, z, CATALOG["lift"].range)
    elif rule.kind == "cost":
        table.values["cost"] = points.cost(c, rule)
    table.undefine(table.values, np.isnan(point[points.MERIT]), "no threshold satisfies the rule")
    return table, state.settings.oriented(point[points.THRESHOLD])


def gated_table(state: State, rule: PointRule, options: Options, table: MetricTable) -> MetricTable:
    """Give a point's table the bounds that a gate needs, which asks about the rule and not about one threshold."""
    assert state.histograms is not None
    point, turned = operating_point(state, rule, options), replace(rule, negated=state.settings.negates)
    picked, squares, values = Counts(*point[points.CELLS]), Counts(*point[points.SQUARES]), dict(table.values)
    positives, negatives = _class_totals(state)

    def metrics_at(tp: np.ndarray, fp: np.ndarray) -> OfUnits:
        c = Counts(tp, fp, np.maximum(positives - tp, 0), np.maximum(negatives - fp, 0))
        own = {"lift": lambda: points.lift(c), "cost": lambda: points.cost(c, rule)}
        moved = (tp != picked.tp) | (fp != picked.fp)
        found = {name: own[name]() if name in own else compute(name, c, options.beta) for name in values}
        return {name: np.where(moved, found[name], table.values[name]) for name in values}

    def reach(units: np.ndarray, bins: CumulativeBins) -> OfUnits:
        if rule.kind == "top":
            return {"reach": points.queue(rule, bins, point[:, units])}
        return {"reach": points.reach(turned, bins, point[:, units], state.score_types)}

    ends, open_by = over_units(state.histograms, options, reach)["reach"], np.full(len(positives), "bounds", object)
    is_exact = state.exact[exact.SORTED] if exact.point_name(rule) in state.exact else np.zeros(len(positives), bool)
    if rule.kind == "top":
        size, expected, least, most, is_tie = ends
        values, corners = metrics_at(expected, size - expected), [metrics_at(tp, size - tp) for tp in (least, most)]
        open_by[is_exact | (is_tie > 0)] = "tie"
    else:
        ends = np.where(is_exact, [picked.tp, picked.tp, picked.fp, picked.fp], ends)
        if rule.kind == "fpr":
            # Less than one negative's share may lie anywhere above the highest negative.
            too_fine = (rule.values[0] > 0) & (rule.values[0] * negatives**2 < (squares.fp + squares.tn) * (1 - 1e-9))
            ends[0, too_fine], open_by[too_fine] = 0, "negatives"
        # Each count metric moves one way with TP, and one way with FP.
        corners = [metrics_at(tp, fp) for tp in ends[:2] for fp in ends[2:]]

    bounds = {}
    for name, value in values.items():
        each, (low, high) = np.array([corner[name] for corner in corners]), CATALOG[name].range
        bounds[name] = np.array([np.fmin.reduce(each), np.fmax.reduce(each)])
        bounds[name][1, np.isnan(each).any(axis=0) & ~np.isnan(bounds[name][0]) & (high == np.inf)] = high
        if name == points.MAXIMISED.get(rule.kind):
            bounds[name][0] = value
        elif name == rule.kind == "cost":
            bounds[name][1] = value
        elif name == rule.kind:
            bounds[name] = bounds[name].clip(*((low, rule.values[0]) if name == "fpr" else (rule.values[0], high)))
    # An interval keeps its reach around a value that a tie has moved.
    ci = {name: ends + (values[name] - table.values[name]) for name, ends in table.ci.items()}
    integers = () if rule.kind == "top" and (expected % 1).any() else table.integers
    return replace(table, values=values, bounds=bounds, ci=ci, integers=integers, open_by=open_by)


def _class_totals(state: State) -> tuple[np.ndarray, np.ndarray]:
    c = cells_of(state).counts
    return c.tp + c.fn, c.fp + c.tn


def threshold_means_nothing(state: State) -> bool:
    """Whether the scores are on a scale of their own, and all lie on one side of the threshold for probabilities."""
    settings, histograms = state.settings, state.histograms
    if histograms is None or settings.threshold is None or settings.logits:
        return False
    bins = histograms.bins[:, : histograms.offsets[settings.width]]
    on_one_side = bins[LOW].min(initial=np.inf) >= settings.threshold or bins[HIGH].max() < settings.threshold
    return bool(on_one_side and not_probabilities(state)[: settings.width].any())


def _can_flag_nothing(histograms: Histograms) -> np.ndarray:
    """Mark the units that have rows, none with a score of infinity, which every threshold flags."""
    found = np.diff(histograms.offsets) > 0
    found[found] = histograms.bins[HIGH, histograms.offsets[1:][found] - 1] < np.inf
    return found


def blocks(histograms: Histograms) -> Iterator[tuple[np.ndarray, CumulativeBins]]:
    for units, block in rectangles(histograms.bins, histograms.offsets):
        yield units, CumulativeBins(block)


def over_units(
    histograms: Histograms, options: Options, formula: Callable[[np.ndarray, CumulativeBins], OfUnits]
) -> OfUnits:
    """Gather what a formula gives for each block of units."""

    def of_blocks(first: int, some: Histograms) -> OfUnits:
        order, found = zip(*((units, formula(first + units, bins)) for units, bins in blocks(some)), strict=True)
        places = np.argsort(np.concatenate(order))
        return {name: values[..., places] for name, values in _joined(found).items()}

    return _on_threads(histograms, options, of_blocks)


def _on_threads(histograms: Histograms, options: Options, read: Callable[[int, Histograms], OfUnits]) -> OfUnits:
    """Give each thread consecutive units with about as many bins, and the number of the first."""
    bins, offsets, shifts = histograms
    if offsets[-1] < 2 * _BINS_A_THREAD:
        return read(0, histograms)
    threads = min(options.threads or usable_cores(), offsets[-1] // _BINS_A_THREAD)
    cuts = sorted({*offsets.searchsorted(np.arange(threads) * offsets[-1] // threads).tolist(), len(shifts)})
    shares = [(first, Histograms(bins, offsets[first : end + 1], shifts[first:end])) for first, end in pairwise(cuts)]
    return _joined(in_parallel(lambda share: read(*share), shares))


def _joined(pieces: Sequence[OfUnits]) -> OfUnits:
    return {name: np.concatenate([piece[name] for piece in pieces], axis=-1) for name in pieces[0]}


def not_probabilities(state: State) -> np.ndarray:
    """Mark the units whose scores cannot be probabilities."""
    return outside_unit_interval(state) | state.settings.negates


def why_not_probabilities(state: State) -> str:
    return _NEGATED if state.settings.negates else _NOT_PROBABILITIES


def outside_unit_interval(state: State) -> np.ndarray:
    if state.histograms is None:
        return np.zeros(state.axes.units, bool)
    bins, offsets = state.histograms.bins, state.histograms.offsets
    outside = offsets[1:] > offsets[:-1] if not state.settings.logits else np.zeros(len(offsets) - 1, bool)
    outside[outside] = (bins[LOW, offsets[:-1][outside]] < 0) | (bins[HIGH, offsets[1:][outside] - 1] > 1)
    return outside


def _add_score_intervals(
    table: MetricTable, state: State, options: Options, by_group: ByGroup | None
) -> dict[str, np.ndarray]:
    assert state.histograms is not None
    scored = {name: values for name, values in table.values.items() if CATALOG[name].family != "counts"}

    def of_block(units: np.ndarray, bins: CumulativeBins) -> dict[str, np.ndarray]:
        values = {name: found[units] for name, found in scored.items()}
        return influence.standard_errors(bins, values, options.max_fpr, state.settings.raw_logits)

    errors, z = over_units(state.histograms, options, of_block), intervals.critical(options.confidence)
    for name in (name for name in scored if name in errors):
        metric, errors[name] = CATALOG[name], by_group.error(name) if by_group else errors[name]
        form = intervals.symmetric if metric.interval == "DeLong" else intervals.transformed
        limits = (0, options.max_fpr or 1) if name == "partial_auc_raw" else metric.range
        table.ci[name] = form(scored[name], errors[name], z, limits)
    for name in ("average_precision", "pr_auc"):
        lowered = intervals.transformed(scored[name] - errors[influence.EXCESS], errors[name], z, (0, 1))[0]
        table.ci[name][0] = np.minimum(table.ci[name][0], np.nan_to_num(lowered))
    return errors
