"""The one exception that users see, and helpers for its messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """A bad call or bad input. The message names the cause and the way out."""

    __module__ = "fastcm"


def listing(values: Iterable[object], most: int = 10) -> str:
    """Quote the first few values, for a message."""
    values = list(values)
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in known}
    near = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""
