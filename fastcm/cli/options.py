"""Give the commands their options, from the table. Values pass through as text; the library checks them."""

from typing import Any

import click
from click.core import ParameterSource

from fastcm.errors import listing
from fastcm.options.table import COMMON, MATCH, OPTIONS, SCAN, SECTIONS, flag


class Command(click.Command):
    """Takes the options that the table gives it, and lists them by section."""

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        for keyword, option in OPTIONS.items():
            commands, help = option.commands.split(), option.help
            # These are taken so as to be refused with a reason.
            hidden = name == "merge" and "eval" in commands and option.effect in (SCAN, MATCH)
            if option.section and (name in commands or hidden):
                self.params.append(
                    click.Option(
                        [flag(keyword)],
                        metavar=option.metavar or None,
                        is_flag=not option.metavar or None,
                        multiple=bool(option.metavar),
                        callback=_last_value if option.metavar and not option.is_repeatable else None,
                        help=f"{help[:-1]} [default: {option.default}]." if option.default else help,
                        hidden=hidden,
                    )
                )

    def invoke(self, ctx: click.Context) -> object:
        if path := ctx.params.pop("config", None):
            from fastcm.cli.config import read_config

            unset = [name for name in ctx.params if ctx.get_parameter_source(name) is ParameterSource.DEFAULT]
            ctx.params |= {name: value for name, value in read_config(path, ctx.params).items() if name in unset}
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        records = {each.name: record for each in options if (record := each.get_help_record(ctx))}
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Common", *SECTIONS, "Other")}
        sections["Common"] = [records.pop(name) for name in COMMON if name in records]
        for name, record in records.items():
            sections[OPTIONS[name].section if name in OPTIONS else "Other"].append(record)
        for title, listed in sections.items():
            if listed:
                with formatter.section(title):
                    formatter.write_dl(listed)


def _last_value(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(set(values)) > 1:
        from fastcm.storage import redacted

        shown = [redacted(value) for value in values]
        message = (
            f"{option.opts[0]} takes one value, but was given {listing(shown)}. "
            f"Only the last, {shown[-1]!r}, is used. Give it once."
        )
        context.meta.setdefault(__name__, []).append(("repeated_option", message))
    return values[-1] if values else None


def repeated_options() -> tuple[tuple[str, str], ...]:
    """A warning's code and message for each one-value option that the running command was given twice."""
    return tuple(click.get_current_context().meta.get(__name__, ()))
