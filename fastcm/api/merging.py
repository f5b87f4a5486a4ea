"""`merge` and `load`: results from saved states. Nothing here imports Numba."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

from fastcm import storage
from fastcm.api.inquiry import Inquiry, opened
from fastcm.api.keywords import ForEvaluate, Judging, Reading, check_names
from fastcm.errors import InputError
from fastcm.results.result import Result
from fastcm.spec.keys import parse_groupings
from fastcm.spec.settings import Settings
from fastcm.spec.values import number
from fastcm.state.pile import Pile


def merge(states: Any, *, allow_overlap: bool = False, filesystem: Any = None, **options: Unpack[Judging]) -> Result:
    """Add up saved states and results. `states` holds paths, globs or Results, and the options ask new questions."""
    check_names("merge", options, ForEvaluate)
    return run_merge(states, {**options, "allow_overlap": allow_overlap, "filesystem": filesystem})


def run_merge(states: Any, keywords: Mapping[str, Any]) -> Result:
    inquiry, filesystem = Inquiry(keywords), keywords.get("filesystem")
    pile, count = Pile(keywords.get("allow_overlap", False)), 0
    for count, state in enumerate(_each(states, filesystem), 1):
        name, saved = opened(state, filesystem, f"result {count}")
        if count == 1:
            _check_answerable(saved.state.settings, keywords)
        pile.add(name, saved.state, saved.runs)
    if not count:
        raise InputError("There are no states to merge.")
    return inquiry.answer(pile.merged(), tuple(pile.ledger.runs.values()))


def load(path: Any, *, filesystem: Any = None, **options: Unpack[Judging]) -> Result:
    """Open a saved state. It keeps the questions that it was saved with (`at`, `beta`, `ci`), unless given others."""
    check_names("load", options, ForEvaluate)
    _, saved = opened(path, filesystem, "the result")
    _check_answerable(saved.state.settings, options)
    asked = vars(saved.asked) | {"at": [rule.text for rule in saved.asked.at]}
    return Inquiry({**asked, **options, "filesystem": filesystem}).answer(saved.state, saved.runs)


def _each(states: Any, filesystem: Any) -> Iterator[Any]:
    for state in states if isinstance(states, Iterable) and not isinstance(states, str) else [states]:
        if isinstance(state, str | os.PathLike):
            yield from storage.expand(state, filesystem)
        else:
            yield state


def _check_answerable(settings: Settings, options: Mapping[str, Any]) -> None:
    """Refuse the options that shape a scan, unless the state has them already."""
    for name, value in options.items():
        if value is None or value is False or (isinstance(value, list | tuple) and not value):
            continue
        if name == "threshold":
            if number("--threshold", value) != settings.threshold:
                raise InputError(
                    f"A state has exact counts only at its own --threshold ({settings.threshold}). Pass "
                    f"--at threshold={value} for the nearest threshold that it holds, or evaluate the data again."
                )
        elif name == "by":
            if not set(parse_groupings(value)) <= set(settings.by):
                held = f"--by {settings.by_text()}" if settings.by else "no slices"
                raise InputError(
                    f"A state cannot be sliced anew, and this one has {held}. Evaluate the data again with that --by."
                )
        elif name in Reading.__annotations__ or name in ("exact", "memory"):
            option = "--" + name.replace("_", "-")
            raise InputError(
                f"{option} acts on the rows, which a state does not keep. Evaluate the data again with it."
            )
