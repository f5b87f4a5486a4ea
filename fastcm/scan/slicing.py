"""Give each row the number of its slice."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.scan.coder import Coder
from fastcm.sources.batch import Column, Wanted
from fastcm.spec import limits
from fastcm.spec.keys import Key
from fastcm.spec.spellings import Spellings, identity, preferred

_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M"}


def wanted_for(key: Key) -> Wanted:
    return Wanted(key.column, "time" if key.period else "number" if key.cuts else "value")


class Slicer:
    """Numbers the slices of one `--by`. Crossed keys are numbered one by one, and then pair by pair."""

    def __init__(self, keys: tuple[Key, ...]) -> None:
        self.keys = keys
        self._values = [Coder() for _ in keys]
        self._crossings = [Coder() for _ in keys[1:]]
        self._strides = [0] * len(self._crossings)
        # Plain keys are numbered by their `identity`, and these gather the ways in which they were written.
        self._texts = [Coder() for _ in keys]
        self.coders = [*self._texts, *self._values, *self._crossings]
        # For a second pass: those of the state that the first one made.
        self.spellings: Mapping[str, Spellings] = {}

    def __len__(self) -> int:
        return len(self.coders[-1].numbers)

    def slices(self) -> list[tuple[str | None, ...]]:
        found: list[tuple[str | None, ...]] = [(name,) for name in self._names(0)]
        for at, crossing in enumerate(self._crossings, 1):
            names = self._names(at)
            found = [(*found[left], names[right]) for left, right in crossing.numbers]
        return found

    def _names(self, at: int) -> list[str | None]:
        spellings = self.spellings.get(self.keys[at].name) or preferred(self._texts[at].numbers)
        return [spellings.get(name, name) for name in self._values[at].numbers]

    def number(self, columns: list[Column], origin: str) -> np.ndarray:
        numbers = [_number(*each, origin) for each in zip(self.keys, self._values, self._texts, columns, strict=True)]
        crossed = numbers[0]
        for at, crossing in enumerate(self._crossings):
            stride = 1 << len(self._values[at + 1].numbers).bit_length()
            if stride != self._strides[at]:
                self._strides[at] = stride
                crossing.reinterpret()
            pairs = Column(crossed.astype(np.int64) * stride + numbers[at + 1])
            crossed = crossing.code(pairs, lambda pair, stride=stride: divmod(pair, stride))  # type: ignore[misc]
        return crossed


def _number(key: Key, coder: Coder, texts: Coder, column: Column, origin: str) -> np.ndarray:
    values, missing = column.values, column.missing
    if values.ndim > 1:
        raise InputError(f"{origin}: --by {key.name} is a list. Slice by one element, as {key.column}[0].")
    if values.dtype.kind in "fM":
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    if missing is None or not missing.any():
        return _number_present(key, coder, texts, Column(values, None, column.levels), origin)
    numbers = np.full(len(values), coder.number(None), np.int32)
    numbers[~missing] = _number_present(key, coder, texts, Column(values[~missing], None, column.levels), origin)
    return numbers


def _number_present(key: Key, coder: Coder, texts: Coder, column: Column, origin: str) -> np.ndarray:
    values = column.values
    if key.cuts:
        # Cuts are rounded as thresholds are, so that float32 0.1 lies in [0.1, ...).
        with np.errstate(over="ignore"):
            cuts = np.array(key.cuts).astype(values.dtype if values.dtype.kind == "f" else np.float64)
        return coder.code(Column(np.searchsorted(cuts, values, "right")), key.ranges().__getitem__)
    if key.period:
        unit = _UNITS[key.period]
        ticks = values.astype(f"datetime64[{unit}]").view(np.int64)
        if key.period == "week":
            # A week is named by its Monday, and day 0 was a Thursday.
            ticks = ticks - (ticks + 3) % 7
        return coder.code(Column(ticks), lambda tick: str(np.datetime64(tick, unit)) + (":00" if unit == "h" else ""))  # type: ignore[call-overload]

    def name_of(value: Any) -> str | None:
        if isinstance(value, float | Decimal) and not float(value).is_integer():
            raise InputError(
                f"{origin}: --by {key.name} holds fractions, such as {value:.6g}, so nearly every row would be a "
                f"slice. Cut it into ranges, as {key.column}:10:100."
            )
        if len(coder.numbers) > limits.SLICES:
            limits.check_slices(len(coder.numbers), 1, key.name)
        texts.number(text := _text(value))
        return identity(text)

    return coder.code(column, name_of)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return str(int(value) if isinstance(value, float | Decimal) else value)
