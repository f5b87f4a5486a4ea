"""Which slices or classes a table has room for, and in which order."""

import heapq
import math
import re
from collections.abc import Callable, Sequence

from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables.cells import Summary, cap_notes
from fastcm.render.tables.whole import main_result
from fastcm.render.view import Asked

_DATE = re.compile(r"\d{4}-\d\d")
# A course of time or of ranges is read as a whole, so it gets more room.
_ROOM_IN_ORDER = 3


def merit(result: Summary, name: str) -> float:
    """Lower is worse, and an undefined value comes after all others."""
    value, metric = formats.as_float(result["metrics"].get(name)), known(name)
    return math.inf if math.isnan(value) else -value if metric and metric.better == "lower" else value


def sort_metric(asked: Asked, part: Summary) -> str | None:
    """A class has no averages, so it goes by the metric that `--sort` averages. A slice may have only the average."""
    names = (asked.sort, asked.sort.rpartition("_")[0], f"{asked.sort}_macro") if asked.sort else ()
    return next((name for name in names if name in main_result(part)["metrics"]), None)


def shown_places(
    parts: Sequence[Summary], size: Callable[[Summary], float], most: int, asked: Asked, what: str
) -> tuple[Sequence[int], list[str]]:
    """Return the places of the parts to show, and a note if some are left out."""
    places = range(len(parts))
    if name := parts and sort_metric(asked, parts[0]):
        fewest = asked.min_rows if "by" in parts[0] else 0
        merits = [merit(main_result(part), name) for part in parts]
        shown = heapq.nsmallest(most, places, lambda at: (size(parts[at]) < fewest, merits[at], -size(parts[at])))
        return shown, cap_notes(len(shown), len(parts), f"{what}, by {name}", "worst")
    if len(parts) <= most:
        return places, []
    if "by" in parts[0] and _have_own_order(parts[0]["by"], asked):
        last = places[-_ROOM_IN_ORDER * most :]
        return last, cap_notes(len(last), len(parts), what, "last")
    return heapq.nlargest(most, places, lambda at: size(parts[at])), cap_notes(most, len(parts), what)


def _have_own_order(by: Summary, asked: Asked) -> bool:
    return all(key in asked.ordered_keys or _DATE.match(str(value)) for key, value in by.items())
