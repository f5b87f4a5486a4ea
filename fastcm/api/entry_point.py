"""What each public function does with its keywords: it shows them with their types, and refuses any other."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import get_args

from fastcm.options.keyword_errors import Arguments, Returned, naming_keywords
from fastcm.options.table import OPTIONS, Keywords, ReportKeywords, check_keywords


def entry_point(name: str, command: str) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """`command` is the one whose options the function takes."""

    def decorated(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        *named, rest = (shown := signature(function)).parameters.values()
        own = {parameter.name for parameter in named}

        @naming_keywords
        @wraps(function)
        def checked(*values: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            check_keywords(name, {key: value for key, value in keywords.items() if key not in own}, command)
            return function(*values, **keywords)

        declared: type[Keywords | ReportKeywords] = get_args(rest.annotation)[0]
        named += [
            Parameter(key, Parameter.KEYWORD_ONLY, default=OPTIONS[key].default, annotation=get_args(hint)[0])
            for key, hint in declared.__annotations__.items()
            if key not in own and command in OPTIONS[key].commands.split()
        ]
        vars(checked)["__signature__"] = shown.replace(parameters=named)
        return checked

    return decorated
