"""Gate rules, such as `roc_auc>=0.9`, `recall[fpr<=0.01]>=0.3` and `delta.log_loss<0`, checked before a scan."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from fastcm.errors import InputError, suggestion
from fastcm.formulas import amounts
from fastcm.formulas.catalog import CATALOG, Metric, find
from fastcm.formulas.counts import CELLS
from fastcm.formulas.disparities import EQUALIZED_ODDS, KINDS
from fastcm.options import limits, unlabelled
from fastcm.options.points import PointRule, parse_point
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.options.values import number
from fastcm.tasks import TASKS, Task

ROW_METRICS = ("rows", "dropped_share")
# They grow with the rows, and describe those at hand.
TOTALS = ("rows", *CELLS, *amounts.TOTALS, "cost", "groups", "ranked_groups")
_RULE = re.compile(r"(?:(delta|gap|ratio)\.)?((?:drift\.)?\w+)(?:\[(.+)\])?(>=|<=|>|<)([^<>=]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    text: str
    delta: bool
    metric: str
    point: PointRule | None
    operator: str
    limit: float
    each: bool
    # Whether the limit is a percentage of the baseline's absolute value.
    relative: bool = False
    # "gap" or "ratio", if it judges how far apart the slices of each `--by` lie.
    across: str = ""

    @property
    def is_drift(self) -> bool:
        return self.metric.startswith("drift.")


@dataclass(frozen=True)
class Gates:
    rules: tuple[Rule, ...] = ()
    min_rows: int = 1

    @property
    def points(self) -> tuple[PointRule, ...]:
        return tuple(rule.point for rule in self.rules if rule.point)

    def check(self, options: Options, settings: Settings, has_baseline: bool) -> None:
        """Refuse what the options cannot give."""
        if not settings.scored and (options.at or options.max_fpr):
            raise InputError("--at and --max-fpr need scores, and there are only predictions. Evaluate with --score.")
        if settings.no_label:
            unlabelled.refuse_what_needs_labels(options)
        if options.simultaneous and not options.ci:
            raise InputError("--simultaneous widens the intervals of the slices, so it needs --ci.")
        for rule in self.rules:
            if rule.each and not settings.by:
                lack = "slices: evaluate with --by"
            elif (rule.delta or rule.is_drift) and not has_baseline:
                lack = "something to compare with: pass --against STATE"
            else:
                lack = "" if rule.metric in ROW_METRICS else lack_of(rule, options, settings)
            if lack:
                raise InputError(f"The rule {rule.text!r} needs {lack}.")

    def refusals(self) -> dict[Task, str]:
        """For each task that lacks a rule's metric, the message that says so."""
        faults = ((task, rule, task_fault(rule, task)) for task in TASKS.values() for rule in self.rules)
        return {task: f"The rule {rule.text!r} {fault}" for task, rule, fault in faults if fault}


def gates_of(options: Options) -> Gates:
    rules = [_parse(text, False) for text in options.require] + [_parse(text, True) for text in options.require_each]
    return Gates(tuple(rules), options.min_rows)


def _parse(text: str, each: bool) -> Rule:
    match = _RULE.fullmatch("".join(text.split()))
    if not match:
        raise InputError(
            f"{text!r} is not a rule. Write a metric, one of >=, <=, > and <, and a number, as 'roc_auc>=0.9', "
            "'recall[fpr<=0.01]>=0.3' or 'delta.roc_auc>=-0.005'. Quote it, since a shell reads > as a redirection."
        )
    prefix, name, point, operator, limit = match.groups("")
    delta, across = prefix.lower() == "delta", prefix.lower().removeprefix("delta")
    if across and each:
        raise InputError(f"The rule {text!r} judges the slices together, so give it to --require.")
    try:
        metric = name.lower() if name.lower() in ROW_METRICS and not across else named(across, name)
    except InputError as error:
        raise InputError(f"In the rule {text!r}: {error}{suggestion(name, ROW_METRICS)}") from None
    if prefix and _family(metric) == "drift":
        raise InputError(f"In the rule {text!r}: drift is a change already, so it takes no {prefix}.")
    if point and _family(metric) == "amounts":
        raise InputError(f"In the rule {text!r}: amounts are kept at --threshold alone. Pass --threshold {point!r}.")
    if point and _family(metric) not in ("counts", "operating point", "across slices"):
        raise InputError(f"In the rule {text!r}: {metric} does not depend on a threshold, so it takes no [...].")
    value, relative = number(f"The limit in {text!r}", limit.removesuffix("%")), limit.endswith("%") and delta
    if not math.isfinite(value):
        raise InputError(f"The limit in {text!r} must be finite.")
    low, high = _range(metric, "delta" if delta else across)
    if limit.endswith("%") and not delta:
        if high == math.inf:
            raise InputError(f"In the rule {text!r}: {metric} is no share, so only the limit of its delta can be in %.")
        value = float(Decimal(repr(value)) / 100)
    if not (relative or low <= value <= high):
        span = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        hint = (
            f" For a percentage, write {limit}%." if low <= value / 100 <= high < math.inf and "%" not in limit else ""
        )
        raise InputError(f"In the rule {text!r}: the value is always {span}, so the limit checks nothing.{hint}")
    return Rule(text, delta, metric, parse_point(point) if point else None, operator, value, each, relative, across)


