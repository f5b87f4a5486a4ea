"""Settle the task from the options and the widths of the columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastcm.errors import InputError, listing
from fastcm.options import limits, values
from fastcm.options.labels import TOKEN_LISTS, Label, LabelRule, binary_fault
from fastcm.options.needs import Demand, refuse_unmet
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.tasks import BINARY, MULTICLASS, MULTILABEL, UNDECIDED, Task


class Widths(NamedTuple):
    """The values that each row has. A role that is not in use has 0."""

    label: int
    score: int
    pred: int
    # The class of each score, where the source tells and they are not 0, 1, 2 and so on.
    classes: tuple[Label, ...] | None = None


@dataclass(frozen=True)
class Layout:
    settings: Settings
    widths: Widths
    # For a binary task with a score for each class: the positive class's.
    element: int | None
    # Warnings, as (code, message), that the counts cannot show.
    notes: frozenset[tuple[str, str]]


def settle(options: Options, widths: Widths, demands: Sequence[Demand] = ()) -> Layout:
    task = options.task or _default_task(options, widths)
    row_means = task == MULTICLASS and bool(options.metrics) and all(map(limits.is_row_mean, options.metrics or ()))
    _check_widths(task, widths, limits.ROW_SCORES if row_means else limits.SCORED_CLASSES)
    if widths.pred > 1 and task == MULTICLASS and not options.task:
        raise InputError(
            f"--pred takes one class a row, not {widths.pred} values. If they are one-hot, pass --task multiclass."
        )
    given = Settings.of(options)._replace(task=task, scored=widths.score > 0, predicted=widths.pred > 0)
    # What needs bins is judged once the classes are known.
    refuse_unmet(demands, options, given._replace(classes=None))
    if options.group and max(options.top_k, default=0) > limits.PLACES:
        raise InputError(f"With --group, --top-k is at most {limits.PLACES:,}.")
    if options.direction == "lower" and options.logits and task == MULTICLASS:
        raise InputError("Softmax gives the highest logit the most, so it cannot go with --direction lower.")
    classes = _classes(task, options, widths)
    positive = 1 if options.positive is None else options.positive
    rule: LabelRule = "usual" if options.positive is None else "any" if options.task == BINARY else "two"

    notes = set()
    element = None
    if task == BINARY and widths.score > 1:
        element = _positive_element(classes, positive, rule, widths.score)
        if classes is None and positive not in (-1, *range(widths.score)):
            message = f"Element 1 is taken as the score of {positive!r}. If it is not, give the order with --classes."
            notes.add(("assumed_element", message))

    threshold, default_threshold = None, 0.0 if options.logits else 0.5
    if task != MULTICLASS and not widths.pred:
        threshold = given.oriented(options.threshold if isinstance(options.threshold, float) else default_threshold)
    elif options.threshold not in (None, default_threshold):
        decider = "the predictions decide" if widths.pred else "the highest score decides"
        notes.add(("unused_threshold", f"--threshold has no effect, since {decider} the counts. Try --at threshold=T."))

    settings = given._replace(positive=positive, label_rule=rule, classes=classes, threshold=threshold)
    settings = settings._replace(pins=settings.value_of("pin"), bins=options.bins or settings.usual_bins)
    refuse_unmet(demands, options, settings)
    return Layout(settings, widths, element, frozenset(notes))


def _default_task(options: Options, widths: Widths) -> Task:
    if widths.label > 1:
        return MULTILABEL
    if options.background and options.positive is None and widths.score != 1:
        return MULTICLASS
    if options.positive is not None or widths.score == 1 or (widths.score == 2 and len(options.score) == 1):
        return BINARY
    return MULTICLASS if widths.score else UNDECIDED


def _check_widths(task: Task, widths: Widths, most_scores: int) -> None:
    if task == MULTILABEL or (task == MULTICLASS and widths.label > 1):
        one_class = 1 if task == MULTICLASS and widths.pred == 1 else 0
        for option, width in (("--score", widths.score), ("--pred", widths.pred - one_class)):
            if width not in (0, widths.label):
                raise InputError(f"Each row has {widths.label} labels but {width} values of {option}; they must match.")
    elif widths.label > 1:
        raise InputError(
            f"A {task.name} task takes one label a row, not {widths.label}. For several labels of 0 or 1, pass "
            f"--task multilabel. {TOKEN_LISTS}"
        )
    elif widths.pred > 1 and not (task == MULTICLASS and widths.score in (0, widths.pred)):
        raise InputError(f"--pred takes one class a row, not {widths.pred} values. If they are scores, pass --score.")
    elif task == MULTICLASS and widths.score == 1:
        raise InputError("A multiclass task needs a score for each class: repeat --score, or name a vector column.")
    if task == MULTILABEL and widths.label > (limits.SCORED_CLASSES if widths.score else limits.CLASSES):
        raise InputError(
            f"Each row has {widths.label:,} labels, and the limit of a multilabel task is {limits.SCORED_CLASSES:,} "
            f"with scores, or {limits.CLASSES:,} with hard predictions (--pred) alone. Evaluate the labels in parts."
        )
    if widths.score > most_scores:
        raise InputError(
            f"Each row has {widths.score:,} classes, and the limit with scores is {limits.SCORED_CLASSES:,}. "
            f"Hard predictions (--pred) with no --score may have {limits.CLASSES:,}. Evaluating one model, with "
            f"--metrics among {limits.ROW_MEANS} and nothing that needs more, takes {limits.ROW_SCORES:,}."
        )


def multiclass_classes(options: Options, width: int) -> tuple[Label, ...]:
    """The classes of a multiclass task whose labels or predictions are one-hot, with this many values a row."""
    columns = next((names for names in (options.label, options.score, options.pred) if len(names) > 1), None)
    classes = options.classes or (values.classes("--classes", columns) if columns else tuple(range(width)))
    if len(classes) != width:
        raise InputError(
            f"There are {len(classes)} classes ({listing(classes)}), but a one-hot row has {width} values. "
            + TOKEN_LISTS
        )
    if fault := limits.classes_fault(width):
        raise InputError(fault)
    return classes


def _classes(task: Task, options: Options, widths: Widths) -> tuple[Label, ...] | None:
    if task == MULTICLASS and (one_hot := max(widths.label, widths.pred)) > 1:
        return multiclass_classes(options, one_hot)
    width, columns = (widths.label, options.label) if task == MULTILABEL else (widths.score, options.score)
    if options.classes is not None:
        if (width > 1 or task == MULTILABEL) and len(options.classes) != width:
            raise InputError(f"--classes names {len(options.classes)} classes, but each row has {width} values.")
        if widths.score <= limits.SCORED_CLASSES and (fault := limits.classes_fault(len(options.classes))):
            raise InputError(fault)
        return options.classes
    if widths.classes:
        return widths.classes
    if len(columns) > 1:
        return values.classes("--classes", columns)
    return tuple(range(width)) if task == MULTILABEL or (task == MULTICLASS and width) else None


def _positive_element(classes: tuple[Label, ...] | None, positive: Label, rule: LabelRule, width: int) -> int:
    if classes is not None and (fault := binary_fault(classes, "usual" if rule == "usual" else "any")):
        raise InputError(f"{fault} If those are not the labels, name each score's class with --classes.")
    known = classes or tuple(range(width))
    if positive in known:
        return known.index(positive)
    if classes is None and width == 2:
        return 0 if positive == -1 else 1
    raise InputError(
        f"--positive {positive!r} is not among the classes of the scores ({listing(known)}). "
        "Name each score's class with --classes."
    )
