"""Users' text, made safe to print."""

import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix

# Controls, line separators, direction marks and the lone surrogates of file names that are not UTF-8.
_HIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Spaces that look like a plain one, or like none.
_ODD_SPACES = re.compile("[\xa0\u2000-\u200b\u202f\u205f\u2060\ufeff]")
_RANGE = re.compile(r"^\[([-+.e\d]+), ([-+.e\d]+)\)$")
_CUTS = re.compile(r"(:[-+]?[.\d][-+.e\d]*)+$")
_SPACE_RUNS = re.compile("  +")


def printable(text: str) -> str:
    """Spell out the characters that could move the cursor, start an escape sequence or reorder a line."""
    return text if text.isprintable() else _HIDDEN.sub(_spelt, text)


def _spelt(character: re.Match[str]) -> str:
    return ascii(character[0])[1:-1]


def width(text: str) -> int:
    """Count the terminal cells that printable text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, most: int) -> str:
    """Cut the middle out of long text, since names often differ only at their ends."""
    if width(text) <= most:
        return text
    for kept in range(most - 3, 1, -1):
        cut = f"{text[: (kept + 1) // 2]}...{text[-(kept // 2) :]}"
        if width(cut) <= most:
            return cut
    return "..."


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Shorten names. Those that would then read alike begin where they differ."""
    sharing: dict[str, set[str]] = {}
    for name in names:
        sharing.setdefault(shortened(name, most), set()).add(name)
    short: dict[str, str] = {}
    for text, alike in sharing.items():
        start = max(len(commonprefix(list(alike))) - 3, 0)  # noqa: RUF071 (these are no paths)
        short |= {name: shortened(f"...{name[start:]}", most) if len(alike) > 1 else text for name in alike}
    return [short[name] for name in names]


def as_word(value: object) -> str:
    """Write a null and a bool as JSON does, and any other value as it prints."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def name_of(value: object) -> str:
    """Name a class or a slice's value. Text that could pass for a null, or that has unseen ends, is quoted.

    Spaces that could not be told from one plain space are made visible.
    """
    if value is None:
        return "(null)"
    text = _ODD_SPACES.sub(_spelt, printable(as_range(as_word(value))))
    text = f'"{text}"' if text in ("", "(null)") or text != text.strip() else text
    return _SPACE_RUNS.sub(lambda run: "␣" * len(run[0]), text)


def as_range(text: str) -> str:
    return _RANGE.sub(r"\1 to \2", text)


def slice_name(by: Mapping[str, object]) -> str:
    return ", ".join(_condition(key, name_of(value)) for key, value in by.items())


def _condition(key: str, value: str) -> str:
    """A range says its own cuts, so `age:18:65` gives `age<18`, `age=18 to 65` and `age>=65`."""
    column = _CUTS.sub("", key)
    return column + "=" * (column == key or value[0] not in "<>") + value


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
