"""The commands' options and their help. Values pass through as text; the library checks them."""

from collections.abc import Callable, Mapping
from typing import Any

import click


class Option(click.Option):
    def __init__(self, declaration: str, section: str, help: str, multiple: bool, **settings: Any) -> None:
        name, _, metavar = declaration.partition(" ")
        if metavar:
            settings |= {"multiple": True, "callback": None if multiple else _last_value}
        super().__init__([name], metavar=metavar or None, is_flag=not metavar or None, help=help, **settings)
        self.section = section


def _last_value(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(set(values)) > 1:
        from fastcm.errors import listing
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


class Command(click.Command):
    """Lists its options by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Other"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


# An option's section, its help, and whether it may be repeated.
_OPTIONS = {
    "--label COL": ("Columns", "The truth [default: label]. Repeat it for a multilabel task.", True),
    "--score COL": ("Columns", "The scores [default: score]. Repeat it, or name a vector, for one score a class. "
                               "COL[i] and COL.field take a part.", True),
    "--baseline COL": ("Columns", "The scores of the model in use.", False),
    "--candidate COL": ("Columns", "The scores of its challenger.", False),
    "--pred COL": ("Columns", "Hard predictions. They decide the confusion matrix.", True),
    "--weight COL": ("Columns", "Row weights.", False),
    "--positive VALUE": ("Task", "The positive label, unless the labels are 0/1, -1/1 or true/false.", False),
    "--classes A,B,C": ("Task", "The class of each score, in order.", False),
    "--task NAME": ("Task", "binary, multiclass or multilabel [default: from the columns].", False),
    "--threshold T": ("Task", "Predict positive when score >= T [default: 0.5, or 0 with --logits].", False),
    "--logits": ("Task", "The scores are logits.", False),
    "--by COL[,COL]": ("Rows", "Slice by a column; a comma crosses. COL:day groups times, COL:10:100 cuts.", True),
    "--where COND": ("Rows", "Keep the rows where it holds, as 'age>=18' or country=US,BR.", True),
    "--drop-missing": ("Rows", "Drop and count rows with a null or NaN, instead of refusing them.", False),
    "--ignore-label VALUE": ("Rows", "Leave out rows with this label, such as the padding -100.", True),
    "--encoding NAME": ("Rows", "The encoding of text files [default: UTF-8].", False),
    "--names A,B,C": ("Rows", "The columns of text files with no header.", False),
    "--at RULE": ("Metrics", "An operating point: 'precision>=X', 'recall>=X', 'fpr<=X', max-f1, max-mcc, max-youden, "
                             "top=SHARE, cost=FP:FN or threshold=T.", True),
    "--beta B": ("Metrics", "Add fbeta. Above 1 favours recall.", False),
    "--max-fpr F": ("Metrics", "Add the partial ROC AUC up to this false-positive rate.", False),
    "--top-k K": ("Metrics", "Add top_K_accuracy.", True),
    "--calibration-bins N": ("Metrics", "The equal-width bins of ece [default: 10].", False),
    "--ci": ("Metrics", "Add confidence intervals. Rules are then judged by them.", False),
    "--confidence LEVEL": ("Metrics", "The level of the intervals [default: 0.95].", False),
    "--exact": ("Precision", "Make ranking metrics and operating points exact, using temporary files.", False),
    "--memory SIZE": ("Precision", "The most that --exact holds in memory [default: 1GB].", False),
    "--pin SCORE": ("Precision", "Give a score that many rows share a bin of its own.", True),
    "--bins N": ("Precision", "The most bins for the whole [default: 65536, or 4096 a class].", False),
    "--slice-bins N": ("Precision", "The most bins for each slice [default: 1024 to 8192].", False),
    "--require RULE": ("Gates", "Exit 1 unless it holds, as 'roc_auc>=0.9' or 'recall[fpr<=0.01]>=0.3'.", True),
    "--require-each RULE": ("Gates", "The same, for every slice.", True),
    "--min-rows N": ("Gates", "Judge only the slices with this many rows [default: 1].", False),
    "--against STATE": ("Gates", "Show the changes since a state, for rules like 'delta.roc_auc>=-0.005'.", False),
    "--allow-overlap": ("Gates", "Merge states even if they cover the same file.", False),
    "--json": ("Output", "Print JSON.", False),
    "--table FILE": ("Output", "Write one row a slice, class and metric (.csv or .parquet).", False),
    "--curve FILE": ("Output", "Write the ROC and PR curves, one row a threshold (.csv or .parquet).", False),
    "--report FILE": ("Output", "Write the HTML report.", False),
    "--save FILE": ("Output", "Write the state (.fcm), for merge and --against.", False),
    "--threads N": ("Running", "Threads to use [default: every core].", False),
    "--scheduler ADDRESS": ("Running", "Run on this Dask cluster.", False),
}  # fmt: skip


def options(
    *, only: str = "", without: str = "", hidden: str = "", helps: Mapping[str, str] | None = None
) -> Callable[[click.Command], click.Command]:
    """Give a command options, named without dashes. Hidden ones are taken so as to be refused with a reason.

    `helps` replaces the help of the options that mean less in this command.
    """

    def attach(command: click.Command) -> click.Command:
        for declaration, (section, help, multiple) in _OPTIONS.items():
            name = declaration.split()[0][2:]
            if name in (only + " " + hidden).split() or not (only or name in without.split()):
                required = name in ("baseline", "candidate")
                command.params.append(
                    Option(
                        declaration,
                        section,
                        (helps or {}).get(name, help),
                        multiple,
                        required=required,
                        hidden=name in hidden.split(),
                    )
                )
        return command

    return attach
