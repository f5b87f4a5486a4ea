"""Settle the task from the options and the widths of the columns."""

from dataclasses import dataclass
from typing import NamedTuple

from fastcm.errors import InputError, listing
from fastcm.spec import limits
from fastcm.spec.labels import TOKEN_LISTS, Label, LabelRule, binary_fault
from fastcm.spec.options import ScanOptions, distinct_classes
from fastcm.spec.settings import Settings


class Widths(NamedTuple):
    """The values that each row has. A role that is not in use has 0."""

    label: int
    score: int
    pred: int


@dataclass(frozen=True)
class Layout:
    settings: Settings
    widths: Widths
    # For a binary task with a score for each class: the positive class's.
    element: int | None
    # Warnings, as (code, message), that the counts cannot show.
    notes: frozenset[tuple[str, str]]


def settle(options: ScanOptions, widths: Widths) -> Layout:
    task = options.task or _default_task(options, widths)
    _check_widths(task, widths)
    if widths.pred > 1 and task == "multiclass" and not options.task:
        raise InputError(
            f"--pred takes one class a row, not {widths.pred} values. If they are one-hot, pass --task multiclass."
        )
    _check_options(task, options, widths)
    classes = _classes(task, options, widths)
    positive = 1 if options.positive is None else options.positive
    rule: LabelRule = "usual" if options.positive is None else "any" if options.task == "binary" else "two"

    notes = set()
    element = None
    if task == "binary" and widths.score > 1:
        element = _positive_element(classes, positive, rule, widths.score)
        if classes is None and positive not in (-1, *range(widths.score)):
            message = f"Element 1 is taken as the score of {positive!r}. If it is not, give the order with --classes."
            notes.add(("assumed_element", message))

    threshold = None
    default_threshold = 0.0 if options.logits else 0.5
    if task != "multiclass" and not widths.pred:
        threshold = default_threshold if options.threshold is None else options.threshold
    elif options.threshold not in (None, default_threshold):
        decider = "the predictions decide" if widths.pred else "the highest score decides"
        notes.add(("unused_threshold", f"--threshold has no effect, since {decider} the counts. Try --at threshold=T."))

    settings = Settings(
        task=task,
        scored=widths.score > 0,
        predicted=widths.pred > 0,
        positive=positive,
        label_rule=rule,
        classes=classes,
        threshold=threshold,
        logits=options.logits,
        weighted=options.weight is not None,
        by=options.by,
        top_k=options.top_k,
        pins=options.pin,
        bins=options.bins or (65_536 if task == "binary" or not widths.score else 4_096),
        slice_bins=options.slice_bins,
        calibration_bins=options.calibration_bins,
    )
    return Layout(settings, widths, element, frozenset(notes))


def _default_task(options: ScanOptions, widths: Widths) -> str | None:
    if widths.label > 1:
        return "multilabel"
    if options.positive is not None or widths.score == 1 or (widths.score == 2 and len(options.score) == 1):
        return "binary"
    return "multiclass" if widths.score else None


def _check_widths(task: str | None, widths: Widths) -> None:
    if task == "multilabel" or (task == "multiclass" and widths.label > 1):
        one_class = 1 if task == "multiclass" and widths.pred == 1 else 0
        for option, width in (("--score", widths.score), ("--pred", widths.pred - one_class)):
            if width not in (0, widths.label):
                raise InputError(f"Each row has {widths.label} labels but {width} values of {option}; they must match.")
    elif widths.label > 1:
        raise InputError(
            f"A {task} task takes one label a row, not {widths.label}. For several labels of 0 or 1, pass "
            f"--task multilabel. {TOKEN_LISTS}"
        )
    elif widths.pred > 1 and not (task == "multiclass" and widths.score in (0, widths.pred)):
        raise InputError(f"--pred takes one class a row, not {widths.pred} values. If they are scores, pass --score.")
    elif task == "multiclass" and widths.score == 1:
        raise InputError("A multiclass task needs a score for each class: repeat --score, or name a vector column.")
    if task == "multilabel" and widths.label > limits.SCORED_CLASSES:
        raise InputError(
            f"Each row has {widths.label:,} labels, and the limit of a multilabel task is {limits.SCORED_CLASSES:,}. "
            "Evaluate the labels in parts."
        )
    if widths.score > limits.SCORED_CLASSES:
        raise InputError(
            f"Each row has {widths.score:,} classes, and the limit with scores is {limits.SCORED_CLASSES:,}. "
            f"Hard predictions (--pred) with no --score may have {limits.CLASSES:,}."
        )


def _check_options(task: str | None, options: ScanOptions, widths: Widths) -> None:
    if options.top_k and not (task == "multiclass" and widths.score):
        raise InputError("--top-k needs a multiclass task with a score for each class.")
    if task == "multiclass" and options.positive is not None:
        raise InputError("A multiclass task has no positive label. Leave --positive out, or pass --task binary.")
    if not widths.score and (options.logits or options.pin):
        raise InputError("--logits and --pin describe scores. Name the column with --score.")


def multiclass_classes(options: ScanOptions, width: int) -> tuple[Label, ...]:
    """The classes of a multiclass task whose labels or predictions are one-hot, with this many values a row."""
    columns = next((names for names in (options.label, options.score, options.pred) if len(names) > 1), None)
    classes = options.classes or (distinct_classes(columns) if columns else tuple(range(width)))
    if len(classes) != width:
        raise InputError(
            f"There are {len(classes)} classes ({listing(classes)}), but a one-hot row has {width} values. "
            + TOKEN_LISTS
        )
    if fault := limits.classes_fault(width):
        raise InputError(fault)
    return classes


def _classes(task: str | None, options: ScanOptions, widths: Widths) -> tuple[Label, ...] | None:
    if task == "multiclass" and (one_hot := max(widths.label, widths.pred)) > 1:
        return multiclass_classes(options, one_hot)
    width, columns = (widths.label, options.label) if task == "multilabel" else (widths.score, options.score)
    if options.classes is not None:
        if (width > 1 or task == "multilabel") and len(options.classes) != width:
            raise InputError(f"--classes names {len(options.classes)} classes, but each row has {width} values.")
        if fault := limits.classes_fault(len(options.classes)):
            raise InputError(fault)
        return options.classes
    if len(columns) > 1:
        return distinct_classes(columns)
    return tuple(range(width)) if task == "multilabel" or (task == "multiclass" and width) else None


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
