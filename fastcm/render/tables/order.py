"""Which slices or classes a table has room for, and in which order."""

import heapq
import math
import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables.cells import Layout, Summary, cap_notes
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


def end_places(
    versions: Sequence[Sequence[Summary]], names: Sequence[str], sizes: Sequence[float], layout: Layout, fewest: int = 0
) -> set[int]:
    """Find the parts at both ends of each metric and of its change, which a table that its reader sorts must have.

    `versions` are the same parts, once for each model. The ends take at most half of the room.
    """
    if not layout.detailed or len(sizes) <= layout.rows:
        return set()
    columns = []
    for parts in versions:
        for name in names:
            sides: list[str] = [side for side in ("baseline", "candidate") if side in parts[0]]
            for side in sides or [""]:
                columns.append([part.get(side, part).get("metrics", {}).get(name) for part in parts])
            if name in parts[0].get("delta", ()):
                columns.append([part["delta"][name]["value"] for part in parts])
    rows, each = np.array(sizes), max(1, layout.rows // (4 * len(columns) or 1))
    found: set[int] = set()
    for values in np.array(columns, float):
        judged = np.flatnonzero(~np.isnan(values) & (rows >= fewest))
        for sign in (1, -1):
            found.update(judged[np.lexsort((-rows[judged], sign * values[judged]))[:each]].tolist())
    return found


def shown_places(
    parts: Sequence[Summary],
    size: Callable[[Summary], float],
    most: int,
    asked: Asked,
    what: str,
    ends: Collection[int] = (),
) -> tuple[Sequence[int], list[str]]:
    """Return the places of the parts to show, and a note if some are left out. The `ends` are never left out."""
    first, (which, by) = _first_places(parts, size, most, asked)
    if not (missed := set(ends).difference(first)):
        return first, cap_notes(len(first), len(parts), what + by, which)
    spare = [at for at in (first if which == "last" else first[::-1]) if at not in ends]
    dropped = set(spare[: len(missed)])
    kept = [at for at in first if at not in dropped]
    shown = sorted([*missed, *kept]) if which == "last" else [*kept, *sorted(missed)]
    told = f"the {which}{by.lstrip(',')}, and those at both ends of each metric"
    return shown, [f"{len(shown):,} of {len(parts):,} {what}: {told}; --table or --json has them all."]


def _first_places(
    parts: Sequence[Summary], size: Callable[[Summary], float], most: int, asked: Asked
) -> tuple[Sequence[int], tuple[str, str]]:
    """Also say which they are, and by what."""
    places = range(len(parts))
    if name := parts and sort_metric(asked, parts[0]):
        fewest = asked.min_rows if "by" in parts[0] else 0
        merits = [merit(main_result(part), name) for part in parts]
        shown = heapq.nsmallest(most, places, lambda at: (size(parts[at]) < fewest, merits[at], -size(parts[at])))
        return shown, ("worst", f", by {name}")
    if len(parts) <= most:
        return places, ("", "")
    if "by" in parts[0] and _have_own_order(parts[0]["by"], asked):
        return places[-_ROOM_IN_ORDER * most :], ("last", "")
    return heapq.nlargest(most, places, lambda at: size(parts[at])), ("largest", "")


def _have_own_order(by: Summary, asked: Asked) -> bool:
    return all(key in asked.ordered_keys or _DATE.match(str(value)) for key, value in by.items())
