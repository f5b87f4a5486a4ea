"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from typing import Any

import click

from fastcm.cli.options import Command, repeated_options
from fastcm.options.table import parse_options
from fastcm.version import VERSION

_STATUSES = (
    "Exit status: 0 done, 1 a rule failed, 2 bad call or input, or a result that cannot be written, "
    "3 a rule is undecided, 70 a fault in fastcm, 128 + the signal that stopped it."
)
_sources = click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}, epilog=_STATUSES)
@click.version_option(VERSION, prog_name="fastcm")
def fastcm() -> None:
    """Evaluate a classifier in one pass, in flat memory, with proven bounds.

    Start with: fastcm inspect FILE
    """


@fastcm.command("eval", cls=Command, epilog=_STATUSES, short_help="Evaluate the labels and scores in files.")
@_sources
def evaluate(sources: tuple[str, ...], **keywords: Any) -> int:
    """Evaluate files, folders, globs, URIs or - (standard input).

    Example: fastcm eval preds/ --label y --score p --by country
    """
    from fastcm.cli.outputs import Outputs
    from fastcm.cli.progress import watching

    outputs = Outputs(keywords, sources)
    with watching() as watch:
        from fastcm.api.evaluation import run_evaluation

        result = run_evaluation(list(sources), parse_options(keywords), watch, repeated_options(), outputs.only_shown)
    return outputs.deliver(result, watch.seconds)


@fastcm.command(cls=Command, epilog=_STATUSES, short_help="Add up saved states, without the data.")
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
def merge(states: tuple[str, ...], **keywords: Any) -> int:
    """Give the outputs of eval from one or more saved states, without the data.

    Example: fastcm merge states/*.fcm --at 'precision>=0.9' --report week.html
    """
    from fastcm.api.saved_results import run_merge
    from fastcm.cli.outputs import Outputs, paths_of

    outputs = Outputs(keywords, paths_of(states), may_replace_input="save")
    return outputs.deliver(run_merge(states, keywords, repeated_options()))


@fastcm.command(cls=Command, short_help="Show the history of saved states.")
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
def trend(states: tuple[str, ...], **keywords: Any) -> int:
    """Show each state as a step, with its changes and its drift since the step before.

    Example: fastcm trend 'states/*.fcm' --ci --report month.html
    """
    from fastcm.api.steps import run_trend
    from fastcm.cli.outputs import Outputs, paths_of

    outputs = Outputs(keywords, paths_of(states))
    return outputs.deliver(run_trend(states, keywords, repeated_options()))


@fastcm.command(cls=Command, epilog=_STATUSES, short_help="Judge two or more models on the same rows.")
@_sources
def compare(sources: tuple[str, ...], **keywords: Any) -> int:
    """Judge models on the same rows, with paired intervals and tests. Rules judge every candidate.

    Example: fastcm compare preds/ --baseline old --candidate new --require 'delta.roc_auc>=0'
    """
    from fastcm.cli.outputs import Outputs
    from fastcm.cli.progress import watching

    outputs = Outputs(keywords, sources)
    with watching() as watch:
        from fastcm.api.candidates import run_comparison

        comparison = run_comparison(list(sources), parse_options(keywords), watch, repeated_options())
    return outputs.deliver(comparison, watch.seconds)


@fastcm.command(cls=Command, short_help="Show a source's files and columns.")
@_sources
def inspect(sources: tuple[str, ...], json: bool, **keywords: str | None) -> None:
    """Show the files, rows, columns and types of a source, and an eval command to start from."""
    from fastcm.cli.inspection import inspect_sources

    for _, message in repeated_options():
        click.echo(f"Warning: {message}", err=True)
    inspect_sources(list(sources), keywords, json)


@fastcm.command(cls=Command, short_help="List the metrics, or explain one.")
@click.argument("name", required=False)
def metrics(name: str | None, json: bool) -> None:
    """List the metrics. For one: its formula, other names, range, when to prefer it, and how it misleads."""
    from fastcm.cli.catalog_text import explain

    explain(name, json)


@fastcm.command("compile", short_help="Compile the kernels ahead of time.")
def compile_kernels() -> None:
    """Compile into the cache any kernels that the install lacks for this processor, as when building an image."""
    from fastcm.kernels.native.shipped import compile_missing

    compiled, needed = compile_missing()
    click.echo(f"All {needed} kernels are ready; {compiled} had to be compiled.")
