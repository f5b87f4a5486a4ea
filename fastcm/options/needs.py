"""What options and metrics need of an evaluation, and the one function that refuses what does not fit."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fastcm.errors import InputError
from fastcm.options import limits
from fastcm.options.point_rules import PointRule
from fastcm.options.settings import Settings
from fastcm.options.table import OPTIONS, Options, flag
from fastcm.tasks import MULTICLASS, TASKS, UNDECIDED

# Each has its test, and what is then lacking. A need may also be a flag, or tasks such as "binary or multiclass".
_NEEDS: dict[str, tuple[Callable[[Settings], bool], str]] = {
    "labels": (lambda settings: not settings.no_label, "labels, which a run with --no-label has not"),
    "scores": (lambda settings: settings.scored, "scores: name their column with --score"),
    "kept bins": (
        lambda settings: settings.bins != 0,
        f"the scores' bins. Past {limits.ALWAYS_BINNED} classes, a run keeps none unless its --metrics need them",
    ),
    "classes": (
        lambda settings: not settings.is_wide,
        f"at most {limits.SCORED_CLASSES:,} classes; more have only {limits.ROW_MEANS}",
    ),
    "no weights": (lambda settings: not settings.weighted, "rows with no weights: leave --weight out"),
    "no predictions": (
        lambda settings: not settings.predicted,
        "the scores to decide the counts, not --pred: use --at",
    ),
    "answers": (
        lambda settings: settings.predicted and (settings.task == UNDECIDED or settings.counts_pairs),
        "--pred, with one class a row and no single --score",
    ),
    "ranks": (
        lambda settings: bool(settings.group) or (settings.scored and settings.task in (MULTICLASS, UNDECIDED)),
        "a multiclass task with a score for each class, or --group",
    ),
}
_AGAINST_THE_REST = " To judge one class against the rest, pass --task binary and --positive."


class Demand(NamedTuple):
    """What one option, metric or rule of a call needs."""

    subject: str
    needs: tuple[str, ...]
    # The way out, if the task is another.
    hint: str = _AGAINST_THE_REST


CURVES = Demand("A curve", ("labels", "scores", "bins"))


def demands_of(options: Options) -> Iterator[Demand]:
    for name, option in OPTIONS.items():
        if option.needs and options.has(name):
            yield Demand(flag(name), option.needs, _AGAINST_THE_REST * ("multiclass" not in option.needs))
    if isinstance(options.threshold, PointRule):
        needs = ("labels", "no predictions", "binary")
        yield Demand(f"--threshold {options.threshold.name}", needs, " For each class's threshold, use --at.")


def refuse_unmet(demands: Iterable[Demand], options: Options, settings: Settings) -> None:
    """Before the scan, the settings have no task yet, and any task will do."""
    for subject, needs, hint in demands:
        for need in needs:
            if lack := _lack(need, options, settings):
                raise InputError(f"{subject} needs {lack}.{hint if need.split()[0] in TASKS else ''}")


def _lack(need: str, options: Options, settings: Settings) -> str:
    if need == "bins":
        return _lack("classes", options, settings) or _lack("kept bins", options, settings)
    if need in _NEEDS:
        is_met, lack = _NEEDS[need]
        return "" if is_met(settings) else lack
    if need.startswith("--"):
        name, _, value = need[2:].replace("-", "_").partition(" ")
        given = (OPTIONS[name].is_setting and settings.value_of(name)) or getattr(options, name)
        return "" if (int(value) in given if value else given not in (None, (), False)) else need
    if settings.task == UNDECIDED or settings.task.name in need.split():
        return ""
    return f"a {need} task, but this one is {settings.task.name}"
