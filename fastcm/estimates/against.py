"""A baseline on other rows, so the intervals of the changes are unpaired."""

from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np

from fastcm.errors import InputError
from fastcm.estimates.changes import NO_SLICE, Changes, MissingSlice, difference, p_value
from fastcm.estimates.differences import differences
from fastcm.estimates.model import Estimates
from fastcm.estimates.terms import Term
from fastcm.estimates.trials import error_of_difference
from fastcm.formulas.catalog import find, follows_threshold
from fastcm.formulas.counts import CELLS
from fastcm.formulas.drift import score_drift
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.options.refusals import Note
from fastcm.state.coverage import shared_files


class Against:
    def __init__(self, new: Estimates, old: Estimates, name: str, states: int = 1) -> None:
        """`old` is the sum of so many `states`."""
        ours, theirs = new.settings, old.settings
        for what, here, there in (
            ("task", new.task.name, old.task.name),
            ("positive label", ours.positive, ours.positive if ours.no_label or theirs.no_label else theirs.positive),
            ("--direction", ours.direction, theirs.direction),
        ):
            if here != there:
                raise InputError(f"{name} cannot be the baseline: its {what} is {there!r}, but this one's is {here!r}.")
        self._new, self._old, self._name, self._states = new, old, name, states
        self._places, self._differences = new.slices.places_in(old.slices), list(differences(new, old))
        self._shared, ids = shared_files(new.runs, old.runs), {run.id for run in old.runs}
        self._is_own = all(run.id in ids or (run.files and self._shared >= set(run.files)) for run in new.runs)

    def warnings(self) -> list[Note]:
        found = [each.warning(self._name) for each in self._differences]
        if self._is_own or self._shared:
            effect = "so there is nothing to compare with" if self._is_own else "which shrinks every delta"
            found.append(
                ("baseline_overlaps", f"The baseline holds this run's own rows, {effect}. Name an earlier state.")
            )
        return found

    @cached_property
    def changes(self) -> Changes:
        new, old = self._new, self._old
        deltas = {name: self._delta(Term("delta", name)) for name in new.overall if name in old.overall}
        if (name := new.headline) and name == old.headline:
            values = np.array([new.overall[name].values, old.overall[name].values[self._places]])
            trials = np.array([new.trials, old.trials[self._places] * (self._places >= 0)])
            deltas[name] = deltas[name]._replace(noise=Noise(error_of_difference(find(name), values, trials)))
        distances = self._distances()
        bins = (old.reading.bins, self._places) if distances else None
        return Changes(self._name, deltas, distances, self._missing(), bins)

    def estimate(self, term: Term) -> Estimate:
        try:
            return self._delta(term) if term.prefix else self.changes.distances[term.metric]
        except KeyError:
            raise InputError(f"{term.name} needs {term.metric}, which {self._name} does not have.") from None

    def rows_behind(self, name: str) -> np.ndarray:
        """The baseline's, and what it would have at its whole's rates. NaN for a slice that it lacks."""
        seen, shares = self._old.rows_behind(name)
        found = np.array([seen, shares, self._old.state.rows[:, 0] * shares[0]])
        return np.where(self._places < 0, np.nan, found[:, self._places])

    def _delta(self, term: Term) -> Estimate:
        name, point = term.metric, term.point
        if point and (self._old.settings.no_label or not self._old.settings.scored):
            raise InputError(f"{term.name} needs labels and scores, and {self._name} lacks either.")
        # A queue of so many rows a night is as many times as long in a sum of nights.
        if point and point.kind == "top" and point.values[0] > 1:
            point = replace(point, values=(point.values[0] * self._states,))
        new, old = self._new.estimate(name, term.point), self._old.estimate(name, point)
        if find(name).is_total and self._states > 1:
            old = Estimate(old.values / self._states, old.ends() / self._states)
        delta = self._where_comparable(name, difference(new, old, self._places), bool(point))
        if new.ci is None or old.ci is None:
            return delta
        # Newcombe's method: on each side, the two intervals' reaches add in quadrature.
        down, up = np.hypot(new.ci - new.values, (old.ci - old.values)[::-1, self._places])
        with np.errstate(all="ignore"):
            test = p_value(delta.values / np.where(delta.values > 0, down, up) * self._new.critical)
        return delta._replace(ci=np.array([delta.values - down, delta.values + up]), p_value=test)

    def _where_comparable(self, name: str, change: Estimate, at_point: bool = False) -> Estimate:
        for each in self._differences if find(name).family != "rows" else ():
            if each.moves and each.moves(name) and not (at_point and each.moves is follows_threshold):
                change = change.undefined(True, each.reason(self._name))
        return change.undefined(self._is_own, "the baseline holds this run's own rows")

    def _distances(self) -> Block:
        new, old = self._new.reading, self._old.reading
        if new.task.has_classes or new.histograms is None or old.histograms is None:
            return {}
        rows = np.array([new.cells.effective_rows(*CELLS), old.cells.effective_rows(*CELLS)[self._places]])
        if new.settings.group and old.settings.group:
            # At worst, the rows of a group count as one.
            rows = np.fmin(rows, [new.overall["groups"].values, old.overall["groups"].values[self._places]])
        z, types = self._new.critical if new.options.ci else None, new.score_types | old.score_types
        block = score_drift(old.histograms, new.histograms, self._places, rows, types, z)
        return {
            name: self._where_comparable(name, own.undefined(self._places < 0, NO_SLICE)) for name, own in block.items()
        }

    def _missing(self) -> tuple[MissingSlice, ...]:
        """Of each `--by` that both have."""
        new, old, found = self._new, self._old, []
        groupings, here = {frozenset(keys) for keys in new.settings.by}, old.slices.places_in(new.slices)
        share_before = old.state.rows[0, 0] / (old.state.rows[0, 0] + new.state.rows[0, 0])
        for keys, subsets in zip(old.settings.by, old.slices.groupings, strict=True):
            gone = subsets[(here[subsets] < 0) | (new.state.rows[here[subsets], 0] == 0)]
            is_time = len(gone) and any(key.name in old.slices.time_keys for key in keys)
            for subset in gone.tolist() if frozenset(keys) in groupings else ():
                rows, now = old.state.rows[subset, 0], int(here[subset]) if here[subset] >= 0 else None
                chance = 1.0 if is_time else float(share_before**rows)
                found.append(MissingSlice(old.slices.by(subset), ceil(rows / self._states), now, chance))
        return tuple(found)
