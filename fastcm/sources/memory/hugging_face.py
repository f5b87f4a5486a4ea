"""Hugging Face's `Dataset` and `IterableDataset`."""

from collections.abc import Collection
from typing import Any

import numpy as np

from fastcm.options.labels import Label
from fastcm.sources.batch import RawArray, Request, Source
from fastcm.sources.columns.class_labels import UNLABELLED
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.kinds import is_a
from fastcm.sources.memory.tables import array_splits, stream_splits

# Rows that Python code makes may hold anything, such as images.
_COMPUTED_ROWS = 1024


def open_hugging_face(dataset: Any, request: Request) -> Source:
    name = f"the {type(dataset).__name__}"
    schema = dataset.features.arrow_schema if dataset.features else None
    if not hasattr(dataset, "data") or dataset.format["type"] == "custom":
        return Source(name, stream_splits(dataset.iter(_COMPUTED_ROWS), request, name, schema))
    decoder = BatchDecoder(dataset.column_names, request, name, schema=schema)
    table = dataset.data.table.select(decoder.needed)
    # select, filter, shuffle and train_test_split leave the table whole, and list their rows here. The library's public
    # ways gather those one by one, which takes a hundred times as long.
    if dataset._indices is not None:
        table = table.take(dataset._indices.column(0))
    splits, rows = array_splits({column: table[column] for column in decoder.needed}, decoder)
    return Source(name, splits, rows=rows)


def with_missing_labels(label: Any, array: RawArray, ignored: Collection[Label]) -> RawArray:
    """Mask the rows that have no label, if the array came from a `ClassLabel` column such as `dataset["label"]`."""
    feature = label.features if is_a(label, "datasets.Column") else None
    while hasattr(feature, "feature"):
        feature = feature.feature  # type: ignore[union-attr]
    has_marks = is_a(feature, "datasets.ClassLabel") and UNLABELLED not in ignored
    return np.ma.masked_equal(array, UNLABELLED) if has_marks else array


def class_options(dataset: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return what a `ClassLabel` tells: the names of the classes, and the number of a positive one given by name."""
    label = options.get("label") or "label"
    feature: Any = (dataset.features or {}).get(label) if isinstance(label, str) else None
    while options.get("flatten") and hasattr(feature, "feature"):
        feature = feature.feature
    names = getattr(feature, "names", None)
    if not names or options.get("class_names") is not None or options.get("classes") is not None:
        return {}
    positive = options.get("positive")
    is_name = isinstance(positive, str) and positive in names and not positive.isdigit()
    return {"class_names": names} | ({"positive": names.index(positive)} if is_name else {})
