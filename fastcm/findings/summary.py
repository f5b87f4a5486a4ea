"""The findings of a result: every search that applies to it, each with its share of the chance of a false alarm."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastcm.estimates.selection import Selection
from fastcm.figures import number
from fastcm.findings.between_runs import searches_between
from fastcm.findings.finding import POWER, Finding, Found, Search, critical, gain_of
from fastcm.findings.within_a_run import searches_within
from fastcm.text import name_of

if TYPE_CHECKING:
    from fastcm.findings.searched_slices import Searched

_LEVEL, _MOST_OF_A_KIND = 0.05, 10
# What comes first. Within a rank, the surest does.
_RANKS = {"drop": 0, "worse_slice": 0, "vanished_slice": 1, "better": 2, "weak_slice": 3, "drift": 4}


class Findings(NamedTuple):
    listed: list[Finding]
    # For when there are none: what was looked for, and what these rows could have shown.
    scope: str


@np.errstate(all="ignore")
def findings_of(parts: Sequence[Selection], is_trend: bool = False, searched: "Searched | None" = None) -> Findings:
    """Of one model, of candidates or of steps. Only the best candidate, or the last step, is searched by itself."""
    if not parts[0].is_whole:
        return Findings([], "")
    main = parts[-1] if is_trend else ranked(parts)[0]
    searches = _searches(parts, main, is_trend)
    if searched:
        best = searched.parts[[part is main for part in parts].index(True)]
        searches += searched.narrowed(_searches(searched.parts, best, False), main.model.slices)
    level, counts, listed = _LEVEL / max(len(searches), 1), Counter[str](), []
    found = [each for search in searches for each in search.find(level)]
    for _, finding in sorted(found, key=lambda each: (_RANKS.get(each[1]["kind"], len(_RANKS)), -each[0])):
        counts[finding["kind"]] += 1
        listed += [finding] * (counts[finding["kind"]] <= _MOST_OF_A_KIND)
    return Findings(listed, _scope(searches, level, main.model.headline))


def ranked(parts: Sequence[Selection]) -> list[Selection]:
    """Models by their headline metric, the best first."""
    if (name := parts[0].model.headline) is None:
        return list(parts)
    losses = [
        -gain_of(name) * part.block[name].values[part.items[0]] if name in part.block else np.nan for part in parts
    ]
    return [parts[at] for at in np.argsort(losses, kind="stable")]


def _searches(parts: Sequence[Selection], main: Selection, is_trend: bool) -> list[Search]:
    """Where there are several models, the findings within the main one say whose they are."""

    def named(search: Search, level: float) -> Found:
        for z, finding in search.find(level):
            finding["step" if is_trend else "candidate"] = main.name
            finding["message"] = f"{finding['message'][:-1]} ({'at' if is_trend else 'under'} {name_of(main.name)})."
            yield z, finding

    within = searches_within(main)
    if is_trend or (main.changes and main.changes.baseline):
        within = [search._replace(find=partial(named, search)) for search in within]
    return searches_between(parts, is_trend) + within


def _scope(searches: Sequence[Search], level: float, metric: str | None) -> str:
    subjects = [
        search.subject + (f" (about {number(size)} of {metric} would show)" if np.isfinite(size) else "")
        for search in searches
        for size in [(critical(level, search.tests) + POWER) * search.error]
    ]
    *first, last = subjects or [""]
    return f"No findings. Looked for {', '.join(first)}{' and ' * bool(first)}{last}." if subjects else ""


def weak_slices(part: Selection, findings: Findings) -> list[dict[str, object]]:
    """Those among the findings, with their rows and the whole's value."""
    model = part.model
    return [
        {"by": by, "metric": each["metric"], "value": each["value"], "reference": each["reference"]}
        | {"whole": model.overall[each["metric"]].value(0)}
        | {"rows": each.get("rows") or int(model.state.rows[model.slices.find(by), 0])}
        | ({"where": each["where"]} if "where" in each else {})
        for each in findings.listed
        if each["kind"] == "weak_slice" and (by := dict(each["by"]))
    ]
