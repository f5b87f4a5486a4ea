"""The join on this machine: spill both sides by their keys' hashes, match each partition, and spill the matches by
the main source's row. Every pass then reads the main source's own batches, with the joined columns added."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from math import prod
from typing import NamedTuple, TypeVar

import numpy as np

from fastcm.engines.protocols import Progress
from fastcm.engines.replay import BatchFile
from fastcm.engines.threads import map_on_threads
from fastcm.errors import InputError
from fastcm.kernels.hash_table import enter_keys, find_keys
from fastcm.kernels.jit import frozen
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.table import Options
from fastcm.passes.joins.kept_side import PLACE, KeptSide
from fastcm.passes.joins.sides import Side, no_match, repeated_key
from fastcm.passes.spill.partitions import Spill, SpillWriter, hash_partitions, select
from fastcm.passes.spill.splitter import Piece, Splitter, pieces
from fastcm.passes.work import memory_of
from fastcm.sources.batch import BATCH_ROWS, BadValue, Batch, Request, Source, Split, batch_rows
from fastcm.sources.columns.where import conditions
from fastcm.state.coverage import Join
from fastcm.statistics.group_rows import CHECK, KEY

Item = TypeVar("Item")
# The partitions take a key's highest bits, and a hash table its lowest.
_PARTITIONS, _FIRST_BIT = 1024, 44
_LEAST_SHARE, _CHUNK_ROWS, _PIECE_ROWS = 2**26, 2**20, 2**18
# The place in the main source of a match.
_TARGET = "target"


def join_here(
    sides: Sequence[Side], request: Request, options: Options, progress: Progress | None, cleanup: ExitStack
) -> tuple[Source, list[Join]]:
    file = cleanup.enter_context(closing(BatchFile("--join keeps its sources' rows, and doing so")))
    joined = [KeptSide(side, options, file, BATCH_ROWS, progress) for side in sides[1:]]
    width = sum(prod(packing.shape) for side in joined for packing in side.packings.values())
    main = KeptSide(sides[0], options, file, batch_rows(width), progress)
    matcher = _Matcher(main, memory_of(options), len(joined), options.threads or usable_cores(), cleanup)
    matches = []
    with closing(matcher.by_key(main)) as ours:
        for side in joined:
            for name in side.side.columns:
                side.packings[name].settle(name, options)
            with closing(matcher.by_key(side)) as theirs:
                matches.append(matcher.matches(ours, theirs, side))
    where = tuple(text for text in request.where if text not in main.request.where)
    splits: list[Split] = [_JoinedSplit(main, number, matches, where) for number in range(len(main.blocks))]
    notes = tuple(note for side in (main, *joined) for note in side.source.notes)
    return replace(main.source, splits=splits, rows=int(main.starts[-1]), notes=notes), [own.join for own in matches]


class _Matches(NamedTuple):
    side: KeptSide
    # With a partition for each block of the main source.
    spill: Spill
    join: Join


class _Matcher:
    """The spills may fill 60% of the memory, and the work gets the rest."""

    def __init__(self, main: KeptSide, memory: int, joins: int, threads: int, cleanup: ExitStack) -> None:
        self._main, self._cleanup, self._kept = main, cleanup, memory * 0.6 / (2 + joins)
        self._threads = max(1, min(threads, int(memory * 0.4) // _LEAST_SHARE))
        self._share = int(memory * 0.4) // self._threads

    def by_key(self, side: KeptSide) -> Spill:
        def write(block: slice, writer: SpillWriter, _: object) -> None:
            for records in side.records(block):
                writer.add(hash_partitions(records[KEY], _FIRST_BIT, _PARTITIONS), records)

        first = next(chain(*map(side.records, side.blocks[:1])), {PLACE: np.arange(0)})
        return self._spill({name: values.dtype for name, values in first.items()}, _PARTITIONS, write, side.blocks)

    def matches(self, ours: Spill, theirs: Spill, side: KeptSide) -> _Matches:
        main, used = self._main, list[int]()
        types = {name: kind for name, kind in theirs.types.items() if name not in (KEY, CHECK)}
        ends = main.starts[[block.stop for block in main.blocks]]
        most = min(_PIECE_ROWS, theirs.chunk_rows)

        def write(piece: Piece, writer: SpillWriter, check_stop: Callable[[], None]) -> None:
            rows = piece.read()
            keys = frozen(rows.pop(KEY)), frozen(rows.pop(CHECK))
            table, is_used = np.full(4 << piece.rows.bit_length(), -1, np.int32), np.zeros(piece.rows, bool)
            if min(twice := enter_keys(table, *keys)) >= 0:
                places = sorted(rows[PLACE][list(twice)].tolist())
                raise repeated_key(side.source.name, " and ".join(map(side.shown_key, places)))
            for part in Splitter(2 * most, check_stop).split(Piece(ours, piece.numbers), [PLACE]):
                wanted, found = part.read(), np.empty(part.rows, np.int64)
                find_keys(table, *keys, (frozen(wanted[KEY]), frozen(wanted[CHECK])), found)
                targets, found = wanted[PLACE][found >= 0], found[found >= 0]
                is_used[found] = True
                blocks = ends.searchsorted(targets, "right").astype(np.int32)
                writer.add(blocks, select(rows, found) | {_TARGET: targets})
            used.append(int(np.count_nonzero(is_used)))

        shared = pieces(theirs, most) if main.entries else []
        spill = self._spill(types | {_TARGET: np.dtype("i8")}, len(ends), write, shared)
        matched, rows, their_rows = int(spill.sizes.sum()), int(main.starts[-1]), int(side.starts[-1])
        # With no rows, as on a night with no clicks, there are no keys to be wrong.
        if rows and their_rows and not matched:
            evidence = f": they begin with {main.shown_key(0)}, and {side.shown_key(0)}"
            raise no_match(main.source.name, side.source.name, evidence)
        counts = matched, rows - matched, their_rows - sum(used)
        return _Matches(side, spill, Join(side.side.name, side.source.name, *counts))

    def _spill(
        self,
        types: dict[str, np.dtype],
        partitions: int,
        write: Callable[[Item, SpillWriter, Callable[[], None]], None],
        items: Iterable[Item],
    ) -> Spill:
        rows = min(self._share // (4 * sum(kind.itemsize for kind in types.values()) + 64) + 1, _CHUNK_ROWS)
        spill, waiting = Spill(types, partitions, rows, self._kept, "--join"), iter(items)
        self._cleanup.callback(spill.close)

        def write_some(_: int, check_stop: Callable[[], None]) -> None:
            writer = SpillWriter(spill)
            for item in waiting:
                check_stop()
                write(item, writer, check_stop)
            writer.flush()

        map_on_threads(write_some, range(self._threads), self._threads, "fastcm-join")
        return spill


class _JoinedSplit(NamedTuple):
    main: KeptSide
    number: int
    matches: Sequence[_Matches]
    # The conditions on joined columns.
    where: tuple[str, ...]

    def batches(self) -> Iterator[Batch]:
        block = self.main.blocks[self.number]
        first, last = self.main.starts[[block.start, block.stop]].tolist()
        columns, whence = {}, {}
        for side, spill, _ in self.matches:
            found, places = spill.read(self.number), np.full(last - first, -1)
            places[rows := found[_TARGET] - first] = found[PLACE]
            for name, own in side.side.columns.items():
                columns[name] = side.packings[name].unpacked(name, found, rows, places < 0)
                whence[name.name] = side.origins, own.name, places
        for number in range(block.start, block.stop):
            batch, some = self.main.batch(number), slice(*self.main.starts[number : number + 2] - first)
            batch.columns |= {name: column.taken(some) for name, column in columns.items()}
            batch.joined = {name: partial(at.place, own, places[some]) for name, (at, own, places) in whence.items()}
            for condition in conditions(self.where):
                try:
                    kept = condition.rows_kept(batch.columns[condition.column_request])
                except BadValue as bad:
                    raise InputError(f"The joined column {condition.column!r}: {bad.fault}") from None
                batch.keep = kept if batch.keep is None else batch.keep & kept
            yield batch
