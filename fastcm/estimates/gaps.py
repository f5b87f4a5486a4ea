"""Gaps and ratios across the slices of each `--by`. Their items are the `--by`s."""

import numpy as np

from fastcm.estimates.model import Estimates
from fastcm.estimates.terms import Term
from fastcm.formulas import disparities as formulas
from fastcm.formulas.catalog import CATALOG
from fastcm.formulas.disparities import EQUALIZED_ODDS, KINDS, ODDS
from fastcm.formulas.estimate import Block, Estimate
from fastcm.formulas.intervals import critical, interval


def gaps_of(model: Estimates) -> Block:
    """Under names such as `gap.recall`. Naming a metric in `--metrics` brings both its gap and its ratio."""
    every, chosen = [*model.overall, *[EQUALIZED_ODDS] * (set(ODDS) <= set(model.overall))], model.options.metrics
    groupings, block = _judged_subsets(model), {}
    for kind in KINDS:
        for name in every if chosen is None else dict.fromkeys(name.removeprefix(f"{kind}.") for name in chosen):
            if name in every:
                block[f"{kind}.{name}"] = _estimate(kind, name, model.overall, groupings)
    return block


def parts_of(name: str) -> tuple[str, ...]:
    return ODDS if name == EQUALIZED_ODDS else (name,)


def lost_their_rows(model: Estimates) -> np.ndarray:
    """Mark the subsets that would have enough rows to be judged, but for the most of them that were dropped."""
    evaluated, dropped = model.state.rows.T
    return ~model.has_enough_rows & (evaluated + dropped >= model.options.min_rows) & (dropped > evaluated)


def gated_gap(term: Term, model: Estimates, excused: np.ndarray) -> tuple[Estimate, np.ndarray]:
    """With its bounds and its interval. A slice with no value could have any, and so widen the gap.

    Also mark where some slices have none, and all of those are `excused`.
    """
    kind, groupings = term.prefix, _judged_subsets(model)
    parts = {name: model.estimate(name, term.point) for name in parts_of(term.metric)}
    found, first = _estimate(kind, term.metric, parts, groupings), next(iter(parts.values()))
    lost = lost_their_rows(model)
    bounds, ci = found.ends(), np.full((2, len(groupings)), np.nan)
    open_by, only_excused = np.full(len(groupings), "bounds", object), np.zeros(len(groupings), bool)
    for at in np.flatnonzero(~np.isnan(found.values)):
        each = {name: own.cut(groupings[at][~np.isnan(own.values[groupings[at]])]) for name, own in parts.items()}
        bounds[:, at] = formulas.widest(kind, np.array([formulas.bounds(kind, own.ends()) for own in each.values()]))
        if first.noise:
            pairs = sum(len(own.values) * (len(own.values) - 1) // 2 for own in each.values())
            levels = model.options.confidence, 1 - (1 - model.options.confidence) / pairs
            ends = [
                formulas.interval(kind, own.values, *(_ends(name, own, level) for level in levels))
                for name, own in each.items()
            ]
            ci[:, at] = formulas.widest(kind, np.array(ends))
        has_lost = lost[model.slices.groupings[at]].any()
        if has_lost or any(len(own.values) < len(groupings[at]) for own in each.values()):
            side, furthest = (1, np.ptp(first.limits or ())) if kind == "gap" else (0, 0)
            bounds[side, at] = ci[side, at] = furthest
            open_by[at], only_excused[at] = "slices", not has_lost and excused[groupings[at]].all()
    if first.bounds is not None or "slices" in open_by:
        # `interval` will add the bounds, which these intervals have taken in already.
        ci = np.where(np.isinf(bounds), found.values, ci) - np.nan_to_num(bounds - found.values, posinf=0)
        found = found._replace(bounds=bounds)
    return found._replace(ci=ci if first.noise else None, open_by=open_by), only_excused


def _judged_subsets(model: Estimates) -> list[np.ndarray]:
    return [subsets[model.has_enough_rows[subsets]] for subsets in model.slices.groupings]


def _estimate(kind: str, name: str, block: Block, groupings: list[np.ndarray]) -> Estimate:
    def of(kind: str, part: str) -> np.ndarray:
        each = (block[part].values[subsets] for subsets in groupings)
        return np.array([formulas.value(kind, own[~np.isnan(own)]) for own in each])

    if name != EQUALIZED_ODDS:
        return Estimate(of(kind, name), usual_reason=CATALOG[kind].undefined)
    values = formulas.widest(kind, np.array([of(kind, part) for part in ODDS]))
    return Estimate(values + 0 * of("gap", ODDS[0]) * of("gap", ODDS[1]), usual_reason=CATALOG[name].undefined)


def _ends(name: str, own: Estimate, level: float) -> np.ndarray:
    """A slice that is too small for an interval could have any value."""
    ends = own._replace(ci=interval(name, own, critical(level))).interval()
    return np.where(np.isnan(ends), np.array(own.limits)[:, None], ends)
