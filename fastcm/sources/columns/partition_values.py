"""A value that all rows of a file share, in the type that its table declares."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from fastcm.sources.batch import Column, Role, Text, null_column
from fastcm.sources.columns.from_numpy import plain_level


def declared(value: Any, is_float32: bool) -> Any:
    """Turn what a table's library gives into one of the types of `Partitions`."""
    if isinstance(value, float):
        return np.float32(value) if is_float32 else np.float64(value)
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date):
        return np.datetime64(value)
    if isinstance(value, Decimal):
        # A fraction is as a folder's name, which compares exactly with any number.
        return int(value) if value.as_tuple().exponent == 0 else str(value)
    return value if value is None or isinstance(value, int) else Text(plain_level(value))


def partition_name(value: Any) -> Any:
    """For messages and JSON."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return str(value) if isinstance(value, str | np.floating) else value


def partition_column(value: object, rows: int, role: Role) -> Column:
    if value is None or value != value:
        return null_column(rows, role)
    # Fractions make no key where each row has its own, but a partition's does.
    if isinstance(value, np.generic) and not (role == "value" and isinstance(value, np.floating) and value % 1):
        return Column(np.full(rows, value))
    return Column(np.zeros(rows, np.int32), None, [partition_name(value)])
