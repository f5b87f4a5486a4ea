"""The keywords of the entry points, by what they decide. docs/python.md explains each."""

from collections.abc import Mapping
from typing import Any, TypedDict

from fastcm.errors import suggestion


class Reading(TypedDict, total=False):
    """How rows are read and counted."""

    weight: Any
    positive: Any
    classes: Any
    task: str | None
    threshold: float | None
    logits: bool
    top_k: Any
    calibration_bins: int | None
    by: Any
    where: Any
    encoding: str | None
    names: Any
    bins: int | None
    slice_bins: int | None
    pin: Any
    drop_missing: bool
    ignore_label: Any


class Asking(TypedDict, total=False):
    """What is asked of the state."""

    at: Any
    beta: float | None
    max_fpr: float | None
    ci: bool
    confidence: float | None


class Gating(TypedDict, total=False):
    require: Any
    require_each: Any
    min_rows: int | None


class Running(TypedDict, total=False):
    threads: int | None
    executor: Any
    scheduler: str | None
    filesystem: Any


class Judging(Asking, Gating, total=False):
    against: Any


class ForEvaluator(Reading, Judging, total=False):
    threads: int | None
    filesystem: Any
    exact: bool


class ForCompare(Reading, Asking, Gating, Running, total=False):
    exact: bool
    memory: Any


class ForEvaluate(ForCompare, total=False):
    against: Any


def pick(keywords: Mapping[str, Any], kind: type) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name in kind.__annotations__}


def check_names(function: str, keywords: Mapping[str, Any], *kinds: type) -> None:
    known = [name for kind in kinds for name in kind.__annotations__]
    for name in keywords:
        if name in ("json", "table", "curve", "report", "save"):
            raise TypeError(f"{function}() takes no {name!r}: outputs are methods of the result.")
        if name not in known:
            raise TypeError(f"{function}() has no keyword {name!r}.{suggestion(name, known)}")
