"""The HTML templates, which escape all that they are given."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fastcm.outputs.report import table_fit
from fastcm.text import name_of, printable


@cache
def _templates() -> Environment:
    loader = PackageLoader("fastcm.outputs.report", "assets")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(
        printable=printable,
        name_of=name_of,
        with_code=_with_code,
        with_breaks=_with_breaks,
        class_keys=table_fit.class_keys,
        paper_fit=table_fit.paper_fit,
    )
    templates.tests.update(
        long=table_fit.is_long,
        with_long_word=table_fit.has_long_word,
        worse_when_higher=table_fit.higher_is_worse,
        named_on_wide_page=table_fit.names_fit_wide_page,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def fill(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def _with_breaks(text: str) -> Markup:
    """Let a long name break between its parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/=])", text)) if len(text) > 10 else escape(text)


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
