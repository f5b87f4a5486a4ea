"""Warnings, which qualify numbers that are right. Those about classes and slices are summed up."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from fastcm.errors import listing
from fastcm.estimates.model import Estimates
from fastcm.findings.chance import majority_warnings
from fastcm.findings.mixups import mixups
from fastcm.formulas.counts import SIDES
from fastcm.options.label_faults import absent_positive_note, look_alikes
from fastcm.options.refusals import Note
from fastcm.options.spellings import key_values
from fastcm.statistics.group_errors import ByGroup, counts_groups_twice
from fastcm.statistics.row_means import moments_of
from fastcm.text import plural, slice_name

_FEW_GROUPS = 30
_WIDE = 1e-3
# Bounds within this share of a slice's standard error are lost in its noise.
_BESIDE_NOISE = 0.5


def warnings_of(model: Estimates) -> list[Note]:
    found = [*sorted(model.state.notes), *model.notes]
    # A step of a trend has its warnings among its notes.
    if model.has_bins:
        found += [*_absent_positive(model), *_look_alikes(model), *(mixups(model) if model.options.accept else ())]
        found += [*majority_warnings(model), *_not_probabilities(model)]
    if model.reading.histograms is not None and not model.settings.no_label:
        found += [*_classes_left_out(model), *_wide_bounds(model)]
    if model.settings.group and not counts_groups_twice(model.reading):
        found += _of_groups(model)
    return list(dict.fromkeys(found))


def joint_warnings(models: Mapping[str, Estimates]) -> list[Note]:
    """Those that all models have, and then each one's own, with its name."""
    each = {name: warnings_of(model) for name, model in models.items()}
    shared = [warning for warning in [*each.values()][-1] if all(warning in own for own in each.values())]
    return shared + [
        (code, f"For {name}: {text}") for name, own in each.items() for code, text in own if (code, text) not in shared
    ]


def step_warnings(steps: Sequence[tuple[str, Estimates]]) -> Iterator[Note]:
    """Each kind of the steps' own, once."""
    by_code: dict[str, dict[int, str]] = {}
    for number, (_, model) in enumerate(steps):
        for code, message in warnings_of(model):
            by_code.setdefault(code, {}).setdefault(number, message)
    for code, messages in by_code.items():
        first, message = next(iter(messages.items()))
        others = f" and {len(messages) - 1:,} more" if len(messages) > 1 else ""
        yield code, f"In the step {steps[first][0]}{others}: {message}"


def _of_groups(model: Estimates) -> Iterator[Note]:
    count, key = int(model.overall["groups"].values[0]), ",".join(model.settings.group or ())
    if count == model.state.rows[0, 0] > 1:
        yield "lone_rows", f"No two rows have the same {key}, so no group can be ranked. Is it a row id?"
    if model.options.ci:
        yield from few_groups(model)


def few_groups(model: Estimates) -> Iterator[Note]:
    count, effective = int(model.overall["groups"].values[0]), np.fmax(ByGroup(model.reading).groups("accuracy")[0], 1)
    if effective < _FEW_GROUPS - 1e-9:
        sizes = f", which count as {effective:.3g} of equal size" if effective < 0.9 * count else ""
        yield (
            "few_groups",
            f"{','.join(model.settings.group or ())} makes {plural(count, 'group')}{sizes}. With fewer than "
            f"{_FEW_GROUPS}, intervals are wide or withheld. Group by a finer key or, if one id stands for unknown "
            "users, leave it out with --where.",
        )


def _absent_positive(model: Estimates) -> Iterator[Note]:
    counts, state = model.reading.cells.counts, model.state
    is_named = state.settings.label_rule != "usual" and not state.settings.no_label
    if is_named and not (counts.tp + counts.fn)[model.items_of(0)].any():
        yield absent_positive_note(state.settings, state.labels)


def _look_alikes(model: Estimates) -> Iterator[Note]:
    """Keys are compared exactly, since case can matter. Two that nearly match are more often one, typed two ways."""
    for name, values in key_values(model.settings.by, model.state.slices).items():
        for one, other in islice(look_alikes(sorted(filter(None, values))), 1):
            way_out = "If they are one, spell them alike."
            yield "look_alikes", f"The values of {name} include {one!r} and {other!r}, which count as two. {way_out}"


