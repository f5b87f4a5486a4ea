"""What the catalog says of a metric, worded for the command, the report and the manual."""

from functools import cache

from fastcm.errors import InputError
from fastcm.formulas import catalog
from fastcm.formulas.catalog import Metric


@cache
def known(name: str) -> Metric | None:
    """Look up the caption of a column, which may name no metric."""
    try:
        return catalog.find(name)
    except InputError:
        return None


def families() -> dict[str, list[Metric]]:
    return {name: metrics for name in catalog.FAMILIES if (metrics := catalog.family(name))}


def option_of(metric: Metric) -> str | None:
    return next((need for need in metric.needs if need.startswith("--")), None)


def facts(metric: Metric) -> dict[str, str]:
    """Return captions and their text. Backticks mark code."""
    low, high = metric.range
    option = option_of(metric)
    names = [f"`{alias}`" for alias in metric.aliases]
    names += [f"`{alias}` for `{metric.name}_macro`" for alias in metric.macro_aliases]
    told = {
        "Formula": metric.formula,
        "Other names": ", ".join(names),
        "Range": f"{low:g} to {high:g}" + (f"; {metric.better} is better" if metric.better else ""),
        "Needs": f"`{option}`" if option else "",
        "Averages": ", ".join(f"`{metric.name}_{average}`" for average in metric.averages),
        "When to use it": metric.prefer,
        "How it misleads": metric.misleads,
        "Undefined when": metric.undefined,
        "Interval": metric.interval or "none",
    }
    return {caption: text for caption, text in told.items() if text}
