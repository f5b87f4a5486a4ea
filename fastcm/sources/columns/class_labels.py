"""Hugging Face's `ClassLabel`, in which -1 means that a row has none."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from fastcm.sources.batch import Column, Fields, any_marked

if TYPE_CHECKING:
    import pyarrow as pa

UNLABELLED = -1


def class_label_paths(schema: "pa.Schema | None") -> set[Fields]:
    """The library notes its features in the Arrow schema, and so in each file that it writes."""
    if noted := (getattr(schema, "metadata", None) or {}).get(b"huggingface"):
        with suppress(ValueError, LookupError, TypeError):
            return set(_paths(json.loads(noted)["info"]["features"], ()))
    return set()


def _paths(feature: object, above: Fields) -> Iterator[Fields]:
    if isinstance(feature, list):
        yield from _paths(feature[0], above)
    elif not isinstance(feature, dict):
        return
    elif "_type" not in feature:
        for name, inner in feature.items():
            yield from _paths(inner, (*above, name))
    elif feature["_type"] == "ClassLabel":
        yield above
    else:
        yield from _paths(feature.get("feature"), above)


def with_unlabelled_missing(column: Column) -> Column:
    if column.levels is not None or column.values.dtype.kind != "i":
        return column
    return replace(column, missing=any_marked(column.missing, column.values == UNLABELLED))
