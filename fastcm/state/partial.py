"""What a scan of some splits gives. With no row to count, the task is unknown and there is no state yet."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcm.errors import InputError
from fastcm.spec.layout import Widths
from fastcm.spec.settings import Settings
from fastcm.state.state import SliceKey, State, empty_sums, merge_states


class Uncounted(NamedTuple):
    slices: tuple[SliceKey, ...]
    # For each group, the rows of weight 0 and the dropped rows.
    rows: np.ndarray
    filtered: int
    text_keys: frozenset[str]

    def as_state(self, settings: Settings) -> State:
        sums = empty_sums(settings, len(self.rows)) | {"rows": self.rows}
        return State(settings, (), self.slices, sums, None, None, self.filtered, text_keys=self.text_keys)


class Partial(NamedTuple):
    state: State | None = None
    uncounted: tuple[Uncounted, ...] = ()
    # The widths of its rows and where they were first seen, for a merge in another process to check.
    first_seen: tuple[Widths, str] | None = None
    # Warnings that wait for a state.
    notes: frozenset[tuple[str, str]] = frozenset()

    def noting(self, notes: Iterable[tuple[str, str]]) -> "Partial":
        """Add warnings, as (code, message)."""
        if self.state is None:
            return self._replace(notes=self.notes.union(notes))
        return self._replace(state=replace(self.state, notes=self.state.notes.union(notes)))

    def whole(self, source: str) -> State:
        """The state of a finished scan."""
        if self.state is not None:
            return self.state
        weightless, dropped = sum((part.rows[0] for part in self.uncounted), np.zeros(2)).astype(int)
        fates = {
            "were filtered out by --where or --ignore-label": sum(part.filtered for part in self.uncounted),
            "were dropped for a missing value": dropped,
            "have the weight 0": weightless,
        }
        why = ", and ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
        raise InputError(f"There are no rows to evaluate in {source}{f': {why}' if why else ''}.")


def merge_partials(parts: Sequence[Partial]) -> Partial:
    states = [part.state for part in parts if part.state is not None]
    uncounted = tuple(each for part in parts for each in part.uncounted if each.filtered or each.rows.any())
    notes = frozenset().union(*(part.notes for part in parts))
    if not states:
        return Partial(None, uncounted, notes=notes)
    return Partial(merge_states([*states, *(each.as_state(states[0].settings) for each in uncounted)])).noting(notes)
