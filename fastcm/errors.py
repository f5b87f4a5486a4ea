"""The one exception that users see, and helpers for its messages."""

from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A bad call or bad input. The message names the cause and the way out."""

    __module__ = "fastcm"
    # Where a column is missing: those that the source has, and whether they may be named in any letter case.
    columns: tuple[Sequence[str], bool] | None = None


def listing(values: Iterable[object], most: int = 10) -> str:
    """Quote the first few values, for a message."""
    values = list(values)
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in known}
    folded = name.casefold()
    near = get_close_matches(folded, by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near and not _another_word(folded, near[0]) else ""


def _another_word(name: str, near: str) -> bool:
    """In an abbreviation, one other letter or one more in front makes another name: psi and phi, gauc and auc."""
    if sorted(name) == sorted(near):
        return False
    if name[:1] != near[:1]:
        return len(name) <= 4 or name[1:] == near
    return len(name) == len(near) <= 3
