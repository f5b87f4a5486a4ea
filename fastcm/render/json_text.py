"""The JSON of a wide summary, a batch of slices at a time. Arrow writes the columns, and needs no GIL for it."""

import json
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcm.kernels.threads import in_parallel
from fastcm.render.json_columns import Batches, Coded, Column, Ragged, Sparse, expanded, is_wide, strict

# Each holds the text of a batch several times over.
_MOST_THREADS = 8
_dumps = json.JSONEncoder(allow_nan=False).encode


def pieces(summary: Any, threads: int) -> Iterator[str]:
    if not is_wide(summary):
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
    """Each result's value, as JSON. Null where it has none."""
    match column:
        case np.ndarray() if column.ndim > 1:
            return texts(tuple(column.swapaxes(0, 1)))
        case np.ndarray():
            return _numbers(column)
        case dict():
            return _objects({_dumps(key): texts(member) for key, member in column.items()})
        case tuple():
            members = [piece for member in column for piece in (", ", texts(member))]
            return _concatenated("[", *members[1:], "]")
        case Coded(values, codes):
            return texts(values).take(codes)
        case Sparse(member, present):
            return pc.if_else(present, texts(member), None)
        case Ragged(member, offsets):
            return _concatenated("[", _joined(texts(member), offsets), "]")
    return pa.array(list(map(_dumps, column)), pa.string())


def _numbers(values: np.ndarray) -> pa.Array:
    found = pa.array(values).cast(pa.string())
    if values.dtype.kind != "f":
        return found
    # Arrow writes 1.0 as 1, which would be read as an integer, and its NaN and infinity are no JSON.
    if (special := ~np.isfinite(values) | (values == np.floor(values))).any():
        bits, codes = np.unique(values[special].view(np.int64), return_inverse=True)
        found = pc.replace_with_mask(found, special, texts(Coded(strict(bits.view(float).tolist()), codes)))
    return found


def _objects(members: dict[str, pa.Array]) -> pa.Array:
    parts: list[Any] = []
    for key, values in members.items():
        parts += [_concatenated(f", {key}: ", values).fill_null("")] if values.null_count else [f", {key}: ", values]
    if isinstance(parts[0], str):
        return _concatenated("{" + parts[0][2:], *parts[1:], "}")
    # Which member comes first differs, so its comma is cut afterwards.
    return _concatenated("{", pc.ascii_ltrim(_concatenated(*parts), ", "), "}")


def _concatenated(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*(_scalar(part) if isinstance(part, str) else part for part in (*parts, "")))


def _joined(values: pa.Array, offsets: np.ndarray) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, values), ", ")


@lru_cache(1024)
def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.string())
