"""The values of a key: when two spellings are one slice, which of them is shown, and when a word is a null."""

import re
from collections.abc import Collection, Iterable

from fastcm.spec.labels import canonical

# Among countries, NA is Namibia. Only all of a key's values can tell, so a state keeps these words as they are.
NULL_WORDS = frozenset(("NA", "N/A", "n/a", "NULL", "null", "nan"))
_NUMERAL = re.compile(r"[+-]?\d+([.,]\d+)?", re.ASCII)

# For one key: the spelling of each `identity`.
Spellings = dict[str | None, str | None]


def identity(text: str | None) -> str | None:
    """The rule for labels, but a fraction stays text, since version 1.10 is not version 1.1."""
    if text is None or text.isdigit():
        return text
    label = canonical(text)
    return str(int(label)) if isinstance(label, int) else text


def preferred(texts: Iterable[str | None]) -> Spellings:
    """Choose a spelling for each slice, whatever the order: the shortest, and lower case first."""
    chosen: Spellings = {}
    for text in texts:
        if (other := chosen.setdefault(same := identity(text), text)) != text:
            chosen[same] = min(text or "", other or "", key=lambda each: (len(each), each.swapcase()))
    return chosen


def null_words(texts: Collection[str | None]) -> frozenset[str]:
    """The words that stand for null in a key with no type, which they do among numbers or true and false."""
    words = NULL_WORDS.intersection(texts)
    others = [text for text in texts if text is not None and text not in words] if words else []
    numeric = all(_NUMERAL.fullmatch(text) or not isinstance(canonical(text), str) for text in others)
    return words if others and numeric else frozenset()
