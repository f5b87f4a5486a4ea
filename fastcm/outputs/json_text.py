"""The JSON of a wide summary, a batch of slices at a time. Arrow writes the columns, and needs no GIL for it."""

import json
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import count, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcm.kernels.thread_pool import in_parallel
from fastcm.outputs.json_columns import Batches, Coded, Column, Columns, Ragged, Sparse, batch_count, expanded, strict

# Each holds the text of a batch several times over.
_MOST_THREADS = 8
_dumps = json.JSONEncoder(allow_nan=False).encode
# What is joined, for each result, into its text: an array has a text for each, and a str is shared by all.
# Floats wait as they are, since one call for all columns costs less than one for each.
Fragments = list[Any]


def pieces(summary: Any, threads: int) -> Iterator[str]:
    if not batch_count(summary):
        yield _dumps(expanded(summary))
    elif isinstance(summary, Batches):
        spans, threads = summary.spans(), min(threads, _MOST_THREADS)
        for first in range(0, len(spans), threads):
            yield from in_parallel(partial(_batch_text, summary), spans[first : first + threads])
        yield "]"
    elif isinstance(summary, dict):
        for at, (key, value) in enumerate(summary.items()):
            yield f"{', ' if at else '{'}{_dumps(key)}: "
            yield from pieces(value, threads)
        yield "}"
    else:
        for at, value in enumerate(summary):
            yield ", " if at else "["
            yield from pieces(value, threads)
        yield "]"


def _batch_text(batches: Batches, span: slice) -> str:
    each = texts(batches.columns(span))
    return (", " if span.start else "[") + _joined(each, np.array([0, len(each)]))[0].as_py()


def texts(column: Column) -> pa.Array:
    """Each result's value, as JSON."""
    return _concatenated(_fragments(column))


def _fragments(column: Column) -> Fragments:
    match column:
        case np.ndarray() if column.ndim > 1:
            return _fragments(tuple(column.swapaxes(0, 1)))
        case np.ndarray():
            return [column if column.dtype.kind == "f" else _numbers(column)]
        case dict():
            return ["{", *_members(column), "}"]
        case tuple():
            return ["[", *[fragment for member in column for fragment in (", ", *_fragments(member))][1:], "]"]
        case Coded(values, codes):
            return [texts(values).take(codes)]
        case Sparse(member):
            return _fragments(member)
        case Ragged(member, offsets):
            return ["[", _joined(texts(member), offsets), "]"]
    return [pa.array(list(map(_dumps, column)), pa.string())]


def _numbers(values: np.ndarray) -> pa.Array:
    found = pa.array(values).cast(pa.string())
    if values.dtype.kind != "f":
        return found
    # Arrow writes 1.0 as 1, which would be read as an integer, and its NaN and infinity are no JSON.
    if (special := ~np.isfinite(values) | (values == np.floor(values))).any():
        bits, codes = np.unique(values[special].view(np.int64), return_inverse=True)
        found = pc.replace_with_mask(found, special, texts(Coded(strict(bits.view(float).tolist()), codes)))
    return found


def _members(columns: Columns) -> Fragments:
    found: Fragments = []
    for key, member in columns.items():
        own = [", ", f"{_dumps(key)}: ", *_fragments(member)]
        found += [pc.if_else(member.present, _concatenated(own), _scalar(""))] if isinstance(member, Sparse) else own
    # No comma comes before the first member, and if that is sparse, another may be first.
    return found[1:] if isinstance(found[0], str) else [pc.ascii_ltrim(_concatenated(found), ", ")]


def _concatenated(fragments: Fragments) -> pa.Array:
    if floats := [fragment for fragment in fragments if isinstance(fragment, np.ndarray)]:
        written, starts = _numbers(np.concatenate(floats)), count(0, length := len(floats[0]))
        fragments = [
            written.slice(next(starts), length) if isinstance(each, np.ndarray) else each for each in fragments
        ]
    arguments: list[Any] = []
    for is_shared, alike in groupby(fragments, lambda fragment: isinstance(fragment, str)):
        adjacent = list(alike)
        arguments += [_scalar("".join(adjacent))] if is_shared else adjacent
    return pc.binary_join_element_wise(*arguments, _scalar(""))


def _joined(values: pa.Array, offsets: np.ndarray) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, values), ", ")


@lru_cache(1024)
def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.string())
