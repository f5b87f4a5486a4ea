"""How a baseline differs from the run that is compared with it in its settings."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fastcm.errors import listing
from fastcm.estimates.model import Estimates
from fastcm.formulas.catalog import find, follows_threshold
from fastcm.options.labels import sorted_labels
from fastcm.options.table import flag

# A condition that picks the period, which differs from one night to the next by design.
_PERIOD = re.compile(
    r"(?:(?:\w*_)?(?:date|day|dt|ds|hour|week|month|year|time|timestamp|ts)[=<>].*|.*?[=<>]['\"]?\d{4}-\d\d-\d\d.*)",
    re.IGNORECASE,
)


class Difference(NamedTuple):
    """An option that the baseline has otherwise."""

    option: str
    here: object
    there: object
    # Whether it moves a metric by itself. None if it only picks other rows, as the periods of two nights do.
    moves: Callable[[str], bool] | None

    def reason(self, name: str) -> str:
        return f"{self.option} is {_shown(self.here)} here but {_shown(self.there)} in {name}"

    def warning(self, name: str) -> tuple[str, str]:
        effect = "so the deltas that it moves are undefined" if self.moves else "which may move every delta"
        return "baseline_differs", f"{self.reason(name)}, {effect}. Evaluate both with the same setting."


def differences(new: Estimates, old: Estimates) -> Iterator[Difference]:
    ours, theirs = new.settings, old.settings
    if ours.predicted != theirs.predicted:
        yield Difference("--pred", ours.predicted, theirs.predicted, follows_threshold)
    elif _threshold(new) != _threshold(old) and (not new.threshold_rule or new.threshold_rule != old.threshold_rule):
        yield Difference("--threshold", ours.value_of("threshold"), theirs.value_of("threshold"), follows_threshold)
    options = {"weight": _every, "group": _of_groups, "relevance": lambda metric: metric.startswith("ndcg")}
    if ours.scored and theirs.scored:
        options |= {"logits": _of_distribution, "calibration_bins": "ece".__eq__}
    for name, moves in options.items():
        if ours.value_of(name) != theirs.value_of(name):
            yield Difference(flag(name), ours.value_of(name), theirs.value_of(name), moves)
    here, there = _conditions(new), _conditions(old)
    if _besides_periods(here) != _besides_periods(there):
        yield Difference("--where", here, there, None)
    if ours.no_label or theirs.no_label:
        return
    if new.task.has_classes and ours.classes and theirs.classes and set(ours.classes) != set(theirs.classes):
        yield Difference("--classes", ours.classes, theirs.classes, _every)
    ours_any, theirs_any = ours.label_rule == "any", theirs.label_rule == "any"
    if ours_any != theirs_any and max(len(new.state.labels), len(old.state.labels)) > 2:
        yield Difference("--task binary (one label against all others)", ours_any, theirs_any, _every)
    if new.reading.ignored != old.reading.ignored:
        # A label that no row had was ignored for nothing.
        counted = (new.reading.ignored ^ old.reading.ignored) & {*new.state.labels, *old.state.labels}
        shown = (sorted_labels(side.reading.ignored) for side in (new, old))
        yield Difference("--ignore-label", next(shown), next(shown), _every if counted else None)


def _threshold(model: Estimates) -> object:
    """The logit 0 is the probability 0.5."""
    settings = model.settings
    if settings.logits and settings.threshold is not None:
        return ("logit", settings.threshold) if settings.threshold else 0.5
    return settings.threshold


def _every(metric: str) -> bool:
    """A weighted sample stands for the same distribution of scores as all of the rows."""
    return not _of_distribution(metric)


def _of_groups(metric: str) -> bool:
    return find(metric).family == "groups"


def _of_distribution(metric: str) -> bool:
    return "--against" in find(metric).needs


def _shown(value: object) -> str:
    if value is None or isinstance(value, bool) or value == ():
        return "given" if value else "not given"
    return listing(value) if isinstance(value, tuple) else repr(value)


def _conditions(model: Estimates) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for run in model.runs for text in run.options.get("where", ())))


def _besides_periods(conditions: tuple[str, ...]) -> set[str]:
    compact = (re.sub(r"\s*([=<>!]+)\s*", r"\1", text.strip()).replace("==", "=") for text in conditions)
    return {text for text in compact if not _PERIOD.fullmatch(text)}
