"""The findings of `--search`: the usual tests of slices, less each slice that only repeats a surer one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest
from math import prod
from typing import NamedTuple

import numpy as np

from fastcm.estimates.model import Estimates
from fastcm.estimates.paired_tests import Paired
from fastcm.estimates.selection import Selection
from fastcm.estimates.slices import By, Slices
from fastcm.findings.finding import Finding, Found, Search, critical, gain_of
from fastcm.passes.search.buckets import Buckets
from fastcm.passes.work import Work
from fastcm.text import slice_name

_MOST = 5
# A pair comes before a column alone only if it is this much surer.
_PAIR_LEAD = 1.05
# A slice's columns, each with the number of its bucket.
Cell = frozenset[tuple[str, int]]


class Searched(NamedTuple):
    """The parts of an outcome once more, with the slices of the search."""

    parts: Sequence[Selection]
    crossings: Mapping[str, tuple[Buckets, ...]]

    @classmethod
    def of(cls, work: Work, searched: Work) -> "Searched":
        options = work.options._replace(ci=False, simultaneous=False)
        old, *new = (Estimates(state, work.runs(number), options) for number, state in enumerate(searched.states))
        pairs = [Paired(old, *own) for own in zip_longest(new, searched.paired, searched.group_changes)]
        parts = [Selection.whole(each.new, each.changes, each.new.name) for each in pairs] or [Selection.whole(old)]
        return cls(parts, work.crossings)

    def narrowed(self, searches: Sequence[Search], named: Slices) -> list[Search]:
        """Of the searches of these parts, those among slices. `named` has the slices that `--by` reports itself."""
        columns = ", ".join(own[0].column for own in self.crossings.values() if len(own) == 1)
        return [
            own._replace(subject=f"{own.subject} by {columns}", find=partial(self._distinct, own, named))
            for own in searches
            if own.by_slice
        ]

    def _cell(self, by: By) -> Cell:
        [(key, value)] = by.items()
        places = np.unravel_index(int(value or 0), [len(own.each) for own in self.crossings[key]])
        return frozenset((own.column, int(at)) for own, at in zip(self.crossings[key], places, strict=True))

    def _distinct(self, search: Search, named: Slices, level: float) -> Found:
        model = self.parts[0].model
        counts = enumerate(model.state.rows[1:, 0].tolist(), 1)
        rows = defaultdict(float, {self._cell(model.slices.by(subset)): count for subset, count in counts})

        def share(cell: Cell, other: Cell) -> float:
            """Of a slice's rows, those in another. Only pairs were counted, so it is an estimate."""
            if len(dict(cell | other)) < len(cell | other):
                return 0
            return prod(
                max(rows[frozenset((own, its))] / rows[frozenset([own])] for own in cell) for its in other - cell
            )

        found = [(z, self._cell(finding["by"]), finding) for z, finding in search.find(level)]
        # For each candidate, the slices so far, with the part of the loss that no earlier one explains.
        reported = defaultdict[str | None, dict[Cell, float]](dict)
        for z, cell, finding in sorted(found, key=lambda each: -each[0] / _PAIR_LEAD ** len(each[1])):
            loss, earlier = self._loss(finding), reported[finding.get("candidate")]
            left = loss - sum(share(cell, other) * explained for other, explained in earlier.items())
            if len(earlier) < _MOST and left >= loss / 3 and z * left > critical(level, search.tests) * loss:
                earlier[cell] = left
                if named.subset_of((finding := self._told(finding, cell, rows[cell]))["by"]) is None:
                    yield z, finding

    def _loss(self, finding: Finding) -> float:
        """Of a slice that got worse, only what it lost beyond the whole."""
        name, loss = finding["metric"], abs(finding["value"] - finding["reference"])
        if finding["kind"] == "weak_slice":
            return loss
        [part] = (part for part in self.parts if part.name == finding["candidate"])
        return loss + min(gain_of(name) * part.deltas[name].value(0), 0)

    def _told(self, finding: Finding, cell: Cell, rows: float) -> Finding:
        [key] = finding["by"]
        buckets = {own.column: own.each[dict(cell)[own.column]] for own in self.crossings[key]}
        by: By = {column: bucket.value for column, bucket in buckets.items()}
        message = finding["message"].replace(slice_name(finding["by"]), slice_name(by), 1)
        told: Finding = {**finding, "message": message, "by": by, "rows": int(rows)}
        if all(bucket.where for bucket in buckets.values()):
            told["where"] = [condition for bucket in buckets.values() for condition in bucket.where]
        return told
