"""Anything that holds predictions, read as batches of NumPy columns."""

import os
from typing import Any

from fastcm.errors import InputError
from fastcm.sources.batch import Request, Source
from fastcm.sources.where import conditions


def open_source(source: Any, request: Request, filesystem: Any = None) -> Source:
    """Open paths, globs, URIs and "-", or a table, a frame, a dict of arrays or a stream of them."""
    conditions(request.where)
    paths = source if isinstance(source, list | tuple) else [source]
    if not paths:
        raise InputError("The list of sources is empty.")
    named = [isinstance(path, str | os.PathLike) for path in paths]
    if all(named):
        from fastcm.sources.files import open_files

        return open_files(paths, request, filesystem)
    if any(named):
        raise InputError("A list of sources holds either paths or tables, not both.")
    from fastcm.sources.objects import open_object

    return open_object(source, request)
