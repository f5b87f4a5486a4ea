"""`--class-names`: the names that results show for numbered classes. The counts keep the numbers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from fastcm.errors import InputError, listing
from fastcm.options.labels import Label, canonical
from fastcm.options.values import comma_separated


def parse_class_names(flag: str, value: object) -> tuple[str, ...]:
    """Take a list, `A,B,C`, `@FILE` with a name a line, or a dict by number, such as a model's `id2label`."""
    if isinstance(value, str) and value.startswith("@"):
        value = _lines(flag, value[1:])
    elif isinstance(value, Mapping):
        by_number = {canonical(number): name for number, name in value.items()}
        if by_number.keys() != set(range(len(value))):
            raise InputError(f"The keys of {flag} must be the numbers from 0 up, not {listing(value)}.")
        value = [by_number[number] for number in range(len(value))]
    names = tuple(map(str, comma_separated(value)))
    if not names or "" in names:
        raise InputError(f"{flag} has no name for the class {(*names, '').index('')}.")
    return names


def _lines(flag: str, path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return [line.strip() for line in file.read().rstrip().splitlines()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"{flag} cannot read {path!r} as UTF-8 text: {getattr(error, 'strerror', error)}.") from None


def shown_names(names: Sequence[str]) -> dict[Label, str]:
    """By number. A name that several classes share, as "crane" in ImageNet, gains the number."""
    uses = Counter(names)
    return {number: name if uses[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)}


def check_count(names: Sequence[str], classes: int) -> None:
    """A name too many or too few may shift all the others."""
    if len(names) != classes:
        raise InputError(f"--class-names has {len(names):,} names, but there are {classes:,} classes.")


def check_named(names: Sequence[str], labels: Collection[Label]) -> None:
    """Negative labels are padding, or the -1 of -1/1, and need no name."""
    if unnamed := [label for label in labels if isinstance(label, str) or label >= len(names)]:
        raise InputError(
            f"--class-names names the classes 0 to {len(names) - 1:,}, but the rows have {listing(unnamed)}. Give a "
            "name for each number from 0, or leave a label out with --ignore-label. Labels of text need no names."
        )
