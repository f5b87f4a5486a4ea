"""The HTML templates, which escape all that they are given."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fastcm.render import page_tables


@cache
def _templates() -> Environment:
    loader = PackageLoader("fastcm.render", "assets")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(
        with_code=_with_code,
        with_breaks=_with_breaks,
        class_keys=page_tables.class_keys,
        paper_fit=page_tables.paper_fit,
    )
    templates.tests.update(
        long=page_tables.is_long,
        with_long_word=page_tables.has_long_word,
        worse_when_higher=page_tables.higher_is_worse,
        named_on_wide_page=page_tables.names_fit_wide_page,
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
