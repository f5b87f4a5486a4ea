"""Give each row the number of its slice."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import all_rounded, stored_type
from fastcm.options import limits
from fastcm.options.keys import Groupings, Key
from fastcm.options.spellings import NULL_WORDS, SliceKey, identities, identity, key_values, preferred, rewritten
from fastcm.scan.encoder import Encoder, Numbering
from fastcm.sources.batch import Column, ColumnRequest, any_marked
from fastcm.text import as_word

_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M"}
NumberOf = Callable[[Any], int]


def column_for(key: Key) -> ColumnRequest:
    return ColumnRequest(key.column, "time" if key.period else "number" if key.cuts else "value")


class Slicer:
    """Numbers the slices of every `--by` as subsets. A lone key's values lead straight to those numbers."""

    def __init__(self, by: Groupings, known: Sequence[SliceKey] = ()) -> None:
        """`known` has the slices that a first pass found in the same rows."""
        self._by, self.text_keys = by, frozenset[str]()
        self._subsets = Numbering([None, *identities(by, known)])
        # The words that the first pass has joined with null.
        self._nulls = {name: NULL_WORDS - texts for name, texts in key_values(by, known).items()} if known else {}
        # By a key's name, the ways in which its values were written. By place, the values and pairs of crossed keys.
        self._numberings = defaultdict[Any, Numbering](Numbering)
        self._encoders = defaultdict[Hashable, Encoder](Encoder)
        self._strides: dict[Hashable, int] = {}

    @property
    def subsets(self) -> int:
        return len(self._subsets)

    def slices(self) -> tuple[SliceKey, ...]:
        spellings = {key.name: preferred(self._numberings[key.name]) for keys in self._by for key in keys}
        changes = {name: {old: new for old, new in each.items() if old != new} for name, each in spellings.items()}
        return tuple(rewritten(self._by, list(self._subsets)[1:], changes))

    def mark(self) -> tuple[Any, ...]:
        return self.text_keys, self.subsets, {place: len(names) for place, names in self._numberings.items()}

    def restore(self, mark: tuple[Any, ...]) -> None:
        self.text_keys, subsets, sizes = mark
        self._subsets.truncate(subsets)
        self._encoders.clear()
        for place, names in self._numberings.items():
            names.truncate(sizes.get(place, 0))

    def number(self, column_of: Callable[[Key], Column], origin: str) -> Iterator[np.ndarray]:
        """Yield, for each `--by`, the subset of each row."""
        for grouping, keys in enumerate(self._by):

            def number_of(names: tuple[Any, ...], at: int, grouping: int = grouping) -> int:
                """Of the values of the keys up to one."""
                if at < len(self._by[grouping]) - 1:
                    return self._numberings[grouping, at, "crossed"].number(names)
                return self._subsets.number((grouping, names))

            crossed = self._encode((grouping, 0), column_of(keys[0]), lambda name: number_of((name,), 0), origin)
            for at, key in enumerate(keys[1:], 1):
                own = self._encode((grouping, at), column_of(key), self._numberings[grouping, at].number, origin)
                crossed = self._cross(grouping, at, crossed, own, partial(number_of, at=at))
            yield crossed

    def check_count(self, classes: int) -> None:
        if (slices := self.subsets - 1) > min(limits.SLICES, limits.SLICES_TIMES_CLASSES // classes):
            largest = np.bincount([key[0] for key in self._subsets if key]).argmax()
            limits.check_slices(slices, classes, ",".join(key.name for key in self._by[largest]))

    def _cross(self, grouping: int, at: int, left: np.ndarray, right: np.ndarray, number_of: NumberOf) -> np.ndarray:
        lefts, rights = self._numberings[grouping, at - 1, "crossed"], self._numberings[grouping, at]
        encoder, stride = self._encoders[grouping, at, "crossed"], 1 << len(rights).bit_length()
        if self._strides.setdefault((grouping, at), stride) != stride:
            self._strides[grouping, at] = stride
            encoder.forget()
        names = cache(lambda: (list(lefts), list(rights)))
        pairs = np.multiply(left, stride, dtype=np.int32 if len(lefts) * stride < 2**31 else np.int64)
        pairs += right
        return encoder.encode(
            Column(pairs), lambda pair: number_of((*names()[0][pair // stride], names()[1][pair % stride]))
        )

    def _encode(self, place: tuple[int, int], column: Column, number_of: NumberOf, origin: str) -> np.ndarray:
        key, values = self._by[place[0]][place[1]], column.values
        if values.ndim > 1:
            raise InputError(f"{origin}: --by {key.name} is a list. Slice by one element, as {key.column}[0].")
        kinds = set() if column.untyped or key.name in self.text_keys else set(map(type, column.levels or ()))
        if any(issubclass(kind, str) for kind in kinds):
            self.text_keys |= {key.name}
        missing = any_marked(column.missing, np.isnan(values) if values.dtype.kind in "fM" else None)
        present = values if missing is None else values[~missing]
        named, name_of = self._named(key, Column(present, None, column.levels), origin)
        found = self._encoders[place].encode(named, lambda value: number_of(name_of(value)))
        if missing is None:
            return found
        numbers = np.full(len(values), number_of(None), np.int32)
        numbers[~missing] = found
        return numbers

    def _named(self, key: Key, column: Column, origin: str) -> tuple[Column, Callable[[Any], str | None]]:
        """Return the values that tell a key's slices apart, and what names them."""
        values = column.values
        if key.cuts:
            # Cuts are rounded as thresholds are, so that float32 0.1 lies in [0.1, ...).
            cuts = all_rounded(np.array(key.cuts), stored_type(values.dtype))
            cuts = cuts.astype(values.dtype) if values.dtype.kind == "f" else cuts
            return Column(np.searchsorted(cuts, values, "right")), key.ranges().__getitem__
        if key.period:
            unit: Any = _UNITS[key.period]
            ticks = values.astype(f"datetime64[{unit}]").view(np.int64)
            if key.period == "week":
                # A week is named by its Monday, and day 0 was a Thursday.
                ticks = ticks - (ticks + 3) % 7
            return Column(ticks), lambda tick: str(np.datetime64(tick, unit)) + (":00" if unit == "h" else "")
        texts, nulls = self._numberings[key.name], self._nulls.get(key.name, ())

        def name_of(value: object) -> str | None:
            if isinstance(value, float) and not value.is_integer():
                raise InputError(
                    f"{origin}: --by {key.name} holds fractions, such as {value:.6g}, so nearly every row would be a "
                    f"slice. Cut it into ranges, as {key.column}:10:100."
                )
            if len(texts) > 2 * limits.SLICES:
                limits.check_slices(len(texts), 1, key.name)
            texts.number(text := _text(value))
            return None if text in nulls else identity(text)

        return column, name_of


def _text(value: object) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return as_word(int(value) if isinstance(value, float) else value)
