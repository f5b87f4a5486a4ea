"""Differences between two evaluations: the new one less its baseline."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import erfc, inf, sqrt
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.formulas.catalog import follows_threshold
from fastcm.results.baseline import MissingSlice, differences, missing_slices
from fastcm.results.drift import Drift, drift_between
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable
from fastcm.results.rules import ROW_METRICS, TOTALS, Rule
from fastcm.state.coverage import Stamp, shared_files

_erfc = np.vectorize(erfc, otypes=[float])


@dataclass
class Deltas(MetricTable):
    # In a leaderboard: the p-values, corrected over the candidates.
    p_holm: dict[str, np.ndarray] = field(default_factory=dict)

    def limits(self, name: str) -> tuple[float, float]:
        return -inf, inf

    def usual_reason(self, name: str) -> str:
        return "it is undefined on one side or both"

    def no_ci_reason(self, name: str) -> str:
        return super().no_ci_reason(name) if self.ci else "a delta at an operating point has no paired interval"

    def of(self, item: int) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {name: {"value": value} for name, value in self.metrics_of(item).items()}
        for key, ends in (("bounds", self.bounds_of(item)), ("ci", self.ci_of(item))):
            for name, pair in ends.items():
                found[name][key] = pair
        for key, tests in (("p_value", self.p_values), ("p_holm", self.p_holm)):
            for name, values in tests.items():
                if (p := values[item].item()) == p:
                    found[name][key] = p
        return found


def p_value(statistic: np.ndarray) -> np.ndarray:
    """Two-sided, of a standard normal statistic."""
    return _erfc(np.abs(statistic) / sqrt(2))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down correction along the first axis. NaN is no test."""
    order, found = np.argsort(p_values, axis=0), np.empty_like(p_values)
    left = np.count_nonzero(~np.isnan(p_values), axis=0) - np.arange(len(p_values))[:, None]
    ascending = np.maximum.accumulate(np.take_along_axis(p_values, order, 0) * left)
    np.put_along_axis(found, order, np.minimum(ascending, 1), 0)
    return found


def subtract(new: MetricTable, old: MetricTable, places: np.ndarray) -> Deltas:
    """`places` gives the item of `old` that each item of `new` is compared with, or -1."""
    deltas = Deltas(integers=[name for name in new.integers if name in old.integers], units=new.units)
    deltas.open_by = new.open_by
    with np.errstate(invalid="ignore"):
        for name, values in new.values.items():
            if name in old.values:
                deltas.values[name] = values - old.values[name][places]
                if name in new.bounds:
                    ends = new.bounds[name] - old.bounds[name][::-1, places]
                    deltas.bounds[name] = np.where(places < 0, np.nan, ends)
    deltas.undefine(deltas.values, places < 0, "the baseline has no such slice")
    return deltas


def _mean_of(table: MetricTable, states: int) -> MetricTable:
    """Of a sum of states, with the mean in place of each total."""
    if states == 1:
        return table
    values, bounds = (
        {n: v / states if n in TOTALS else v for n, v in own.items()} for own in (table.values, table.bounds)
    )
    return replace(table, values=values, bounds=bounds, integers=())


