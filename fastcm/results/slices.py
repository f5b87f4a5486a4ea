"""A state's slices as users see them: typed, and in order."""

import re
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from fastcm.spec.keys import Key
from fastcm.spec.spellings import identity
from fastcm.state.state import State

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


class Slices:
    """Slices go by their group's number in the state. Group 0 is the whole."""

    def __init__(self, state: State) -> None:
        self._state = state

    def by(self, group: int) -> dict[str, Any]:
        if not group:
            return {}
        keys = self._state.settings.by[self._state.slices[group - 1][0]]
        return {key.name: value for key, value in zip(keys, self._values[group - 1], strict=True)}

    def identities(self) -> list[Hashable]:
        """What makes each group the same group in another state."""
        by = self._state.settings.by
        slices = self._state.shown_slices()
        return [(), *(frozenset(zip(by[grouping], map(identity, values), strict=True)) for grouping, values in slices)]

    @cached_property
    def order(self) -> list[int]:
        ranks = [
            [{name: at for at, name in enumerate(key.ranges())} if key.cuts else {} for key in keys]
            for keys in self._state.settings.by
        ]

        def place(group: int) -> tuple[int, list[tuple[bool, Any]]]:
            grouping = self._state.slices[group - 1][0]
            values = zip(ranks[grouping], self._values[group - 1], strict=True)
            return grouping, [(value is None, rank.get(value, value)) for rank, value in values]

        return sorted(range(1, self._state.groups), key=place)

    @cached_property
    def _values(self) -> list[tuple[Any, ...]]:
        typed: list[tuple[Any, ...]] = []
        slices = self._state.shown_slices()
        for number, keys in enumerate(self._state.settings.by):
            rows = [values for grouping, values in slices if grouping == number]
            columns = []
            for key, texts in zip(keys, zip(*rows, strict=True), strict=False):
                read = self._reader(key, {text for text in texts if text is not None})
                columns.append([None if text is None else read(text) for text in texts])
            typed += zip(*columns, strict=True)
        return typed

    def _reader(self, key: Key, texts: set[str]) -> Callable[[str], Any]:
        if key.name not in self._state.text_keys:
            if all(map(_INTEGER.fullmatch, texts)):
                return int
            if texts <= {"true", "false"}:
                return "true".__eq__
        return str
