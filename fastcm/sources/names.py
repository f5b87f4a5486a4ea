"""Finding the column that a name such as `p`, `p[1]` or `out.p` stands for."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fastcm.errors import InputError, listing, suggestion
from fastcm.sources.batch import BadValue

_ELEMENT = re.compile(r"(.+)\[(\d+)\]", re.DOTALL)


class Address(NamedTuple):
    """A top-level column, the struct fields below it, and an element of the vector found there."""

    column: str
    fields: tuple[str, ...] = ()
    element: int | None = None


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _readings(name: str) -> Iterable[Address]:
    """Every way to read a name, the longest column name first."""
    yield Address(name)
    element = None
    if match := _ELEMENT.fullmatch(name):
        name, element = match[1], int(match[2])
    parts = name.split(".")
    for cut in range(len(parts), 0, -1):
        yield Address(".".join(parts[:cut]), tuple(parts[cut:]), element)


def candidates(name: str, known: Sequence[str], any_case: bool = False) -> list[Address]:
    """Return the columns that a name may mean. An exact spelling wins."""
    for reading in _readings(name):
        found = [reading] * known.count(reading.column)
        if not found and any_case:
            wanted = folded(reading.column)
            found = [reading._replace(column=column) for column in known if folded(column) == wanted]
        if found:
            return found
    return []


def resolve(name: str, known: Sequence[str], origin: str, any_case: bool = False, advice: str = "") -> Address:
    found = candidates(name, known, any_case)
    if len(found) > 1:
        raise InputError(f"There are {len(found)} columns called {found[0].column!r} in {origin}. Rename all but one.")
    if not found:
        near = suggestion(name.partition("[")[0], known)
        shown = listing((column[:60] for column in known), 30)
        others = f"Its columns are {shown}." if known else "It has no columns."
        raise InputError(f"There is no column {name!r} in {origin}.{near} {others}{advice}")
    return found[0]


def no_field(field: str, known: Sequence[str]) -> BadValue:
    if not known:
        return BadValue(f"it is not a struct, so it has no field {field!r}.")
    return BadValue(f"there is no field {field!r}.{suggestion(field, known)} The fields are {listing(known, 30)}.")
