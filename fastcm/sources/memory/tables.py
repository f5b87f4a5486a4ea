"""Tables in memory, and streams of them, cut into splits."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import BATCH_ROWS, SPLIT_ROWS, Batch, Column, RawArray, Request, Source, Split
from fastcm.sources.columns.decoder import BatchDecoder, needed_columns
from fastcm.sources.kinds import is_a, is_table, not_a_table
from fastcm.sources.memory.arrays import as_array
from fastcm.storage import reason

if TYPE_CHECKING:
    import pyarrow as pa

_PLAIN = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefd")


def open_table(table: object, request: Request) -> Source:
    name = "the arrays" if isinstance(table, Mapping) else f"the {type(table).__name__}"
    keys = _keys(table)
    decoder = BatchDecoder(list(map(str, keys)), request, name, schema=_schema(table))
    splits, rows = array_splits(_columns(table, keys, decoder), decoder)
    # A few images are work enough for threads.
    return Source(name, splits, rows=None if request.class_axis and len(splits) > 1 else rows)


def open_batches(tables: Iterable[object], request: Request) -> Source:
    splits = stream_splits(tables, request, "the batches")
    return Source("the batches", list(splits) if isinstance(tables, list | tuple) else splits)


def open_query(query: Any, request: Request) -> Source:
    """Open a lazy frame, a relation or an Arrow stream, to be run once."""
    name = "the DuckDB relation" if is_a(query, "duckdb.DuckDBPyRelation") else f"the {type(query).__name__}"
    return Source(name, stream_splits(_query_tables(query, request, name), request, name))


def _query_tables(query: Any, request: Request, name: str) -> Iterator[Any]:
    try:
        if is_a(query, "polars.LazyFrame"):
            query = query.select(needed_columns(query.collect_schema(), request, name))
            yield from query.collect_batches(chunk_size=BATCH_ROWS)
            return
        if is_a(query, "duckdb.DuckDBPyRelation"):
            quoted = ('"' + column.replace('"', '""') + '"' for column in needed_columns(query.columns, request, name))
            query = query.project(", ".join(quoted))
        import pyarrow as pa

        reader = query if isinstance(query, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(query)
        # An empty stream must still refuse a misspelt column.
        needed_columns(reader.schema.names, request, name)
        yield from reader
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Reading {name} failed: {reason(error)}.") from error


def stream_splits(
    tables: Iterable[object], request: Request, name: str, schema: "pa.Schema | None" = None
) -> Iterator[Split]:
    offset, last_keys = 0, None
    for table in tables:
        if not is_table(table):
            raise not_a_table(f"A batch is a {type(table).__name__}.")
        if (keys := _keys(table)) != last_keys:
            decoder = BatchDecoder(list(map(str, keys)), request, name, schema=schema or _schema(table))
            last_keys = keys
        columns = _columns(table, keys, decoder)
        # A producer may refill its arrays while another thread still counts them.
        if not isinstance(tables, list | tuple):
            columns = {column: _copied(array) for column, array in columns.items()}
        splits, rows = array_splits(columns, decoder, offset)
        yield from splits
        offset += rows


def _schema(table: Any) -> "pa.Schema | None":
    return table.schema if is_a(table, "pyarrow.Table", "pyarrow.RecordBatch") else None


def _keys(table: Any) -> list[Hashable]:
    if is_a(table, "pandas.DataFrame"):
        return [*table.columns, *(key for key in table.index.names if key is not None and key not in table.columns)]
    if is_a(table, "polars.DataFrame"):
        return table.columns
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    return list(table) if isinstance(table, Mapping) else table.column_names


def _columns(table: Any, keys: list[Hashable], decoder: BatchDecoder) -> dict[str, object]:
    has_index = is_a(table, "pandas.DataFrame")
    return {
        str(key): table.index.get_level_values(key) if has_index and key not in table.columns else table[key]
        for key in keys
        if str(key) in decoder.needed
    }


def _copied(array: Any) -> Any:
    """Arrow and polars arrays have no `copy`, and need none."""
    if hasattr(array, "detach"):
        return array.detach().clone()
    return array.copy() if hasattr(array, "copy") else array


def _prepared(columns: Mapping[str, object], decoder: BatchDecoder) -> tuple[dict[str, RawArray], int]:
    arrays = {name: as_array(columns[name], name) for name in decoder.needed}
    lengths = {len(array) for array in arrays.values()}
    if len(lengths) > 1:
        each = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
        raise InputError(f"The columns of {decoder.origin} differ in length: {each} rows.")
    return arrays, lengths.pop() if lengths else 0


def array_batch(columns: dict[str, object], request: Request, origin: str = "the arrays") -> Batch:
    """Make one batch of whole arrays."""
    # A loop calls this for every few rows, so plain NumPy arrays skip the decoder.
    ready, rows = {}, -1
    for wanted in request.columns:
        array = columns.get(wanted[0])
        if type(array) is not np.ndarray or array.dtype not in _PLAIN or not 0 < array.ndim < 3 or wanted[1] == "time":
            break
        if len(array) != rows:
            if rows >= 0 or not array.size:
                break
            rows = len(array)
        ready[wanted] = Column(array)
    else:
        if ready and not (request.where or request.flatten):
            return Batch(ready, rows, origin)
    decoder = BatchDecoder(list(columns), request, origin)
    return decoder.batch(*_prepared(columns, decoder))


@dataclass
class ArraySplit:
    decoder: BatchDecoder
    arrays: dict[str, RawArray]
    rows: int
    offset: int

    @property
    def values(self) -> float:
        """How much work it is, where that is plain to see."""
        return sum(
            each.size if type(each) is np.ndarray and each.dtype in _PLAIN else np.inf for each in self.arrays.values()
        )

    def batches(self) -> Iterator[Batch]:
        return self.decoder.batches(self.arrays, self.rows, self.offset)


def array_splits(columns: Mapping[str, object], decoder: BatchDecoder, offset: int = 0) -> tuple[list[Split], int]:
    """Cut arrays into splits, and count their rows."""
    arrays, rows = _prepared(columns, decoder)
    splits: list[Split] = []
    step = decoder.batch_rows(arrays) if decoder.has_class_axis else SPLIT_ROWS
    for start in range(0, rows, step):
        part = {name: array[start : start + step] for name, array in arrays.items()}
        splits.append(ArraySplit(decoder, part, min(step, rows - start), offset + start))
    return splits, rows
