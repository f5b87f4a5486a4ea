"""What each public function does with its keywords: it shows them with their types, and refuses any other."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, signature
from typing import get_args

from fastcm.errors import suggestion
from fastcm.options.keyword_errors import Arguments, Returned, naming_keywords
from fastcm.options.table import MATCH, OPTIONS, OUTPUT, Keywords, ReportKeywords
from fastcm.options.values import several


def entry_point(name: str, command: str) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """`command` is the one whose options the function takes."""

    def decorated(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        *named, rest = (shown := signature(function)).parameters.values()
        own = {parameter.name for parameter in named}

        @naming_keywords
        @wraps(function)
        def checked(*values: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            _check_keywords(name, {key: value for key, value in keywords.items() if key not in own}, command)
            return function(*values, **keywords)

        declared: type[Keywords | ReportKeywords] = get_args(rest.annotation)[0]
        named += [
            Parameter(key, Parameter.KEYWORD_ONLY, default=OPTIONS[key].default, annotation=get_args(hint)[0])
            for key, hint in declared.__annotations__.items()
            if key not in own and _takes(command, key)
        ]
        vars(checked)["__signature__"] = shown.replace(parameters=named)
        return checked

    return decorated


def _check_keywords(function: str, keywords: Mapping[str, object], command: str) -> None:
    for name, value in keywords.items():
        option = OPTIONS.get(name)
        if option and option.effect is OUTPUT:
            raise TypeError(f"{function}() takes no {name!r}, which is the command's. Outputs are methods of a result.")
        # An unset option of a scan may come along, as when one dict of keywords serves several functions.
        if name not in Keywords.__annotations__ or not (_takes(command, name) or _is_unset(name, value)):
            known = [other for other in Keywords.__annotations__ if _takes(command, other)]
            raise TypeError(f"{function}() has no keyword {name!r}.{suggestion(name, known)}")


def _takes(command: str, name: str) -> bool:
    return command in OPTIONS[name].commands.split()


def _is_unset(name: str, value: object) -> bool:
    return OPTIONS[name].effect is MATCH and not several(value)
