"""A state's slices as users see them: typed, and in order."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcm.errors import listing
from fastcm.options.keys import Key
from fastcm.options.spellings import SliceKey, identities, with_nulls
from fastcm.state.state import State
from fastcm.text import slice_name

KeyValue = str | int | bool | None
# A slice's keys and their values.
By = dict[str, KeyValue]

_DATE = re.compile(r"\d{4}-\d\d")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


def _spelt(by: Mapping[str, object]) -> Hashable:
    return frozenset((key, None if value is None else str(value)) for key, value in by.items())


class Slices:
    """Slices go by their subset's number in the state. Subset 0 is the whole."""

    def __init__(self, state: State) -> None:
        self._state = replace(state, parts={}, unjoined=None)

    @property
    def keys(self) -> list[list[str]]:
        """The names of the keys of each `--by`."""
        return [[key.name for key in keys] for keys in self._state.settings.by]

    @cached_property
    def groupings(self) -> list[np.ndarray]:
        """The subsets of each `--by`, in the order that they are shown."""
        return [
            np.array(subsets, np.int64)[np.lexsort(list(map(_ranks, keys, columns))[::-1])] if subsets else np.arange(0)
            for keys, (subsets, columns) in zip(self._state.settings.by, self._by_grouping, strict=True)
        ]

    @cached_property
    def order(self) -> np.ndarray:
        return np.concatenate([np.arange(0), *self.groupings])

    @cached_property
    def time_keys(self) -> list[str]:
        """The names of those that are periods, or hold dates."""
        found = []
        for keys, (_, columns) in zip(self._state.settings.by, self._by_grouping, strict=True):
            for key, column in zip(keys, columns, strict=True):
                values = [value for value in column if value is not None]
                if key.period or (values and all(_DATE.match(str(value)) for value in values)):
                    found.append(key.name)
        return list(dict.fromkeys(found))

    def by(self, subset: int) -> By:
        if not subset:
            return {}
        keys = self._state.settings.by[self._state.slices[subset - 1][0]]
        return {key.name: value for key, value in zip(keys, self._values[subset - 1], strict=True)}

    def find(self, by: Mapping[str, object]) -> int:
        """The subset with these keys. A value may be given as its text, and so a date as a date."""
        if set(by) not in map(set, self.keys):
            held = f"It is sliced by {listing(map(','.join, self.keys))}." if self.keys else "Evaluate with by=."
            raise KeyError(f"This result has no slices by {','.join(by) or 'nothing'}. {held}")
        if (subset := self.subset_of(by)) is None:
            raise KeyError(f"No slice has {slice_name(by)}.")
        return subset

    def subset_of(self, by: Mapping[str, object]) -> int | None:
        return self._subset_of.get(_spelt(by))

    @cached_property
    def _subset_of(self) -> dict[Hashable, int]:
        return {_spelt(self.by(subset)): subset for subset in range(1, self._state.subsets)}

    def places_in(self, other: "Slices") -> np.ndarray:
        """Each subset's number among another state's, or -1."""
        subset_of = {identity: subset for subset, identity in enumerate(other.identities)}
        return np.array([subset_of.get(identity, -1) for identity in self.identities])

    @cached_property
    def identities(self) -> list[Hashable]:
        """What makes each subset the same subset in another state."""
        by = self._state.settings.by
        return [(), *(frozenset(zip(by[at], values, strict=True)) for at, values in identities(by, self._shown))]

    @cached_property
    def _shown(self) -> list[SliceKey]:
        return with_nulls(self._state.settings.by, self._state.slices, self._state.text_keys)

    @cached_property
    def _values(self) -> list[tuple[KeyValue, ...]]:
        return [values for _, columns in self._by_grouping for values in zip(*columns, strict=True)]

    @cached_property
    def _by_grouping(self) -> list[tuple[list[int], list[list[KeyValue]]]]:
        """For each `--by`: its subsets, and each key's typed values."""
        found = []
        for number, keys in enumerate(self._state.settings.by):
            subsets = [subset for subset, (grouping, _) in enumerate(self._shown, 1) if grouping == number]
            columns = []
            for at, key in enumerate(keys):
                texts = [self._shown[subset - 1][1][at] for subset in subsets]
                read = self._reader(key, {text for text in texts if text is not None})
                columns.append([None if text is None else read(text) for text in texts])
            found.append((subsets, columns))
        return found

    def _reader(self, key: Key, texts: set[str]) -> Callable[[str], KeyValue]:
        if key.name not in self._state.text_keys:
            if all(map(_INTEGER.fullmatch, texts)):
                return int
            if texts <= {"true", "false"}:
                return "true".__eq__
        return str


def _ranks(key: Key, values: list[Any]) -> list[int]:
    """Nulls come last."""
    ordered = key.ranges() if key.cuts else sorted(set(values) - {None})
    rank_of = {value: rank for rank, value in enumerate([*ordered, None])}
    return [rank_of[value] for value in values]
