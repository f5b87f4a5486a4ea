"""The rows that a model gets most wrong, with where they are."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.confusion import thresholds_for
from fastcm.statistics.contract import Axes, Part, Placed, Statistic, register, require
from fastcm.statistics.rows import Places, Rows

KINDS = FALSE_POSITIVE, FALSE_NEGATIVE, MISCLASSIFIED = ("false_positive", "false_negative", "misclassified")
# As the JSON has it. The kept columns may hold anything.
WorstRow = dict[str, Any]


class _Row(NamedTuple):
    """The worst sorts first."""

    # The score, turned so that a lower one is more wrong.
    merit: float
    file: str
    row: int
    # The label, the score and the kept columns.
    values: dict[str, Any]


@register
class WorstRows(Statistic):
    """Its part is `most`, the rows to keep of each kind, and `rows`, the bytes of their JSON."""

    name = "worst_rows"
    is_saved = False

    def __init__(self, most: int = 0) -> None:
        self._most = most

    def for_options(self, options: Options) -> "WorstRows":
        return WorstRows(options.worst or 0)

    def enabled(self, settings: Settings) -> bool:
        return self._most > 0

    def start(self, settings: Settings) -> "_Finder":
        return _Finder(settings, self._most)

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        most, each = min(int(part["most"]) for part, *_ in parts), [_read(part) for part, *_ in parts]
        return _written({kind: _first([row for own in each for row in own[kind]], most) for kind in KINDS}, most)

    def validate(self, part: Part, axes: Axes) -> Part:
        require(set(part) == {"most", "rows"} and set(_read(part)) == set(KINDS))
        return part


def listed(part: Part) -> list[WorstRow]:
    kinds = _read(part).items()
    return [{"kind": kind, "file": file, "row": row} | values for kind, rows in kinds for _, file, row, values in rows]


def _read(part: Part) -> dict[str, list[_Row]]:
    return {kind: list(map(_Row._make, rows)) for kind, rows in json.loads(part["rows"].tobytes()).items()}


def _written(rows: dict[str, list[_Row]], most: int) -> Part:
    return {"most": np.array(most), "rows": np.frombuffer(json.dumps(rows).encode(), np.uint8)}


def _first(rows: list[_Row], most: int) -> list[_Row]:
    return sorted(rows, key=lambda row: row[:3])[:most]


class _Finder:
    def __init__(self, settings: Settings, most: int) -> None:
        self._settings, self._most = settings, most
        self._worst: dict[str, list[_Row]] = {kind: [] for kind in KINDS}

    def add(self, rows: Rows) -> None:
        places = rows.places
        assert places is not None
        if self._settings.task.exclusive_classes:
            self._add_classes(rows, places)
            return
        [scores], positive = rows.scores, rows.label.view(bool)
        # Once a list is full, few rows pass its last one, so nearly all of the work is these two comparisons.
        high, low = -self._bar(FALSE_POSITIVE, scores.dtype), self._bar(FALSE_NEGATIVE, scores.dtype)
        if rows.pred is None:
            [threshold] = thresholds_for(self._settings.threshold, rows.score_types[0], scores.dtype)
            too_high, too_low = scores >= max(high, threshold), scores <= low if low < threshold else scores < threshold
        else:
            too_high, too_low = (scores >= high) & (rows.pred == 1), (scores <= low) & (rows.pred == 0)
        for kind, wrong, sign in ((FALSE_POSITIVE, too_high > positive, -1), (FALSE_NEGATIVE, too_low & positive, 1)):
            if len(picked := np.flatnonzero(wrong)):
                picked, merits = self._entrants(kind, places, picked, sign * scores[picked].astype(np.float64))
                shown = self._settings.oriented(sign * merits)
                self._keep(kind, places, picked, merits, {"label": places.labels(picked), "score": shown.tolist()})

    def freeze(self, subsets: int) -> Part:
        return _written(self._worst, self._most)

    def _add_classes(self, rows: Rows, places: Places) -> None:
        settings, scores, guess = self._settings, rows.class_scores(), rows.predicted_classes()
        # From logits it is the probability's logarithm, which tells apart those that round to 0.
        merits = -scores.own if settings.logits else scores.own
        picked = np.flatnonzero((guess != rows.label) & (merits <= self._bar(MISCLASSIFIED, merits.dtype)))
        picked, merits = self._entrants(MISCLASSIFIED, places, picked, merits[picked])
        names = (*(settings.classes or ()), None)
        label, pred = ([names[at] for at in numbers[picked].tolist()] for numbers in (rows.label, guess))
        shown = np.exp(merits) if settings.logits else settings.oriented(merits)
        self._keep(MISCLASSIFIED, places, picked, merits, {"label": label, "score": shown.tolist(), "pred": pred})

    def _bar(self, kind: str, dtype: np.dtype) -> Any:
        """No row of a higher merit can get on the list."""
        worst = self._worst[kind]
        with np.errstate(over="ignore"):
            return dtype.type(worst[-1].merit if len(worst) == self._most else np.inf)

    def _entrants(
        self, kind: str, places: Places, picked: np.ndarray, merits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cut the candidates down to those that get on the list as it is."""
        if len(worst := self._worst[kind]) == self._most:
            last = worst[-1]
            wins_ties = (places.origin, places.first_row) < (last.file, last.row)
            kept = merits <= last.merit if wins_ties else merits < last.merit
            picked, merits = picked[kept], merits[kept]
        if len(picked) > self._most:
            kept = merits <= np.partition(merits, self._most - 1)[self._most - 1]
            picked, merits = picked[kept], merits[kept]
        first = merits.argsort(kind="stable")[: self._most]
        return picked[first], merits[first]

    def _keep(self, kind: str, places: Places, picked: np.ndarray, merits: np.ndarray, values: dict[str, Any]) -> None:
        if not len(picked):
            return
        values = values | {"keep": places.kept(picked)}
        fresh = [
            _Row(merit, places.origin, row, dict(zip(values, own, strict=True)))
            for merit, row, *own in zip(merits.tolist(), places.rows(picked), *values.values(), strict=True)
        ]
        self._worst[kind] = _first(self._worst[kind] + fresh, self._most)
