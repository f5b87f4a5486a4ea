"""The float type that scores were stored in, which decides how a threshold rounds and how far a sum may be off.

NumPy lacks bfloat16 and the float8 types. float32 holds them exactly, so they travel as that, with their name in the
metadata of the dtype, which slicing, reshaping and pickling keep.
"""

from collections.abc import Collection, Iterable

import numpy as np

# The bits of the fraction, and the exponent of the least normal number.
_FOREIGN = {
    "bfloat16": (7, -126),
    "float8_e3m4": (4, -2),
    "float8_e4m3": (3, -6),
    "float8_e4m3fn": (3, -6),
    "float8_e4m3fnuz": (3, -7),
    "float8_e4m3b11fnuz": (3, -10),
    "float8_e5m2": (2, -14),
    "float8_e5m2fnuz": (2, -15),
}
_NATIVE = {"e": "float16", "f": "float32"}


def is_foreign(name: str) -> bool:
    return name in _FOREIGN


def widened(values: np.ndarray, stored: str) -> np.ndarray:
    return values.astype(np.float32, copy=False).view(np.dtype(np.float32, metadata={"stored": stored}))


def stored_type(dtype: np.dtype) -> str:
    """Integers count as float64, since no threshold rounds to them."""
    return (dtype.metadata and dtype.metadata.get("stored")) or _NATIVE.get(dtype.char, "float64")


def typed_like(joined: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    """NumPy drops the metadata when it joins arrays. Give back the type that all of the parts were stored in."""
    kinds = (stored_type(np.asarray(part).dtype) for part in parts)
    stored = next(kinds, "float64")
    return widened(joined, stored) if is_foreign(stored) and all(kind == stored for kind in kinds) else joined


def fit_float32(stored: Collection[str]) -> bool:
    return "float64" not in stored


def epsilon(stored: str) -> float:
    return 2.0 ** -_FOREIGN[stored][0] if is_foreign(stored) else float(np.finfo(stored).eps)


def rounded(value: float, stored: str) -> float:
    """Round a threshold or a pin as the scores were: to the nearest, and a tie to the even."""
    return float(all_rounded(np.array(value, np.float64), stored))


@np.errstate(over="ignore", invalid="ignore")
def all_rounded(values: np.ndarray, stored: str) -> np.ndarray:
    values = values.astype("float32" if is_foreign(stored) else stored).astype(np.float64)
    if not is_foreign(stored):
        return values
    bits, least = _FOREIGN[stored]
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, least) - bits)
    return np.rint(values / step) * step
