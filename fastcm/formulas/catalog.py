"""Every metric, declared once. The API, the command, the gates, the report and the docs all read this."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from fastcm.errors import InputError, suggestion

Family = Literal[
    "counts",
    "ranking",
    "probability",
    "amounts",
    "groups",
    "multiclass",
    "multilabel",
    "operating point",
    "across slices",
    "drift",
    "any task",
]
AVERAGES = {
    "macro": "the plain mean over the classes",
    "micro": "computed once, from the counts of all classes added up",
    "weighted": "the mean over the classes, each weighted by its true rows",
}


@dataclass(frozen=True)
class Metric:
    name: str
    family: Family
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
    # The option without which the metric is left out.
    needs: str | None = None
    averages: tuple[str, ...] = ()
    # How `--ci` gets its interval; None for no interval.
    interval: Literal["Wilson", "DeLong", "delta method", "Newcombe"] | None = "delta method"
    # For a count metric: its function of the four cells and, if it is a proportion, the cells of its denominator.
    function: Callable[..., Any] | None = None
    among: tuple[str, ...] = ()


CATALOG: dict[str, Metric] = {}


def declare(name: str, family: Family, **facts: Any) -> None:
    CATALOG[name] = Metric(name, family, **facts)


def family(name: Family) -> list[Metric]:
    return [metric for metric in CATALOG.values() if metric.family == name]


def find(name: str) -> Metric:
    """Look up a metric by any of its names, such as `sensitivity`, `tpr_macro` or `top_5_accuracy`."""
    if (folded := name.strip().lower()) in CATALOG:
        return CATALOG[folded]
    known = {alias: metric for metric in CATALOG.values() for alias in (metric.name, *metric.aliases)}
    if folded in known:
        return known[folded]
    if re.fullmatch(r"top_(k|[1-9]\d*)_accuracy", folded):
        return replace(CATALOG["top_K_accuracy"], name=folded.replace("_k_", "_K_"))
    if at_k := re.fullmatch(r"(precision|recall|ndcg)_at_(k|[1-9]\d*)", folded):
        return replace(CATALOG[f"{at_k[1]}_at_K"], name=f"{at_k[1]}_at_{at_k[2].upper()}")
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
    return name != "prevalence" and find(name).family in ("counts", "amounts", "multilabel")
