"""Every option, declared once. The command line, the keywords, a state's settings and the merge check all read this.

The declarations are typed dictionaries, so that editors and type checkers see the keywords of the entry points.
`Options` has the type of each once it is parsed.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Annotated, Any, NamedTuple, Protocol, TypedDict

from fastcm.errors import InputError
from fastcm.options import limits, values
from fastcm.options.class_names import parse_class_names
from fastcm.options.joins import parse_joins
from fastcm.options.keys import Groupings, parse_groupings
from fastcm.options.labels import Label
from fastcm.options.point_rules import PointRule, parse_points, parse_threshold
from fastcm.options.refusals import parse_codes
from fastcm.options.tags import parse_tags
from fastcm.options.values import Json
from fastcm.tasks import Task


class Array(Protocol):
    """A list, a Series, a tensor, a frame, or a NumPy or Arrow array."""

    def __len__(self) -> int: ...


class SavedResult(Protocol):
    def save(self, path: str) -> None: ...


# With a source a column is a name, and with none it is the values.
Column = str | Array
Columns = Column | Sequence[str] | Mapping[str, Array]
Texts = str | Sequence[str]
# Paths, globs, Results or Evaluators.
States = str | os.PathLike[str] | Iterable[object] | SavedResult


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
    parse: Callable[[str, object], Any]
    # With no section it is a keyword only, and with no metavar a switch.
    section: str = ""
    metavar: str = ""
    help: str = ""
    default: Any = None
    commands: str = _COUNTING
    # Its name among the settings, if that is another. Of a column, the settings keep only whether it was given.
    setting: str = ""
    # Whether it names one more column of numbers that are not negative, which statistics find in `Rows.extra`.
    is_extra: bool = False
    # See `options.needs`.
    needs: tuple[str, ...] = ()
    # The options that it cannot go with, and what to say of that.
    excludes: tuple[str, ...] = ()
    because: str = "Pass one of them, not both."

    @property
    def is_setting(self) -> bool:
        return self.effect is MATCH or self.is_extra or bool(self.setting)

    @property
    def is_repeatable(self) -> bool:
        return self.default == ()


# fmt: off
class _Parameters(TypedDict):
    """Those that a signature spells out, or that only the command line has."""

    label: Annotated[Columns, Option(SCAN, values.texts, "Columns", "COL",
        "The truth [default: label]. Repeat it for a multilabel task.", ())]
    score: Annotated[Columns, Option(SCAN, values.texts, "Columns", "COL",
        "The scores [default: score]. Repeat it, or name a vector, for one score a class. COL[i] and COL.field take a "
        "part.", (), "eval Evaluator", "scored")]
    baseline: Annotated[Columns, Option(SCAN, values.texts, "Columns", "COL",
        "The scores of the model in use.", commands="compare")]
    candidate: Annotated[Columns, Option(SCAN, values.texts, "Columns", "COL",
        "The scores of a challenger. Repeat it for a leaderboard.", (), "compare")]
    pred: Annotated[Columns, Option(SCAN, values.texts, "Columns", "COL",
        "Hard predictions. They decide the confusion matrix.", (), "eval Evaluator", "predicted",
        needs=("labels",))]
    allow_overlap: Annotated[bool, Option(RUN, values.switch, "Running", "",
        "Merge states even if they cover the same file.", False, "merge")]
    name: Annotated[str, Option(RUN, values.one_text, "Output", "KEY",
        "Name each step by this --tag [default: its file's name].", commands="trend")]
    json: Annotated[bool, Option(OUTPUT, values.switch, "Output", "",
        "Print JSON.", False, f"{_WRITING} trend inspect metrics")]
    all: Annotated[bool, Option(OUTPUT, values.switch, "Output", "",
        "Print every metric and every slice, not only what fits a screen.", False, f"{_WRITING} trend")]
    config: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Read options from a TOML file, whose keys are their names. Flags override it.", commands=f"{_WRITING} trend")]
    markdown: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the verdict, the findings and the main tables as Markdown; - for standard output.",
        commands=f"{_WRITING} trend")]
    table: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write one row a slice, class and metric (.csv or .parquet).", commands=f"{_WRITING} trend")]
    curve: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the ROC and PR curves, one row a threshold (.csv or .parquet).", commands=_WRITING)]
    report: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the HTML report.", commands=f"{_WRITING} trend")]
    junit: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the checks as JUnit XML.", commands=_WRITING)]
    prometheus: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the metrics in Prometheus's text format.", commands=f"{_WRITING} trend")]
    save: Annotated[str, Option(OUTPUT, values.as_given, "Output", "FILE",
        "Write the state (.fcm), for merge and --against.", commands="eval merge")]


class ReportKeywords(TypedDict, total=False):
    """What can be asked of a state without its rows."""

    at: Annotated[Texts | None, Option(REPORT, parse_points, "Metrics", "RULE",
        "An operating point: 'precision>=X', 'recall>=X', 'fpr<=X', max-f1, max-mcc, max-youden, top=SHARE, "
        "top=ROWS, cost=FP:FN or threshold=T.", (), _REPORTING, needs=("labels", "scores", "bins"))]
    metrics: Annotated[Texts | None, Option(REPORT, values.some_names, "Metrics", "A,B",
        "Show only these metrics, in this order.", commands=_REPORTING)]
    sort: Annotated[str | None, Option(REPORT, values.one_text, "Metrics", "METRIC",
        "List slices, classes and candidates by this metric, the worst first.", commands=_JUDGING)]
    gains: Annotated[int | None, Option(REPORT, values.whole_between(1, limits.BANDS), "Metrics", "N",
        "Add the gains table: N bands of about equal rows, from the most positive score.", commands=_JUDGING,
        needs=("labels", "scores", "bins"))]
    calibration: Annotated[int | None, Option(REPORT, values.whole_between(1, limits.BANDS), "Metrics", "N",
        "Add the calibration table, in N bands of about equal rows, and ece_adaptive.", commands=_REPORTING,
        needs=("labels", "scores", "bins"))]
    beta: Annotated[float | None, Option(REPORT, values.between(0), "Metrics", "B",
        "Add fbeta. Above 1 favours recall.", commands=_REPORTING, needs=("labels",))]
    max_fpr: Annotated[float | None, Option(REPORT, values.rate, "Metrics", "F",
        "Add the partial ROC AUC up to this false-positive rate.", commands=_REPORTING,
        needs=("labels", "scores", "bins"))]
    ci: Annotated[bool, Option(REPORT, values.switch, "Metrics", "",
        "Add confidence intervals. Rules are then judged by them.", False, _REPORTING)]
    confidence: Annotated[float | None, Option(REPORT, values.level, "Metrics", "LEVEL",
        "The level of the intervals.", 0.95, _REPORTING)]
    class_names: Annotated[Texts | Mapping[int, str] | None, Option(REPORT, parse_class_names, "Task", "A,B,C",
        "Names to show for the classes 0 to K-1. @FILE reads one a line.", commands=_REPORTING)]
    background: Annotated[Label | Array | None, Option(REPORT, values.labels, "Task", "CLASS",
        "Leave a class out of the averages, such as the tag O. Its rows still count against the others.", (),
        _REPORTING, needs=("labels", "multiclass", "bins"))]
    tag: Annotated[Mapping[str, object] | Texts | None, Option(REPORT, parse_tags, "Output", "KEY=VALUE",
        "Name the run, as in model=v2. The state and every output keep it.", (), _JUDGING)]
    accept: Annotated[Texts | None, Option(REPORT, parse_codes, "Rows", "CODE",
        "Evaluate as it is what the refusal with this code would stop. The state remembers it.", (), _REPORTING)]
    require: Annotated[Texts | None, Option(GATE, values.texts, "Gates", "RULE",
        "Exit 1 unless it holds, as 'roc_auc>=0.9' or 'recall[fpr<=0.01]>=0.3'.", (), _JUDGING)]
    require_each: Annotated[Texts | None, Option(GATE, values.texts, "Gates", "RULE",
        "The same, for every slice.", (), _JUDGING, needs=("--by",))]
    min_rows: Annotated[int | None, Option(REPORT, values.whole_between(0), "Gates", "N",
        "Judge only the slices with this many rows.", 1, _JUDGING)]
    against: Annotated[States | None, Option(GATE, values.states, "Gates", "STATE",
        "Show the changes since a state, for rules like 'delta.roc_auc>=-0.005' or 'delta.roc_auc>=-1%'. Several, or a "
        "glob, merge into one baseline.", (), "eval Evaluator merge")]
    simultaneous: Annotated[bool, Option(REPORT, values.switch, "Gates", "",
        "With --ci: make the slices' intervals hold all at once.", False, _JUDGING, needs=("--ci",))]
    undecided: Annotated[str | None, Option(GATE, values.one_of("pass", "fail"), "Gates", "pass|fail",
        "With pass, exit 0 where only more rows would decide a rule. With fail, exit 1 in place of 3.",
        commands=_JUDGING)]


class Keywords(ReportKeywords, total=False):
    """All that a call which reads rows takes, besides its columns."""

    weight: Annotated[Column | None, Option(SCAN, values.one_text, "Columns", "COL",
        "Row weights.", setting="weighted")]
    amount: Annotated[Column | None, Option(SCAN, values.one_text, "Columns", "COL",
        "What each row is worth. Adds the amount in each cell, amount_recall and amount_precision.",
        is_extra=True, needs=("labels", "binary", "scores"))]
    no_label: Annotated[bool, Option(MATCH, values.switch, "Columns", "",
        "The labels have not arrived. Gives selection_rate, mean_score and, with --against, drift.", False,
        "eval Evaluator", needs=("binary",), excludes=("label",))]
    group: Annotated[Columns | None, Option(MATCH, values.column_set, "Columns", "COL[,COL]",
        "Rows that belong together, such as a user's. Adds gauc, and takes intervals and tests by group.",
        needs=("labels", "binary", "scores"))]
    relevance: Annotated[Column | None, Option(SCAN, values.one_text, "Columns", "COL",
        "With --group, in place of the label: a grade. It is NDCG's gain, and above 0 is positive.",
        is_extra=True, needs=("--group",), excludes=("label", "positive", "pred"),
        because="It says which rows are positive, so leave out --label, --positive and --pred.")]
    predictions: Annotated[bool, Option(SCAN, values.switch, "Columns", "",
        "The models' columns are hard predictions, not scores.", False, "compare")]
    positive: Annotated[Label | None, Option(MATCH, values.label, "Task", "VALUE",
        "The positive label, unless the labels are 0/1, -1/1 or true/false.", needs=("binary or multilabel",))]
    classes: Annotated[str | Array | None, Option(MATCH, values.classes, "Task", "A,B,C",
        "The class of each score, in order. With --pred, any other prediction is wrong, and adds to invalid_rate.")]
    task: Annotated[str | None, Option(MATCH, values.task, "Task", "NAME",
        "binary, multiclass or multilabel [default: from the columns].")]
    logits: Annotated[bool, Option(MATCH, values.switch, "Task", "",
        "The scores are logits.", False, needs=("scores",))]
    direction: Annotated[str | None, Option(MATCH, values.one_of("higher", "lower"), "Task", "higher|lower",
        "Which scores are more positive. With lower, a row is flagged when score <= T.", "higher",
        needs=("scores",))]
    threshold: Annotated[float | str | None, Option(MATCH, parse_threshold, "Task", "T|RULE",
        "Predict positive when score >= T [default: 0.5, or 0 with --logits]. A rule of --at picks one T on the whole, "
        "for all slices.")]
    by: Annotated[Columns | None, Option(MATCH, parse_groupings, "Rows", "COL[,COL]",
        "Slice by a column; a comma crosses. COL:day groups times, COL:10:100 cuts.", ())]
    where: Annotated[Texts | None, Option(SCAN, values.texts, "Rows", "COND",
        "Keep the rows where it holds, as 'age>=18' or country=US,BR.", ())]
    search: Annotated[Texts | None, Option(SCAN, values.searched_columns, "Rows", "COL[,COL]",
        "Look for weak slices, and slices that got worse, among these columns' values, ranges and pairs.", (),
        "eval compare", needs=("labels",))]
    join: Annotated[object, Option(SCAN, parse_joins, "Rows", "[NAME=]SOURCE",
        "Add the columns of the row with the same key in this source, as NAME.COL or COL.", (), "eval compare",
        needs=("--on",), excludes=("flatten", "class_axis"), because="It adds to whole rows, so join the data first.")]
    on: Annotated[Texts | None, Option(SCAN, values.any_names, "Rows", "KEY[,KEY]",
        "The key of --join.", (), "eval compare", needs=("--join",))]
    absent_label: Annotated[Label | None, Option(SCAN, values.label, "Rows", "VALUE",
        "The label of a row with no match, where only clicks or frauds are listed.", commands="eval compare",
        needs=("--join", "labels"))]
    drop_missing: Annotated[bool, Option(SCAN, values.switch, "Rows", "",
        "Drop and count rows with a null or NaN, instead of refusing them.", False)]
    ignore_label: Annotated[Label | Array | None, Option(SCAN, values.labels, "Rows", "VALUE",
        "Leave out rows with this label, such as the padding -100.", (), needs=("labels",))]
    flatten: Annotated[bool, Option(SCAN, values.switch, "Rows", "",
        "Make a row of each element of the label's list, as for tokens or pixels.", False, needs=("labels",))]
    class_axis: Annotated[int | None, Option(SCAN, values.axis, "Rows", "N",
        "The axis of the scores that holds the classes, as 1 in (N, C, H, W). It implies --flatten.",
        needs=("labels", "scores"))]
    encoding: Annotated[str | None, Option(SCAN, values.encoding, "Rows", "NAME",
        "The encoding of text files [default: UTF-8].", commands=f"{_COUNTING} inspect")]
    names: Annotated[Texts | None, Option(SCAN, values.names, "Rows", "A,B,C",
        "The columns of text files with no header.", commands=f"{_COUNTING} inspect")]
    delimiter: Annotated[str | None, Option(SCAN, values.character(tab="\t", space=" "), "Rows", "CHAR|tab|space",
        "What parts the columns of text files; space is any run of blanks [default: found].",
        commands=f"{_COUNTING} inspect")]
    quote: Annotated[str | None, Option(SCAN, values.character(none=""), "Rows", "CHAR|none",
        'What quotes a value in text files [default: "].', commands=f"{_COUNTING} inspect")]
    top_k: Annotated[int | Sequence[int] | None, Option(MATCH, values.ranks, "Metrics", "K",
        "Add top_K_accuracy or, with --group, precision_at_K, recall_at_K and ndcg_at_K.", (),
        needs=("labels", "ranks"))]
    worst: Annotated[int | None, Option(SCAN, values.whole_between(1, limits.WORST_ROWS), "Metrics", "N",
        "List the N worst rows of each kind of error, with their files and rows.",
        needs=("labels", "binary or multiclass", "scores"))]
    keep: Annotated[Columns | None, Option(SCAN, values.any_names, "Metrics", "COL",
        "A column to show with --worst, such as an id.", (), needs=("--worst",))]
    calibration_bins: Annotated[int | None, Option(MATCH, values.whole_between(1, limits.CALIBRATION_BINS), "Metrics",
        "N", "The equal-width bins of ece.", 10)]
    exact: Annotated[bool, Option(SCAN, values.switch, "Precision", "",
        "Make ranking metrics and operating points exact, using temporary files.", False, needs=("labels",))]
    one_pass: Annotated[bool, Option(SCAN, values.switch, "Precision", "",
        "Do not read the rows again to part a heavy tie, or to settle a rule that the bounds leave undecided.", False)]
    memory: Annotated[int | str | None, Option(SCAN, values.byte_size, "Precision", "SIZE",
        "The most that --exact, --group or --join holds in memory [default: 1GB].")]
    pin: Annotated[float | Sequence[float] | None, Option(MATCH, values.pins, "Precision", "SCORE",
        "Give a score that many rows share a bin of its own.", (), setting="pins", needs=("scores",))]
    bins: Annotated[int | None, Option(MATCH, values.whole_between(4, limits.BINS), "Precision", "N",
        "The most bins for the whole [default: 65536, or 4096 a class].")]
    slice_bins: Annotated[int | None, Option(MATCH, values.whole_between(4, limits.BINS), "Precision", "N",
        "The most bins for each slice [default: 1024 to 8192].")]
    threads: Annotated[int | None, Option(RUN, values.whole_between(1, limits.THREADS), "Running", "N",
        "Threads to use [default: every core, within a container's quota].")]
    scheduler: Annotated[str | None, Option(RUN, values.address, "Running", "ADDRESS",
        "Run on this Dask cluster.", commands="eval compare")]
    executor: Annotated[Any, Option(RUN, values.executor, commands="eval compare", excludes=("scheduler",))]
    filesystem: Annotated[Any, Option(RUN, values.filesystem, commands=_REPORTING)]
# fmt: on


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for kind in (_Parameters, Keywords) for name, hint in kind.__annotations__.items()
}
EXTRA_COLUMNS = tuple(name for name, option in OPTIONS.items() if option.is_extra)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Options(NamedTuple):
    """The parsed value or the default of every option but the outputs."""

    label: tuple[str, ...]
    score: tuple[str, ...]
    baseline: tuple[str, ...] | None
    candidate: tuple[str, ...]
    pred: tuple[str, ...]
    allow_overlap: bool
    name: str | None
    at: tuple[PointRule, ...]
    metrics: tuple[str, ...] | None
    sort: str | None
    gains: int | None
    calibration: int | None
    beta: float | None
    max_fpr: float | None
    ci: bool
    confidence: float
    class_names: tuple[str, ...] | None
    background: tuple[Label, ...]
    tag: tuple[tuple[str, str], ...]
    accept: tuple[str, ...]
    require: tuple[str, ...]
    require_each: tuple[str, ...]
    min_rows: int
    against: tuple[object, ...]
    simultaneous: bool
    undecided: str | None
    weight: str | None
    amount: str | None
    no_label: bool
    group: tuple[str, ...] | None
    relevance: str | None
    predictions: bool
    positive: Label | None
    classes: tuple[Label, ...] | None
    task: Task | None
    logits: bool
    direction: str
    threshold: float | PointRule | None
    by: Groupings
    where: tuple[str, ...]
    search: tuple[str, ...]
    join: tuple[object, ...]
    on: tuple[str, ...]
    absent_label: Label | None
    drop_missing: bool
    ignore_label: tuple[Label, ...]
    flatten: bool
    class_axis: int | None
    encoding: str | None
    names: tuple[str, ...] | None
    delimiter: str | None
    quote: str | None
    top_k: tuple[int, ...]
    worst: int | None
    keep: tuple[str, ...]
    calibration_bins: int
    exact: bool
    one_pass: bool
    memory: int | None
    pin: tuple[float, ...]
    bins: int | None
    slice_bins: int | None
    threads: int | None
    scheduler: str | None
    executor: Any
    filesystem: Any

    @property
    def extra_columns(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in EXTRA_COLUMNS if getattr(self, name)}

    def has(self, name: str) -> bool:
        """Whether an option has another value than its default."""
        return getattr(self, name) != OPTIONS[name].default

    def accepting(self, codes: Iterable[str]) -> "Options":
        return self._replace(accept=tuple(sorted({*self.accept, *codes})))

    def only(self, *effects: Effect) -> "Options":
        """With the other options back at their defaults, so that a client or a file system is not sent along."""
        pairs = zip(self._fields, self, _DEFAULTS, strict=True)
        return Options._make(own if OPTIONS[name].effect in effects else default for name, own, default in pairs)

    def written(self, *effects: Effect) -> dict[str, Json]:
        """Some options as JSON values, which `parse_options` reads back."""
        return {name: values.written(own) for name, own in self._asdict().items() if OPTIONS[name].effect in effects}


_DEFAULTS = Options._make(OPTIONS[name].default for name in Options._fields)


def parse_options(keywords: Mapping[str, object]) -> Options:
    """None stands for the default."""
    given = {name: OPTIONS[name].parse(flag(name), value) for name, value in keywords.items() if value is not None}
    options = _DEFAULTS._replace(**given)
    # The grades are the labels, so naming them as both is no clash.
    if options.label == (options.relevance,):
        options = options._replace(label=())
    for name in filter(options.has, given):
        for other in filter(options.has, OPTIONS[name].excludes):
            subject = flag(name) if OPTIONS[name].section else f"{name}="
            raise InputError(f"{subject} cannot go with {flag(other)}. {OPTIONS[name].because}")
    if options.delimiter and options.delimiter == ('"' if options.quote is None else options.quote):
        raise InputError("--delimiter and --quote must differ.")
    if options.task and options.task.label_per_class:
        options = options.accepting(["one_hot_labels"])
    return options._replace(
        label=options.label or (() if options.no_label else (options.relevance or "label",)),
        score=options.score or (() if options.pred else ("score",)),
        flatten=options.flatten or options.class_axis is not None,
    )
