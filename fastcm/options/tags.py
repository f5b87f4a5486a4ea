"""`--tag`: names for a run, such as its day or its model."""

from collections.abc import Mapping
from typing import Any

from fastcm.errors import InputError
from fastcm.options.values import several


def parse_tags(flag: str, value: object) -> tuple[tuple[str, str], ...]:
    """Take a dict, texts such as `model=v2`, or the pairs that a state keeps. Values are kept as text."""
    tags: dict[str, str] = {}
    for key, text in value.items() if isinstance(value, Mapping) else (_split(flag, one) for one in several(value)):
        if not isinstance(key, str) or not key.strip() or text is None or text == "":
            raise InputError(f"{flag} needs a key and a value, as in model=v2, but has {key!r} and {text!r}.")
        # Bytes of the command line that are not UTF-8 could be written to no table.
        key, text = (str(part).encode(errors="backslashreplace").decode() for part in (key.strip(), text))
        if tags.setdefault(key, text) != text:
            raise InputError(f"{flag} gives {key!r} two values, {tags[key]!r} and {text!r}. Give it one.")
    return tuple(tags.items())


def _split(flag: str, text: object) -> list[Any]:
    if isinstance(text, list | tuple) and len(text) == 2:
        return list(text)
    if not isinstance(text, str) or "=" not in text:
        raise InputError(f"{flag} takes KEY=VALUE, as in model=v2, or in Python a dict, not {text!r}.")
    return text.split("=", 1)
