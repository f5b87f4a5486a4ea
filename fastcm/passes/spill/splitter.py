"""Cut a spill into pieces that fit in memory, without parting rows that agree in some columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from fastcm.passes.spill.partitions import Columns, Spill, SpillWriter
from fastcm.ragged import spans

_MOST_PIVOTS, _SAMPLES_A_PIVOT = 255, 32


class Piece(NamedTuple):
    """Consecutive partitions of a spill."""

    spill: Spill
    numbers: slice

    @property
    def rows(self) -> int:
        return int(self.spill.sizes[self.numbers].sum())

    def chunks(self) -> Iterator[Columns]:
        return self.spill.chunks(self.numbers.start, self.numbers.stop - self.numbers.start)

    def read(self) -> Columns:
        return self.spill.read(self.numbers.start, self.numbers.stop - self.numbers.start)


def pieces(spill: Spill, rows: int) -> list[Piece]:
    """Join partitions up to a number of rows. A longer one stands alone."""
    joined = (Piece(spill, numbers) for numbers in spans(spill.sizes, rows))
    return [piece for piece in joined if piece.rows]


class Splitter(NamedTuple):
    most_rows: int
    # Called now and then. It raises to end the work.
    check_stop: Callable[[], None]

    def split(self, piece: Piece, columns: Sequence[str]) -> Iterator[Piece]:
        """Yield pieces from the highest values down, each valid until the next. A long one agrees in all `columns`."""
        self.check_stop()
        if piece.rows <= self.most_rows or not columns:
            yield piece
        elif (pivots := self._pivots(piece, columns[0])) is None:
            yield from self.split(piece, columns[1:])
        else:
            types, option = piece.spill.types, piece.spill.option
            chunk_rows = min(piece.spill.chunk_rows, self.most_rows)
            with closing(Spill(types, 2 * len(pivots) + 1, chunk_rows, 0, option)) as finer:
                self._copy(piece, columns[0], pivots, SpillWriter(finer))
                for part in reversed(pieces(finer, self.most_rows)):
                    yield from self.split(part, columns[part.numbers.start % 2 :])

    def _pivots(self, piece: Piece, column: str) -> np.ndarray | None:
        """Evenly spaced values of a sample. None if all rows have one value."""
        count = min(3 * piece.rows // self.most_rows, _MOST_PIVOTS)
        stride, samples, varies = max(1, piece.rows // (count * _SAMPLES_A_PIVOT)), [], False
        for chunk in piece.chunks():
            self.check_stop()
            samples.append(chunk[column][::stride].copy())
            varies = varies or bool((chunk[column] != samples[0][0]).any())
        sample = np.sort(np.concatenate(samples))
        return np.unique(sample[np.arange(1, count + 1) * len(sample) // (count + 1)]) if varies else None

    def _copy(self, piece: Piece, column: str, pivots: np.ndarray, writer: SpillWriter) -> None:
        """The rows that equal a pivot get an odd partition of their own, so that every split makes progress."""
        for chunk in piece.chunks():
            self.check_stop()
            below = pivots.searchsorted(chunk[column])
            writer.add(2 * below + (pivots.take(below, mode="clip") == chunk[column]), chunk)
        writer.flush()
