"""Read labels: find what kind of target they are, and code a column of them by class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcm.kernels.jit import frozen
from fastcm.kernels.label_codes import NARROW, narrow_labels
from fastcm.metrics._arrays import as_array, as_column, is_sparse, require_finite
from fastcm.options.labels import Label

MULTILABEL = "multilabel-indicator"
SINGLE_LABEL = ("binary", "multiclass")
EMPTY_INPUT = "Found empty input array (e.g., `y_true` or `y_pred`) while a minimum of 1 sample is required."
_NO_CODES = np.empty(0, np.uint8)


class Target(NamedTuple):
    """Labels, with scikit-learn's name for their kind. Only binary and multiclass targets are coded."""

    kind: str
    values: Any
    # The distinct labels, ascending; the code of each; the code of each row. Codes need not be dense or ordered.
    classes: Sequence[Label] = ()
    class_codes: Sequence[int] = ()
    codes: np.ndarray = _NO_CODES

    @property
    def is_text(self) -> bool:
        return isinstance(self.classes[0], str)

    def rows_of(self, label: Label | None) -> np.ndarray:
        if label not in self.classes:
            return np.zeros(self.codes.size, bool)
        return self.codes == self.class_codes[self.classes.index(label)]

    def positions_by_code(self, labels: Sequence[Label]) -> np.ndarray:
        """Return the table that takes a code to its class's position in `labels`."""
        table = np.full(max(self.class_codes) + 1, -1)
        table[self.class_codes] = positions(self.classes, labels)
        return table

    def positions_by_row(self, labels: Sequence[Label]) -> np.ndarray:
        return self.positions_by_code(labels).take(self.codes)

    def default_positive(self) -> int | None:
        return 1 if set(self.classes) <= {0, 1} or set(self.classes) <= {-1, 1} else None

    def positive_rows(self, pos_label: Label | None) -> np.ndarray:
        if pos_label is None and self.default_positive() is None:
            raise self.needs_positive()
        return self.rows_of(1 if pos_label is None else pos_label)

    def unsupported(self) -> ValueError:
        return ValueError(f"{self.kind} format is not supported")

    def needs_positive(self) -> ValueError:
        return ValueError(
            f"y_true takes value in {{{', '.join(map(repr, self.classes))}}} and pos_label is not specified: "
            "either make y_true take value in {0, 1} or {-1, 1} or pass pos_label explicitly."
        )


def positions(wanted: Sequence[Label], among: Sequence[Label]) -> np.ndarray:
    """Return where each wanted label last occurs, or -1."""
    index = {label: position for position, label in enumerate(among)}
    return np.array([index.get(label, -1) for label in wanted], np.intp)


def label_list(labels: ArrayLike) -> list[Label]:
    if isinstance(labels, Sequence) and all(type(label) is int for label in labels):
        # NumPy would round them to floats, if they lie on both sides of 2^63.
        return list(labels)
    return as_column(as_array(labels)).tolist()


def require_known_positive(pos_label: Label | None, classes: Sequence[Label]) -> None:
    if len(classes) == 2 and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label} is not a valid label. It should be one of {np.array(classes)}")


def read_target(labels: Any, name: str = "y_true") -> Target:
    if type(labels) is not np.ndarray and is_sparse(labels):
        return _read_sparse(labels.tocsr(), name)
    array = _as_label_array(labels)
    if array.ndim > 2 or (array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], str)):
        return Target("unknown", array)
    if array.size == 0:
        raise ValueError(EMPTY_INPUT)
    if array.ndim == 2 and array.shape[1] > 1:
        return Target(_kind_of_matrix(array, name), array)
    column = as_column(array)
    coded = _code_numbers(column) if column.dtype.kind in "biuf" else _code_others(column)
    if coded is None:
        require_finite(column, name)
        return Target("continuous", column)
    return Target("binary" if len(coded[0]) <= 2 else "multiclass", column, *coded)


