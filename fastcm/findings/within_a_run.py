"""Findings about one model on one set of rows: weak slices, miscalibration, and classes that are confused."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcm.estimates.selection import Selection
from fastcm.estimates.trials import error_of_difference
from fastcm.figures import count, number
from fastcm.findings.finding import Finding, Search, critical, gain_of, least_change, mass_of, median, of_the_others
from fastcm.formulas.catalog import find
from fastcm.text import name_of, slice_name

# The odds of a band's rate over those of its scores, or the other way round; and a pair's errors over the expected.
_LEAST_ODDS, _LEAST_EXCESS = 1.25, 2
Found = Iterator[tuple[float, Finding]]


def searches_within(part: Selection) -> list[Search]:
    model, found = part.model, []
    if model.settings.by and model.headline and (tests := _slice_tests(part, model.headline)).made:
        found.append(
            Search("weak slices", lambda level: _weak_slices(part, tests, level), median(tests.error), tests.made)
        )
    chosen = model.options.metrics
    if (not chosen or any(find(name.rpartition(".")[2]).family == "probability" for name in chosen)) and model.bands:
        found.append(Search("miscalibration", lambda level: _miscalibration(part, level)))
    if model.reading.confusion is not None and model.task.exclusive_classes and len(model.classes) > 2:
        found.append(Search("confused classes", lambda level: _confused_pairs(part, level)))
    return found


class _SliceTests(NamedTuple):
    """Each subset against the other slices of its `--by`."""

    metric: str
    reference: np.ndarray
    # How much worse it is, with the bins' doubt in its favour, and the standard error of that.
    shortfall: np.ndarray
    error: np.ndarray

    @property
    def made(self) -> int:
        return int(np.isfinite(self.error).sum())


def _slice_tests(part: Selection, name: str) -> _SliceTests:
    model, mass, gain = part.model, mass_of(part), gain_of(name)
    own, trials = model.overall[name], model.trials
    reference, spread = np.full((2, model.state.subsets), np.nan)
    # Within a narrow range of its own scores, any model ranks badly.
    own_columns = {
        name for run in model.runs for role in ("label", "score", "pred") for name in run.options.get(role, ())
    }
    for keys, subsets in zip(model.settings.by, model.slices.groupings, strict=True):
        if own_columns.intersection(key.column for key in keys):
            continue
        reference[subsets], spread[subsets] = of_the_others(own.values[subsets], 1 / trials[subsets], mass[subsets])
    best = own.ends()[int(gain > 0)]
    error = error_of_difference(find(name), np.array([best, reference]), np.array([trials, 1 / spread]))
    return _SliceTests(name, reference, gain * (reference - best), error)


def _weak_slices(part: Selection, tests: _SliceTests, level: float) -> Found:
    name, reference, shortfall, error = tests
    z = shortfall / error
    is_weak = (z > critical(level, tests.made)) & (shortfall >= least_change(name, reference))
    for subset in np.flatnonzero(is_weak).tolist():
        by, value, usual = part.model.slices.by(subset), part.model.overall[name].value(subset), reference.item(subset)
        message = (
            f"{slice_name(by)} is weak: its {name} is {number(value)}, against {number(usual)} in the other slices."
        )
        yield z[subset], Finding(kind="weak_slice", message=message, by=by, metric=name, value=value, reference=usual)


def _miscalibration(part: Selection, level: float) -> Found:
    """The band that is most surely off."""
    model, score, rate = part.model, part.model.bands["mean_score"], part.model.bands["rate"]
    assert rate.noise is not None and rate.noise.units is not None
    # At worst, the rows of a group count as one.
    rows = np.fmin(rate.noise.units, model.overall["groups"].values[0] if model.settings.group else np.inf)
    expected = np.clip(np.clip(rate.values, *score.ends()), 1e-12, 1 - 1e-12)
    seen = rate.values + np.clip(expected - rate.values, -0.5 / rows, 0.5 / rows)
    sides = (seen, expected), (1 - seen, 1 - expected)
    z = np.sqrt(2 * rows * np.sum([np.where(own > 0, own * np.log(own / usual), 0) for own, usual in sides], axis=0))
    odds = np.abs(np.log(rate.values / (1 - rate.values) * (1 - expected) / expected))
    z = np.where((z > critical(level, 2 * len(z))) & (odds >= np.log(_LEAST_ODDS)), z, 0)
    if z.any():
        value, usual = rate.value(band := int(z.argmax())), score.value(band)
        subject, outcome = ("top scores", "right") if model.task.has_classes else ("scores", "positive")
        rows_are = f"rows whose {subject} average {number(usual)} are {outcome}"
        message = f"The probabilities are off: {rows_are} at a rate of {number(value)}."
        yield z[band], Finding(kind="miscalibrated", message=message, value=value, reference=usual)


def _confused_pairs(part: Selection, level: float) -> Found:
    """The pair that most surely has more errors than if each class's were spread as all others' are."""
    (keys, mass), names, model = part.errors(), part.model.classes, part.model
    truth, pred = np.divmod(keys, side := len(names))
    missed, wrongly = (np.bincount(classes, mass, side) for classes in (truth, pred))
    # Fit a factor for each true and each predicted class, over the cells off the diagonal.
    attraction = np.ones(side)
    for _ in range(20):
        repulsion = np.nan_to_num(missed / (attraction.sum() - attraction), posinf=0)
        attraction = np.nan_to_num(wrongly / (repulsion.sum() - repulsion), posinf=0)
    pairs, places = np.unique(np.minimum(truth, pred) * side + np.maximum(truth, pred), return_inverse=True)
    (one, other), seen = np.divmod(pairs, side), np.bincount(places, mass)
    expected = repulsion[one] * attraction[other] + repulsion[other] * attraction[one]
    cells = model.reading.cells
    weight = cells.squares.fn[model.items_of(0)].sum() / mass.sum()
    z = np.sqrt(2 * (seen * np.log(seen / expected) - seen + expected) / weight)
    z = np.where(
        (z > critical(level, side * (side - 1) // 2)) & (seen >= _LEAST_EXCESS * expected) & (seen >= 5 * weight), z, 0
    )
    if z.any():
        value, usual = seen.item(at := int(z.argmax())), expected.item(at)
        message = (
            f"{name_of(names[one[at]])} and {name_of(names[other[at]])} are taken for each other {count(value)} times, "
            f"where their other errors suggest {count(round(usual))}."
        )
        yield z[at], Finding(kind="confused_pair", message=message, value=value, reference=usual)
