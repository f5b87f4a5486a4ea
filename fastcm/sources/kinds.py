"""What kind of source an object is."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from fastcm.errors import InputError
from fastcm.sources.lakehouse.table_formats import TABLE_FORMATS

Kind = Literal["paths", "table", "query", "batches", "dataset", "snapshot", "Hugging Face", "Spark frame", "Dask frame"]
HUGGING_FACE = ("datasets.Dataset", "datasets.IterableDataset")
_CLASSES: dict[Kind, tuple[str, ...]] = {
    "table": ("pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"),
    "query": ("polars.LazyFrame", "duckdb.DuckDBPyRelation"),
    "dataset": ("pyarrow.dataset.Dataset", "pyarrow.dataset.Scanner"),
    "snapshot": tuple(each.table_class for each in TABLE_FORMATS if each.table_class),
    "Hugging Face": HUGGING_FACE,
    "Spark frame": ("pyspark.sql.DataFrame",),
    "Dask frame": ("dask.dataframe.DataFrame",),
}


def is_a(value: object, *classes: str) -> bool:
    """Test for classes by their full names. Whoever holds such an object has imported its library already."""
    places = (name.rpartition(".") for name in classes)
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for module, _, name in places)


def is_table(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    return isinstance(value, Mapping) or is_a(value, *_CLASSES["table"])


def source_kind(source: Any) -> Kind:
    """Refuse what is no source at all."""
    items = source if isinstance(source, list | tuple) else [source]
    if not items:
        raise InputError("The list of sources is empty.")
    if paths := sum(isinstance(item, str | os.PathLike) for item in items):
        if paths < len(items):
            raise InputError("A list of sources holds either paths or tables, not both.")
        return "paths"
    if is_a(source, "datasets.DatasetDict", "datasets.IterableDatasetDict"):
        raise InputError(f"The {type(source).__name__} holds splits. Pass one, such as dataset[{list(source)[-1]!r}].")
    if is_table(source):
        return "table"
    for kind, classes in _CLASSES.items():
        if is_a(source, *classes):
            return kind
    if is_a(source, "pyspark.pandas.DataFrame"):
        raise InputError("Pass a pandas-on-Spark frame as frame.to_spark(), so that it is evaluated where it lies.")
    if hasattr(source, "dtype") or is_a(source, "pyarrow.Array", "pyarrow.ChunkedArray"):
        raise not_a_table(f"The {type(source).__name__} is one array, not a table.")
    if hasattr(source, "__arrow_c_stream__"):
        return "query"
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "readline"):
        raise not_a_table(f"Cannot evaluate an object of the type {type(source).__name__}.")
    return "batches"


def not_a_table(fault: str) -> InputError:
    return InputError(
        f"{fault} Pass paths, a table or a frame, a dict of arrays, or an iterable of those. "
        "For bare arrays, leave the source out: evaluate(label=y, score=p)."
    )