def _as_label_array(labels: object) -> np.ndarray:
    try:
        array = as_array(labels)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        array = np.array(labels, object)
    first = array[0] if array.dtype.kind in "OS" and len(array) else None
    if isinstance(first, bytes):
        raise TypeError(
            "Support for labels represented as bytes is not supported. "
            "Convert the labels to a string or integer format."
        )
    if isinstance(first, Sequence) and not isinstance(first, str):
        raise ValueError(
            "You appear to be using a legacy multi-label data representation. Sequence of sequences are no longer "
            "supported; use a binary array or sparse matrix instead - the MultiLabelBinarizer transformer can "
            "convert to this format."
        )
    return array


def _read_sparse(matrix: Any, name: str) -> Target:
    if matrix.ndim == 1 or matrix.shape[1] == 1:
        raise TypeError("Sparse input is only supported when targets are of multilabel type")
    if matrix.shape[0] == 0:
        raise ValueError(EMPTY_INPUT)
    return Target(_kind_of_matrix(np.append(matrix.data, matrix.dtype.type(0)), name), matrix)


def _kind_of_matrix(entries: np.ndarray, name: str) -> str:
    if entries.dtype.kind not in "biuf":
        return "multiclass-multioutput"
    lowest, highest = entries.min(), entries.max()
    if entries.dtype.kind == "f":
        require_finite(np.array([lowest, highest]), name)
        if (entries != np.trunc(entries)).any():
            return "continuous-multioutput"
    two_values = int(highest) - int(lowest) < 2 or ((entries == lowest) | (entries == highest)).all()
    return MULTILABEL if two_values else "multiclass-multioutput"


Coded = tuple[list[Label], list[int], np.ndarray]


def _code_numbers(column: np.ndarray) -> Coded | None:
    """Code whole numbers. Return None if there are others."""
    dtype = column.dtype
    if dtype.kind == "b":
        column = column.view(np.uint8)
    elif dtype.char in "eg":
        column = column.astype(np.float64)
    codes = np.empty(column.size, np.uint8)
    whole, lowest, highest, seen = narrow_labels(frozen(column), codes)
    if not whole and dtype.kind == "f":
        return None
    if whole and highest - lowest < NARROW:
        present = [label for label in range(lowest, highest + 1) if seen >> label % NARROW & 1]
        return np.array(present, dtype).tolist(), [label % NARROW for label in present], codes
    if not whole or highest - lowest > max(column.size, 2**16):
        # Adding 0 gives -0.0 the bytes of 0.0.
        return _code_by_bytes(column + 0)
    offsets = np.subtract(column, lowest, dtype=np.int64, casting="unsafe")
    occupied = np.zeros(highest - lowest + 1, bool)
    occupied[offsets] = True
    class_codes = np.flatnonzero(occupied)
    return (class_codes + lowest).astype(dtype).tolist(), class_codes.tolist(), offsets.astype(np.uint32)


def _code_others(column: np.ndarray) -> Coded:
    if column.dtype.kind not in "OT":
        return _code_by_bytes(column)
    labels = column.tolist()
    classes = sorted(set(labels))
    code_of = {label: code for code, label in enumerate(classes)}
    return classes, list(code_of.values()), np.fromiter(map(code_of.__getitem__, labels), np.uint32, len(labels))


def _code_by_bytes(column: np.ndarray) -> Coded:
    """Hash fixed-width values with Arrow, which is many times faster than sorting them."""
    import pyarrow as pa

    data = pa.py_buffer(np.ascontiguousarray(column).view(np.uint8))
    encoded = pa.Array.from_buffers(pa.binary(column.itemsize), column.size, [None, data]).dictionary_encode()
    distinct = np.frombuffer(encoded.dictionary.buffers()[1], column.dtype, len(encoded.dictionary))
    order = distinct.argsort()
    return distinct[order].tolist(), order.tolist(), np.frombuffer(encoded.indices.buffers()[1], np.uint32, column.size)
