"""Open saved states: paths, globs or results, one at a time or added up."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fastcm import storage
from fastcm.errors import InputError
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.table import Options
from fastcm.results.result import Result
from fastcm.state import file
from fastcm.state.coverage import Run, shared_files
from fastcm.state.merger import StateMerger

NamedState = tuple[str, file.Saved]


def is_evaluator(state: object) -> bool:
    """By its name, since importing the class would load all that a scan needs."""
    return any(kind.__name__ == "Evaluator" and kind.__module__ == "fastcm" for kind in type(state).__mro__)


def opened(state: Any, filesystem: storage.FileSystem, name: str) -> NamedState:
    """Return the name and the content of a saved state or of a result, which goes by `name`."""
    state = state.result() if is_evaluator(state) else state
    if isinstance(state, Result):
        return name, state._outcome.saved()
    if not isinstance(state, str | os.PathLike):
        raise InputError(f"A state is the path of a .fcm file, a Result or an Evaluator, not {type(state).__name__}.")
    name = storage.redacted(os.fspath(state))
    saved = file.read(storage.read_bytes(state, filesystem), name)
    saved.state.check_counted(name)
    return name, saved


def each_state(states: object, filesystem: storage.FileSystem, order: Callable[[str], Any] = str) -> Iterator[Any]:
    """Put each glob's paths in its place."""
    for state in states if isinstance(states, Iterable) and not isinstance(states, str) else [states]:
        if isinstance(state, str | os.PathLike):
            yield from sorted(storage.expand(state, filesystem), key=order)
        else:
            yield state


class Baseline(NamedTuple):
    """The states of `against`, as one."""

    name: str
    saved: file.Saved
    # The runs of each state.
    runs: tuple[tuple[Run, ...], ...]
    # What each was opened from, unless the baseline has been pickled since.
    states: tuple[object, ...] = ()

    def without(self, own: Sequence[Run], options: Options) -> "Baseline":
        """When a job is run again, a glob of states takes in the one that its first try saved."""
        ids = {run.id for run in own}
        others = [
            state
            for state, runs in zip(self.states, self.runs, strict=False)
            if not shared_files(own, runs) and ids.isdisjoint(run.id for run in runs)
        ]
        return baseline_of(others, options) if 0 < len(others) < len(self.states) else self


def baseline_of(against: object, options: Options) -> Baseline:
    states, runs = tuple(each_state(against, options.filesystem)), []
    merger = StateMerger(options.allow_overlap, options.threads or usable_cores())
    for number, state in enumerate(states, 1):
        name, saved = opened(state, options.filesystem, f"result {number}" if len(states) > 1 else "the baseline")
        runs.append(saved.runs)
        try:
            merger.add(name, saved.state, saved.runs)
        except InputError as error:
            way_out = str(error).replace("pass --allow-overlap", "add them up first with merge --allow-overlap")
            raise InputError(f"--against merges its states, and {way_out}") from None
    merged = file.Saved(merger.merged(), tuple(merger.guard.runs.values()), saved.options)
    return Baseline(
        name if len(states) == 1 else f"the baseline of {len(states):,} states", merged, tuple(runs), states
    )
