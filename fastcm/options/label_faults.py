"""Mix-ups that the set of labels shows by itself. A scan refuses them as soon as it has seen the labels."""

import re
from collections.abc import Collection, Iterable, Iterator
from unicodedata import normalize

from fastcm.errors import listing
from fastcm.options.labels import Label
from fastcm.options.refusals import Note
from fastcm.options.settings import Settings

_NEGATIVE_PADDING = (-99, -100, -999, -9999, -(2**7), -(2**15), -(2**31), -(2**63))
_POSITIVE_PADDING = (255, 999, 9999, 2**16 - 1, 2**31 - 1, 2**32 - 1)
_TEXT_PADDING = ("<pad>", "[pad]", "<|pad|>", "__pad__", "_pad_", "<ignore>")


def early_faults(settings: Settings, seen: Collection[Label], fresh: Collection[Label]) -> Iterator[Note]:
    """Those that more rows would not explain. `fresh` has the true labels that the last batch added to `seen`."""
    yield from look_alike_labels(settings, seen)
    if not settings.classes and len(seen) > 3:
        for label in like_padding(set(seen), set()).intersection(fresh) - {settings.positive, -1, *_POSITIVE_PADDING}:
            yield padding_note(label, not settings.task.binary_labels)


def _folded(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split()).rstrip(".")


def look_alikes(names: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Pairs that differ only in case or spacing. Single letters are left alone, since a and A are two in OCR."""
    first: dict[str, str] = {}
    for name in names:
        if isinstance(name, str):
            other = first.setdefault(_folded(name), name)
            if other != name and len(other + name) > 2:
                yield other, name


def look_alike_labels(settings: Settings, labels: Collection[Label]) -> Iterator[Note]:
    if settings.classes:
        return
    # Against the rest, it does not matter how the rest is spelt.
    against_the_rest = settings.task.binary_labels and settings.label_rule != "usual"
    for pair in look_alikes([settings.positive, *labels] if against_the_rest else labels):
        if against_the_rest and settings.positive not in pair:
            continue
        if against_the_rest and settings.positive not in labels:
            yield absent_positive_note(settings, labels)
        else:
            way_out = "If they are one, spell them alike; if not, list every class in --classes."
            yield "look_alikes", f"The labels include {pair[0]!r} and {pair[1]!r}, which count as two. {way_out}"
        return


def absent_positive_note(settings: Settings, labels: Collection[Label]) -> Note:
    return (
        "absent_positive",
        f"No row has the label of --positive, {settings.positive!r}. The labels seen are {listing(labels)}.",
    )


def misnamed_positive(settings: Settings, labels: Collection[Label]) -> Iterator[Note]:
    """A night with no positives has one label fewer, and none that is spelt nearly like the positive one."""
    if settings.label_rule == "usual" or settings.positive in (*labels, *(settings.classes or ())):
        return
    has_both = settings.label_rule == "two" and len(labels) == 2
    if has_both or any(_is_typo(str(settings.positive), str(label)) for label in labels):
        yield absent_positive_note(settings, labels)


def _is_typo(name: str, other: str) -> bool:
    """Names that differ in a digit, a prefix or the last letter are usually two classes: grade_a, abnormal."""
    from difflib import SequenceMatcher

    name, other = _folded(name), _folded(other)
    if name[:1] != other[:1] or name[:-1] == other[:-1] or re.sub(r"\D", "", name) != re.sub(r"\D", "", other):
        return False
    return len(name) > 2 and SequenceMatcher(None, name, other).ratio() >= 0.75


def misplaced_positive(settings: Settings, labels: Collection[Label]) -> Iterator[Note]:
    """Of two unnamed scores the second is taken as the positive's. Most libraries sort the classes, and may differ."""
    if len(labels) == 2 and all(isinstance(label, str) for label in labels) and settings.positive == min(labels):
        yield (
            "assumed_element",
            f"Nothing says which of the two scores belongs to {settings.positive!r}: it sorts first, but the second "
            f"is usually the positive one. Give their order, as in --classes {','.join(sorted(map(str, labels)))}.",
        )


def like_padding(actual: set[Label], predicted: set[Label]) -> set[Label]:
    found: set[Label] = {label for label in actual if isinstance(label, str) and label.lower() in _TEXT_PADDING}
    numbers = {label for label in actual if not isinstance(label, str)}
    rest = numbers.difference(_NEGATIVE_PADDING, _POSITIVE_PADDING, [-1])
    lowest, highest = min(rest, default=0), max(rest, default=0)
    # On a scale that goes below zero, a negative label is one of its steps.
    if lowest >= 0:
        found |= numbers.intersection(_NEGATIVE_PADDING) - ({-highest} if len(rest) <= 2 else set())
        if highest > 1 and -1 in numbers - predicted:
            found.add(-1)
    # A high label stands out only far above classes that are numbered in a row.
    if 2 * len(rest) > max(2, highest):
        found |= {label for label in numbers.intersection(_POSITIVE_PADDING) - predicted if label > 1.25 * highest}
    return found


def padding_note(label: Label, is_class: bool, evidence: str = "") -> Note:
    return (
        "padding_label",
        f"The label {label!r}{evidence} looks like padding, but counts as {'a class' if is_class else 'negative'}. "
        f"To leave its rows out, pass --ignore-label={label!r}.",
    )
