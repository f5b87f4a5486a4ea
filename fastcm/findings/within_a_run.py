"""Findings about one model on one set of rows: weak slices, miscalibration, and classes that are confused."""

import numpy as np

from fastcm.estimates.model import Estimates
from fastcm.estimates.selection import Selection
from fastcm.estimates.trials import coin_divergence, error_of_difference
from fastcm.figures import count, number
from fastcm.findings.finding import Finding, Found, Search, critical, gain_of, least_change, median, of_the_others
from fastcm.formulas.catalog import find
from fastcm.text import name_of, slice_name

# The odds of a band's rate over those of its scores, or the other way round; and a pair's errors over the expected.
_LEAST_ODDS, _LEAST_EXCESS = 1.25, 2


def searches_within(part: Selection) -> list[Search]:
    model, found = part.model, []
    if model.settings.by and model.headline and (search := _weak_slices(model, model.headline)).tests:
        found.append(search)
    chosen = model.options.metrics
    if (not chosen or any(find(name.rpartition(".")[2]).family == "probability" for name in chosen)) and model.bands:
        found.append(Search("miscalibration", lambda level: _miscalibration(model, level)))
    if model.reading.confusion is not None and model.task.exclusive_classes and len(model.classes) > 2:
        found.append(Search("confused classes", lambda level: _confused_pairs(part, level)))
    return found


def _weak_slices(model: Estimates, name: str) -> Search:
    """Each subset against the other slices of its `--by`."""
    own, gain = model.overall[name], gain_of(name)
    reference, spread = of_the_others(model, own.values, 1 / model.trials)
    # Within a narrow range of its own scores, any model ranks badly.
    columns = {name for run in model.runs for role in ("label", "score", "pred") for name in run.options.get(role, ())}
    for keys, subsets in zip(model.settings.by, model.slices.groupings, strict=True):
        if columns.intersection(key.column for key in keys):
            spread[subsets] = np.nan
    # How much worse it is, with the bins' doubt in its favour, and the standard error of that.
    best = own.ends()[int(gain > 0)]
    shortfall = gain * (reference - best)
    error = error_of_difference(find(name), np.array([best, reference]), np.array([model.trials, 1 / spread]))
    z, tests = shortfall / error, int(np.isfinite(error).sum())

    def found(level: float) -> Found:
        is_weak = (z > critical(level, tests)) & (shortfall >= least_change(name, reference))
        for at in np.flatnonzero(is_weak).tolist():
            by, value, usual = model.slices.by(at), own.value(at), reference.item(at)
            evidence = f"its {name} is {number(value)}, against {number(usual)} in the other slices"
            message = f"{slice_name(by)} is weak: {evidence}."
            yield z[at], Finding(kind="weak_slice", message=message, by=by, metric=name, value=value, reference=usual)

    return Search("weak slices", found, median(error), tests, by_slice=True)


def _miscalibration(model: Estimates, level: float) -> Found:
    """The band that is most surely off."""
    score, rate = model.bands["mean_score"], model.bands["rate"]
    assert rate.noise is not None and rate.noise.units is not None
    # At worst, the rows of a group count as one.
    rows = np.fmin(rate.noise.units, model.overall["groups"].values[0] if model.settings.group else np.inf)
    expected = np.clip(np.clip(rate.values, *score.ends()), 1e-12, 1 - 1e-12)
    seen = rate.values + np.clip(expected - rate.values, -0.5 / rows, 0.5 / rows)
    z = np.sqrt(2 * rows * coin_divergence(seen, expected))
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
    is_large = (seen >= _LEAST_EXCESS * expected) & (seen >= 5 * weight)
    z = np.where((z > critical(level, side * (side - 1) // 2)) & is_large, z, 0)
    if z.any():
        value, usual = seen.item(at := int(z.argmax())), expected.item(at)
        message = (
            f"{name_of(names[one[at]])} and {name_of(names[other[at]])} are taken for each other {count(value)} times, "
            f"where their other errors suggest {count(round(usual))}."
        )
        yield z[at], Finding(kind="confused_pair", message=message, value=value, reference=usual)
