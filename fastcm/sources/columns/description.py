"""What a file holds, as `fastcm inspect` shows it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from fastcm.sources.columns.from_arrow import is_spark_vector

SAMPLE_ROWS = 1_000


class Description(NamedTuple):
    format: str
    # Names and types. A struct is listed by its fields.
    columns: list[tuple[str, str]]
    # None where counting would mean reading a large file.
    rows: int | None
    # Each column's name and first values. A reader gives a generator, so that they are read only if asked for.
    sample: Iterable[tuple[str, list[Any]]]
    # The types come from the first rows.
    sampled: bool = False
    lacks_header: bool = False


def arrow_sample(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, list[Any]]]:
    """Damage is left for the evaluation to report."""
    with suppress(pa.ArrowException, OSError, ValueError, StopIteration):
        batch = next(filter(len, batches))
        batch.validate(full=True)
        table = pa.Table.from_batches([batch.slice(0, SAMPLE_ROWS)])
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if re.match("bool|u?int|float|decimal|string", _type_name(column.type)):
                yield name, column.to_pylist()


def typed_columns(fields: Iterable[pa.Field], above: str = "") -> Iterator[tuple[str, str]]:
    for field in fields:
        if pa.types.is_struct(field.type) and field.type.num_fields and not is_spark_vector(field.type):
            yield from typed_columns(field.type, f"{above}{field.name}.")
        else:
            yield above + field.name, _type_name(field.type)


def _type_name(kind: pa.DataType) -> str:
    """Name a type, leaving out what only concerns its storage."""
    if is_spark_vector(kind):
        return "Spark vector"
    if pa.types.is_dictionary(kind):
        return _type_name(kind.value_type)
    if hasattr(kind, "value_field"):
        return f"list<{_type_name(kind.value_type)}>"
    name = str(kind).removeprefix("large_").removesuffix("_view")
    return {"halffloat": "float16", "float": "float32", "double": "float64"}.get(name, name)
