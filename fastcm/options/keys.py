"""`--by`: the keys that slices are cut by."""

import math
from dataclasses import dataclass
from itertools import pairwise

from fastcm.errors import InputError

PERIODS = ("hour", "day", "week", "month")


@dataclass(frozen=True)
class Key:
    name: str
    column: str
    period: str | None = None
    cuts: tuple[float, ...] = ()

    @property
    def is_plain(self) -> bool:
        return not (self.period or self.cuts)

    def ranges(self) -> list[str]:
        """Name the ranges between the cuts, in ascending order."""
        edges = [repr(cut).removesuffix(".0") for cut in self.cuts]
        return [f"<{edges[0]}", *(f"[{low}, {high})" for low, high in pairwise(edges)), f">={edges[-1]}"]


# The crossed keys of each `--by`.
Groupings = tuple[tuple[Key, ...], ...]


def parse_key(text: str) -> Key:
    name = text.strip()
    column, *rest = name.split(":")
    if not column:
        raise InputError(f"--by {text!r} names no column.")
    if not rest:
        return Key(name, column)
    if len(rest) == 1 and rest[0].lower() in PERIODS:
        return Key(name, column, period=rest[0].lower())
    try:
        cuts = tuple(float(cut) for cut in rest)
    except ValueError:
        raise InputError(
            f"--by {name!r}: after the colon, give one of {', '.join(PERIODS)}, or cuts such as {column}:10:100."
        ) from None
    if not all(map(math.isfinite, cuts)) or any(low >= high for low, high in pairwise(cuts)):
        raise InputError(f"--by {name!r}: the cuts must be finite and ascending.")
    return Key(name, column, cuts=cuts)


def parse_groupings(flag: str, by: object) -> Groupings:
    groupings = []
    for entry in by if isinstance(by, list | tuple) else [by]:
        names = entry.split(",") if isinstance(entry, str) else entry
        if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
            raise InputError("by takes column names, or tuples of names to cross. With arrays, pass a dict of them.")
        groupings.append(tuple(parse_key(name) for name in dict.fromkeys(names)))
    return tuple(dict.fromkeys(groupings))
