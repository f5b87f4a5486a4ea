"""The options of a scan: which columns it reads and how it counts them."""

from dataclasses import dataclass
from typing import Any

from fastcm.errors import InputError, listing
from fastcm.spec import limits
from fastcm.spec.keys import Key, parse_groupings
from fastcm.spec.labels import Label, canonical
from fastcm.spec.values import comma_separated, number, several, texts, whole_number

TASKS = ("binary", "multiclass", "multilabel")


@dataclass(frozen=True)
class ScanOptions:
    label: tuple[str, ...]
    score: tuple[str, ...]
    pred: tuple[str, ...]
    weight: str | None
    positive: Label | None
    classes: tuple[Label, ...] | None
    task: str | None
    threshold: float | None
    logits: bool
    top_k: tuple[int, ...]
    calibration_bins: int
    by: tuple[tuple[Key, ...], ...]
    where: tuple[str, ...]
    encoding: str | None
    names: tuple[str, ...] | None
    bins: int | None
    slice_bins: int | None
    pin: tuple[float, ...]
    drop_missing: bool
    ignore_label: tuple[Label, ...]


def scan_options(
    *,
    label: Any = None,
    score: Any = None,
    pred: Any = None,
    weight: Any = None,
    positive: Any = None,
    classes: Any = None,
    task: str | None = None,
    threshold: Any = None,
    logits: Any = False,
    top_k: Any = None,
    calibration_bins: Any = None,
    by: Any = None,
    where: Any = None,
    encoding: str | None = None,
    names: Any = None,
    bins: Any = None,
    slice_bins: Any = None,
    pin: Any = None,
    drop_missing: Any = False,
    ignore_label: Any = None,
) -> ScanOptions:
    if task is not None and task not in TASKS:
        raise InputError(f"--task must be one of {', '.join(TASKS)}, not {task!r}.")
    weights, predictions = texts("--weight", weight), texts("--pred", pred)
    if len(weights) > 1 or len(several(positive)) > 1:
        raise InputError("--weight and --positive each take one value.")
    pins = tuple(sorted({number("--pin", value) + 0.0 for value in several(pin)}))
    if len(pins) > limits.PINS:
        raise InputError(f"At most {limits.PINS} scores can be pinned. For exact values, pass --exact.")
    return ScanOptions(
        label=texts("--label", label) or ("label",),
        score=texts("--score", score) or (() if predictions else ("score",)),
        pred=predictions,
        weight=weights[0] if weights else None,
        positive=canonical(several(positive)[0]) if several(positive) else None,
        classes=None if classes is None else distinct_classes(comma_separated(classes)),
        task=task,
        threshold=None if threshold is None else number("--threshold", threshold),
        logits=bool(logits),
        top_k=tuple(sorted({whole_number("--top-k", k, 1) for k in several(top_k)})),
        calibration_bins=whole_number(
            "--calibration-bins", 10 if calibration_bins is None else calibration_bins, 1, limits.CALIBRATION_BINS
        ),
        by=parse_groupings(by),
        where=texts("--where", where),
        encoding=encoding,
        names=None if names is None else texts("--names", comma_separated(names)),
        bins=None if bins is None else whole_number("--bins", bins, 4, limits.BINS),
        slice_bins=None if slice_bins is None else whole_number("--slice-bins", slice_bins, 4, limits.BINS),
        pin=pins,
        drop_missing=bool(drop_missing),
        ignore_label=tuple(dict.fromkeys(canonical(value) for value in several(ignore_label))),
    )


def distinct_classes(names: Any) -> tuple[Label, ...]:
    classes = tuple(canonical(name) for name in names)
    if not classes or len(set(classes)) < len(classes) or "" in classes:
        raise InputError(f"The classes must be named, each once, but they are {listing(names)}. Check --classes.")
    return classes
