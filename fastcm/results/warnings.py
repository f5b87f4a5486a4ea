"""What a reader of the result should know. Findings about classes and slices are summed up."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastcm.errors import listing
from fastcm.options.label_faults import absent_positive_note, look_alikes
from fastcm.options.spellings import key_values
from fastcm.render.text import slice_name
from fastcm.results.binary import outside_unit_interval
from fastcm.results.by_group import group_warnings
from fastcm.results.chance import majority_warnings
from fastcm.results.evaluation import Evaluation
from fastcm.results.mixups import mixups
from fastcm.state.state import Note
from fastcm.statistics.row_means import moments_of

_WIDE = 1e-3
# Bounds within this share of a slice's standard error are lost in its noise.
_BESIDE_NOISE = 0.5


def warnings_of(evaluation: Evaluation, notes: list[Note]) -> list[dict[str, str]]:
    found = [*sorted(evaluation.state.notes), *notes]
    if evaluation.state.settings.no_label:
        found += [*_look_alikes(evaluation), *_not_probabilities(evaluation)]
        return _as_json(found)
    found += [
        *_absent_positive(evaluation),
        *_look_alikes(evaluation),
        *(mixups(evaluation) if evaluation.options.accept else ()),
    ]
    found += majority_warnings(evaluation)
    found += _not_probabilities(evaluation)
    if evaluation.state.histograms is not None:
        found += [*_classes_left_out(evaluation), *_wide_bounds(evaluation)]
    if evaluation.state.settings.group:
        found += group_warnings(evaluation.state, evaluation.options)
    return _as_json(found)


def _as_json(notes: list[Note]) -> list[dict[str, str]]:
    return [{"code": code, "message": message} for code, message in dict.fromkeys(notes)]


def _absent_positive(evaluation: Evaluation) -> Iterator[Note]:
    counts, state = evaluation.cells.counts, evaluation.state
    if state.settings.label_rule != "usual" and not (counts.tp + counts.fn)[evaluation.items_of(0)].any():
        yield absent_positive_note(state.settings, state.labels)


def _look_alikes(evaluation: Evaluation) -> Iterator[Note]:
    """Keys are compared exactly, since case can matter. Two that nearly match are more often one, typed two ways."""
    for name, values in key_values(evaluation.state.settings.by, evaluation.state.slices).items():
        for one, other in islice(look_alikes(sorted(filter(None, values))), 1):
            way_out = "If they are one, spell them alike."
            yield "look_alikes", f"The values of {name} include {one!r} and {other!r}, which count as two. {way_out}"


def _not_probabilities(evaluation: Evaluation) -> Iterator[Note]:
    state = evaluation.state
    if state.settings.negates or not state.settings.scored:
        return
    moments = moments_of(state.parts, state.settings)
    if (
        moments["out_of_range"][0] if state.settings.is_wide else outside_unit_interval(state)[: state.settings.width]
    ).any():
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


def _classes_left_out(evaluation: Evaluation) -> Iterator[Note]:
    if evaluation.task.has_classes:
        undefined = (np.isnan(evaluation.items.values["roc_auc"]) & evaluation.averaged)[evaluation.items_of(0)]
        if names := [evaluation.classes[number] for number in np.flatnonzero(undefined)]:
            yield (
                "classes_left_out",
                f"The averages of ranking metrics leave out {listing(names)}: no row has that class, or every row has.",
            )


def _wide_bounds(evaluation: Evaluation) -> Iterator[Note]:
    suffix = "" if not evaluation.task.has_classes else "_macro"
    names = [f"roc_auc{suffix}", f"average_precision{suffix}"]
    reaches = np.array([np.diff(evaluation.overall.bounds[name], axis=0)[0] / 2 for name in names])
    if wide := [f"{name} (±{reach:.2g})" for name, reach in zip(names, reaches[:, 0], strict=True) if reach > _WIDE]:
        yield (
            "wide_bounds",
            f"The bounds of {' and '.join(wide)} are wide. {_worst_bin(evaluation)} "
            "Pass --exact or more --bins. If many rows share one score there, --pin SCORE is enough.",
        )

    beyond, cells = _beyond_noise(evaluation), evaluation.cells
    if (
        not wide
        and suffix
        and (classes := [evaluation.class_of(item) for item in evaluation.items_of(0) if beyond[item]])
    ):
        yield (
            "wide_bounds",
            f"The bounds of the classes {listing(classes, 5)} are wide. Pass --exact, --pin or more --bins.",
        )
    if len(subsets := np.flatnonzero(cells.total(beyond * 1.0)[1:]) + 1):
        example = slice_name(evaluation.slices.by(int(subsets[0])))
        yield (
            "wide_bounds",
            f"In {len(subsets):,} of {evaluation.state.subsets - 1:,} slices, such as {example}, the bounds of ROC AUC "
            "or average precision are wide beside the sampling noise. Pass --exact, --pin or more --slice-bins.",
        )


def _beyond_noise(evaluation: Evaluation) -> np.ndarray:
    """Mark the units whose bounds are wide beside their sampling noise."""
    c, squares = evaluation.cells.counts, evaluation.cells.squares
    with np.errstate(all="ignore"):
        # A rough standard error: that of a proportion among the rows of the rarer side.
        scarcity = np.maximum(
            (squares.tp + squares.fn) / (c.tp + c.fn) ** 2, (squares.fp + squares.tn) / (c.fp + c.tn) ** 2
        )
        beyond = np.zeros(len(scarcity), bool)
        for name in ("roc_auc", "average_precision"):
            value, (lower, upper) = evaluation.items.values[name], evaluation.items.bounds[name]
            beyond |= (upper - lower) / 2 > np.maximum(_WIDE, _BESIDE_NOISE * np.sqrt(value * (1 - value) * scarcity))
    return beyond


def _worst_bin(evaluation: Evaluation) -> str:
    histograms = evaluation.state.histograms
    assert histograms is not None
    units = evaluation.items_of(0)
    widths = [np.diff(evaluation.items.bounds[name][:, units], axis=0)[0] for name in ("roc_auc", "average_precision")]
    unit = int(np.nanargmax(np.add(*widths)))
    low, high, negatives, positives = histograms.of(unit)[:4]
    mass = negatives + positives
    worst = int(((low != high) * (positives / positives.sum()) * (mass / mass.sum())).argmax())
    owner = "" if not evaluation.task.has_classes else f", of class {evaluation.class_of(unit)!r},"
    span = "from {:.9g} to {:.9g}".format(*sorted(map(evaluation.state.settings.oriented, (low[worst], high[worst]))))
    return f"The worst bin{owner} holds {100 * mass[worst] / mass.sum():.3g}% of the rows, with scores {span}."
