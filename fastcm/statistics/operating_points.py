"""The read-out at an operating point: the threshold that a rule picks in each binary problem, and the metrics there."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastcm.formulas import points
from fastcm.formulas.catalog import CATALOG
from fastcm.formulas.counts import Counts
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.estimate import Block, Estimate, undefined
from fastcm.formulas.histograms import HIGH
from fastcm.options.point_rules import PointRule
from fastcm.statistics import exact
from fastcm.statistics.count_metrics import count_formulas, of_counts
from fastcm.statistics.picked import Formula, picked
from fastcm.statistics.reading import Reading
from fastcm.statistics.units import OfUnits, over_units


def operating_point(reading: Reading, rule: PointRule) -> np.ndarray:
    """The point that each unit picks, as a column."""
    name, rule = exact.point_name(rule), replace(rule, negated=reading.settings.negates)
    found = over_units(reading, lambda _, bins: {name: points.best_point(rule, bins, reading.score_types)})
    point = exact.overlaid(reading.parts.get("exact", {}), name, found[name])
    if rule.kind == "cost":
        # Every threshold flags a score of infinity.
        bins, offsets, _ = reading.bins
        can_flag_nothing = np.diff(offsets) > 0
        can_flag_nothing[can_flag_nothing] = bins[HIGH, offsets[1:][can_flag_nothing] - 1] < np.inf
        cheaper = points.better_point(rule, points.flagging_nothing(rule, point), point)
        point = np.where(can_flag_nothing, cheaper, point)
    return point


def _formulas(reading: Reading, rule: PointRule) -> dict[str, Formula]:
    if rule.kind == "cost":
        return count_formulas(reading) | {"cost": partial(points.cost, rule=rule)}
    return count_formulas(reading) | ({"lift": points.lift} if rule.kind == "top" else {})


def at_point(reading: Reading, rule: PointRule, point: np.ndarray) -> Block:
    c, squares = Counts(*point[points.CELLS]), Counts(*point[points.SQUARES])
    moved = picked(reading, rule, c, squares) if reading.options.ci else None
    block = of_counts(c, squares, reading, _formulas(reading, rule), moved)
    block = undefined(block, block, np.isnan(point[points.MERIT]), "no threshold satisfies the rule")
    return reading.revised(block, rule)


def with_bounds(reading: Reading, rule: PointRule, point: np.ndarray, name: str, own: Estimate) -> Estimate:
    """Add the bounds that a gate needs, which asks about the rule and not about one threshold."""
    turned, sorted_part = replace(rule, negated=reading.settings.negates), reading.parts.get("exact", {})
    picked, squares, values = Counts(*point[points.CELLS]), Counts(*point[points.SQUARES]), own.values
    positives, negatives = (tp + fn for tp, fn in zip(reading.cells.counts[:2], reading.cells.counts[2:], strict=True))

    def value_at(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        c = Counts(tp, fp, np.maximum(positives - tp, 0), np.maximum(negatives - fp, 0))
        return np.where((tp != picked.tp) | (fp != picked.fp), _formulas(reading, rule)[name](c), own.values)

    def reach(units: np.ndarray, bins: CumulativeBins) -> OfUnits:
        if rule.kind == "top":
            return {"reach": points.queue(rule, bins, point[:, units])}
        return {"reach": points.reach(turned, bins, point[:, units], reading.score_types)}

    ends, open_by = over_units(reading, reach)["reach"], np.full(len(positives), "bounds", object)
    is_exact = sorted_part[exact.SORTED] if exact.point_name(rule) in sorted_part else np.zeros(len(positives), bool)
    if rule.kind == "top":
        size, expected, least, most, is_tie = ends
        values, corners = value_at(expected, size - expected), [value_at(tp, size - tp) for tp in (least, most)]
        open_by[is_exact | (is_tie > 0)] = "tie"
    else:
        ends = np.where(is_exact, [picked.tp, picked.tp, picked.fp, picked.fp], ends)
        if rule.kind == "fpr":
            # Less than one negative's share may lie anywhere above the highest negative.
            too_fine = (rule.values[0] > 0) & (rule.values[0] * negatives**2 < (squares.fp + squares.tn) * (1 - 1e-9))
            ends[0, too_fine], open_by[too_fine] = 0, "negatives"
        # Each count metric moves one way with TP, and one way with FP.
        corners = [value_at(tp, fp) for tp in ends[:2] for fp in ends[2:]]

    bounds, (low, high) = np.array([np.fmin.reduce(corners), np.fmax.reduce(corners)]), CATALOG[name].range
    bounds[1, np.isnan(corners).any(axis=0) & ~np.isnan(bounds[0]) & (high == np.inf)] = high
    if name == points.MAXIMISED.get(rule.kind):
        bounds[0] = values
    elif name == rule.kind == "cost":
        bounds[1] = values
    elif name == rule.kind:
        bounds = bounds.clip(*((low, rule.values[0]) if name == "fpr" else (rule.values[0], high)))
    is_count = own.is_count and not (np.nan_to_num(values) % 1).any()
    return own._replace(values=values, bounds=bounds, is_count=is_count, open_by=open_by)
