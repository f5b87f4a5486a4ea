"""Spark frames. Their own engine scans each partition where it lies, and merges the parts."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from fastcm.engines import serialization as tasks
from fastcm.engines.protocols import Part, Pass, Shuffle
from fastcm.engines.serialization import PartMerger, Task, pickled, raising, restoring_refusals, serialized
from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.columns.decoder import BatchDecoder, needed_columns

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

SPARK_FRAME = "the Spark frame"
_MOST_MERGERS = 16


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class SparkFrame:
    def __init__(self, frame: "DataFrame", request: Request) -> None:
        if frame.isStreaming:
            raise InputError("A streaming Spark frame has no end. Evaluate each batch in foreachBatch, and merge.")
        names = needed_columns(frame.columns, request, SPARK_FRAME)
        # mapInArrow trips over a dot in a name, so the columns travel under their numbers.
        self._frame = frame.select(*(frame[quoted(name)].alias(f"c{at}") for at, name in enumerate(names)))
        self._read = partial(_batches, names)

    def run(self, work: Pass[Part]) -> Part:
        # Spark broadcasts a stage's function, so each executor gets the pass once.
        scan = serialized(tasks.scan_partition, self._read, pickled(work))
        scan_or_raise = raising(scan)
        parts = _map_partitions(self._frame, lambda number, batches: [{number: scan_or_raise(number, number, batches)}])

        def refusals_before(end: int) -> list[str | None]:
            def refusal(number: int, batches: object) -> list[dict[int, bytes]]:
                return [{number: pickle.dumps(scan(number, batches)[1])}] if number < end else []

            return [pickle.loads(row.content) for row in sorted(_map_partitions(self._frame, refusal).collect())]

        with restoring_refusals(refusals_before):
            return _merged(parts, work)

    def shuffle(self, work: Shuffle[Part]) -> Part:
        sent = pickled(work)
        parcels = _map_partitions(self._frame, partial(tasks.scatter_partition, self._read, sent))
        with restoring_refusals():
            return _merged(_regrouped(parcels, work.tasks, serialized(tasks.gather_parcels, sent)), work)


def _batches(names: list[str], request: Request, number: int, batches: "Iterable[pa.RecordBatch]") -> Iterator[Batch]:
    decoder, offset = BatchDecoder(names, request, f"partition {number} of {SPARK_FRAME}"), 0
    for batch in batches:
        yield from decoder.batches(dict(zip(names, batch.columns, strict=True)), batch.num_rows, offset)
        offset += batch.num_rows


def _map_partitions(frame: "DataFrame", task: Callable[[int, Any], Iterable[Mapping[int, bytes]]]) -> "DataFrame":
    """The task takes the number and the batches of each partition that has any. Each item that it gives is a row."""

    def fastcm_stage(batches: "Iterator[pa.RecordBatch]") -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa
        from pyspark import TaskContext

        for first in islice(batches := iter(batches), 1):
            for rows in task(TaskContext.get().partitionId(), chain([first], batches)):
                yield pa.record_batch({"number": pa.array(rows, pa.int32()), "content": list(rows.values())})

    return frame.mapInArrow(fastcm_stage, "number int, content binary")


def _regrouped(rows: "DataFrame", count: int, task: Task) -> "DataFrame":
    """Share the contents out among `count` tasks: by hash, so that one that is computed again goes to the same."""
    task_or_raise = raising(task)

    def part(number: int, batches: "Iterable[pa.RecordBatch]") -> list[dict[int, bytes]]:
        return [{number: task_or_raise(0, (each.as_buffer() for batch in batches for each in batch["content"]))}]

    return _map_partitions(rows.repartition(count, "number"), part)


def _merged(parts: "DataFrame", work: Pass[Part] | Shuffle[Part]) -> Part:
    session = parts.sparkSession
    # Spark Connect has no context.
    context = getattr(session, "_sc", None)
    mergers = min(context.defaultParallelism, _MOST_MERGERS) if context else _MOST_MERGERS
    merged = _regrouped(parts, mergers, serialized(tasks.merge_parts, pickled(work)))
    with _cancelled_by_ctrl_c(session, context):
        rows = merged.collect()
    return PartMerger(work, (row.content for row in rows)).merged()


@contextmanager
def _cancelled_by_ctrl_c(session: "SparkSession", context: Any) -> Iterator[None]:
    # A classic session's own tags belong to a JVM thread, which an interrupt replaces.
    if context:
        add, cancel, remove = context.addJobTag, context.cancelJobsWithTag, context.removeJobTag
    else:
        add, cancel, remove = session.addTag, session.interruptTag, session.removeTag
    add(tag := f"fastcm-{uuid.uuid4().hex}")
    try:
        yield
    except BaseException as error:
        if (interrupt := _interrupt_behind(error)) is None:
            raise
        cancel(tag)
        raise interrupt from None
    finally:
        remove(tag)


def _interrupt_behind(error: BaseException | None) -> KeyboardInterrupt | None:
    """An interrupt closes PySpark's connection, so its own clean-up may fail with another error."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error
