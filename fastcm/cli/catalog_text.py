"""`fastcm metrics`: the catalog on the terminal."""

import json
import math
import sys

from fastcm.formulas import catalog
from fastcm.formulas.catalog import Metric
from fastcm.formulas.disparities import EQUALIZED_ODDS
from fastcm.outputs import terminal
from fastcm.outputs.explanations import facts, families, option_of
from fastcm.outputs.fixed_width import styled, wrapped

_WIDEST = 100


def explain(name: str | None, as_json: bool) -> None:
    """Print one metric in full, or list them all."""
    across, _, stem = (name or "").rpartition(".")
    metric = None if name is None else catalog.find(stem if stem == EQUALIZED_ODDS else across or name)
    if as_json:
        records = _record(metric) if metric else [_record(each) for each in catalog.CATALOG.values()]
        lines = [json.dumps(records, indent=2, allow_nan=False)]
    elif metric:
        lines = _section(f"{metric.name} ({metric.family})", facts(metric))
    else:
        lines = []
        for family, metrics in families().items():
            lines += [*_section(family.capitalize(), {each.name: _in_brief(each) for each in metrics}), ""]
        lines.append("`fastcm metrics NAME` says when to use a metric, and how it misleads.")
    terminal.write(lines, sys.stdout)


def _in_brief(metric: Metric) -> str:
    extras = [f"also {', '.join(metric.aliases)}"] if metric.aliases else []
    extras += [f"with {option_of(metric)}"] if option_of(metric) else []
    extras += [", ".join(f"_{average}" for average in metric.averages)] if metric.averages else []
    return metric.formula + (f"  [{'; '.join(extras)}]" if extras else "")


def _section(title: str, entries: dict[str, str]) -> list[str]:
    indent = max(map(len, entries)) + 4
    room = min(terminal.room_of(sys.stdout), _WIDEST) - indent
    lines = [styled(title, "title", terminal.has_colour(sys.stdout))]
    for caption, text in entries.items():
        first, *rest = wrapped(text.replace("`", ""), room)
        lines += [f"  {caption}".ljust(indent) + first, *(" " * indent + line for line in rest)]
    return lines


def _record(metric: Metric) -> dict[str, object]:
    plain = (
        "name",
        "family",
        "formula",
        "aliases",
        "better",
        "averages",
        "prefer",
        "misleads",
        "undefined",
        "interval",
    )
    ends = [end if math.isfinite(end) else str(end) for end in metric.range]
    return {key: getattr(metric, key) for key in plain} | {"range": ends, "needs": option_of(metric)}
