"""The values of a key: when two spellings are one slice, which of them is shown, and when a word is a null."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from fastcm.options.keys import Groupings
from fastcm.options.labels import canonical

# Among countries, NA is Namibia. Only all of a key's values can tell, so a state keeps these words as they are.
NULL_WORDS = frozenset(("NA", "N/A", "n/a", "NULL", "null", "nan"))
_NUMERAL = re.compile(r"[+-]?\d+([.,]\d+)?", re.ASCII)
# A time is read on its clock as written, so its offset is left out. kernels/key_hashes.py reads the same forms.
_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?:(:\d\d)(\.\d{1,9})?)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?", re.ASCII
)

# The number of the `--by` option, and the value of each of its keys as text.
SliceKey = tuple[int, tuple[str | None, ...]]
# For one key: the spelling of each `identity`.
Spellings = dict[str | None, str | None]


def identity(text: str | None) -> str | None:
    """The rule for labels, but a fraction stays text, since version 1.10 is not version 1.1. A date is its midnight."""
    if text is None or text.isdigit():
        return text
    if time := _TIME.fullmatch(text):
        seconds = f"{time[3] or ':00'}{time[4] or '.'}".rstrip("0").removesuffix(".").removesuffix(":00")
        return f"{time[1]}T{time[2]}{seconds}".removesuffix("T00:00")
    label = canonical(text)
    return str(int(label)) if isinstance(label, int) else text


def preferred(texts: Iterable[str | None]) -> Spellings:
    """Choose a spelling for each slice, whatever the order: the shortest, and lower case first."""
    chosen: Spellings = {}
    for text in texts:
        if (other := chosen.setdefault(same := identity(text), text)) != text:
            chosen[same] = min(text or "", other or "", key=lambda each: (len(each), each.swapcase()))
    return chosen


def _null_words(texts: Collection[str | None]) -> frozenset[str]:
    """The words that stand for null in a key with no type, which they do among numbers or true and false."""
    words = NULL_WORDS.intersection(texts)
    others = [text for text in texts if text is not None and text not in words] if words else []
    numeric = all(_NUMERAL.fullmatch(text) or not isinstance(canonical(text), str) for text in others)
    return words if others and numeric else frozenset()


def key_values(by: Groupings, slices: Iterable[SliceKey]) -> dict[str, set[str | None]]:
    """The texts of each plain key."""
    rows: list[list[tuple[str | None, ...]]] = [[] for _ in by]
    for grouping, values in slices:
        rows[grouping].append(values)
    found: dict[str, set[str | None]] = {}
    for keys, of_grouping in zip(by, rows, strict=True):
        for at, key in enumerate(keys):
            if key.is_plain:
                found.setdefault(key.name, set()).update(values[at] for values in of_grouping)
    return found


def rewritten(by: Groupings, slices: Sequence[SliceKey], changes: Mapping[str, Mapping[Any, Any]]) -> list[SliceKey]:
    """`changes` has, for some keys, what replaces some of their texts."""
    if not any(changes.values()):
        return list(slices)
    each = [[changes.get(key.name, {}) for key in keys] for keys in by]
    return [
        (grouping, tuple(change.get(value, value) for change, value in zip(each[grouping], values, strict=True)))
        for grouping, values in slices
    ]


def identities(by: Groupings, slices: Sequence[SliceKey]) -> list[SliceKey]:
    """Write each value as its `identity`."""
    changes = {
        name: {text: same for text in texts if (same := identity(text)) != text}
        for name, texts in key_values(by, slices).items()
    }
    return rewritten(by, slices, changes)


def respelled(by: Groupings, slices: Sequence[SliceKey]) -> list[SliceKey]:
    """Write each value in its `preferred` spelling."""
    changes = {}
    for name, texts in key_values(by, slices).items():
        if len(chosen := preferred(texts)) < len(texts):
            changes[name] = {text: chosen[identity(text)] for text in texts}
    return rewritten(by, slices, changes)


def with_nulls(by: Groupings, slices: Sequence[SliceKey], text_keys: Collection[str]) -> list[SliceKey]:
    """Write None for the words that stand for null."""
    values = {name: texts for name, texts in key_values(by, slices).items() if name not in text_keys}
    return rewritten(by, slices, {name: dict.fromkeys(_null_words(texts)) for name, texts in values.items()})
