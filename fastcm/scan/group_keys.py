"""Give each row the key of its group."""

from collections.abc import Sequence

import numpy as np

from fastcm.errors import InputError
from fastcm.kernels.jit import frozen
from fastcm.kernels.key_hashes import cross_keys, mix_words
from fastcm.scan.batch_columns import batch_row, select
from fastcm.sources.batch import TEXT_ID, Batch, ColumnRequest
from fastcm.statistics.group_rows import CHECK, KEY


def checked_ids(batch: Batch, wanted: ColumnRequest, counted: np.ndarray | None, flag: str = "--group") -> np.ndarray:
    values, name = select(batch.columns[wanted], counted).values, wanted.name
    if values.ndim > 1:
        raise InputError(f"{batch.origin}: {flag} {name} is a list. Name one element, as {name}[0].")
    if values.dtype.kind == "f":
        inexact = np.abs(values) >= 2 ** (np.finfo(values.dtype).nmant + 1)
        if (odd := inexact | (np.rint(values) != values)).any():
            row = int(odd.argmax())
            fault = f"too large for {values.dtype} to tell from its neighbours" if inexact[row] else "not an id"
            raise InputError(
                f"{batch.place(batch_row(counted, row), name)} is {values[row]}, which is {fault}. "
                f"{flag} takes a column of integers or of text."
            )
    return values


def group_keys(columns: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    (words, checks), *others = map(id_words, columns)
    mix_words(frozen(words), keys := np.empty(len(words), np.uint64))
    checks = checks.copy() if others else checks
    for other in others:
        cross_keys(keys, checks, *map(frozen, other))
    return {KEY: keys, CHECK: checks}


def id_words(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if ids.dtype == TEXT_ID:
        return ids["word"], ids["check"].astype(np.uint32)
    # Files may keep times in different units.
    words = (ids.astype("M8[ns]") if ids.dtype.kind == "M" else ids).astype(np.int64, copy=False).view(np.uint64)
    if ids.dtype == np.uint64:
        return words, (words >> 63).astype(np.uint32)
    return words, np.broadcast_to(np.uint32(0), len(words))
