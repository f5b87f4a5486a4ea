"""The names of estimates, such as `f1`, `recall[fpr<=0.01]`, `delta.roc_auc` and `gap.fpr`, and what each needs."""

import re
from typing import NamedTuple

from fastcm.errors import InputError
from fastcm.formulas.catalog import CATALOG, FAMILIES, OF_PROBLEMS, find
from fastcm.formulas.disparities import EQUALIZED_ODDS, KINDS
from fastcm.options import limits
from fastcm.options.needs import Demand
from fastcm.options.point_rules import PointRule, parse_point
from fastcm.tasks import TASKS

_TERM = re.compile(r"(?:(delta|gap|ratio)\.)?([\w.]+)(?:\[(.+)\])?")
# The operating point that each of these belongs to.
POINT_OF = {"lift": "top", "cost": "cost"}


class Term(NamedTuple):
    # "delta", "gap", "ratio" or nothing.
    prefix: str
    metric: str
    point: PointRule | None = None

    @property
    def name(self) -> str:
        return (
            (f"{self.prefix}." if self.prefix else "") + self.metric + (f" at {self.point.name}" if self.point else "")
        )

    @property
    def is_across(self) -> bool:
        """Whether it says how far apart the slices of each `--by` lie."""
        return self.prefix in KINDS

    @property
    def needs_baseline(self) -> bool:
        return self.prefix == "delta" or "--against" in find(self.metric).needs

    def demand(self, subject: str, of_classes_too: bool = False) -> Demand:
        """With `of_classes_too`, a task may have it only for each class. It leaves the baseline to the caller."""
        metric = find(self.metric)
        needs = ["labels"] if metric.needs_labels or self.point else []
        needs += ["--by"] if self.is_across else []
        needs += [] if limits.is_row_mean(metric.name) or metric.family == "rows" else ["classes"]
        needs += ["kept bins"] if self.point or metric.family in ("ranking", "probability", "operating point") else []
        needs += [*(need for need in metric.needs if need not in ("--at", "--against")), *FAMILIES[metric.family].needs]
        needs += ["scores"] if self.point else []
        if metric.family not in OF_PROBLEMS or (of_classes_too and metric.name in CATALOG and not self.prefix):
            return Demand(subject, tuple(needs))
        if metric.name in CATALOG:
            tasks = [name for name, task in TASKS.items() if task.has_as_a_whole(metric.name, bool(self.point))]
        else:
            tasks = [name for name, task in TASKS.items() if task.has_classes or metric.name == "jaccard_macro"]
        hint = f" Name an average, such as {metric.name}_macro." if metric.averages and not self.point else ""
        return Demand(subject, (*needs, " or ".join(tasks)), hint)


def parse_term(text: str) -> Term:
    compact = "".join(text.split())
    prefix, name, point = match.groups("") if (match := _TERM.fullmatch(compact.lower())) else ("", compact, "")
    metric = find(name)
    if metric.name in KINDS or (metric.name == EQUALIZED_ODDS and prefix not in KINDS):
        raise InputError(f"{name} is taken across slices. Write it as gap.recall, ratio.recall or gap.equalized_odds.")
    if prefix and "--against" in metric.needs:
        raise InputError(f"{metric.name} is a change already, so it takes no {prefix}.")
    if prefix in KINDS and metric.family == "rows":
        raise InputError(f"{metric.name} has no {prefix}. Judge it with --require-each.")
    if point and not (metric.name in CATALOG and metric.family in ("counts", "operating point", "across slices")):
        if metric.name in CATALOG and FAMILIES[metric.family].at_threshold:
            raise InputError(f"{metric.name} is kept at --threshold alone. Pass --threshold {point!r}.")
        raise InputError(f"{metric.name} does not depend on a threshold, so it takes no [...].")
    return Term(prefix, metric.name, parse_point(point) if point else None)
