"""Sources read back as plain lists."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastcm.errors import InputError
from fastcm.sources import open_source
from fastcm.sources.batch import ColumnRequest, Request


def request(*columns, where=(), **options):
    """A column is a name, read as a value, or "name:role"."""
    wanted = (
        column.rsplit(":", 1) if column.endswith((":number", ":time", ":value", ":kept")) else (column, "value")
        for column in columns
    )
    return Request(tuple(map(ColumnRequest._make, wanted)), tuple(where), **options)


def batches(source, *columns, filesystem=None, **options):
    opened = open_source(source, request(*columns, **options), filesystem)
    return [batch for split in opened.splits for batch in split.batches()]


def plain(column):
    values = column.values.astype("M8[us]") if column.values.dtype.kind == "M" else column.values
    present = np.ones(values.shape, bool) if column.missing is None else ~column.missing
    items = np.full(values.shape, None, object)
    kept = values[present].tolist()
    items[present] = kept if column.levels is None else [column.levels[code] for code in kept]
    return items.tolist()


def read(source, *columns, **options):
    """Return one list a column, of the rows that `where` keeps."""
    lists = [[] for _ in columns]
    for batch in batches(source, *columns, **options):
        for items, column in zip(lists, batch.columns.values(), strict=True):
            assert len(column.values) == batch.rows
            items += [item for row, item in enumerate(plain(column)) if batch.keep is None or batch.keep[row]]
    return lists if len(lists) > 1 else lists[0]


def refusal(source, *columns, **options):
    with pytest.raises(InputError) as caught:
        batches(source, *columns, **options)
    return str(caught.value)


def saved(path, content, **options):
    """Write text, bytes, or a dict of columns as Parquet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        pq.write_table(pa.table(content), path, **options)
    return path


def folder_of(root, *names):
    """Write a file for each name, which holds its number."""
    for number, name in enumerate(names):
        saved(root / name, {"n": [number]})
    return root
