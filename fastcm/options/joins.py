"""`--join`: the sources, and their names."""

import os
import re
from collections.abc import Collection, Iterator, Mapping

from fastcm.errors import InputError


def parse_joins(flag: str, value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def named_sources(joins: tuple[object, ...], on: Collection[str]) -> list[tuple[str, object]]:
    found = list(_named(joins, on))
    for at, (name, _) in enumerate(found):
        if not (isinstance(name, str) and name) or "." in name or name in dict(found[:at]):
            raise InputError(f"Each --join needs a name of its own, with no dot, which {name!r} is not. Name each.")
    return found


def _named(joins: tuple[object, ...], on: Collection[str]) -> Iterator[tuple[str, object]]:
    for source in joins:
        # A dict of arrays is one source.
        if isinstance(source, Mapping) and not any(key in on or hasattr(own, "dtype") for key, own in source.items()):
            yield from source.items()
        elif not isinstance(source, str | os.PathLike):
            yield "joined", source
        elif (named := re.fullmatch(r"([\w-]+)=(.+)", str(source))) and not os.path.exists(source):
            yield named[1], named[2]
        else:
            # The last step that is no partition or pattern, so that each night has the same name.
            steps = (step.partition(".")[0] for step in reversed(re.split(r"[/\\]", str(source).partition("?")[0])))
            yield next(filter(re.compile(r"\w[\w-]*").fullmatch, steps), "joined"), source
