"""Messages are written with flags. In Python, an error names the keywords."""

import re
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from fastcm.errors import InputError
from fastcm.options.table import OPTIONS, OUTPUT

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# What follows a flag is its value if it is quoted, is one of a few words, or has more than small letters.
_VALUE = (
    r"""'[^']*'|"[^"]*"|(?:binary|multiclass|multilabel|lower|tab|space|none)\b"""
    r"|(?!--|\()[a-z]*[^a-z\s.,:;)]\S*?(?=[.,:;)]*(?:\s|$))"
)
_FLAG = re.compile(rf"(?<![\w'/-])--([a-z]+(?:-[a-z]+)*)(?:[ =]({_VALUE}))?")


def with_keywords(message: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        name, value = found[1].replace("-", "_"), found[2] or ""
        if (option := OPTIONS.get(name)) is None:
            return found[0]
        if option.effect is OUTPUT or not option.metavar:
            return f"{name}{'()' if option.effect is OUTPUT else '=True'} {value}".strip()
        is_literal = re.fullmatch(r"""|['"].*|-?[\d.]+|[A-Z]+""", value)
        return f"{name}={value if is_literal else repr(value)}"

    return _FLAG.sub(keyword, message)


def naming_keywords(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    @wraps(function)
    def called(*values: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return function(*values, **keywords)
        except InputError as error:
            error.args = (with_keywords(str(error)),)
            raise

    return called