def _range(metric: str, prefix: str) -> tuple[float, float]:
    # Summed over three classes or more, the Brier score goes up to 2.
    own = {"rows": (0, math.inf), "dropped_share": (0, 1), "brier": (0, 2)}
    low, high = own.get(metric) or find(metric).range
    return {"delta": (low - high, high - low), "gap": (0, high - low), "ratio": (0, 1)}.get(prefix, (low, high))


def named(across: str, name: str) -> str:
    """The usual name of a metric, which may follow `gap.` or `ratio.`."""
    metric = find(name if across in ("", *KINDS) else f"{across}.{name}")
    if metric.name in KINDS or (metric.name == EQUALIZED_ODDS and not across):
        raise InputError(f"{name} is taken across slices. Write it as gap.recall, ratio.recall or gap.equalized_odds.")
    return metric.name


def _family(name: str) -> str | None:
    return CATALOG[name].family if name in CATALOG else None


def lack_of(rule: Rule, options: Options, settings: Settings) -> str:
    """What the rule's metric needs and the call lacks, if anything."""
    metric = find(rule.metric)
    if settings.no_label and (rule.point or not (rule.is_drift or metric.name in unlabelled.METRICS)):
        return "labels, which a run with --no-label has not"
    if rule.across and not settings.by:
        return "slices: evaluate with --by"
    if settings.is_wide and not limits.is_row_mean(metric.name):
        return f"at most {limits.SCORED_CLASSES:,} classes; more have only {limits.ROW_MEANS}"
    if metric.family == "amounts" and not settings.has_amount:
        return "what each row is worth: evaluate with --amount"
    if not settings.scored and (rule.point or metric.family in ("ranking", "probability", "drift")):
        return "scores: evaluate with --score"
    if metric.family == "groups" and not settings.group:
        return "groups: evaluate with --group"
    if metric.family == "groups" and metric.needs == "top_k" and settings.weighted:
        return "rows with no weights: leave --weight out"
    if metric.needs == "top_k" and not {str(k) for k in settings.top_k} & set(metric.name.split("_")):
        return "an evaluation with that --top-k"
    if metric.family == "operating point":
        kind = "top" if metric.name == "lift" else "cost"
        form = f"{metric.name}[{kind}=...]" if rule.operator else f"--at {kind}=..."
        return "" if rule.point and rule.point.kind == kind else f"its operating point, as {form}"
    if metric.needs in ("beta", "max_fpr") and getattr(options, metric.needs) is None:
        return f"--{metric.needs.replace('_', '-')}"
    return ""


def task_fault(rule: Rule, task: Task) -> str | None:
    if rule.metric in ROW_METRICS:
        return None
    metric = find(rule.metric)
    names = [name for name, each in TASKS.items() if _has(each, metric, bool(rule.point))]
    if task.name in names:
        return None
    hint = f" Name an average, such as {rule.metric}_macro." if metric.averages and not rule.point else ""
    return f"is for a {' or '.join(names)} task, but this one is {task.name}.{hint}"


def _has(task: Task, metric: Metric, at_point: bool) -> bool:
    """Whether a task has the metric as a whole, and not only for each class."""
    if metric.family in (*TASKS, "any task"):
        return metric.family in (task.name, "any task")
    if metric.family in ("groups", "amounts", "across slices", "drift"):
        return not task.has_classes
    if metric.name not in CATALOG:
        return task.has_classes or metric.name == "jaccard_macro"
    return task.unaveraged_metrics is None or (metric.name in task.unaveraged_metrics and not at_point)
