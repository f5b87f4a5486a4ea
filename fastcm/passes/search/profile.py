"""The pass that finds how each searched column's values are spread."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastcm.errors import InputError
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES
from fastcm.options import limits
from fastcm.options.settings import Settings
from fastcm.options.table import parse_options
from fastcm.passes.search.buckets import Buckets, numbers_in, of_numbers, of_texts, texts_in
from fastcm.scan.batch_columns import absent, select
from fastcm.sources.batch import Batch, ColumnRequest, Request
from fastcm.statistics.contract import Axes, Placed
from fastcm.statistics.histogram import Histogram
from fastcm.statistics.rows import Rows
from fastcm.tasks import BINARY

# The scores' histogram gives any numbers' quantiles, and the same ones in any order of the rows.
_AXES = Axes(Settings.of(parse_options({"bins": 4096}))._replace(task=BINARY), 1, 0)
# With fewer values than this, a column is no id.
_MANY = 1000
_ID_NAME = re.compile(r"(?i:(\b|_)id)$|[a-z]I[dD]$")


class Profile(NamedTuple):
    column: str
    texts: Counter[str]
    # Its part, or before a merge what its accumulator froze.
    histogram: Any
    is_time: bool

    def buckets(self, most: int) -> Buckets:
        """With at most so many values."""
        bins, texts = self.histogram["bins"], self.texts
        if len(texts) > max(_MANY, texts.total() // 2):
            raise _like_an_id(self.column)
        if texts:
            return of_texts(self.column, texts, most)
        if bins.shape[1] > _MANY and not self.is_time and (np.floor(bins[LOW]) == bins[LOW]).all():
            is_row_number = bins[HIGH, -1] - bins[LOW, 0] + 1 == bins[NEGATIVES].sum()
            if is_row_number or _ID_NAME.search(self.column):
                raise _like_an_id(self.column)
        return of_numbers(self.column, bins, most, self.is_time)


def _like_an_id(column: str) -> InputError:
    return InputError(f"--search {column!r}: it has so many values that it looks like an id. Leave it out.")


@dataclass
class ProfilePass:
    request: Request
    columns: tuple[str, ...]

    def start(self) -> "_Profiler":
        return _Profiler(self.columns)

    def merge(self, parts: Sequence[list[Profile]]) -> list[Profile]:
        merged = []
        for each in zip(*parts, strict=True):
            placed = [Placed(own.histogram, np.arange(1), np.arange(0)) for own in each]
            texts, is_time = sum((own.texts for own in each), Counter[str]()), any(own.is_time for own in each)
            merged.append(Profile(each[0].column, texts, Histogram().merge(placed, _AXES, 1), is_time))
        return merged


class _Profiler:
    def __init__(self, columns: Sequence[str]) -> None:
        self._each = {name: (Counter[str](), Histogram().start(_AXES.settings)) for name in columns}
        self._times: set[str] = set()

    def add(self, batch: Batch) -> None:
        for name, (texts, histogram) in self._each.items():
            column = select(batch.columns[ColumnRequest(name, "value")], batch.keep)
            if column.values.ndim > 1:
                raise InputError(f"{batch.origin}: --search {name!r} is a list. Name one element, as {name}[0].")
            self._times |= {name} if column.values.dtype.kind == "M" else set()
            column = (numbers := numbers_in(column)) or column
            column = column if (gaps := absent(column)) is None else select(column, ~gaps)
            if not numbers:
                codes, levels = texts_in(column)
                counts = np.bincount(codes.astype(np.intp))
                for code in np.flatnonzero(counts).tolist():
                    texts[levels[code]] += counts.item(code)
                if len(texts) > limits.SLICES:
                    raise _like_an_id(name)
            elif rows := len(column.values):
                histogram.add(Rows(_AXES.settings, np.zeros(rows, np.uint8), (column.values.astype(np.float64),)))

    def finish(self) -> list[Profile]:
        return [Profile(name, texts, own.freeze(1), name in self._times) for name, (texts, own) in self._each.items()]
