"""`--config`: options in a TOML file."""

from collections.abc import Collection

from fastcm.errors import InputError, suggestion
from fastcm.options.table import OPTIONS, OUTPUT, flag


def read_config(path: str, taken: Collection[str]) -> dict[str, object]:
    """`taken` has the keywords of the command."""
    import tomllib

    from fastcm.storage import read_bytes, redacted

    name = redacted(path)
    try:
        given = tomllib.loads(read_bytes(path).decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(
            str(error) if isinstance(error, InputError) else f"{name} is not TOML in UTF-8: {error}."
        ) from None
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
