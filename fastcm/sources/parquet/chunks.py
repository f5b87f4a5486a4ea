"""A file's column chunks, and which of them are read straight from their pages. It needs no kernel."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.errors import InputError
from fastcm.sources.folders.local_file import PYARROW

# The buffered stream of older pyarrow fails on sound files, so there a column chunk is read whole.
_BUFFER_BYTES = 2**18 if PYARROW >= 21 else 0
# It reads UUIDs as such. Older pyarrow does so only in the files that it wrote itself.
_EXTENSIONS = {"arrow_extensions_enabled": True} if PYARROW >= 21 else {}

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
# The numbers that each physical type may hold, its own first. Dates, decimals and the like are none of these.
_NUMBER_TYPES = {
    "BOOLEAN": ("bool",),
    "INT32": ("int32", "int16", "int8", "uint32", "uint16", "uint8"),
    "INT64": ("int64", "uint64"),
    "FLOAT": ("float32",),
    "DOUBLE": ("float64",),
}
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


class OddPage(Exception):
    """The chunk is damaged, or beyond the page reader. Rows already returned stand; pyarrow is to judge the others."""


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


def open_reader(file: pa.NativeFile, metadata: pq.FileMetaData | None = None, **options: object) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    # Spark's INT96 times overflow nanoseconds outside the years 1677 to 2262.
    reader.open(
        file,
        metadata=metadata,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",
        pre_buffer=False,
        buffer_size=_BUFFER_BYTES,
        **_EXTENSIONS,
        **options,
    )
    return reader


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
        numbers = _NUMBER_TYPES.get(physical, ())
        if dtype := next((each for each in numbers if kind == pa.type_for_alias(each)), None):
            found[name] = FlatColumn(leaf, physical, np.dtype(dtype), np.dtype(numbers[0]), optional)
        elif physical == "BYTE_ARRAY" and (kind.value_type if pa.types.is_dictionary(kind) else kind) in _STRINGS:
            found[name] = FlatColumn(leaf, physical, np.dtype(np.uint8), None, optional)
    return found


def chunks_by_leaf(
    reader: pq.ParquetReader, row_groups: Sequence[int], leaves: list[int]
) -> dict[int, list[pq.ColumnChunkMetaData]]:
    """Asked for directly, an encrypted or damaged chunk's metadata aborts the process. Opening the chunk only raises.

    With a `buffer_size` and no `pre_buffer`, that reads nothing. No batches may be under way from this reader.
    """
    if not leaves:
        return {}
    for row_group in row_groups:
        next(reader.iter_batches(0, [row_group], column_indices=leaves, use_threads=False), None)
    described = list(map(reader.metadata.row_group, row_groups))
    return {leaf: [each.column(leaf) for each in described] for leaf in leaves}


def extent(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    first_data = chunk.data_page_offset
    start = min(chunk.dictionary_page_offset or first_data, first_data)
    return start, start + chunk.total_compressed_size


def locate(reader: pq.ParquetReader, row_group: int, columns: Mapping[str, FlatColumn]) -> dict[str, Chunk]:
    """Find the columns' chunks in a row group, but for those that are left to pyarrow."""
    rows = reader.metadata.row_group(row_group).num_rows
    try:
        stored = chunks_by_leaf(reader, [row_group], [column.leaf for column in columns.values()])
        chunks = {name: _chunk(column, stored[column.leaf][0], rows) for name, column in columns.items()}
        return {name: chunk for name, chunk in chunks.items() if chunk}
    except (OSError, ValueError, pa.ArrowException):
        return {}


def _chunk(column: FlatColumn, stored: pq.ColumnChunkMetaData, rows: int) -> Chunk | None:
    if (codec := stored.compression) not in _CODECS or not _ENCODINGS.issuperset(stored.encodings) or stored.file_path:
        return None
    start, end = extent(stored)
    if start < 4 or stored.num_values != rows or stored.physical_type != column.physical_type:
        return None
    if column.stored_type is None and not 0 < stored.data_page_offset - start <= _TEXT_DICTIONARY_BYTES:
        return None
    return Chunk(column, start, end, rows, _CODECS[codec])
