"""A state's slices as users see them: typed, and in order."""

import re
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from fastcm.options.keys import Key
from fastcm.options.spellings import SliceKey, identities, with_nulls
from fastcm.state.state import State

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


class Slices:
    """Slices go by their subset's number in the state. Subset 0 is the whole."""

    def __init__(self, state: State) -> None:
        self._state = state

    def by(self, subset: int) -> dict[str, Any]:
        if not subset:
            return {}
        keys = self._state.settings.by[self._state.slices[subset - 1][0]]
        return {key.name: value for key, value in zip(keys, self._values[subset - 1], strict=True)}

    def identities(self) -> list[Hashable]:
        """What makes each subset the same subset in another state."""
        by = self._state.settings.by
        return [(), *(frozenset(zip(by[at], values, strict=True)) for at, values in identities(by, self._shown))]

    @cached_property
    def _shown(self) -> list[SliceKey]:
        return with_nulls(self._state.settings.by, self._state.slices, self._state.text_keys)

    @cached_property
    def order(self) -> list[int]:
        ranks = [
            [{name: at for at, name in enumerate(key.ranges())} if key.cuts else {} for key in keys]
            for keys in self._state.settings.by
        ]

        def place(subset: int) -> tuple[int, list[tuple[bool, Any]]]:
            grouping = self._state.slices[subset - 1][0]
            values = zip(ranks[grouping], self._values[subset - 1], strict=True)
            return grouping, [(value is None, rank.get(value, value)) for rank, value in values]

        return sorted(range(1, self._state.subsets), key=place)

    @cached_property
    def _values(self) -> list[tuple[Any, ...]]:
        typed: list[tuple[Any, ...]] = []
        for number, keys in enumerate(self._state.settings.by):
            rows = [values for grouping, values in self._shown if grouping == number]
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
