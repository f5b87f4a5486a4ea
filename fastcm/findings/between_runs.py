"""Findings about a change: under a candidate, since an earlier state, or at a step of a trend."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from fastcm.estimates.changes import Changes
from fastcm.estimates.selection import Selection
from fastcm.estimates.trials import error_of_difference
from fastcm.figures import number, signed
from fastcm.findings.finding import Finding, Found, Search, critical, gain_of, least_change, median, of_the_others
from fastcm.formulas.catalog import find
from fastcm.formulas.drift import KS, PSI
from fastcm.formulas.intervals import as_normal
from fastcm.text import name_of, plural, slice_name

_LEAST_KS = 0.05


class _Shift(NamedTuple):
    """Of the headline metric in each subset of one model."""

    part: Selection
    metric: str
    reference: np.ndarray
    # The change for the better, with the bins' doubt against any change, and its standard error.
    gain: np.ndarray
    error: np.ndarray
    # Whether the whole had fallen at the step before.
    had_fallen: bool = False
    is_step: bool = False


def searches_between(parts: Sequence[Selection], is_trend: bool) -> list[Search]:
    changed = [(part, part.changes) for part in parts if part.changes]
    shifts = list(_steps(parts)) if is_trend else [shift for each in changed if (shift := _shift(*each))]
    found = []
    if wholes := [shift for shift in shifts if np.isfinite(shift.error[0])]:
        error = median(np.array([shift.error[0] for shift in wholes]))
        found.append(Search("a change of the whole", lambda level: _whole(wholes, level), error, 2 * len(wholes)))
    errors = np.concatenate([[], *(shift.error[1:] for shift in shifts)])
    if tests := int(np.isfinite(errors).sum()):
        worse = partial(_worse, shifts, tests)
        found.append(Search("slices that got worse", worse, median(errors), tests, by_slice=True))
    if any(part.model.settings.by and not changes.baseline for part, changes in changed):
        found.append(Search("vanished slices", lambda level: _vanished(changed, is_trend, level)))
    # A drop moves the scores, and so does the recovery from it.
    recovering = {id(shift.part) for shift in shifts if shift.had_fallen}
    if moved := [part for part in parts if part.distances and part.distances[KS].noise and id(part) not in recovering]:
        found.append(Search("drift", lambda level: _drift(moved, is_trend, level)))
    return found


def _shift(part: Selection, changes: Changes) -> _Shift | None:
    model, name = part.model, part.model.headline
    if name is None or (delta := changes.deltas.get(name)) is None or delta.noise is None:
        return None
    change, error, freedom = np.clip(0, *delta.ends()), delta.noise.error, delta.noise.freedom
    if freedom is not None:
        # A paired error comes from the subset's own rows, so its tail is Student's.
        t = np.maximum(np.abs(delta.values) / error, 1e-6)
        error = np.where(model.has_enough_rows, error * t / as_normal(t, freedom), np.nan)
    return _Shift(part, name, model.overall[name].values - delta.values, gain_of(name) * change, error)


def _steps(parts: Sequence[Selection]) -> Iterator[_Shift]:
    """Each step against all steps before it, but those that surely fell. So a recovery is no change."""
    name = next(filter(None, (part.model.headline for part in parts)), None)
    lines: dict[Hashable, int] = {}
    places = [np.array([lines.setdefault(key, len(lines)) for key in part.model.slices.identities]) for part in parts]
    # For each slice: its sums of trials and of trials × value, and how far its last step lay from them.
    held, last = np.zeros((2, len(lines))), np.zeros(len(lines))
    for part, own in zip(parts, places, strict=True):
        if not name or part.model.headline != name:
            continue
        if name in part.deltas and any(marked.all() for marked, _ in part.deltas[name].reasons):
            # Its settings differ, so the history starts anew.
            held[:], last[:] = 0, 0
        estimate, trials = part.model.overall[name], part.model.trials
        reference = held[1, own] / held[0, own]
        nearest = np.clip(reference, *estimate.ends())
        error = error_of_difference(find(name), np.array([nearest, reference]), np.array([trials, held[0, own]]))
        gain = gain_of(name) * (nearest - reference)
        is_clear = (np.abs(gain) > 3 * error) & (np.abs(gain) >= least_change(name, reference))
        goes_on = (last[own] != 0) & (np.abs(gain - last[own]) < np.maximum(np.abs(last[own]) / 2, 4 * error))
        yield _Shift(part, name, reference, np.where(goes_on, 0, gain), error, last[own[0]] < 0, is_step=True)
        last[own] = np.where(is_clear & (np.abs(gain) > 4 * error), gain, 0)
        held[:, own] += np.nan_to_num([trials, trials * estimate.values]) * ~(is_clear & (gain < 0))


def _told(shift: _Shift, subset: int, kind: str) -> Finding:
    part, name = shift.part, shift.metric
    value, reference = part.model.overall[name].value(subset), shift.reference.item(subset)
    finding = Finding(kind=kind, message="", metric=name, value=value, reference=reference)
    moved = f"{name} {'rose' if value > reference else 'fell'} from {number(reference)} to {number(value)}"
    moved += f" ({signed(number(value - reference))})"
    subject = f"The model got {'better' if kind == 'better' else 'worse'}"
    if subset:
        finding["by"] = part.model.slices.by(subset)
        subject = f"{slice_name(finding['by'])} got worse"
    if shift.is_step:
        finding["step"], subject = part.name, f"{subject} at {name_of(part.name)}"
    elif part.changes and part.changes.baseline:
        finding["candidate"], model = part.name, name_of(part.name)
        verdict = f"{model} is {'better' if kind == 'better' else 'worse'} than {name_of(part.changes.baseline_name)}"
        subject = f"{subject} under {model}" if subset else verdict
    elif part.changes:
        subject += f" since {part.changes.baseline_name}"
    return finding | {"message": f"{subject}: {moved}."}


def _whole(shifts: Sequence[_Shift], level: float) -> Found:
    for shift in shifts:
        changes, z = shift.part.changes, abs(shift.gain[0]) / shift.error[0]
        is_sure = z > critical(level, 2 * len(shifts))
        is_large = abs(shift.gain[0]) >= least_change(shift.metric, shift.reference)[0]
        if changes and changes.baseline:
            # On the same rows any sure change counts, and the delta's own test may be an exact one.
            test = changes.deltas[shift.metric].p_value
            is_sure, is_large = is_sure and test is not None and test[0] < level / len(shifts), True
        if is_sure and is_large:
            yield z, _told(shift, 0, "better" if shift.gain[0] > 0 else "drop")


def _worse(shifts: Sequence[_Shift], tests: int, level: float) -> Found:
    """A slice must have fallen, and further than the other slices did."""
    for shift in shifts:
        # A slice whose scores are the same in both models has no error to tell, and still counts among the others.
        variances = np.where(shift.gain == 0, np.nan_to_num(shift.error), shift.error) ** 2
        rest, spread = of_the_others(shift.part.model, shift.gain, variances)
        fall = np.minimum(rest, 0) - shift.gain
        z = np.minimum(-shift.gain / shift.error, (rest - shift.gain) / np.sqrt(shift.error**2 + spread))
        is_large = fall >= least_change(shift.metric, shift.reference)
        for subset in np.flatnonzero((z > critical(level, tests)) & is_large):
            yield -shift.gain[subset] / shift.error[subset], _told(shift, int(subset), "worse_slice")


def _at(part: Selection, is_trend: bool, finding: Finding) -> Finding:
    if not is_trend:
        return finding
    return finding | {"step": part.name, "message": f"At {name_of(part.name)}, {finding['message']}"}


def _vanished(changed: Sequence[tuple[Selection, Changes]], is_trend: bool, level: float) -> Found:
    tests = sum(part.model.state.subsets + len(changes.missing) for part, changes in changed)
    for part, changes in changed:
        for by, rows, _, chance in changes.missing:
            if chance < level / tests and rows >= part.model.options.min_rows:
                message = f"{slice_name(by)} has vanished: it had {plural(rows, 'row')}, and has none."
                finding = Finding(kind="vanished_slice", message=message, by=by, metric="rows", value=0, reference=rows)
                yield sqrt(rows), _at(part, is_trend, finding)


def _drift(parts: Sequence[Selection], is_trend: bool, level: float) -> Found:
    """By Smirnov's tail. Slices that moved with most others are passed over, and so is a step that undoes the last."""
    bar, before = sqrt(log(2 * sum(part.model.state.subsets for part in parts) / level) / 2), set[Hashable]()
    for part in parts:
        model, ks, psi = part.model, part.distances[KS], part.distances[PSI]
        assert ks.noise is not None
        z = ks.ends()[0] / ks.noise.error
        moved = np.flatnonzero((z > bar) & (ks.ends()[0] >= _LEAST_KS) & model.has_enough_rows).tolist()
        is_general = 0 in moved and 2 * (len(moved) - 1) > model.has_enough_rows[1:].sum()
        for subset in [0] if is_general else moved:
            if not before & {model.slices.identities[subset], ()}:
                by, gap = model.slices.by(subset), ks.value(subset)
                sizes = f"ks is {number(gap)}, and psi {number(psi.value(subset))}"
                subject = f"scores of {slice_name(by)}" if by else "scores"
                message = f"{'the' if is_trend else 'The'} {subject} have drifted: {sizes}."
                finding = Finding(kind="drift", message=message, metric=KS, value=gap)
                yield z[subset], _at(part, is_trend, finding | {"by": by} if by else finding)
        before = {model.slices.identities[subset] for subset in moved} - before
