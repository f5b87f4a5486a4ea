"""What went wrong with a file, with no credential in it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from fastcm.errors import InputError

SECRET = r"([^/@:\s]*):(?!\d+/)([^@\s]*)@"


def redacted(text: str) -> str:
    """Remove the keys, passwords and query of every URI in a text."""
    if "://" not in text:
        return text
    return re.sub(r"(://[^\n]*?)\?\w[\w-]*=[^\s'\"]*", r"\1", re.sub(f"://{SECRET}", "://", text))


def reason(error: BaseException) -> str:
    """Say in one line what a library or the system reported."""
    text = os.strerror(error.errno) if isinstance(error, OSError) and (error.errno or 0) > 0 else str(error)  # type: ignore[arg-type]
    return " ".join(redacted(text).split())[:400].rstrip(".") or type(error).__name__


@contextmanager
def failing_as(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action} {name}: {reason(error)}.") from None
