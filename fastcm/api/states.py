"""Open saved states: paths, globs or results, one at a time or added up."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fastcm import storage
from fastcm.errors import InputError
from fastcm.kernels.threads import usable_cores
from fastcm.options.table import Options
from fastcm.results.result import Result
from fastcm.state import file
from fastcm.state.merging import StateMerger

NamedState = tuple[str, file.Saved]


def opened(state: Any, filesystem: Any, name: str) -> NamedState:
    """Return the name and the content of a saved state or of a result, which goes by `name`."""
    if isinstance(state, Result):
        return name, state._saved()
    if not isinstance(state, str | os.PathLike):
        raise InputError(f"A state is the path of a .fcm file or a Result, not {type(state).__name__}.")
    name = storage.redacted(os.fspath(state))
    saved = file.read(storage.read_bytes(state, filesystem), name)
    saved.state.check_counted(name)
    return name, saved


def each_state(states: Any, filesystem: Any, order: Callable[[str], Any] = str) -> Iterator[Any]:
    """Put each glob's paths in its place."""
    for state in states if isinstance(states, Iterable) and not isinstance(states, str) else [states]:
        if isinstance(state, str | os.PathLike):
            yield from sorted(storage.expand(state, filesystem), key=order)
        else:
            yield state


def baseline_of(options: Options) -> NamedState:
    """The states of `against`, as one."""
    states = list(each_state(options.against, options.filesystem))
    if len(states) == 1:
        return opened(states[0], options.filesystem, "the baseline")
    merger = StateMerger(options.allow_overlap, options.threads or usable_cores())
    for number, state in enumerate(states, 1):
        name, saved = opened(state, options.filesystem, f"result {number}")
        try:
            merger.add(name, saved.state, saved.runs)
        except InputError as error:
            way_out = str(error).replace("pass --allow-overlap", "add them up first with merge --allow-overlap")
            raise InputError(f"--against merges its states, and {way_out}") from None
    merged = file.Saved(merger.merged(), tuple(merger.guard.runs.values()), saved.options)
    return f"the baseline of {len(states):,} states", merged
