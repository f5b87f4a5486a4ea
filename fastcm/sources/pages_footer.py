"""Chooses the column chunks that are read straight from their pages. It needs no kernel."""

import os
import sys
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastcm.errors import InputError

SWITCH = "FASTCM_PARQUET_READER"
# Below this, loading the reader's kernels costs about what they save.
_LARGE_INPUT_ROWS = 4_000_000

_CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "ZSTD": "zstd"}
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE", "RLE_DICTIONARY", "BIT_PACKED"}
_STORED_TYPES = {"BOOLEAN": "?", "INT32": "i4", "INT64": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
# By the type that pyarrow would give, so that dates, decimals and the like are never taken for plain numbers.
_TYPES = {
    ("BOOLEAN", "bool"): "?",
    ("INT32", "int8"): "i1",
    ("INT32", "int16"): "i2",
    ("INT32", "int32"): "i4",
    ("INT32", "uint8"): "u1",
    ("INT32", "uint16"): "u2",
    ("INT32", "uint32"): "u4",
    ("INT64", "int64"): "i8",
    ("INT64", "uint64"): "u8",
    ("FLOAT", "float"): "f4",
    ("DOUBLE", "double"): "f8",
}


class FlatColumn(NamedTuple):
    """A top-level number or bool column."""

    leaf: int
    dtype: np.dtype
    stored_type: np.dtype
    optional: bool


class Chunk(NamedTuple):
    """Where one row group's part of a column lies."""

    column: FlatColumn
    start: int
    end: int
    rows: int
    codec: str | None


def reads_pages(rows: int) -> bool:
    """Whether an input of so many rows is read from its pages, where it can be."""
    choice = os.environ.get(SWITCH, "")
    if choice not in ("", "pages", "pyarrow"):
        raise InputError(f"{SWITCH} is {choice!r}. Set it to 'pyarrow' or 'pages', or unset it.")
    if sys.byteorder != "little" or not hasattr(os, "preadv"):
        return False
    return choice == "pages" or (not choice and rows >= _LARGE_INPUT_ROWS)


def flat_column(file: Any, name: str) -> FlatColumn | None:
    """Find a column of a pyarrow ParquetFile. None if its type is left to pyarrow."""
    leaves = [leaf for leaf, path in enumerate(file.reader.column_paths) if path[0] == name]
    if len(leaves) != 1:
        return None
    stored = file.schema.column(leaves[0])
    dtype = _TYPES.get((stored.physical_type, str(file.schema_arrow.field(name).type)))
    if dtype is None or stored.max_repetition_level or stored.max_definition_level > 1:
        return None
    stored_type = np.dtype(_STORED_TYPES[stored.physical_type])
    return FlatColumn(leaves[0], np.dtype(dtype), stored_type, stored.max_definition_level > 0)


def locate(file: Any, group: int, column: FlatColumn) -> Chunk | None:
    """Find a column's chunk in a row group. None if it is left to pyarrow. The file should have a `buffer_size`."""
    try:
        # Asking for an encrypted or damaged chunk's metadata aborts the process; opening the chunk only raises.
        next(file.reader.iter_batches(0, [group], column_indices=[column.leaf], use_threads=False), None)
        row_group = file.metadata.row_group(group)
        chunk = row_group.column(column.leaf)
        if chunk.compression not in _CODECS or not _ENCODINGS.issuperset(chunk.encodings) or chunk.file_path:
            return None
    except (OSError, ValueError, pa.ArrowException):
        return None
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    if start < 4 or chunk.num_values != row_group.num_rows:
        return None
    return Chunk(column, start, start + chunk.total_compressed_size, row_group.num_rows, _CODECS[chunk.compression])
