"""Count every bucket of the searched columns, and every pair of buckets, as the slices of a run of their own."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.options.keys import Key
from fastcm.passes.search.buckets import Buckets
from fastcm.passes.search.profile import ProfilePass
from fastcm.passes.work import Pass, Work
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources.batch import Batch, Column, ColumnRequest, Request

# A column keeps fewer values until all slices, times their classes, are few enough. They share the bins.
_MOST_VALUES, _MOST_UNITS, _MOST_BINS = (32, 24, 16, 8, 4), 20_000, 2**20
# Each row gains a number for every pair, so fewer are counted at once.
_ROWS = 2**17


def profile_columns(work: Work) -> None:
    columns = work.options.search
    own = {*work.options.label, *(name for model in work.scan.models for role in model for name in role)}
    for name in own.intersection(columns):
        raise InputError(f"--search {name!r}: any model looks weak within a range of its own labels or scores.")
    work.profiles = work.job.run(ProfilePass(work.scan.request, columns))


def crossings(buckets: Sequence[Buckets]) -> dict[str, tuple[Buckets, ...]]:
    """Each column and each pair, by the name of its key. A key's value is a place in the array of its buckets."""
    each = [*combinations(buckets, 1), *combinations(buckets, 2)]
    return {f"searched slice {number}": crossed for number, crossed in enumerate(each)}


def count_slices(passes: Sequence[Pass], work: Work) -> None:
    """`passes` are those that give the slices of `--by` their estimates."""
    for most in _MOST_VALUES:
        work.crossings = keys = crossings([profile.buckets(most) for profile in work.profiles])
        slices = sum(prod(len(own.each) for own in crossed) for crossed in keys.values())
        if (units := slices * work.states[0].settings.width) <= _MOST_UNITS:
            break
    options = work.options._replace(by=tuple((Key(name, name),) for name in keys), worst=None, keep=(), exact=False)
    options = options._replace(slice_bins=min(max(_MOST_BINS // units, 128), 2048))
    scan = ScanPass(options, (), work.scan.models)
    scan.thresholds = work.scan.thresholds
    if not (options.baseline or options.group or options.metrics or options.sort):
        scan.narrow_to(work.states[0].task.main_metrics[:1], skip=True)

    def with_keys(run: Callable[[Any], Any] | None) -> Any:
        return run and (lambda inner: run(_WithKeys(inner, work.scan.request, keys)))

    job = work.job
    job = replace(job, run=with_keys(job.run), run_here=with_keys(job.run_here), shuffle=with_keys(job.shuffle))
    work.searched = Work(job, options, scan, (), work.cleanup)
    for each in passes:
        each.run(work.searched)


class _WithKeys:
    """A pass, a shuffle or a worker, whose batches gain the keys of the search."""

    def __init__(self, inner: Any, request: Request, keys: Mapping[str, tuple[Buckets, ...]]) -> None:
        self._inner, self.request, self._keys, self.tasks = inner, request, keys, getattr(inner, "tasks", 0)

    def start(self) -> "_WithKeys":
        return _WithKeys(self._inner.start(), self.request, self._keys)

    def add(self, batch: Batch) -> None:
        for keyed in self._keyed([batch]):
            self._inner.add(keyed)

    def finish(self) -> Any:
        return self._inner.finish()

    def scatter(self, batches: Iterable[Batch]) -> Any:
        return self._inner.scatter(self._keyed(batches))

    def gather(self, parcels: Iterable[bytes]) -> Any:
        return self._inner.gather(parcels)

    def merge(self, parts: Sequence[Any]) -> Any:
        return self._inner.merge(parts)

    def _keyed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for whole in batches:
            for batch in whole.pieces(_ROWS):
                numbers, columns = dict[str, np.ndarray](), dict(batch.columns)
                for name, (first, *second) in self._keys.items():
                    if second:
                        values = numbers[first.column] * np.int32(len(second[0].each)) + numbers[second[0].column]
                    else:
                        values = numbers[first.column] = first.numbers(columns[ColumnRequest(first.column, "value")])
                    columns[ColumnRequest(name, "value")] = Column(values)
                yield replace(batch, columns=columns)
