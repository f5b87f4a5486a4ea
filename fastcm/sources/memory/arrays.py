"""Lists, Series, tensors and the like, as NumPy or Arrow arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import is_foreign, typed_like, widened
from fastcm.sources.batch import RawArray
from fastcm.sources.columns.from_numpy import first_present, object_array, rounds_integers
from fastcm.sources.kinds import is_a

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def as_array(value: Any, name: str) -> RawArray:
    """Return a NumPy array, or an Arrow array (perhaps chunked). Nothing is copied that need not be."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1 and _holds_tensors(value):
        array = _from_list(value.tolist(), name)
    elif isinstance(value, np.ndarray):
        array = np.asarray(value) if isinstance(value, np.matrix) else value
    elif isinstance(value, list | tuple):
        array = _from_list(value, name)
    elif is_a(value, "pandas.Series", "pandas.Index", "pandas.api.extensions.ExtensionArray"):
        return as_array(value.to_numpy(), name) if isinstance(value.dtype, np.dtype) else _from_pandas(value)
    elif is_a(value, "polars.Series") and str(value.dtype) in ("Object", "Int128", "UInt128"):
        return as_array(object_array(value.to_list()), name)
    elif is_a(value, "pyarrow.Array", "pyarrow.ChunkedArray"):
        return value
    elif is_a(value, "polars.Series") or (hasattr(value, "__arrow_c_array__") and not hasattr(value, "__array__")):
        return _from_arrow(value, name)
    elif hasattr(value, "detach"):
        array = _from_tensor(value, name)
    elif hasattr(value, "toarray"):
        array = value.toarray()
    else:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} cannot be read as an array: {error}") from None
    if array.ndim == 0:
        raise InputError(f"{name} must be an array or a list with one value a row, not {type(value).__name__}.")
    return _with_native_type(array)


def _holds_tensors(items: np.ndarray) -> bool:
    """As other objects, they would be read as they print: with four digits, or with no float type."""
    first: Any = first_present(items)
    return hasattr(first, "detach") or (hasattr(first, "dtype") and is_foreign(str(first.dtype)))


def _with_native_type(array: Any) -> Any:
    """The types of ml_dtypes, which JAX and TensorFlow hand out, are none of NumPy's own."""
    is_added = isinstance(array, np.ndarray) and array.dtype.isbuiltin == 2 and is_foreign(array.dtype.name)
    return widened(array, array.dtype.name) if is_added else array


def _from_list(items: Sequence[Any], name: str) -> np.ndarray:
    if hasattr(first_present(items), "detach"):
        items = [_from_tensor(item, name) if hasattr(item, "detach") else item for item in items]
        if any(item is None for item in items):
            # Beside a null, NumPy would leave an array of no axes as it is.
            items = [item[()] if isinstance(item, np.ndarray) else item for item in items]
    try:
        array = np.asarray(items)
    except (TypeError, ValueError):
        return object_array(list(map(_with_native_type, items)))
    # Lists of one tag each are still lists, where an array of one column is that column.
    if array.dtype.kind in "US" and array.shape[1:] == (1,):
        return object_array(items)
    # Among text, NumPy would turn NaN into "nan".
    if array.dtype.kind in "US" or rounds_integers(items, array):
        return np.array(items, object)
    return typed_like(array, items)


def _from_tensor(tensor: Any, name: str) -> np.ndarray:
    if getattr(tensor.device, "type", "cpu") != "cpu":
        raise InputError(f"{name} is a tensor on {tensor.device}. Move it with .cpu() first.")
    tensor, stored = tensor.detach(), str(tensor.dtype).rpartition(".")[2]
    return widened(tensor.float().numpy(), stored) if is_foreign(stored) else np.asarray(tensor.numpy())


def _from_pandas(series: "pd.Series | pd.Index | pd.api.extensions.ExtensionArray") -> RawArray:
    import pyarrow as pa

    if is_a(series.dtype, "pandas.IntervalDtype", "pandas.PeriodDtype"):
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


def _from_arrow(value: object, name: str) -> "pa.Array | pa.ChunkedArray":
    import pyarrow as pa

    try:
        return pa.array(value) if hasattr(value, "__arrow_c_array__") else pa.chunked_array(value)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from None
