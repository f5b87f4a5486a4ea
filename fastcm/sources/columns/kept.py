"""A column of which only a few rows will be wanted, such as the ids of the worst ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np

from fastcm.sources.batch import Column, RawArray
from fastcm.sources.columns.from_numpy import is_null, plain_level
from fastcm.sources.columns.times import zone_name

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,15})?")


def kept_column(array: RawArray, untyped: bool) -> Column:
    """Each row is a level of its own, which becomes a Python value only when it is asked for."""
    levels: Any = _Rows(array)
    return Column(np.arange(len(array), dtype=np.int32), None, levels, untyped)


@dataclass
class _Rows:
    array: RawArray

    def __getitem__(self, row: int) -> Any:
        value = self.array[row]
        if zone := getattr(getattr(value, "type", None), "tz", None):
            import pyarrow as pa

            value = value.cast(pa.timestamp(value.type.unit, zone_name(zone)))
        return value.as_py() if hasattr(value, "as_py") else value


def as_json(value: object, untyped: bool = False) -> object:
    """In a file with no types, what is plainly a number becomes one, and `007` stays text."""
    if is_null(value) or (untyped and value == ""):
        return None
    if isinstance(value, np.datetime64):
        return as_json(value.astype("M8[us]").item() if value.dtype == "M8[ns]" else value.item())
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {str(key): as_json(held) for key, held in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(as_json, value))
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if untyped and isinstance(value, str) and (number := _NUMBER.fullmatch(value.strip())):
        return float(value) if number[2] else int(value)
    return plain_level(value)
