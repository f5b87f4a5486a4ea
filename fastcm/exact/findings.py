"""What the formulas give for each stretch, folded into one column for each unit."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fastcm.exact.budget import MOST_STRETCHES
from fastcm.formulas import points, ranking
from fastcm.formulas.runs import Run
from fastcm.spec.questions import PointRule
from fastcm.state.exact import POINT_FIELDS, point_name, ranking_names

# The columns that wait for a fold. Any block of stretches divides it, so the folds come at the same columns.
_WAITING = 4 * MOST_STRETCHES
# These rules can stop at any score. The others never gain by going down to a score that only negatives have.
_BLIND_TO_LABELS = ("top", "threshold")


class Columns(NamedTuple):
    """From the highest (unit, score) down. The rows are two of mass, then the metrics, then each rule's point."""

    units: np.ndarray
    values: np.ndarray

    @classmethod
    def joined(cls, parts: Collection["Columns"]) -> "Columns":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


class Formulas:
    def __init__(self, rules: Collection[PointRule], max_fpr: float | None, score_types: Collection[str]) -> None:
        self._max_fpr, self._score_types = max_fpr, score_types
        self._metrics = {name: row for row, name in enumerate(ranking_names(max_fpr), 2)}
        self._sums = {"negatives": 0, "positives": 1} | self._metrics
        first = len(self._sums)
        self._points = {
            rule: slice(first + at * POINT_FIELDS, first + (at + 1) * POINT_FIELDS) for at, rule in enumerate(rules)
        }
        self.height = first + len(rules) * POINT_FIELDS
        self.may_join = not any(rule.kind in _BLIND_TO_LABELS for rule in rules)

    def of_stretches(self, run: Run, mass: np.ndarray, out: np.ndarray) -> None:
        out[:2] = mass[:2]
        for name, values in ranking.shares(run, self._max_fpr).items():
            out[self._metrics[name]] = values[0]
        for rule, rows in self._points.items():
            out[rows] = point = points.best_point(rule, run, self._score_types)
            if rule.kind not in (*_BLIND_TO_LABELS, "recall"):
                # A point that adds only negatives to those above could beat theirs by the rounding of weights alone.
                gains = ((run.low >= point[points.THRESHOLD, :, None]) & (run.positives > 0)).any(axis=-1)
                out[rows, ~gains & run.above[:2, :, 0].any(axis=0)] = np.nan

    def folded(self, columns: Columns) -> Columns:
        """Fold neighbours pair by pair, which keeps the rounding of long sums small."""
        units, values = columns
        while not (begins := np.diff(units, prepend=-1) != 0).all():
            at = np.arange(len(units))
            second = (at - np.maximum.accumulate(at * begins)) % 2 == 1
            first = np.roll(second, -1)
            higher, lower = values[:, first], values[:, second]
            sums = ranking.fold(*({name: side[row] for name, row in self._sums.items()} for side in (higher, lower)))
            higher[: len(sums)] = list(sums.values())
            for rule, rows in self._points.items():
                higher[rows] = points.better_point(rule, higher[rows], lower[rows])
            units, values = units[~second], values[:, ~second]
            values[:, first[~second]] = higher
        return Columns(units, values)

    def arrays(self, columns: Columns, units: int) -> dict[str, np.ndarray]:
        """Lay out folded columns as a state keeps them."""
        values = np.full((self.height, units), np.nan)
        values[:, columns.units] = columns.values
        found = {stored: values[self._metrics[name]] for name, stored in ranking_names(self._max_fpr).items()}
        return found | {point_name(rule): values[rows] for rule, rows in self._points.items()}

    def nothing(self) -> Columns:
        return Columns(np.empty(0, np.int64), np.empty((self.height, 0)))


class Findings:
    def __init__(self, formulas: Formulas) -> None:
        self._formulas, self._done, self._count = formulas, [formulas.nothing()], 0
        self._units, self._values = np.empty(_WAITING, np.int64), np.empty((formulas.height, _WAITING))

    def add(self, units: np.ndarray, run: Run, mass: np.ndarray) -> None:
        """The stretches of `run` ascend, and lie below all earlier ones."""
        if self._count == _WAITING:
            self._fold()
        place = slice(self._count, self._count + len(units))
        self._units[place] = units[::-1]
        self._formulas.of_stretches(run, mass, self._values[:, place][:, ::-1])
        self._count = place.stop

    def finish(self) -> Columns:
        self._fold()
        return Columns.joined(self._done)

    def _fold(self) -> None:
        # Only the lowest unit so far can go on.
        units, values = self._done.pop()
        if len(units) > 1:
            self._done.append(Columns(units[:-1], values[:, :-1]))
        waiting = Columns(self._units[: self._count], self._values[:, : self._count])
        self._done.append(self._formulas.folded(Columns.joined([Columns(units[-1:], values[:, -1:]), waiting])))
        self._count = 0
