"""Arrow IPC files and streams, and Feather."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from fastcm.sources.batch import Batch, Request
from fastcm.sources.parts import damaged
from fastcm.sources.plan import Folders, Plan

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def file_batches(file: pa.NativeFile, request: Request, name: str, folders: Folders) -> Iterator[Batch]:
    names = pa.ipc.open_file(file).schema.names
    plan = Plan(names, request, name, folders)
    fields = [names.index(column) for column in plan.needed] or [0]
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False))
    return _checked(map(reader.get_batch, range(reader.num_record_batches)), plan)


def stream_batches(stream: Any, request: Request, name: str, folders: Folders) -> Iterator[Batch]:
    """`stream.tail` holds the last bytes read."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    reader = pa.ipc.open_stream(stream, options=options)
    yield from _checked(reader, Plan(reader.schema.names, request, name, folders))
    # pyarrow takes a stream that was cut between two batches for a whole one, and stops at the first of two.
    if stream.tail != _END_OF_STREAM:
        raise damaged(name, "the Arrow stream has no end marker, so its writer did not finish")
    if stream.read(1):
        raise damaged(name, "more data follows the end of the Arrow stream")


def old_feather_table(file: pa.NativeFile) -> pa.Table:
    from pyarrow import feather

    return feather.read_table(file)


def old_feather_batches(file: pa.NativeFile, request: Request, name: str, folders: Folders) -> Iterator[Batch]:
    table = old_feather_table(file)
    return _checked(table.to_batches(), Plan(table.column_names, request, name, folders))


def _checked(batches: Iterable[pa.RecordBatch], plan: Plan) -> Iterator[Batch]:
    """The reader trusts offsets and lengths, so they are validated before any is followed."""
    offset = 0
    for batch in batches:
        batch.select(plan.needed).validate(full=True)
        yield from plan.batches(batch, batch.num_rows, offset)
        offset += batch.num_rows
