"""Turn records that hold whole groups into the sums that a state keeps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastcm.formulas.group_metrics import triangle
from fastcm.kernels.jit import frozen
from fastcm.kernels.member_sums import add_exactly, add_products, number_keys, number_members
from fastcm.passes.groups.quantities import Lookups, MemberSums
from fastcm.passes.spill.partitions import Columns, hash_partitions, partition, select
from fastcm.passes.spill.splitter import Piece, Splitter
from fastcm.ragged import spans
from fastcm.statistics.group_blocks import TOTALS, quantities_of, shapes
from fastcm.statistics.group_rows import CHECK, KEY, SCORE, SUBSET

# The bits of a key that pick its task on a cluster, its partition there, and its part of that.
TASK_BITS, PARTITION_BITS, PART_BITS = 0, 20, 40
Arrays = dict[str, np.ndarray]


class Summed(NamedTuple):
    # Each model's part of its state.
    models: list[Arrays]
    # For each candidate, by block: the `Moments` of the baseline's quantities and of what the candidate adds to them.
    changes: list[Arrays]

    @classmethod
    def zeros(cls, models: Sequence[Lookups]) -> "Summed":
        settings, subsets = models[0].settings, models[0].subsets
        own = dict(shapes(settings, [*filter(None, [models[0].partial]), *models[0].points]))
        paired = {name: (triangle(2 * quantities_of(name)),) for name, _ in shapes(settings) if TOTALS not in name}
        arrays = [own] * len(models) + [paired] * (len(models) - 1)
        zeros = [{name: np.zeros((subsets, *shape)) for name, shape in each.items()} for each in arrays]
        return cls(zeros[: len(models)], zeros[len(models) :])


def added(parts: Sequence[Summed]) -> Summed:
    """Into the first."""
    first, *others = parts
    for other in others:
        for ours, theirs in zip(first.models + first.changes, other.models + other.changes, strict=True):
            for name, total in ours.items():
                total += theirs[name]
    return first


class Summer:
    """One thread's sums."""

    def __init__(self, models: Sequence[Lookups], subset_of: np.ndarray, splitter: Splitter, part_rows: int) -> None:
        """`subset_of` translates the records' subsets. `part_rows` are summed at once, unless a group has more."""
        self._models, self._subset_of, self._splitter, self._part_rows = models, subset_of, splitter, part_rows
        self._columns = [SUBSET.format(at) for at in range(len(models[0].settings.by))]
        self._subsets, self.summed = models[0].subsets, Summed.zeros(models)

    def add(self, piece: Piece) -> None:
        for part in self._splitter.split(piece, (KEY, CHECK)):
            if part.rows > self._splitter.most_rows:
                self._add_long_group(part)
            else:
                for records in self._parts(part.read()):
                    self._add_groups(records)

    def _parts(self, records: Columns) -> Iterator[Columns]:
        if len(records[KEY]) <= self._part_rows:
            yield records
            return
        count = 4 * len(records[KEY]) // self._part_rows
        offsets, records = partition(hash_partitions(records[KEY], PART_BITS, count), count, records)
        for some in spans(np.diff(offsets), self._part_rows):
            self._splitter.check_stop()
            if offsets[some.start] < offsets[some.stop]:
                yield select(records, slice(offsets[some.start], offsets[some.stop]))

    def _add_groups(self, records: Columns) -> None:
        groups = np.empty(len(records[KEY]), np.uint32)
        count = number_keys(frozen(records[KEY]), frozen(records[CHECK]), groups)
        self._add_members(records, groups, np.zeros(count, np.int32))
        for column in self._columns:
            members, subsets = np.empty_like(groups), np.empty(len(groups), np.int32)
            of_rows = frozen(self._subset_of.take(records[column]))
            found = number_members(frozen(groups), count, of_rows, self._subsets, members, subsets)
            self._add_members(records, members, subsets[:found])

    def _add_members(self, records: Columns, members: np.ndarray, subsets: np.ndarray) -> None:
        sums = [MemberSums(model, lookups, subsets) for model, lookups in enumerate(self._models)]
        for own in sums:
            own.add(records, members, is_all=True)
        self._keep(subsets, sums)

    def _add_long_group(self, piece: Piece) -> None:
        """Each subset that the group has rows in is one member."""
        present = np.arange(self._subsets) == 0
        for chunk in piece.chunks() if self._columns else ():
            for column in self._columns:
                present[self._subset_of.take(chunk[column])] = True
        subsets = np.flatnonzero(present).astype(np.int32)
        member_of = (present.cumsum() - 1).astype(np.uint32).take(self._subset_of)
        sums = [MemberSums(model, lookups, subsets) for model, lookups in enumerate(self._models)]
        for model, own in enumerate(sums):
            for records in self._by_falling_score(piece, model):
                whole = np.zeros(len(records[KEY]), np.uint32)
                for members in (whole, *(member_of.take(records[column]) for column in self._columns)):
                    own.add(records, members, is_all=False)
        self._keep(subsets, sums)

    def _by_falling_score(self, piece: Piece, model: int) -> Iterator[Columns]:
        most_rows = self._splitter.most_rows
        for part in self._splitter.split(piece, [SCORE.format(model)]):
            # The rows of a long part are all tied.
            for chunk in part.chunks() if part.rows > most_rows else [part.read()]:
                for start in range(0, len(chunk[KEY]), most_rows):
                    self._splitter.check_stop()
                    yield select(chunk, slice(start, start + most_rows))

    def _keep(self, subsets: np.ndarray, sums: Sequence[MemberSums]) -> None:
        subsets, blocks = frozen(subsets), [own.blocks() for own in sums]
        for own, part in zip(blocks, self.summed.models, strict=True):
            for name, values in own.items():
                add_products(values := frozen(values), subsets, part[name])
                if TOTALS + name in part:
                    add_exactly(values, subsets, part[TOTALS + name])
        for own, part in zip(blocks[1:], self.summed.changes, strict=True):
            for name, products in part.items():
                with np.errstate(invalid="ignore"):
                    both = np.vstack([blocks[0][name], own[name] - blocks[0][name]])
                add_products(frozen(both), subsets, products)
