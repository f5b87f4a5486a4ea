"""Anything that holds predictions, read as batches of NumPy columns."""

from typing import Any

from fastcm.sources.batch import Request, Source
from fastcm.sources.columns.where import conditions
from fastcm.sources.kinds import source_kind
from fastcm.sources.memory.hugging_face import open_hugging_face
from fastcm.sources.memory.tables import open_batches, open_query, open_table
from fastcm.storage import FileSystem


def open_source(source: Any, request: Request, filesystem: FileSystem = None) -> Source:
    """Open any kind of source but a Spark or Dask frame, which its own engine reads."""
    conditions(request.where)
    kind = source_kind(source)
    if kind == "paths":
        from fastcm.sources.files import open_files

        return open_files(source if isinstance(source, list | tuple) else [source], request, filesystem)
    if kind == "snapshot":
        from fastcm.sources.files import open_table_object

        return open_table_object(source, request, filesystem)
    if kind == "dataset":
        from fastcm.sources.arrow.datasets import open_dataset

        return open_dataset(source, request)
    openers = {"table": open_table, "query": open_query, "Hugging Face": open_hugging_face}
    return openers.get(kind, open_batches)(source, request)
