"""DuckDB's v2 files, whose 32-bit integers may have deltas of 33 bits, which pyarrow refuses.

The delta encoding is the same at either width. So pyarrow is given a footer that says 64 bits, and the values are cut.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.parquet.chunks import chunks_by_leaf

# Thrift's bytes for each converted type, and for the one of 64 bits.
_WIDER = {"INT_32": (b"\x22", b"\x24"), "UINT_32": (b"\x1a", b"\x1c")}
_INT32, _INT64 = b"\x15\x02", b"\x15\x04"
# The statistics are of 32 bits. Under a field id that Parquet does not have, they are skipped.
_UNKNOWN_STRUCT = b"\xfc"


def duckdb_batches(
    reader: pq.ParquetReader,
    reopen: Callable[[pq.FileMetaData], pq.ParquetReader],
    step: int,
    row_groups: Sequence[int],
    leaves: list[int],
) -> Iterator[pa.RecordBatch]:
    narrow = [leaf for leaf in leaves if reader.metadata.schema.column(leaf).converted_type in _WIDER]

    def with_deltas(row_group: int) -> list[int]:
        chunks = chunks_by_leaf(reader, [row_group], narrow)
        return [leaf for leaf, [chunk] in chunks.items() if chunk.encodings == ("DELTA_BINARY_PACKED",)]

    for widened, run in [(widened, list(run)) for widened, run in groupby(row_groups, with_deltas)]:
        if not widened:
            yield from reader.iter_batches(step, run, column_indices=leaves, use_threads=False)
            continue
        wide = reopen(_widened(reader.metadata, tuple(widened)))
        for batch in wide.iter_batches(step, run, column_indices=leaves, use_threads=False):
            yield batch.cast(pa.schema(_as_stored(batch.schema, reader.schema_arrow)), safe=False)


def _as_stored(read: pa.Schema | pa.DataType, stored: pa.Schema | pa.DataType) -> pa.DataType:
    """Of a struct, only some fields may have been read."""
    if isinstance(read, pa.Schema | pa.StructType):
        return pa.struct([field.with_type(_as_stored(field.type, stored.field(field.name).type)) for field in read])
    return pa.list_(_as_stored(read.value_type, stored.value_type)) if pa.types.is_list(read) else stored


@lru_cache(maxsize=4)
def _widened(metadata: pq.FileMetaData, leaves: tuple[int, ...]) -> pq.FileMetaData:
    metadata.write_metadata_file(sink := pa.BufferOutputStream())
    footer, at = sink.getvalue().to_pybytes(), 0
    for leaf, column in enumerate(map(metadata.schema.column, range(max(leaves) + 1))):
        if column.converted_type not in _WIDER:
            continue
        narrow, wide = _WIDER[column.converted_type]
        path = [*column.path.removesuffix(column.name).split(".")[:-1], column.name]
        # A schema element starts with its type, repetition, name and converted type.
        element = re.compile(rb"%s(%%.\x18%s%%)%s" % (_INT32, re.escape(_text(path[-1])), re.escape(narrow)), re.DOTALL)
        if not (found := element.search(footer, at)):
            break
        at = found.end()
        if leaf in leaves:
            # A chunk's metadata has its type, encodings, path, five numbers and statistics.
            chunk = b"\x19\x15\x0a\x19%c%s" % (min(len(path), 15) << 4 | 8, b"".join(map(_text, path)))
            start = re.compile(rb"%s(%s(?:[\x15\x16\x26][\x80-\xff]*[\0-\x7f]){5})(<?)" % (_INT32, re.escape(chunk)))
            rest = start.sub(lambda each: _INT64 + each[1] + (each[2] and _UNKNOWN_STRUCT), footer[at:])
            footer = footer[: found.start()] + _INT64 + found[1] + wide + rest
    return pq.read_metadata(pa.BufferReader(footer))


def _text(name: str) -> bytes:
    """Thrift puts the length first, seven bits a byte."""
    size = len(text := name.encode())
    return bytes([size] if size < 128 else [size & 127 | 128, size >> 7 & 127]) + text
