"""Show sorted rows to the formulas in stretches of true ties, and fold the results into a summary for each unit."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from fastcm.formulas import points, ranking
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES
from fastcm.kernels.exact_ranks import COMPLETE, JOINABLE, NOTHING, walk_down
from fastcm.options.point_rules import PointRule
from fastcm.passes.exact.first_pass import MassBeyond
from fastcm.passes.spill.partitions import Columns, select
from fastcm.statistics.exact import POINT_FIELDS, point_name, ranking_names

# These rules can stop at any score. The others never gain by going down to a score that only negatives have.
_BLIND_TO_LABELS = ("top", "threshold")
# The entries of a stretch. It is the same for any memory, since the rounding of sums depends on it.
STRETCH = 512
MOST_STRETCHES = 64
# The stretches between two folds. Any buffer's number divides it, so the folds come at the same stretches.
_FOLD_EVERY = 4 * MOST_STRETCHES


class Summarizer:
    """Summaries are records, from the highest (unit, score) down: the unit, two masses, the metrics and the points."""

    def __init__(self, rules: Collection[PointRule], max_fpr: float | None, score_types: Collection[str]) -> None:
        self._max_fpr, self._score_types = max_fpr, score_types
        self._sums = ("negatives", "positives", *ranking_names(max_fpr))
        self._rules = {point_name(rule): rule for rule in rules}
        fields = [*((name, float) for name in self._sums), *((name, float, POINT_FIELDS) for name in self._rules)]
        self.nothing = np.empty(0, [("unit", np.int64), *fields])
        self.may_join = len(score_types) < 2 and not any(rule.kind in _BLIND_TO_LABELS for rule in rules)

    def of_stretches(
        self, units: np.ndarray, stretches: np.ndarray, above: np.ndarray, below: np.ndarray
    ) -> np.ndarray:
        """The stretches ascend. `above` and `below` are the mass of each one's unit that lies beyond it."""
        out = np.empty(len(units), self.nothing.dtype)
        out["unit"] = units
        out["negatives"], out["positives"] = stretches[NEGATIVES : POSITIVES + 1].sum(axis=-1)
        offsets, outside = np.arange(len(units) + 1) * STRETCH, np.vstack([above[:2], below[:2]]).T
        shares = ranking.shares(stretches.reshape(len(stretches), -1), offsets, self._max_fpr, outside)
        for name, values in shares.items():
            out[name] = values[0]
        for name, rule in self._rules.items():
            bins = CumulativeBins(stretches, above[..., None], below[..., None])
            point = points.best_point(rule, bins, self._score_types)
            if rule.kind not in (*_BLIND_TO_LABELS, "recall"):
                # A point that adds only negatives to those above could beat theirs by the rounding of weights alone.
                gains = ((bins.low >= point[points.THRESHOLD, :, None]) & (bins.positives > 0)).any(axis=-1)
                point[:, ~gains & above[:2].any(axis=0)] = np.nan
            out[name] = point.T
        return out[::-1]

    def folded(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Fold neighbours pair by pair, which keeps the rounding of long sums small."""
        # Without the type, NumPy would look for a common one field by field.
        found = np.concatenate(parts, dtype=self.nothing.dtype)
        while not (begins := np.diff(found["unit"], prepend=-1) != 0).all():
            at = np.arange(len(found))
            second = (at - np.maximum.accumulate(at * begins)) % 2 == 1
            first = np.roll(second, -1)
            higher, lower = found[first], found[second]
            for name in self._sums:
                higher[name] = ranking.fold(name, higher[name], lower[name])
            for name, rule in self._rules.items():
                higher[name] = points.better_point(rule, higher[name].T, lower[name].T).T
            found = found[~second]
            found[first[~second]] = higher
        return found

    def arrays(self, summaries: np.ndarray, units: int) -> dict[str, np.ndarray]:
        """Lay out folded summaries as a state keeps them."""
        found = {}
        for name, stored in (ranking_names(self._max_fpr) | {name: name for name in self._rules}).items():
            found[stored] = np.full((*summaries[name].shape[1:], units), np.nan)
            found[stored][..., summaries["unit"]] = summaries[name].T
        return found


def mass_of(rows: Columns) -> list[float]:
    """The number of rows or, with weights, the sums of w and of w²."""
    return [rows["weight"].sum(), np.square(rows["weight"]).sum()] if "weight" in rows else [len(rows["score"])]


class StretchBuffer:
    """The entries fill from the end. Each unit starts a new stretch, and how its rows arrive changes no entry."""

    def __init__(
        self, summarizer: Summarizer, stretches: int, above: MassBeyond, check_stop: Callable[[], None]
    ) -> None:
        self._summarizer, self._join, self._check_stop = summarizer, summarizer.may_join, check_stop
        self._entries = np.empty((NEGATIVES + len(above.mass), stretches * STRETCH))
        self._owners = np.empty(stretches, np.int64)
        # What lies above the entries that are held.
        self._above = above
        self._free, self._unit, self._last = stretches * STRETCH, -1, NOTHING
        # The summaries of whole units, and those that wait for a fold.
        self._done: list[np.ndarray] = []
        self._waiting, self._summarized = [summarizer.nothing], 0

    def add(self, unit: int, negatives: Columns, positives: Columns, below: np.ndarray) -> None:
        """`below` is the unit's mass under these rows."""
        self._turn_to(unit)
        while True:
            weights = (negatives["weight"], positives["weight"]) if "weight" in negatives else None
            n, p, free, self._last = walk_down(
                negatives["score"], positives["score"], weights, self._join, self._entries, self._free, self._last
            )
            self._fill_to(free)
            if not (n or p):
                return
            negatives, positives = select(negatives, slice(n)), select(positives, slice(p))
            self._summarize(MassBeyond(unit, below + np.ravel([mass_of(negatives), mass_of(positives)], "F")))

    def add_tie(self, unit: int, score: float, mass: np.ndarray, below: np.ndarray) -> None:
        """Like `add`, for rows that share one score."""
        self._turn_to(unit)
        joining = self._join and self._last != NOTHING and not mass[POSITIVES - NEGATIVES]
        if not (joining and self._last == JOINABLE):
            if not self._free:
                self._summarize(MassBeyond(unit, below + mass))
            self._fill_to(self._free - 1)
            self._entries[:, self._free] = 0
        self._entries[LOW, self._free] = score + 0.0
        self._entries[NEGATIVES:, self._free] += mass
        self._last = JOINABLE if joining else COMPLETE

    def finish(self, below: MassBeyond) -> np.ndarray:
        self._turn_to(-1)
        if self._free < self._entries.shape[1]:
            self._summarize(below)
        return np.concatenate([*self._done, self._summarizer.folded(self._waiting)])

    def _turn_to(self, unit: int) -> None:
        if unit != self._unit:
            start = self._free - self._free % STRETCH
            self._entries[:, start : self._free] = 0
            self._free, self._unit, self._last = start, unit, NOTHING

    def _fill_to(self, free: int) -> None:
        self._owners[free // STRETCH : self._free // STRETCH] = self._unit
        self._free = free

    def _summarize(self, below: MassBeyond) -> None:
        self._check_stop()
        first, self._free = self._free // STRETCH, self._entries.shape[1]
        owners, bins = self._owners[first:], self._entries.reshape(len(self._entries), -1, STRETCH)[:, first:]
        bins[HIGH] = bins[LOW]
        mass = bins[NEGATIVES:].sum(axis=-1)
        # Each side is a sum of its own, never a total less the other, so that a small one keeps its digits.
        higher = np.triu(owners[:, None] == owners, 1)
        over, under = (
            (mass[:, None] * side).sum(axis=-1) + outside.mass[:, None] * (owners == outside.unit)
            for side, outside in ((higher, self._above), (higher.T, below))
        )
        if self._summarized and self._summarized % _FOLD_EVERY == 0:
            # Only the lowest unit so far can go on.
            folded = self._summarizer.folded(self._waiting)
            self._done.append(folded[:-1])
            self._waiting = [folded[-1:]]
        self._waiting.append(self._summarizer.of_stretches(owners, bins, over, under))
        self._summarized += len(owners)
        self._above = MassBeyond(owners[0], over[:, 0] + mass[:, 0])
