"""Gaps and ratios across the slices of each `--by`."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from fastcm.formulas import disparities as formulas
from fastcm.formulas.catalog import CATALOG
from fastcm.formulas.disparities import EQUALIZED_ODDS, KINDS, ODDS
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable
from fastcm.results.rules import Rule


@dataclass
class Disparities(MetricTable):
    """The gaps or the ratios of a metric. Its items are the `--by`s, and its intervals take in the bounds."""

    kind: str = "gap"

    def interval(self, name: str) -> np.ndarray:
        return self.ci[name] if name in self.ci else super().interval(name)

    def usual_reason(self, name: str) -> str:
        return CATALOG[name if name == EQUALIZED_ODDS else self.kind].undefined


def keys_of(evaluation: Evaluation) -> list[list[str]]:
    return [[key.name for key in keys] for keys in evaluation.state.settings.by]


def listed(evaluation: Evaluation, chosen: tuple[str, ...] | None) -> list[dict[str, Any]]:
    """As the JSON has them. Naming a metric among the `chosen` brings both its gap and its ratio."""
    values, found = evaluation.overall.values, []
    every = [*values, *[EQUALIZED_ODDS] * (set(ODDS) <= set(values))]
    for keys, subsets in zip(keys_of(evaluation), _judged_subsets(evaluation), strict=True):
        found.append(entry := dict[str, Any](by=keys))
        for kind in KINDS:
            names = every if chosen is None else dict.fromkeys(name.removeprefix(f"{kind}.") for name in chosen)
            entry[kind] = {name: _value(kind, name, values, subsets) for name in names if name in every}
    return found


def lost_their_rows(evaluation: Evaluation) -> np.ndarray:
    """Mark the subsets that would have enough rows to be judged, but for the most of them that were dropped."""
    (evaluated, dropped), least = evaluation.state.rows.T, max(evaluation.options.min_rows, 1)
    return (evaluated < least) & (evaluated + dropped >= least) & (dropped > evaluated)


def judged_by(rule: Rule, evaluation: Evaluation, noisy: bool, excused: np.ndarray) -> tuple[Disparities, np.ndarray]:
    """What a rule about a gap or a ratio judges. A slice with no value could have any, and so widen the gap.

    Also mark where some slices have none, and all of those are `excused`.
    """
    kind, name, table, groupings = rule.across, rule.metric, evaluation.table_for(rule), _judged_subsets(evaluation)
    values = np.array([_value(kind, name, table.values, subsets) for subsets in groupings])
    found, parts = Disparities({name: values}, kind=kind), ODDS if name == EQUALIZED_ODDS else (name,)
    bounds, ci = np.array([values, values]), np.full((2, len(values)), np.nan)
    found.open_by, only_excused = np.full(len(values), "bounds", object), np.zeros(len(values), bool)
    lost = lost_their_rows(evaluation)
    for at in np.flatnonzero(~np.isnan(values)):
        each = {part: groupings[at][~np.isnan(table.values[part][groupings[at]])] for part in parts}
        if all(part in table.bounds for part in parts):
            ends = [formulas.bounds(kind, table.bounds[part][:, subsets]) for part, subsets in each.items()]
            bounds[:, at] = formulas.widest(kind, np.array(ends))
        if noisy and all(part in table.ci for part in parts):
            pairs = sum(len(subsets) * (len(subsets) - 1) // 2 for subsets in each.values())
            level = evaluation.options.confidence
            tables = [_at_level(evaluation, own).table_for(rule) for own in (level, 1 - (1 - level) / pairs)]
            ends = [
                formulas.interval(kind, table.values[part][subsets], *(_ends(own, part)[:, subsets] for own in tables))
                for part, subsets in each.items()
            ]
            ci[:, at] = formulas.widest(kind, np.array(ends))
        has_lost = lost[_subsets_of(evaluation)[at]].any()
        if has_lost or any(len(subsets) < len(groupings[at]) for subsets in each.values()):
            side, furthest = (1, np.ptp(table.limits(parts[0]))) if kind == "gap" else (0, 0)
            bounds[side, at] = ci[side, at] = furthest
            found.open_by[at], only_excused[at] = "slices", not has_lost and excused[groupings[at]].all()
    found.bounds = {name: bounds} if parts[0] in table.bounds or "slices" in found.open_by else {}
    found.ci = {name: ci} if all(part in table.ci for part in parts) else {}
    return found, only_excused


def _subsets_of(evaluation: Evaluation) -> list[np.ndarray]:
    state = evaluation.state
    firsts = [1 + bisect_left(state.slices, at, key=itemgetter(0)) for at in range(len(state.settings.by) + 1)]
    return [np.arange(first, end) for first, end in pairwise(firsts)]


def _judged_subsets(evaluation: Evaluation) -> list[np.ndarray]:
    enough = evaluation.state.rows[:, 0] >= max(evaluation.options.min_rows, 1)
    return [subsets[enough[subsets]] for subsets in _subsets_of(evaluation)]


def _value(kind: str, name: str, values: dict[str, np.ndarray], subsets: np.ndarray) -> float:
    if name != EQUALIZED_ODDS:
        own = values[name][subsets]
        return formulas.value(kind, own[~np.isnan(own)])
    gaps = [_value("gap", part, values, subsets) for part in ODDS]
    each = np.array([_value(kind, part, values, subsets) for part in ODDS])
    return np.nan if np.isnan(gaps).any() else float(formulas.widest(kind, each))


def _at_level(evaluation: Evaluation, confidence: float) -> Evaluation:
    if abs(confidence - evaluation.slice_confidence) < 1e-15:
        return evaluation
    options = evaluation.options.replace(confidence=confidence, simultaneous=False)
    return Evaluation(evaluation.state, evaluation.runs, options)


def _ends(table: MetricTable, name: str) -> np.ndarray:
    """A slice that is too small for an interval could have any value."""
    ends = table.interval(name)
    return np.where(np.isnan(ends), np.array(table.limits(name))[:, None], ends)
