"""How a baseline differs from the evaluation that is compared with it: in its settings, and in its slices."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastcm.errors import listing
from fastcm.options.labels import sorted_labels
from fastcm.results.evaluation import Evaluation
from fastcm.state.coverage import OverlapGuard

# A condition that picks the period, which differs from one night to the next by design.
_PERIOD = re.compile(
    r"(?:(?:\w*_)?(?:date|day|dt|ds|hour|week|month|year|time|timestamp|ts)[=<>].*|.*?[=<>]['\"]?\d{4}-\d\d-\d\d.*)",
    re.IGNORECASE,
)


class MissingSlice(NamedTuple):
    """A slice of the baseline that has no evaluated row here."""

    by: dict[str, Any]
    baseline_rows: int
    # Its subset here, if it has dropped rows.
    subset: int | None


def setting_warnings(new: Evaluation, old: Evaluation, name: str) -> list[tuple[str, str]]:
    return [
        (
            "baseline_differs",
            f"{option} is {here} here but {there} in {name}, which moves {moved} by itself. "
            "Evaluate both with the same setting.",
        )
        for option, here, there, moved in _differences(new, old)
    ]


def overlap_warnings(new: Evaluation, old: Evaluation) -> list[tuple[str, str]]:
    """When a job is run again, a glob of states takes in the one that its first run saved."""
    guard = OverlapGuard()
    guard.add("the baseline", old.runs if len(old.runs) > 1 else ())
    shared = [path for run in new.runs for other, path in guard.sharing_files(run) if other.options == run.options]
    return [
        (
            "baseline_overlaps",
            f"The baseline holds this run's own rows of {path}, which shrinks every delta. Leave their state out.",
        )
        for path in shared[:1]
    ]


def _differences(new: Evaluation, old: Evaluation) -> Iterator[tuple[str, str, str, str]]:
    """Yield each option that differs, its two values, and the deltas that it moves."""
    ours, theirs = new.state.settings, old.state.settings
    counts, every = "the deltas of count metrics", "every delta"
    if ours.predicted != theirs.predicted:
        yield "--pred", _given(ours.predicted), _given(theirs.predicted), counts
    elif ours.threshold != theirs.threshold and (not new.threshold_rule or new.threshold_rule != old.threshold_rule):
        yield "--threshold", repr(ours.as_given("threshold")), repr(theirs.as_given("threshold")), counts
    if ours.weighted != theirs.weighted:
        yield "--weight", _given(ours.weighted), _given(theirs.weighted), every
    if ours.group != theirs.group:
        yield "--group", _listed(ours.group), _listed(theirs.group), "the intervals and any delta of gauc"
    if ours.scored and theirs.scored:
        if ours.logits != theirs.logits:
            yield "--logits", _given(ours.logits), _given(theirs.logits), "some deltas"
        if ours.calibration_bins != theirs.calibration_bins:
            yield "--calibration-bins", str(ours.calibration_bins), str(theirs.calibration_bins), "the delta of ece"
    here, there = _conditions(new), _conditions(old)
    if _besides_periods(here) != _besides_periods(there):
        yield "--where", _listed(here), _listed(there), every
    if ours.no_label or theirs.no_label:
        return
    if ours.classes != theirs.classes:
        yield "--classes", _listed(ours.classes), _listed(theirs.classes), "some deltas"
    ours_any, theirs_any = ours.label_rule == "any", theirs.label_rule == "any"
    if ours_any != theirs_any and max(len(new.state.labels), len(old.state.labels)) > 2:
        yield "--task binary (one label against all others)", _given(ours_any), _given(theirs_any), every
    if new.ignored != old.ignored:
        yield "--ignore-label", _listed(sorted_labels(new.ignored)), _listed(sorted_labels(old.ignored)), every


def _given(is_given: bool) -> str:
    return "given" if is_given else "not given"


def _listed(values: tuple[object, ...] | None) -> str:
    return listing(values) if values else "not given"


def _conditions(evaluation: Evaluation) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for run in evaluation.runs for text in run.options.get("where", ())))


def _besides_periods(conditions: tuple[str, ...]) -> set[str]:
    compact = (re.sub(r"\s*([=<>!]+)\s*", r"\1", text.strip()).replace("==", "=") for text in conditions)
    return {text for text in compact if not _PERIOD.fullmatch(text)}


def missing_slices(new: Evaluation, old: Evaluation) -> tuple[MissingSlice, ...]:
    """The baseline's slices that have no evaluated row here, of each `--by` that both have."""
    groupings = {frozenset(keys) for keys in new.state.settings.by}
    shared = [frozenset(keys) in groupings for keys in old.state.settings.by]
    if not any(shared):
        return ()
    subset_of = {identity: subset for subset, identity in enumerate(new.slices.identities())}
    identities, found = old.slices.identities(), []
    for subset in old.slices.order:
        now = subset_of.get(identities[subset])
        if shared[old.state.slices[subset - 1][0]] and (now is None or not new.state.rows[now, 0]):
            found.append(MissingSlice(old.slices.by(subset), int(old.state.rows[subset, 0]), now))
    return tuple(found)
