"""Python objects as sources: tables, frames, queries and streams. Each library is known by its objects alone."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.arrays import array_splits, library_of
from fastcm.sources.batch import BATCH_ROWS, Request, Source, Split
from fastcm.sources.plan import Plan
from fastcm.storage import reason


def open_object(source: Any, request: Request) -> Source:
    library, kind = library_of(source), type(source).__name__
    name = "the arrays" if isinstance(source, Mapping) else f"the {kind}"
    if found := _in_memory(source, request, name):
        splits, rows = array_splits(*found)
        return Source(name, splits, rows=rows)
    if library == "pyarrow" and (hasattr(source, "get_fragments") or hasattr(source, "scan_batches")):
        from fastcm.sources.datasets import open_dataset

        return open_dataset(source, request)
    if library == "polars" and hasattr(source, "collect_schema"):
        return Source(name, _stream_splits(_lazy_frame(source, request, name), request, name))
    if library == "duckdb" and hasattr(source, "project"):
        name = "the DuckDB relation"
        return Source(name, _stream_splits(_relation(source, request, name), request, name))
    if hasattr(source, "dtype") or (library == "pyarrow" and hasattr(source, "null_count")):
        raise _not_a_table(f"The {kind} is one array, not a table.")
    if hasattr(source, "__arrow_c_stream__"):
        return Source(name, _stream_splits(_arrow_stream(source, request, name), request, name))
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "readline"):
        raise _not_a_table(f"Cannot evaluate an object of the type {kind}.")
    stream = _stream_splits(source, request, "the batches")
    return Source("the batches", list(stream) if isinstance(source, list | tuple) else stream)


def _not_a_table(fault: str) -> InputError:
    return InputError(
        f"{fault} Pass paths, a table or a frame, a dict of arrays, or an iterable of those. "
        "For bare arrays, leave the source out: evaluate(label=y, score=p)."
    )


def _in_memory(
    table: Any, request: Request, name: str, known: dict[Any, Plan] | None = None
) -> tuple[Any, Plan] | None:
    """Return the needed columns of a table, and their plan. `known` holds the plan of the table before."""
    library = library_of(table)
    if isinstance(table, Mapping):
        keys = list(table)
    elif library == "pandas" and hasattr(table, "columns"):
        keys = [*table.columns, *(key for key in table.index.names if key is not None and key not in table.columns)]
    elif library == "polars" and hasattr(table, "get_column"):
        keys = table.columns
    elif library == "pyarrow" and hasattr(table, "column_names"):
        keys = table.column_names
    elif isinstance(table, np.ndarray) and table.dtype.names:
        keys = list(table.dtype.names)
    else:
        return None
    names = tuple(map(str, keys))
    known = {} if known is None else known
    if names not in known:
        known.clear()
        known[names] = Plan(names, request, name)
    columns = {}
    for column in known[names].needed:
        key = keys[names.index(column)]
        in_index = library == "pandas" and key not in table.columns
        columns[column] = table.index.get_level_values(key) if in_index else table[key]
    return columns, known[names]


def _stream_splits(tables: Iterable[Any], request: Request, name: str) -> Iterator[Split]:
    offset = 0
    known: dict[Any, Plan] = {}
    for table in tables:
        found = _in_memory(table, request, name, known)
        if found is None:
            raise _not_a_table(f"A batch is a {type(table).__name__}.")
        columns, plan = found
        # A producer may refill its arrays while another thread still counts them.
        if not isinstance(tables, list | tuple) and library_of(table) not in ("pyarrow", "polars"):
            columns = {column: _detached(array) for column, array in columns.items()}
        splits, rows = array_splits(columns, plan, offset)
        yield from splits
        offset += rows


def _detached(array: Any) -> Any:
    if hasattr(array, "detach"):
        return array.detach().clone()
    return array.copy() if hasattr(array, "copy") else array


@contextmanager
def _query_failures(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Reading {name} failed: {reason(error)}.") from error


def _lazy_frame(frame: Any, request: Request, name: str) -> Iterator[Any]:
    with _query_failures(name):
        frame = frame.select(Plan(frame.collect_schema().names(), request, name).needed)
        yield from frame.collect_batches(chunk_size=BATCH_ROWS)


def _relation(relation: Any, request: Request, name: str) -> Iterator[Any]:
    with _query_failures(name):
        quoted = ('"' + column.replace('"', '""') + '"' for column in Plan(relation.columns, request, name).needed)
        yield from _arrow_stream(relation.project(", ".join(quoted)), request, name)


def _arrow_stream(source: Any, request: Request, name: str) -> Iterator[Any]:
    import pyarrow as pa

    with _query_failures(name):
        reader = source if isinstance(source, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(source)
        # An empty stream must still refuse a misspelt column.
        Plan(reader.schema.names, request, name)
        yield from reader
