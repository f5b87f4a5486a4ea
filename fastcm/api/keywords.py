"""The keywords of the entry points, by what they decide. docs/python.md explains each."""

import codecs
from collections.abc import Mapping
from typing import Any, TypedDict

from fastcm.errors import InputError, suggestion
from fastcm.spec.values import check_flag, whole_number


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


def check_values(keywords: Mapping[str, Any]) -> None:
    """Refuse nonsense in the keywords that a call may have no use for, or would take for true."""
    for name in ("logits", "drop_missing", "ci", "exact", "allow_overlap"):
        check_flag(name, keywords.get(name))
    if keywords.get("threads") is not None:
        whole_number("--threads", keywords["threads"], 1, 1024)
    executor, scheduler, filesystem = (keywords.get(name) for name in ("executor", "scheduler", "filesystem"))
    if executor is not None and scheduler is not None:
        raise InputError("Pass either executor or scheduler, not both.")
    if executor is not None and (isinstance(executor, type) or not callable(getattr(executor, "submit", None))):
        raise InputError(
            f"executor takes a Dask client or a concurrent.futures executor, not a {type(executor).__name__}. "
            "A Dask scheduler's address goes in scheduler=."
        )
    if isinstance(scheduler, int | float | list | dict):
        raise InputError(f"scheduler takes the address of a Dask scheduler, not {scheduler!r}.")
    if isinstance(filesystem, str | int | float | list | dict):
        raise InputError(f"filesystem takes a pyarrow or fsspec file system, not a {type(filesystem).__name__}.")
    if (encoding := keywords.get("encoding")) is not None:
        try:
            codecs.lookup(encoding)
        except (LookupError, TypeError):
            raise InputError(f"--encoding {encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