class Against:
    """A baseline on other rows, so the intervals are unpaired."""

    def __init__(self, new: Evaluation, old: Evaluation, name: str, states: int = 1) -> None:
        """`old` is the sum of so many `states`."""
        self._new, self._old, self._name, self._states = new, old, name, states
        self._differences = list(differences(new, old))
        ours, theirs = new.state.settings, old.state.settings
        for what, here, there in (
            ("task", new.task.name, old.task.name),
            ("positive label", ours.positive, ours.positive if ours.no_label or theirs.no_label else theirs.positive),
            ("--direction", ours.direction, theirs.direction),
        ):
            if here != there:
                raise InputError(f"{name} cannot be the baseline: its {what} is {there!r}, but this one's is {here!r}.")
        subset_of = {identity: subset for subset, identity in enumerate(old.slices.identities())}
        self._places = np.array([subset_of.get(identity, -1) for identity in new.slices.identities()])

    def warnings(self) -> list[tuple[str, str]]:
        found = [difference.warning(self._name) for difference in self._differences]
        if self._is_own or self._shared_files:
            effect = "so there is nothing to compare with" if self._is_own else "which shrinks every delta"
            found.append(
                ("baseline_overlaps", f"The baseline holds this run's own rows, {effect}. Name an earlier state.")
            )
        return found

    def missing_slices(self) -> tuple[MissingSlice, ...]:
        return missing_slices(self._new, self._old, self._states)

    def rows_behind(self, name: str) -> np.ndarray:
        """The baseline's, and what it would have at its whole's rates. NaN for a slice that it lacks."""
        seen, shares = self._old.rows_behind(name)
        found = np.array([seen, shares, self._old.state.rows[:, 0] * shares[0]])
        return np.where(self._places < 0, np.nan, found[:, self._places])

    @cached_property
    def _shared_files(self) -> set[Stamp]:
        return shared_files(self._new.runs, self._old.runs)

    @cached_property
    def _is_own(self) -> bool:
        ids = {run.id for run in self._old.runs}
        return all(run.id in ids or (run.files and self._shared_files >= set(run.files)) for run in self._new.runs)

    def _undefine_what_differs(self, table: MetricTable, at_point: bool = False) -> None:
        everywhere = np.ones(len(self._places), bool)
        if self._is_own:
            table.undefine(list(table.values), everywhere, "the baseline holds this run's own rows")
        for difference in self._differences:
            if difference.moves and not (at_point and difference.moves is follows_threshold):
                moved = [name for name in table.values if name not in ROW_METRICS and difference.moves(name)]
                table.undefine(moved, everywhere, difference.reason(self._name))
        for name, ends in table.bounds.items():
            table.bounds[name] = np.where(np.isnan(table.values[name]), np.nan, ends)

    @cached_property
    def drift(self) -> Drift | None:
        if drift := drift_between(self._new.state, self._old.state, self._places):
            self._undefine_what_differs(drift)
        return drift

    def table_for(self, rule: Rule) -> MetricTable:
        if not rule.is_drift:
            return self.deltas(rule)
        if self.drift is None:
            raise InputError(f"The rule {rule.text!r} needs scores, and {self._name} has only predictions.")
        return self.drift

    def deltas(self, rule: Rule | None = None) -> Deltas:
        if rule and rule.point and self._old.state.settings.no_label:
            raise InputError(f"The rule {rule.text!r} needs labels, and {self._name} has none.")
        if rule and rule.point and not self._old.state.settings.scored:
            raise InputError(f"The rule {rule.text!r} needs scores, and {self._name} has only predictions.")
        new = self._new.table_for(rule) if rule else self._new.overall
        old = _mean_of(self._old.table_for(self._for_all_states(rule)) if rule else self._old.overall, self._states)
        deltas = subtract(new, old, self._places)
        self._undefine_what_differs(deltas, bool(rule and rule.point))
        if rule and rule.metric not in deltas.values:
            raise InputError(f"The rule {rule.text!r} needs {rule.metric}, which {self._name} does not have.")
        for name in (name for name in new.ci if name in old.ci):
            self._add_interval(
                deltas, name, new.ci[name] - new.values[name], (old.ci[name] - old.values[name])[::-1, self._places]
            )
        return deltas

    def _for_all_states(self, rule: Rule) -> Rule:
        """A queue of so many rows a night is as many times as long in a sum of nights."""
        if rule.point and rule.point.kind == "top" and rule.point.values[0] > 1:
            return replace(rule, point=replace(rule.point, values=(rule.point.values[0] * self._states,)))
        return rule

    def _add_interval(self, deltas: Deltas, name: str, of_new: np.ndarray, of_old: np.ndarray) -> None:
        """Newcombe's method: on each side, the two intervals' reaches add in quadrature."""
        delta, (down, up) = deltas.values[name], np.hypot(of_new, of_old)
        deltas.ci[name] = np.array([delta - down, delta + up])
        with np.errstate(all="ignore"):
            deltas.p_values[name] = p_value(delta / np.where(delta > 0, down, up) * self._new.critical)