def _not_probabilities(model: Estimates) -> Iterator[Note]:
    settings = model.settings
    if settings.negates or not settings.scored:
        return
    moments = moments_of(model.state.parts, settings)
    outside = moments["out_of_range"][0] if settings.is_wide else model.reading.outside_unit_interval[: settings.width]
    if outside.any():
        yield (
            "scores_out_of_range",
            "Some scores lie outside [0, 1], so the probability metrics are undefined. Are they logits? Pass --logits.",
        )
    elif "unnormalised" in moments and moments["unnormalised"][0, 0]:
        share = moments["unnormalised"][0, 0] / moments["one"][0, 0]
        yield (
            "rows_not_normalised",
            f"In {100 * share:.3g}% of the rows the scores do not sum to 1. They are not rescaled.",
        )


def _classes_left_out(model: Estimates) -> Iterator[Note]:
    if model.task.has_classes:
        undefined = (np.isnan(model.problems["roc_auc"].values) & model.reading.averaged)[model.items_of(0)]
        if names := [model.classes[number] for number in np.flatnonzero(undefined)]:
            yield (
                "classes_left_out",
                f"The averages of ranking metrics leave out {listing(names)}: no row has that class, or every row has.",
            )


def _wide_bounds(model: Estimates) -> Iterator[Note]:
    suffix = "" if not model.task.has_classes else "_macro"
    names = [f"roc_auc{suffix}", f"average_precision{suffix}"]
    reaches = np.array([np.diff(model.overall[name].ends(), axis=0)[0] / 2 for name in names])
    if wide := [f"{name} (±{reach:.2g})" for name, reach in zip(names, reaches[:, 0], strict=True) if reach > _WIDE]:
        yield (
            "wide_bounds",
            f"The bounds of {' and '.join(wide)} are wide. {_worst_bin(model)} "
            "Pass --exact or more --bins. If many rows share one score there, --pin SCORE is enough.",
        )

    # A binary whole was judged above.
    if not (suffix or model.settings.by):
        return
    beyond, cells = _beyond_noise(model), model.reading.cells
    if not wide and suffix and (classes := [model.class_of(item) for item in model.items_of(0) if beyond[item]]):
        yield (
            "wide_bounds",
            f"The bounds of the classes {listing(classes, 5)} are wide. Pass --exact, --pin or more --bins.",
        )
    if len(subsets := np.flatnonzero(cells.total(beyond * 1.0)[1:]) + 1):
        example = slice_name(model.slices.by(int(subsets[0])))
        yield (
            "wide_bounds",
            f"In {len(subsets):,} of {model.state.subsets - 1:,} slices, such as {example}, the bounds of ROC AUC "
            "or average precision are wide beside the sampling noise. Pass --exact, --pin or more --slice-bins.",
        )


def _beyond_noise(model: Estimates) -> np.ndarray:
    """Mark the units whose bounds are wide beside their sampling noise."""
    with np.errstate(all="ignore"):
        # A rough standard error: that of a proportion among the rows of the rarer side.
        scarcity = 1 / np.minimum(*(model.reading.cells.effective_rows(*side) for side in SIDES))
        beyond = np.zeros(len(scarcity), bool)
        for name in ("roc_auc", "average_precision"):
            value, (lower, upper) = model.problems[name].values, model.problems[name].ends()
            beyond |= (upper - lower) / 2 > np.maximum(_WIDE, _BESIDE_NOISE * np.sqrt(value * (1 - value) * scarcity))
    return beyond


def _worst_bin(model: Estimates) -> str:
    units = model.items_of(0)
    widths = [np.diff(model.problems[name].ends()[:, units], axis=0)[0] for name in ("roc_auc", "average_precision")]
    unit = int(np.nanargmax(np.add(*widths)))
    low, high, negatives, positives = model.reading.bins.of(unit)[:4]
    mass = negatives + positives
    worst = int(((low != high) * (positives / positives.sum()) * (mass / mass.sum())).argmax())
    owner = "" if not model.task.has_classes else f", of class {model.class_of(unit)!r},"
    span = "from {:.9g} to {:.9g}".format(*sorted(map(model.settings.oriented, (low[worst], high[worst]))))
    return f"The worst bin{owner} holds {100 * mass[worst] / mass.sum():.3g}% of the rows, with scores {span}."
