"""Every option, declared once. The command line, the keywords, a state's settings and the merge check all read this.

The declarations are typed dictionaries, so that editors and type checkers see the keywords of the entry points.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, TypedDict

from fastcm.errors import InputError, suggestion
from fastcm.options import limits, values
from fastcm.options.class_names import parse_class_names
from fastcm.options.keys import parse_groupings
from fastcm.options.points import parse_points, parse_threshold
from fastcm.options.refusals import parse_codes
from fastcm.options.tags import parse_tags
from fastcm.options.unlabelled import refuse_what_needs_labels


class Effect(Enum):
    # It picks or reads rows. States merge whatever it was.
    SCAN = auto()
    # It shapes the counts. A state keeps it among its settings, and merges only with states that agree.
    MATCH = auto()
    # It asks something of a state, so a saved one can answer it later.
    REPORT = auto()
    # It judges a result.
    GATE = auto()
    # It says where and how to run, and never changes the result.
    RUN = auto()
    # It names an output, which in Python is a method of the result.
    OUTPUT = auto()


SCAN, MATCH, REPORT, GATE, RUN, OUTPUT = Effect
# The help lists these first, and the others by section.
COMMON = ("label", "score", "baseline", "candidate", "pred", "threshold", "by", "ci", "require", "json", "report")
SECTIONS = ("Columns", "Task", "Rows", "Metrics", "Precision", "Gates", "Output", "Running")
_COUNTING = "eval compare Evaluator"
_JUDGING = "eval compare Evaluator merge"
_REPORTING = f"{_JUDGING} trend"
_WRITING = "eval compare merge"


class Option(NamedTuple):
    effect: Effect
    # Takes the flag, for messages, and what Python or the command line passed.
    parse: Callable[[str, Any], Any]
    # With no section it is a keyword only, and with no metavar a switch.
    section: str = ""
    metavar: str = ""
    help: str = ""
    default: Any = None
    commands: str = _COUNTING
    # Its name among the settings, if that is another. Of a column, the settings keep only whether it was given.
    setting: str = ""

    @property
    def is_repeatable(self) -> bool:
        return self.default == ()


# fmt: off
class _Parameters(TypedDict):
    """Those that a signature spells out, or that only the command line has."""

    label: Annotated[Any, Option(SCAN, values.texts, "Columns", "COL",
        "The truth [default: label]. Repeat it for a multilabel task.", ())]
    score: Annotated[Any, Option(SCAN, values.texts, "Columns", "COL",
        "The scores [default: score]. Repeat it, or name a vector, for one score a class. COL[i] and COL.field take a "
        "part.", (), "eval Evaluator", "scored")]
    baseline: Annotated[Any, Option(SCAN, values.texts, "Columns", "COL",
        "The scores of the model in use.", commands="compare")]
    candidate: Annotated[Any, Option(SCAN, values.texts, "Columns", "COL",
        "The scores of a challenger. Repeat it for a leaderboard.", (), "compare")]
    pred: Annotated[Any, Option(SCAN, values.texts, "Columns", "COL",
        "Hard predictions. They decide the confusion matrix.", (), "eval Evaluator", "predicted")]
    allow_overlap: Annotated[bool, Option(RUN, values.switch, "Running", "",
        "Merge states even if they cover the same file.", False, "merge")]
    name: Annotated[str, Option(RUN, values.one_text, "Output", "KEY",
        "Name each step by this --tag [default: its file's name].", commands="trend")]
    json: Annotated[bool, Option(OUTPUT, values.switch, "Output", "",
        "Print JSON.", False, f"{_WRITING} trend inspect metrics")]
    table: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write one row a slice, class and metric (.csv or .parquet).", commands=f"{_WRITING} trend")]
    curve: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the ROC and PR curves, one row a threshold (.csv or .parquet).", commands=_WRITING)]
    report: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the HTML report.", commands=f"{_WRITING} trend")]
    junit: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the checks as JUnit XML.", commands=_WRITING)]
    prometheus: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the metrics in Prometheus's text format.", commands=_WRITING)]
    save: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the state (.fcm), for merge and --against.", commands="eval merge")]


class ReportKeywords(TypedDict, total=False):
    """What can be asked of a state without its rows."""

    at: Annotated[Any, Option(REPORT, parse_points, "Metrics", "RULE",
        "An operating point: 'precision>=X', 'recall>=X', 'fpr<=X', max-f1, max-mcc, max-youden, top=SHARE, "
        "top=ROWS, cost=FP:FN or threshold=T.", (), _REPORTING)]
    metrics: Annotated[Any, Option(REPORT, values.some_names, "Metrics", "A,B",
        "Show only these metrics, in this order.", commands=_REPORTING)]
    sort: Annotated[str | None, Option(REPORT, values.one_text, "Metrics", "METRIC",
        "List slices, classes and candidates by this metric, the worst first.", commands=_JUDGING)]
    gains: Annotated[int | None, Option(REPORT, values.whole_between(1, limits.BANDS), "Metrics", "N",
        "Add the gains table: N bands of about equal rows, from the most positive score.", commands=_JUDGING)]
    beta: Annotated[float | None, Option(REPORT, values.between(0), "Metrics", "B",
        "Add fbeta. Above 1 favours recall.", commands=_REPORTING)]
    max_fpr: Annotated[float | None, Option(REPORT, values.rate, "Metrics", "F",
        "Add the partial ROC AUC up to this false-positive rate.", commands=_REPORTING)]
    ci: Annotated[bool, Option(REPORT, values.switch, "Metrics", "",
        "Add confidence intervals. Rules are then judged by them.", False, _REPORTING)]
    confidence: Annotated[float | None, Option(REPORT, values.level, "Metrics", "LEVEL",
        "The level of the intervals.", 0.95, _REPORTING)]
    class_names: Annotated[Any, Option(REPORT, parse_class_names, "Task", "A,B,C",
        "Names to show for the classes 0 to K-1. @FILE reads one a line.", commands=_REPORTING)]
    tag: Annotated[Any, Option(REPORT, parse_tags, "Output", "KEY=VALUE",
        "Name the run, as in model=v2. The state and every output keep it.", (), _JUDGING)]
    accept: Annotated[Any, Option(REPORT, parse_codes, "Rows", "CODE",
        "Evaluate as it is what the refusal with this code would stop. The state remembers it.", (), _REPORTING)]
    require: Annotated[Any, Option(GATE, values.texts, "Gates", "RULE",
        "Exit 1 unless it holds, as 'roc_auc>=0.9' or 'recall[fpr<=0.01]>=0.3'.", (), _JUDGING)]
    require_each: Annotated[Any, Option(GATE, values.texts, "Gates", "RULE",
        "The same, for every slice.", (), _JUDGING)]
    min_rows: Annotated[int | None, Option(REPORT, values.whole_between(0), "Gates", "N",
        "Judge only the slices with this many rows.", 1, _JUDGING)]
    against: Annotated[Any, Option(GATE, values.states, "Gates", "STATE",
        "Show the changes since a state, for rules like 'delta.roc_auc>=-0.005' or 'delta.roc_auc>=-1%'. Several, or a "
        "glob, merge into one baseline.", (), "eval Evaluator merge")]
    simultaneous: Annotated[bool, Option(REPORT, values.switch, "Gates", "",
        "With --ci: make the slices' intervals hold all at once.", False, _JUDGING)]
    undecided: Annotated[str | None, Option(GATE, values.one_of("pass", "fail"), "Gates", "pass|fail",
        "With pass, exit 0 where only more rows would decide a rule. With fail, exit 1 in place of 3.",
        commands=_JUDGING)]


class Keywords(ReportKeywords, total=False):
    """All that a call which reads rows takes, besides its columns."""

    weight: Annotated[Any, Option(SCAN, values.one_text, "Columns", "COL",
        "Row weights.", setting="weighted")]
    amount: Annotated[Any, Option(SCAN, values.one_text, "Columns", "COL",
        "What each row is worth. Adds the amount in each cell, amount_recall and amount_precision.",
        setting="has_amount")]
    no_label: Annotated[bool, Option(MATCH, values.switch, "Columns", "",
        "The labels have not arrived. Gives selection_rate, mean_score and, with --against, drift.", False,
        "eval Evaluator")]
    group: Annotated[Any, Option(MATCH, values.column_set, "Columns", "COL[,COL]",
        "Rows that belong together, such as a user's. Adds gauc, and takes intervals and tests by group.")]
    predictions: Annotated[bool, Option(SCAN, values.switch, "Columns", "",
        "The models' columns are hard predictions, not scores.", False, "compare")]
    positive: Annotated[Any, Option(MATCH, values.label, "Task", "VALUE",
        "The positive label, unless the labels are 0/1, -1/1 or true/false.")]
    classes: Annotated[Any, Option(MATCH, values.classes, "Task", "A,B,C",
        "The class of each score, in order.")]
    task: Annotated[str | None, Option(MATCH, values.task, "Task", "NAME",
        "binary, multiclass or multilabel [default: from the columns].")]
    logits: Annotated[bool, Option(MATCH, values.switch, "Task", "",
        "The scores are logits.", False)]
    direction: Annotated[str | None, Option(MATCH, values.one_of("higher", "lower"), "Task", "higher|lower",
        "Which scores are more positive. With lower, a row is flagged when score <= T.", "higher")]
    threshold: Annotated[float | str | None, Option(MATCH, parse_threshold, "Task", "T|RULE",
        "Predict positive when score >= T [default: 0.5, or 0 with --logits]. A rule of --at picks one T on the whole, "
        "for all slices.")]
    by: Annotated[Any, Option(MATCH, parse_groupings, "Rows", "COL[,COL]",
        "Slice by a column; a comma crosses. COL:day groups times, COL:10:100 cuts.", ())]
    where: Annotated[Any, Option(SCAN, values.texts, "Rows", "COND",
        "Keep the rows where it holds, as 'age>=18' or country=US,BR.", ())]
    drop_missing: Annotated[bool, Option(SCAN, values.switch, "Rows", "",
        "Drop and count rows with a null or NaN, instead of refusing them.", False)]
    ignore_label: Annotated[Any, Option(SCAN, values.labels, "Rows", "VALUE",
        "Leave out rows with this label, such as the padding -100.", ())]
    flatten: Annotated[bool, Option(SCAN, values.switch, "Rows", "",
        "Make a row of each element of the label's list, as for tokens or pixels.", False)]
    encoding: Annotated[str | None, Option(SCAN, values.encoding, "Rows", "NAME",
        "The encoding of text files [default: UTF-8].", commands=f"{_COUNTING} inspect")]
    names: Annotated[Any, Option(SCAN, values.names, "Rows", "A,B,C",
        "The columns of text files with no header.", commands=f"{_COUNTING} inspect")]
    top_k: Annotated[Any, Option(MATCH, values.ranks, "Metrics", "K",
        "Add top_K_accuracy or, with --group, precision_at_K, recall_at_K and ndcg_at_K.", ())]
    worst: Annotated[int | None, Option(SCAN, values.whole_between(1, limits.WORST_ROWS), "Metrics", "N",
        "List the N worst rows of each kind of error, with their files and rows.")]
    keep: Annotated[Any, Option(SCAN, values.any_names, "Metrics", "COL",
        "A column to show with --worst, such as an id.", ())]
    calibration_bins: Annotated[int | None, Option(MATCH, values.whole_between(1, limits.CALIBRATION_BINS), "Metrics",
        "N", "The equal-width bins of ece.", 10)]
    exact: Annotated[bool, Option(SCAN, values.switch, "Precision", "",
        "Make ranking metrics and operating points exact, using temporary files.", False)]
    one_pass: Annotated[bool, Option(SCAN, values.switch, "Precision", "",
        "Do not read the rows again to part a heavy tie, or to settle a rule that the bounds leave undecided.", False)]
    memory: Annotated[Any, Option(SCAN, values.byte_size, "Precision", "SIZE",
        "The most that --exact or --group holds in memory [default: 1GB].")]
    pin: Annotated[Any, Option(MATCH, values.pins, "Precision", "SCORE",
        "Give a score that many rows share a bin of its own.", (), setting="pins")]
    bins: Annotated[int | None, Option(MATCH, values.whole_between(4, limits.BINS), "Precision", "N",
        "The most bins for the whole [default: 65536, or 4096 a class].")]
    slice_bins: Annotated[int | None, Option(MATCH, values.whole_between(4, limits.BINS), "Precision", "N",
        "The most bins for each slice [default: 1024 to 8192].")]
    threads: Annotated[int | None, Option(RUN, values.whole_between(1, limits.THREADS), "Running", "N",
        "Threads to use [default: every core].")]
    scheduler: Annotated[str | None, Option(RUN, values.address, "Running", "ADDRESS",
        "Run on this Dask cluster.", commands="eval compare")]
    executor: Annotated[Any, Option(RUN, values.executor, commands="eval compare")]
    filesystem: Annotated[Any, Option(RUN, values.filesystem, commands=_REPORTING)]
# fmt: on


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for kind in (_Parameters, Keywords) for name, hint in kind.__annotations__.items()
}
_DEFAULTS = {name: option.default for name, option in OPTIONS.items()}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Options(SimpleNamespace):
    """The parsed value or the default of every option, by name. It is never changed."""

    def replace(self, **changes: Any) -> "Options":
        return Options(**vars(self) | changes)

    def only(self, *effects: Effect) -> "Options":
        """With the other options back at their defaults, so that a client or a file system is not sent along."""
        return self.replace(
            **{name: option.default for name, option in OPTIONS.items() if option.effect not in effects}
        )

    def written(self, *effects: Effect) -> dict[str, Any]:
        """Some options as JSON values, which `parse_options` reads back."""
        return {name: values.written(vars(self)[name]) for name, option in OPTIONS.items() if option.effect in effects}


def parse_options(keywords: Mapping[str, Any]) -> Options:
    """None stands for the default."""
    given = {name: OPTIONS[name].parse(flag(name), value) for name, value in keywords.items() if value is not None}
    options = Options(**_DEFAULTS | given)
    if options.executor is not None and options.scheduler is not None:
        raise InputError("Pass either executor or scheduler, not both.")
    if options.keep and not options.worst:
        raise InputError("--keep names the columns to show beside the worst rows, so it needs --worst N.")
    if options.task and options.task.label_per_class:
        options.accept = tuple(sorted({*options.accept, "one_hot_labels"}))
    if options.no_label:
        if options.label:
            raise InputError("Pass either --label or --no-label, not both.")
        refuse_what_needs_labels(options)
    else:
        options.label = options.label or ("label",)
    options.score = options.score or (() if options.pred else ("score",))
    return options


def check_keywords(function: str, keywords: Mapping[str, Any], command: str) -> None:
    for name, value in keywords.items():
        option = OPTIONS.get(name)
        if option and option.effect is OUTPUT:
            raise TypeError(f"{function}() takes no {name!r}: outputs are methods of the result.")
        # An unset option of a scan may come along, as when one dict of keywords serves several functions.
        if name not in Keywords.__annotations__ or not (_takes(command, name) or _is_unset(name, value)):
            known = [other for other in Keywords.__annotations__ if _takes(command, other)]
            raise TypeError(f"{function}() has no keyword {name!r}.{suggestion(name, known)}")


def _takes(command: str, name: str) -> bool:
    return command in OPTIONS[name].commands.split()


def _is_unset(name: str, value: Any) -> bool:
    return OPTIONS[name].effect is MATCH and not values.several(value)
