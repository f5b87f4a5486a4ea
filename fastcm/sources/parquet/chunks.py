"""Chooses the column chunks that are read straight from their pages. It needs no kernel."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.errors import InputError

SWITCH = "FASTCM_PARQUET_READER"
# A smaller input should not wait for the reader's kernels to compile or load.
_LARGE_INPUT_ROWS = 2_000_000
# pyarrow joins smaller row groups into full batches.
_LARGE_ROW_GROUP = 65_536
# A writer whose dictionary of texts grows far beyond this goes on with plain text, which is left to pyarrow.
_TEXT_DICTIONARY_BYTES = 2**17

# pyarrow says "LZ4" for LZ4_RAW, and "UNKNOWN" for Hadoop's framing.
_CODECS = {"UNCOMPRESSED": None, "LZ4": "lz4_raw"} | {
    name.upper(): name for name in ("snappy", "zstd", "gzip", "brotli")
}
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
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


class FlatColumn(NamedTuple):
    """A top-level column of numbers, bools or text."""

    leaf: int
    physical_type: str
    dtype: np.dtype
    # None for text.
    stored_type: np.dtype | None
    optional: bool


class Chunk(NamedTuple):
    """Where one row group's part of a column lies."""

    column: FlatColumn
    start: int
    end: int
    rows: int
    codec: str | None


def reads_pages(metadata: pq.FileMetaData, share: float) -> bool:
    """Whether a file that is this share of the input is read from its pages, where it can be."""
    choice = os.environ.get(SWITCH, "")
    if choice not in ("", "pages", "pyarrow"):
        raise InputError(f"{SWITCH} is {choice!r}. Set it to 'pyarrow' or 'pages', or unset it.")
    if sys.byteorder != "little":
        return False
    is_large = metadata.num_rows >= max(_LARGE_INPUT_ROWS * share, (metadata.num_row_groups - 1) * _LARGE_ROW_GROUP)
    return choice == "pages" or (is_large and not choice)


def flat_columns(reader: pq.ParquetReader, names: Iterable[str]) -> dict[str, FlatColumn]:
    """Return those of the named columns whose type is not left to pyarrow."""
    schema, roots, found = reader.schema_arrow, [path[0] for path in reader.column_paths], {}
    for name in names:
        if roots.count(name) != 1 or schema.get_field_index(name) < 0:
            continue
        leaf = roots.index(name)
        stored = reader.metadata.schema.column(leaf)
        if stored.max_repetition_level or stored.max_definition_level > 1:
            continue
        physical, kind, optional = stored.physical_type, schema.field(name).type, stored.max_definition_level == 1
        if dtype := _TYPES.get((physical, str(kind))):
            found[name] = FlatColumn(leaf, physical, np.dtype(dtype), np.dtype(_STORED_TYPES[physical]), optional)
        elif physical == "BYTE_ARRAY" and (kind.value_type if pa.types.is_dictionary(kind) else kind) in _STRINGS:
            found[name] = FlatColumn(leaf, physical, np.dtype(np.uint8), None, optional)
    return found


def chunk_metadata(reader: pq.ParquetReader, row_group: int, leaves: list[int]) -> list[pq.ColumnChunkMetaData]:
    """Asked for directly, an encrypted or damaged chunk's metadata aborts the process. Opening the chunk only raises.

    With a `buffer_size` and no `pre_buffer`, that reads nothing. No batches may be under way from this reader.
    """
    next(reader.iter_batches(0, [row_group], column_indices=leaves, use_threads=False), None)
    return list(map(reader.metadata.row_group(row_group).column, leaves))


def locate(reader: pq.ParquetReader, row_group: int, columns: Mapping[str, FlatColumn]) -> dict[str, Chunk]:
    """Find the columns' chunks in a row group, but for those that are left to pyarrow."""
    rows = reader.metadata.row_group(row_group).num_rows
    try:
        described = chunk_metadata(reader, row_group, [column.leaf for column in columns.values()])
        return {
            name: chunk
            for (name, column), stored in zip(columns.items(), described, strict=True)
            if (chunk := _chunk(column, stored, rows))
        }
    except (OSError, ValueError, pa.ArrowException):
        return {}


def _chunk(column: FlatColumn, stored: pq.ColumnChunkMetaData, rows: int) -> Chunk | None:
    codec, size = stored.compression, stored.total_compressed_size
    if codec not in _CODECS or not _ENCODINGS.issuperset(stored.encodings) or stored.file_path:
        return None
    start = first_data = stored.data_page_offset
    if 0 < (stored.dictionary_page_offset or 0) < start:
        start = stored.dictionary_page_offset
    if start < 4 or stored.num_values != rows or stored.physical_type != column.physical_type:
        return None
    if column.stored_type is None and not 0 < first_data - start <= _TEXT_DICTIONARY_BYTES:
        return None
    return Chunk(column, start, start + size, rows, _CODECS[codec])
