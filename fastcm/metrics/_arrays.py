"""Turn what users pass as scores and weights into checked NumPy arrays."""

import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

_STRUCT_CODES = {float: "d", int: "q"}


class SparseMatrix(Protocol):
    """One of SciPy's."""

    def tocsr(self) -> object: ...


# A class for each row, or a matrix that marks each row's labels.
Labels = ArrayLike | SparseMatrix


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(values)


def as_array(values: object) -> np.ndarray:
    array = values if type(values) is np.ndarray else _convert(values)
    if array.ndim == 0:
        raise TypeError(f"Input should have at least 1 dimension, got scalar `{array!r}` instead.")
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported\n{array}\n")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _convert(values: Any) -> np.ndarray:
    if isinstance(values, np.matrix):
        raise TypeError("np.matrix is not supported. Please convert to a numpy array with np.asarray.")
    if not (isinstance(values, Sequence) or hasattr(values, "__array__")):
        raise ValueError(f"Expected array-like (array or non-string sequence), got {values!r}")
    if type(values) is list and values and (code := _STRUCT_CODES.get(type(values[0]))):
        # Several times faster than NumPy, which first looks at the type of every item.
        with suppress(struct.error, TypeError):
            return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), type(values[0]))
    array = np.asarray(values)
    if hasattr(values, "iloc") and hasattr(values, "dtypes"):
        # pandas' nullable numbers, and its frames of mixed numbers, are read as floats.
        dtypes = list(values.dtypes) if array.ndim == 2 else [values.dtype]
        plain = array.dtype.kind != "O" and all(isinstance(dtype, np.dtype) for dtype in dtypes)
        if not plain and (array.dtype.kind == "b" or all(dtype.kind in "biuf" for dtype in dtypes)):
            return array.astype(np.float64) if array.dtype.kind != "O" else values.to_numpy(np.float64, na_value=np.nan)
    return array


def as_column(array: np.ndarray) -> np.ndarray:
    if array.ndim == 1:
        return array
    if array.shape[1:] != (1,):
        raise ValueError(f"y should be a 1d array, got an array of shape {array.shape} instead.")
    return array[:, 0]


def as_numbers(values: object, *, finite: bool = True) -> np.ndarray:
    """Return a vector or a matrix of numbers, in the type that they came in."""
    array = as_array(values)
    if array.dtype.kind == "O":
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            "dtype='numeric' is not compatible with arrays of bytes/strings. Convert your data to numbers."
        )
    if array.ndim > 2:
        raise ValueError(f"Found array with dim {array.ndim}, while dim <= 2 is required.")
    if array.size == 0:
        raise ValueError(f"Found array with 0 sample(s) (shape={array.shape}) while a minimum of 1 is required.")
    if finite:
        require_finite(array, "")
    return array


def as_real_numbers(values: object, *, finite: bool = True) -> np.ndarray:
    """Like `as_numbers`, for the functions in which text or None is a TypeError."""
    array = as_array(values)
    if array.dtype.kind not in "biuf" and not all(isinstance(value, Number | np.bool_) for value in array.flat):
        raise TypeError(f"Expected numbers, got {array!r}.")
    return as_numbers(array, finite=finite)


def require_finite(array: np.ndarray, name: str) -> None:
    if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        found = "NaN" if np.isnan(array).any() else f"infinity or a value too large for {array.dtype!r}"
        raise ValueError(f"{f'Input {name}'.strip()} contains {found}.")


def require_same_length(*arrays: Any) -> None:
    lengths = [array.shape[0] for array in arrays if array is not None]
    if min(lengths) != max(lengths):
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}")


def as_weights(
    sample_weight: ArrayLike | None, *columns: Any, allow_all_zero: bool = False, narrowest: DTypeLike = np.float64
) -> np.ndarray | None:
    """Return float weights, if there are any, after checking that they and the columns have one length."""
    weights = None if sample_weight is None else as_array(sample_weight)
    require_same_length(*columns, weights)
    if weights is None:
        return None
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got {weights.ndim}D array.")
    narrow = weights.dtype.kind in "biuf" and weights.itemsize < 8
    weights = weights.astype(np.promote_types(weights.dtype, narrowest) if narrow else np.float64, copy=False)
    require_finite(weights, "sample_weight")
    if not (allow_all_zero or weights[0] or weights.any()):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def counts_are_whole(sample_weight: ArrayLike | None) -> bool:
    return sample_weight is None or as_array(sample_weight).dtype.kind in "biu"


def sum_or_mean(values: np.ndarray, weights: np.ndarray | None, *, mean: bool) -> float:
    if mean:
        return float(np.average(values, weights=weights))
    return float(values.sum() if weights is None else values @ weights)
