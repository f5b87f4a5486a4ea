"""Arrow IPC files and streams, and the old Feather 1."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from fastcm.sources.batch import Batch, Request
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.description import Description, arrow_sample, typed_columns
from fastcm.sources.folders.input_file import OpenFile, damaged

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def batches(file: OpenFile, request: Request) -> Iterator[Batch]:
    schema, record_batches = _contents(file)
    decoder = BatchDecoder(schema.names, request, file.name, file.partitions, schema=schema)
    if file.format == "Arrow file":
        _, record_batches = _contents(file, list(map(schema.names.index, decoder.needed)) or [0])
    yield from decoder.stream(_validated(batch, decoder.needed) for batch in record_batches)
    # pyarrow takes a stream that was cut between two batches for a whole one, and stops at the first of two.
    if file.format == "Arrow stream" and file.data.tail != _END_OF_STREAM:
        raise damaged(file.name, "the Arrow stream has no end marker, so its writer did not finish")
    if file.format == "Arrow stream" and file.data.read(1):
        raise damaged(file.name, "more data follows the end of the Arrow stream")


def describe(file: OpenFile, request: Request) -> Description:
    schema, record_batches = _contents(file)
    rows = None if file.format == "Arrow stream" else sum(map(len, _contents(file, [0])[1]))
    return Description(file.format, list(typed_columns(schema)), rows, arrow_sample(record_batches))


def _contents(file: OpenFile, fields: list[int] | None = None) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if file.format == "Feather 1":
        from pyarrow import feather

        table = feather.read_table(file.data, fields)
        return table.schema, table.to_batches()
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    if file.format == "Arrow stream":
        stream = pa.ipc.open_stream(file.data, options=options)
        return stream.schema, stream
    reader = pa.ipc.open_file(file.data, options=options)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _validated(batch: pa.RecordBatch, columns: list[str]) -> pa.RecordBatch:
    """pyarrow's reader trusts offsets and lengths."""
    batch.select(columns).validate(full=True)
    return batch
