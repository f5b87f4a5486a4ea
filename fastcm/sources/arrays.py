"""Arrays in memory: NumPy, lists, Series, Arrow and tensors."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.batch import SPLIT_ROWS, Batch, Column, Request, Split
from fastcm.sources.numpy_columns import objects
from fastcm.sources.plan import Plan

_PLAIN = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefd")


def library_of(value: Any) -> str:
    """Name the package that a value's class, or a base of it, comes from, without importing any."""
    packages = [kind.__module__.partition(".")[0].lstrip("_") for kind in type(value).__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "duckdb")), packages[0])


def as_array(value: Any, name: str) -> Any:
    """Return a NumPy array, or an Arrow array (perhaps chunked). Nothing is copied that need not be."""
    if isinstance(value, np.ndarray):
        array = np.asarray(value) if isinstance(value, np.matrix) else value
    elif isinstance(value, list | tuple):
        array = _from_list(value, name)
    elif (library := library_of(value)) in ("pandas", "polars", "pyarrow") and not hasattr(value, "columns"):
        if library == "polars" and str(value.dtype) in ("Object", "Int128", "UInt128"):
            return objects(value.to_list())
        return _from_pandas(value) if library == "pandas" else _from_arrow(value, name)
    elif hasattr(value, "detach"):
        array = _from_tensor(value, name)
    elif hasattr(value, "toarray"):
        array = value.toarray()
    elif hasattr(value, "__arrow_c_array__") and not hasattr(value, "__array__"):
        return _from_arrow(value, name)
    else:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} cannot be read as an array: {error}") from None
    if array.ndim == 0:
        raise InputError(f"{name} must be an array or a list with one value a row, not {type(value).__name__}.")
    return array


def _from_list(items: Any, name: str) -> np.ndarray:
    if items and hasattr(items[0], "detach"):
        items = [_from_tensor(item, name) for item in items]
    try:
        array = np.asarray(items)
    except (TypeError, ValueError):
        return objects(items)
    # Among text, NumPy would turn NaN into "nan".
    return np.array(items, object) if array.dtype.kind in "US" else array


def _from_tensor(tensor: Any, name: str) -> np.ndarray:
    if getattr(tensor.device, "type", "cpu") != "cpu":
        raise InputError(f"{name} is a tensor on {tensor.device}. Move it with .cpu() first.")
    tensor = tensor.detach()
    # NumPy has no bfloat16 or float8; float32 holds them exactly.
    return np.asarray(
        (tensor.float() if any(kind in str(tensor.dtype) for kind in ("bfloat", "float8")) else tensor).numpy()
    )


def _from_pandas(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    import pyarrow as pa

    if isinstance(series.dtype, sys.modules["pandas"].IntervalDtype | sys.modules["pandas"].PeriodDtype):
        return series.to_numpy(object)
    if hasattr(series.dtype, "categories"):
        # Categories may be anything, such as the intervals that pandas.cut makes.
        kind = series.dtype.categories.inferred_type
        if kind in ("interval", "period") or kind.startswith("mixed"):
            return np.asarray(series.astype(object))
    try:
        return pa.array(series)
    except (pa.ArrowException, TypeError):
        return np.asarray(series)


def _from_arrow(value: Any, name: str) -> Any:
    import pyarrow as pa

    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value
    try:
        return pa.array(value) if hasattr(value, "__arrow_c_array__") else pa.chunked_array(value)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from None


def _prepared(columns: Mapping[str, Any], plan: Plan) -> tuple[dict[str, Any], int]:
    arrays = {name: as_array(columns[name], name) for name in plan.needed}
    lengths = {len(array) for array in arrays.values()}
    if len(lengths) > 1:
        each = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
        raise InputError(f"The columns of {plan.origin} differ in length: {each} rows.")
    return arrays, lengths.pop() if lengths else 0


def array_batch(columns: dict[str, Any], request: Request, origin: str = "the arrays") -> Batch:
    """Make one batch of whole arrays."""
    # A loop calls this for every few rows, so plain NumPy arrays skip the plan.
    ready, rows = {}, -1
    for wanted in request.columns:
        array = columns.get(wanted[0])
        if type(array) is not np.ndarray or array.dtype not in _PLAIN or not 0 < array.ndim < 3 or wanted[1] == "time":
            break
        if len(array) != rows:
            if rows >= 0:
                break
            rows = len(array)
        ready[wanted] = Column(array)
    else:
        if ready and not request.where:
            return Batch(ready, rows, origin)
    plan = Plan(list(columns), request, origin)
    return plan.batch(*_prepared(columns, plan))


@dataclass
class ArraySplit:
    plan: Plan
    arrays: dict[str, Any]
    rows: int
    offset: int

    def batches(self) -> Iterator[Batch]:
        return self.plan.batches(self.arrays, self.rows, self.offset)


def array_splits(columns: Mapping[str, Any], plan: Plan, offset: int = 0) -> tuple[list[Split], int]:
    """Cut arrays into splits, and count their rows."""
    arrays, rows = _prepared(columns, plan)
    splits: list[Split] = []
    for start in range(0, rows, SPLIT_ROWS):
        part = {name: array[start : start + SPLIT_ROWS] for name, array in arrays.items()}
        splits.append(ArraySplit(plan, part, min(SPLIT_ROWS, rows - start), offset + start))
    return splits, rows
