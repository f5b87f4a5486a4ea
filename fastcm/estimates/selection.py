"""Some results of one kind, read together: subsets or classes of subsets, perhaps at an operating point."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastcm.estimates.changes import Changes
from fastcm.estimates.gaps import gaps_of
from fastcm.estimates.model import Estimates
from fastcm.estimates.paired_tests import baseline_items
from fastcm.estimates.slices import By
from fastcm.formulas.estimate import Block, Listing
from fastcm.options.labels import Label
from fastcm.options.point_rules import PointRule
from fastcm.options.values import Json
from fastcm.ragged import offsets_of, positions
from fastcm.state.coverage import Join, joins_of
from fastcm.statistics.worst_rows import WorstRow, WorstRows, listed
from fastcm.tasks import BINARY, Task

_MOST_CONFUSIONS = 20


class Selection(NamedTuple):
    model: Estimates
    # The subset of each result, and its item in the blocks.
    subsets: np.ndarray
    items: np.ndarray
    changes: Changes | None = None
    # Of a candidate, or of a step.
    name: str = ""
    of_classes: bool = False
    point: PointRule | None = None

    @classmethod
    def whole(cls, model: Estimates, changes: Changes | None = None, name: str = "") -> "Selection":
        return cls(model, np.zeros(1, np.int64), np.zeros(1, np.int64), changes, name)

    @property
    def task(self) -> Task:
        return BINARY if self.of_classes else self.model.task

    @property
    def is_whole(self) -> bool:
        return not (self.of_classes or self.point) and len(self.subsets) == 1 and not self.subsets[0]

    @property
    def has_classes(self) -> bool:
        return self.task.has_classes and not self.model.settings.is_wide

    @property
    def has_matrix(self) -> bool:
        settings, lacks_counts = self.model.settings, self.model.lacks_threshold and not self.point
        return not (self.task.label_per_class or settings.is_wide or settings.no_label or lacks_counts)

    @property
    def block(self) -> Block:
        """Every metric, of all items of this kind."""
        if self.point:
            return self.model.at(self.point)
        return self.model.problems if self.of_classes else self.model.overall

    @property
    def deltas(self) -> Block:
        if not self.changes or self.point:
            return {}
        return self.changes.class_deltas if self.of_classes else self.changes.deltas

    @property
    def distances(self) -> Block:
        return self.changes.distances if self.changes and not (self.of_classes or self.point) else {}

    @property
    def gaps(self) -> Block:
        return gaps_of(self.model) if self.is_whole and self.model.settings.by else {}

    @property
    def joins(self) -> list[Join]:
        return joins_of(self.model.runs) if self.is_whole else []

    def chosen(self, block: Block) -> Block:
        """Of a block, the metrics of `--metrics` in their order, and these items."""
        names = self.model.options.metrics or block
        return {name: block[name].cut(self.items) for name in names if name in block}

    def cut(self, which: slice | np.ndarray | Sequence[int]) -> "Selection":
        return self._replace(subsets=self.subsets[which], items=self.items[which])

    def each(self) -> list["Selection"]:
        return [self.cut(slice(at, at + 1)) for at in range(len(self.items))]

    def of_subsets(self, subsets: np.ndarray) -> "Selection":
        return self._replace(subsets=subsets, items=subsets)

    def slices(self) -> "Selection":
        return self.of_subsets(self.model.slices.order if self.is_whole else np.arange(0))

    def with_slices(self) -> "Selection":
        return self.of_subsets(np.append(0, self.model.slices.order)) if self.is_whole else self

    def slice_with(self, by: Mapping[str, object]) -> "Selection":
        if not self.is_whole:
            raise KeyError("Only a whole result has slices. Give it all of the keys at once.")
        return self.of_subsets(np.array([self.model.slices.find(by)]))

    def classes(self) -> tuple["Selection", np.ndarray]:
        """The classes of each subset end to end, and where each subset's begin. Of two models, those that both have."""
        offsets = self.model.reading.cells.offsets
        counts = (offsets[self.subsets + 1] - offsets[self.subsets]) * self.task.has_classes
        items, owners = np.r_[positions(offsets[self.subsets], counts)], np.repeat(np.arange(len(counts)), counts)
        if self.changes and self.changes.baseline:
            shared = baseline_items(self.changes.baseline, self.model)[items] >= 0
            items, owners = items[shared], owners[shared]
        classes = self._replace(subsets=self.subsets[owners], items=items, of_classes=True)
        return classes, offsets_of(np.bincount(owners, minlength=len(counts)))

    def operating_points(self) -> list["Selection"]:
        rules = () if self.task.has_classes or self.point else self.model.options.at
        return [self._replace(point=rule) for rule in rules]

    def sides(self) -> dict[str, "Selection"]:
        """The same results of the two models that are compared, each by itself."""
        assert self.changes and self.changes.baseline
        old = self.changes.baseline
        items = baseline_items(old, self.model)[self.items] if self.of_classes else self.items
        alone = self._replace(changes=None)
        return {"baseline": alone._replace(model=old, items=items, name=old.name), "candidate": alone}

    def by(self) -> list[By]:
        return list(map(self.model.slices.by, self.subsets.tolist()))

    def class_names(self) -> list[Label]:
        return list(map(self.model.class_of, self.items.tolist()))

    def rows(self) -> dict[str, np.ndarray]:
        state = self.model.state
        evaluated, dropped = state.rows[self.subsets].astype(np.int64).T
        if self.of_classes and state.task.label_per_class:
            unlabelled = state.parts["row_means"]["unlabelled"].flat[self.items].astype(np.int64)
            evaluated, dropped = evaluated - unlabelled, dropped + unlabelled
        filtered = np.where(self.subsets == 0, state.filtered, 0)
        read = evaluated + dropped + filtered
        return {"read": read, "evaluated": evaluated, "dropped": dropped, "filtered": filtered}

    def sizes(self) -> np.ndarray:
        """The evaluated rows of each subset; or the support of each class, which is its true rows or their weight."""
        if not self.of_classes:
            return self.rows()["evaluated"]
        counts = self.model.reading.cells.counts
        return counts.tp[self.items] + counts.fn[self.items]

    def largest(self, count: int) -> "Selection":
        return self.cut(np.sort(np.argsort(-self.sizes(), kind="stable")[:count]))

    def thresholds(self) -> np.ndarray | None:
        """None when predictions or the highest score decide. NaN for an operating point out of reach."""
        if self.point:
            return self.model.thresholds(self.point)[self.items]
        threshold = self.model.settings.value_of("threshold")
        return None if threshold is None else np.full(len(self.items), threshold)

    def only_right(self) -> dict[str, np.ndarray]:
        assert self.changes
        mass = self.changes.only_right[self.of_classes][:, self.items]
        old, new = mass if self.model.settings.weighted else mass.astype(int)
        return {"baseline": old, "candidate": new}

    def listings(self) -> list[Listing]:
        """With the rows of these results alone."""
        found = []
        for listing in () if self.point else self.model.listings:
            if not self.model.task.has_classes or listing.of_problems == self.of_classes:
                sizes = np.diff(listing.offsets)[self.items]
                rows = np.r_[positions(listing.offsets[self.items], sizes)]
                block = {name: own.cut(rows) for name, own in listing.block.items()}
                found.append(listing._replace(offsets=offsets_of(sizes), block=block))
        return found

    def worst_rows(self) -> list[WorstRow] | None:
        if not self.is_whole or (part := self.model.state.parts.get(WorstRows.name)) is None:
            return None
        return [
            row | {key: self.model.shown(row[key]) for key in ("label", "pred") if key in row} for row in listed(part)
        ]

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Of one subset of a multiclass task: a number for each pair of a true and another class, and its mass."""
        truth, pred, mass = self.model.pairs_of(self.subsets.item())
        classes, wrong = self.model.reading.cells.classes, truth != pred
        return (classes[truth] * len(self.model.classes) + classes[pred])[wrong], mass[wrong]

    def changed_confusions(self) -> list[dict[str, Json]]:
        """The errors of one subset whose counts differ most between two models."""
        if not self.task.exclusive_classes:
            return []
        (old_keys, old_mass), (new_keys, new_mass) = (side.errors() for side in self.sides().values())
        keys, names = np.union1d(old_keys, new_keys), self.model.classes
        mass = np.zeros((2, len(keys)), new_mass.dtype)
        mass[0, np.searchsorted(keys, old_keys)], mass[1, np.searchsorted(keys, new_keys)] = old_mass, new_mass
        # Sums of the same weights in another order differ by rounding alone.
        change = np.abs(mass[1] - mass[0]) * ~np.isclose(mass[0], mass[1], rtol=1e-12, atol=0)
        largest = np.argsort(-change, kind="stable")[: min(_MOST_CONFUSIONS, int(np.count_nonzero(change)))]
        return [
            {"actual": names[key // len(names)], "predicted": names[key % len(names)]}
            | {"baseline": before, "candidate": after, "delta": after - before}
            for key, before, after in zip(keys[largest].tolist(), *mass[:, largest].tolist(), strict=True)
        ]
