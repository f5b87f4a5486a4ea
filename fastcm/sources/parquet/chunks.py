"""Chooses the column chunks that are read straight from their pages. It needs no kernel."""

import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.errors import InputError

SWITCH = "FASTCM_PARQUET_READER"
# A smaller file should not wait for the reader's kernels to compile or load.
_LARGE_FILE_ROWS = 2_000_000
# pyarrow joins smaller row groups into full batches.
_LARGE_ROW_GROUP = 65_536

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


def reads_pages(metadata: pq.FileMetaData) -> bool:
    """Whether a local file is read from its pages, where it can be."""
    choice = os.environ.get(SWITCH, "")
    if choice not in ("", "pages", "pyarrow"):
        raise InputError(f"{SWITCH} is {choice!r}. Set it to 'pyarrow' or 'pages', or unset it.")
    if sys.byteorder != "little":
        return False
    is_large = metadata.num_rows >= max(_LARGE_FILE_ROWS, metadata.num_row_groups * _LARGE_ROW_GROUP)
    return choice == "pages" or (is_large and not choice)


def flat_columns(reader: pq.ParquetReader, names: Iterable[str]) -> dict[str, FlatColumn]:
    """Return those of the named columns whose type is not left to pyarrow."""
    schema, roots, found = reader.schema_arrow, [path[0] for path in reader.column_paths], {}
    for name in names:
        if roots.count(name) != 1 or schema.get_field_index(name) < 0:
            continue
        leaf = roots.index(name)
        stored = reader.metadata.schema.column(leaf)
        dtype = _TYPES.get((stored.physical_type, str(schema.field(name).type)))
        if dtype and not stored.max_repetition_level and stored.max_definition_level <= 1:
            stored_type = np.dtype(_STORED_TYPES[stored.physical_type])
            found[name] = FlatColumn(leaf, np.dtype(dtype), stored_type, stored.max_definition_level == 1)
    return found


def chunk_metadata(reader: pq.ParquetReader, row_group: int, leaf: int) -> pq.ColumnChunkMetaData:
    """Asked for directly, an encrypted or damaged chunk's metadata aborts the process. Opening the chunk only raises.

    With a `buffer_size` and no `pre_buffer`, that reads nothing. No batches may be under way from this reader.
    """
    next(reader.iter_batches(0, [row_group], column_indices=[leaf], use_threads=False), None)
    return reader.metadata.row_group(row_group).column(leaf)


def locate(reader: pq.ParquetReader, row_group: int, column: FlatColumn) -> Chunk | None:
    """Find a column's chunk in a row group. None if it is left to pyarrow."""
    try:
        chunk = chunk_metadata(reader, row_group, column.leaf)
        if chunk.compression not in _CODECS or not _ENCODINGS.issuperset(chunk.encodings) or chunk.file_path:
            return None
    except (OSError, ValueError, pa.ArrowException):
        return None
    start, rows = chunk.data_page_offset, reader.metadata.row_group(row_group).num_rows
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    if start < 4 or chunk.num_values != rows or _STORED_TYPES.get(chunk.physical_type, "V") != column.stored_type:
        return None
    return Chunk(column, start, start + chunk.total_compressed_size, rows, _CODECS[chunk.compression])
