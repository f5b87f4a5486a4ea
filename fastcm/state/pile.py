"""Merge any number of states as they come, in linear time and flat memory."""

from collections.abc import Iterable

from fastcm.errors import InputError
from fastcm.state.coverage import Ledger, Run
from fastcm.state.state import State, merge_states

_SMALLEST_MERGE = 2**23


def _bytes(state: State) -> int:
    held = state.histograms.bins.nbytes if state.histograms else 0
    return (
        held
        + (state.pairs.index.nbytes if state.pairs else 0)
        + sum(sums.nbytes + 1024 for sums in state.sums.values())
    )


class Pile:
    def __init__(self, allow_overlap: bool) -> None:
        self.ledger = Ledger()
        self._allow_overlap = allow_overlap
        self._states: list[State] = []
        self._first_name = ""
        self._waiting = 0

    def add(self, name: str, state: State, runs: Iterable[Run]) -> None:
        if not self._states:
            self._first_name = name
        elif difference := self._states[0].settings.difference(state.settings):
            raise InputError(
                f"{self._first_name} and {name} cannot be merged: {difference}. Evaluate both with the same settings."
            )
        if not self._allow_overlap:
            self.ledger.check(name, runs)
        self.ledger.add(name, runs)
        self._states.append(state)
        self._waiting += _bytes(state)
        if self._waiting > max(2 * _bytes(self._states[0]), _SMALLEST_MERGE):
            self.merged()

    def merged(self) -> State:
        """A single state comes back as it is, with its exact values."""
        if len(self._states) > 1:
            self._states = [merge_states(self._states)]
        self._waiting = 0
        return self._states[0]
