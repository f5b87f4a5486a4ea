"""Every metric, declared once. The API, the command, the gates, the report and the docs all read this."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

from fastcm.errors import InputError, suggestion


class Family(NamedTuple):
    """What metrics of one kind have in common."""

    # See `options.needs`. The metrics of binary problems need no task, since each class has them too.
    needs: tuple[str, ...] = ()
    # Whether they are counted at `--threshold`.
    at_threshold: bool = False


# In the order that they are shown.
FAMILIES = {
    "counts": Family(at_threshold=True),
    "ranking": Family(("scores",)),
    "probability": Family(("scores",)),
    "multiclass": Family(("multiclass",)),
    "multilabel": Family(("multilabel",), at_threshold=True),
    "operating point": Family(("scores",)),
    "any task": Family(),
    "rows": Family(),
    "amounts": Family(("binary",), at_threshold=True),
    "across slices": Family(("binary",), at_threshold=True),
    "drift": Family(("binary", "scores")),
    "groups": Family(("binary", "--group")),
}
OF_PROBLEMS = ("counts", "ranking", "probability", "operating point")
AVERAGES = {
    "macro": "the plain mean over the classes",
    "micro": "computed once, from the counts of all classes added up",
    "weighted": "the mean over the classes, each weighted by its true rows",
}


@dataclass(frozen=True)
class Metric:
    name: str
    family: str
    formula: str
    prefer: str
    misleads: str
    aliases: tuple[str, ...] = ()
    # Other names of its macro average, besides those that end in `_macro`.
    macro_aliases: tuple[str, ...] = ()
    range: tuple[float, float] = (0, 1)
    better: Literal["higher", "lower"] | None = "higher"
    # The reason given when the value is NaN.
    undefined: str = "there are no rows"
    # The flag without which the metric is left out, and what else it needs besides its family's.
    needs: tuple[str, ...] = ()
    needs_labels: bool = True
    # A total grows with the rows and describes those at hand, so it has no upper limit and no interval.
    is_total: bool = False
    # Whether a result that has it leads with it.
    is_main: bool = False
    averages: tuple[str, ...] = ()
    # How `--ci` gets its interval; None for no interval.
    interval: str | None = "delta method"
    # For a count metric: its function of the four cells and, if it is a proportion, the cells of its denominator.
    function: Callable[..., np.ndarray] | None = None
    among: tuple[str, ...] = ()


CATALOG: dict[str, Metric] = {}


def declare(name: str, family: str, **facts: Any) -> None:
    metric = Metric(name, family, **facts)
    CATALOG[name] = replace(metric, range=(0, inf), interval=None) if metric.is_total else metric
    find.cache_clear()


def family(name: str) -> list[Metric]:
    return [metric for metric in CATALOG.values() if metric.family == name]


@cache
def find(name: str) -> Metric:
    """Look up a metric by any of its names, such as `sensitivity`, `tpr_macro` or `top_5_accuracy`."""
    if (folded := name.strip().lower()) in CATALOG:
        return CATALOG[folded]
    known = {alias: metric for metric in CATALOG.values() for alias in (metric.name, *metric.aliases)}
    if folded in known:
        return known[folded]
    if with_k := re.fullmatch(r"(.+_)(k|[1-9]\d*)(_accuracy|)", folded):
        start, k, end = with_k.groups()
        if base := CATALOG.get(f"{start}K{end}"):
            needs = tuple(f"{need} {k}" if need == "--top-k" and k != "k" else need for need in base.needs)
            return replace(base, name=f"{start}{k.upper()}{end}", needs=needs)
    means = {alias: f"{metric.name}_macro" for metric in CATALOG.values() for alias in metric.macro_aliases}
    stem, _, average = means.get(folded, folded).rpartition("_")
    if stem in known and average in known[stem].averages:
        base = known[stem]
        return replace(
            base,
            name=f"{base.name}_{average}",
            formula=f"{base.formula}; {AVERAGES[average]}",
            aliases=(*(f"{alias}_{average}" for alias in base.aliases), *base.macro_aliases * (average == "macro")),
            macro_aliases=(),
            averages=(),
            interval="delta method",
        )
    averaged = [f"{metric.name}_{average}" for metric in CATALOG.values() for average in metric.averages]
    raise InputError(
        f"There is no metric {name!r}.{suggestion(name, [*known, *averaged, *means])} `fastcm metrics` lists them all."
    )


def follows_threshold(name: str) -> bool:
    return name != "prevalence" and FAMILIES[find(name).family].at_threshold


def in_order(names: Iterable[str]) -> list[str]:
    places = {name: place for place, name in enumerate(FAMILIES)}
    return sorted(names, key=lambda name: places[find(name).family])


declare(
    "rows",
    "rows",
    formula="the rows that were evaluated",
    prefer="In a gate, so that a half-written dump fails.",
    misleads="It ignores the weights.",
    better=None,
    needs_labels=False,
    is_total=True,
)
declare(
    "dropped_share",
    "rows",
    formula="dropped / (evaluated + dropped)",
    prefer="In a gate, to bound the rows that --drop-missing leaves out.",
    misleads="It does not count the rows that --where or --ignore-label filter.",
    better="lower",
    needs_labels=False,
    interval=None,
)
