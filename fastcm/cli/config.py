"""`--config`: options in a TOML file."""

import tomllib
from collections.abc import Collection
from typing import Any

from fastcm.errors import InputError, suggestion
from fastcm.options.table import OPTIONS, OUTPUT, flag
from fastcm.storage import read_bytes, redacted


def toml_of(path: str) -> dict[str, Any]:
    content = read_bytes(path)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{redacted(path)} is not TOML in UTF-8: {error}.") from None


def read_config(path: str, taken: Collection[str]) -> dict[str, object]:
    """`taken` has the keywords of the command."""
    name, given = redacted(path), toml_of(path)
    known = [key for key in taken if key in OPTIONS]
    for key, value in given.items():
        if key not in known:
            raise InputError(f"{name} has the key {key!r}, which is no option of this command.{suggestion(key, known)}")
        option = OPTIONS[key]
        if option.effect is OUTPUT and not isinstance(value, str if option.metavar else bool):
            raise InputError(
                f"In {name}: {flag(key)} takes {'the name of a file' if option.metavar else 'true or false'}."
            )
    return given
