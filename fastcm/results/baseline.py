"""How a baseline differs from the evaluation that is compared with it: in its settings, and in its slices."""

import re
from collections.abc import Callable, Iterator
from math import ceil
from typing import Any, NamedTuple

from fastcm.errors import listing
from fastcm.formulas.catalog import find, follows_threshold
from fastcm.options.labels import sorted_labels
from fastcm.results.evaluation import Evaluation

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


class Difference(NamedTuple):
    """An option that the baseline has otherwise."""

    option: str
    here: str
    there: str
    # Whether it moves a metric by itself. None if it only picks other rows, as the periods of two nights do.
    moves: Callable[[str], bool] | None

    def reason(self, name: str) -> str:
        return f"{self.option} is {self.here} here but {self.there} in {name}"

    def warning(self, name: str) -> tuple[str, str]:
        effect = "so the deltas that it moves are undefined" if self.moves else "which may move every delta"
        return "baseline_differs", f"{self.reason(name)}, {effect}. Evaluate both with the same setting."


def differences(new: Evaluation, old: Evaluation) -> Iterator[Difference]:
    ours, theirs = new.state.settings, old.state.settings
    if ours.predicted != theirs.predicted:
        yield Difference("--pred", _given(ours.predicted), _given(theirs.predicted), follows_threshold)
    elif _threshold(new) != _threshold(old) and (not new.threshold_rule or new.threshold_rule != old.threshold_rule):
        shown = (repr(side.as_given("threshold")) for side in (ours, theirs))
        yield Difference("--threshold", next(shown), next(shown), follows_threshold)
    if ours.weighted != theirs.weighted:
        yield Difference("--weight", _given(ours.weighted), _given(theirs.weighted), _every)
    if ours.group != theirs.group:
        yield Difference("--group", _listed(ours.group), _listed(theirs.group), _of_groups)
    if ours.scored and theirs.scored:
        if ours.logits != theirs.logits:
            yield Difference("--logits", _given(ours.logits), _given(theirs.logits), _is_drift)
        if ours.calibration_bins != theirs.calibration_bins:
            yield Difference(
                "--calibration-bins", str(ours.calibration_bins), str(theirs.calibration_bins), "ece".__eq__
            )
    here, there = _conditions(new), _conditions(old)
    if _besides_periods(here) != _besides_periods(there):
        yield Difference("--where", _listed(here), _listed(there), None)
    if ours.no_label or theirs.no_label:
        return
    if new.task.has_classes and ours.classes and theirs.classes and set(ours.classes) != set(theirs.classes):
        yield Difference("--classes", _listed(ours.classes), _listed(theirs.classes), _every)
    ours_any, theirs_any = ours.label_rule == "any", theirs.label_rule == "any"
    if ours_any != theirs_any and max(len(new.state.labels), len(old.state.labels)) > 2:
        yield Difference("--task binary (one label against all others)", _given(ours_any), _given(theirs_any), _every)
    if new.ignored != old.ignored:
        # A label that no row had was ignored for nothing.
        counted = (new.ignored ^ old.ignored) & {*new.state.labels, *old.state.labels}
        shown = (_listed(sorted_labels(side.ignored)) for side in (new, old))
        yield Difference("--ignore-label", next(shown), next(shown), _every if counted else None)


def _threshold(evaluation: Evaluation) -> object:
    """The logit 0 is the probability 0.5."""
    settings = evaluation.state.settings
    if settings.logits and settings.threshold is not None:
        return ("logit", settings.threshold) if settings.threshold else 0.5
    return settings.threshold


def _every(metric: str) -> bool:
    """Drift needs no labels, and a weighted sample stands for the same scores as all of the rows."""
    return not _is_drift(metric)


def _of_groups(metric: str) -> bool:
    return find(metric).family == "groups"


def _is_drift(metric: str) -> bool:
    return find(metric).family == "drift"


def _given(is_given: bool) -> str:
    return "given" if is_given else "not given"


def _listed(values: tuple[object, ...] | None) -> str:
    return listing(values) if values else "not given"


def _conditions(evaluation: Evaluation) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for run in evaluation.runs for text in run.options.get("where", ())))


def _besides_periods(conditions: tuple[str, ...]) -> set[str]:
    compact = (re.sub(r"\s*([=<>!]+)\s*", r"\1", text.strip()).replace("==", "=") for text in conditions)
    return {text for text in compact if not _PERIOD.fullmatch(text)}


def missing_slices(new: Evaluation, old: Evaluation, states: int) -> tuple[MissingSlice, ...]:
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
            found.append(MissingSlice(old.slices.by(subset), ceil(old.state.rows[subset, 0] / states), now))
    return tuple(found)
