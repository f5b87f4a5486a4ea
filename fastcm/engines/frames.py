"""Dask and Spark frames. Their own engine scans each partition where it lies, and merges the parts."""

import json
import pickle
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from fastcm.engines.dask import no_size_warning
from fastcm.engines.protocols import Part, Pass, Shuffle, batches_of
from fastcm.engines.serialization import FAN_IN, Outcome, PartMerger, merge_parts, pickled, scan_batches, serialized
from fastcm.engines.shuffle import shuffle_on_dask
from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.columns.decoder import BatchDecoder, needed_columns
from fastcm.sources.memory.tables import array_splits

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

DASK_FRAME, SPARK_FRAME = "the Dask frame", "the Spark frame"
_REFUSAL_PREFIX = "fastcm refuses: "
_PARTS, _PARCELS = "partition_id int, part binary", "bucket int, parcel binary"
_MOST_MERGERS = 16


def _raising(task: Callable[..., Outcome]) -> Callable[..., bytes]:
    """These engines are handed the whole job at once, and only an exception makes them cancel the other tasks.

    The task gains a first argument: how many partitions, from the first, may hold an earlier fault than its own.
    """
    prefix = _REFUSAL_PREFIX

    def fastcm_task(earlier: int, *inputs: object) -> bytes:
        _, refusal, part = task(*inputs)
        if refusal is not None:
            raise RuntimeError(f"{prefix}{earlier} {json.dumps(refusal)}")
        return part

    return fastcm_task


@contextmanager
def _restoring_refusals(refusals_before: Callable[[int], Iterable[str | None]]) -> Iterator[None]:
    """Undo `_raising`; Spark keeps only an exception's text. Earlier partitions were cancelled, so read them again."""
    try:
        yield
    except Exception as error:
        if not (found := re.search(_REFUSAL_PREFIX + r'(\d+) ("(?:[^"\\]|\\.)*")', str(error))):
            raise
        earlier = refusals_before(int(found[1])) if int(found[1]) else ()
        raise InputError(next(filter(None, earlier), json.loads(found[2]))) from None


def columns_in_use(frame: Any, request: Request) -> Any:
    """Keep the columns in use, so that Dask reads no others."""
    index = frame.index.name
    keys = [*frame.columns, *([] if index is None or index in frame.columns else [index])]
    needed = needed_columns(map(str, keys), request, DASK_FRAME)
    chosen = [key for key in keys if str(key) in needed]
    return (frame if all(key in frame.columns for key in chosen) else frame.reset_index())[chosen]


def run_on_frame(frame: Any, work: Pass[Part], **dask_options: Any) -> Part:
    from dask import compute, delayed

    sent = delayed(pickled(work), name=f"fastcm-pass-{uuid.uuid4().hex}")
    scan = delayed(_raising(serialized(_scan_dask_partition)), name="fastcm-scan", pure=False)
    merge = delayed(_raising(serialized(merge_parts)), name="fastcm-merge", pure=False)
    partitions = list(enumerate(frame.to_delayed()))
    parts = [scan(number, sent, partition, number) for number, partition in partitions]
    while len(parts) > 1:
        parts = [merge(len(partitions), sent, parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]

    def refusals_before(end: int) -> Any:
        check = delayed(serialized(_scan_dask_partition), name="fastcm-check", pure=False)
        return compute(*(check(sent, partition, number)[1] for number, partition in partitions[:end]), **dask_options)

    with no_size_warning(), _restoring_refusals(refusals_before):
        return PartMerger(work, [part.compute(**dask_options) for part in parts]).merged()


def shuffle_frame(frame: Any, work: Shuffle[Part], **dask_options: Any) -> Part:
    return shuffle_on_dask(work, _dask_batches, list(enumerate(frame.to_delayed())), **dask_options)


def _scan_dask_partition(sent: bytes, partition: "pd.DataFrame", number: int) -> Outcome:
    work = pickle.loads(sent)
    return scan_batches(work, _dask_batches(work.request, number, partition))


def _dask_batches(request: Request, number: int, partition: "pd.DataFrame") -> Iterator[Batch]:
    columns = {str(key): partition[key] for key in partition.columns}
    splits, _ = array_splits(columns, BatchDecoder(list(columns), request, f"partition {number} of {DASK_FRAME}"))
    return batches_of(splits)


class SparkFrame:
    def __init__(self, frame: "DataFrame", request: Request) -> None:
        if frame.isStreaming:
            raise InputError("A streaming Spark frame has no end. Evaluate each batch in foreachBatch, and merge.")
        self._names = needed_columns(frame.columns, request, SPARK_FRAME)
        # mapInArrow trips over a dot in a name, so the columns travel under their numbers.
        quoted = ("`" + name.replace("`", "``") + "`" for name in self._names)
        self._frame = frame.select(*(frame[name].alias(f"c{at}") for at, name in enumerate(quoted)))

    def run(self, work: Pass[Part]) -> Part:
        # Spark broadcasts a stage's function, so each executor gets the pass once.
        sent = pickled(work)
        scan = serialized(_scan_spark_partition, sent, self._names)
        scan_or_raise = _raising(scan)
        scanned = _map_partitions(self._frame, lambda number, batches: scan_or_raise(number, number, batches))

        def refusals_before(end: int) -> list[str | None]:
            def refusal(number: int, batches: "Iterator[pa.RecordBatch]") -> bytes:
                return pickle.dumps(scan(number, batches)[1] if number < end else None)

            return [pickle.loads(row.part) for row in sorted(_map_partitions(self._frame, refusal).collect())]

        with _restoring_refusals(refusals_before):
            return _merged(scanned, work, sent)

    def shuffle(self, work: Shuffle[Part]) -> Part:
        sent = pickled(work)
        parcels = self._frame.mapInArrow(partial(_scatter_spark_partition, sent, self._names), _PARCELS)
        gather = _raising(serialized(_gather_spark_partition, sent))
        gathered = _map_partitions(parcels.repartition(work.tasks, "bucket"), lambda _, batches: gather(0, batches))
        with _restoring_refusals(lambda _: ()):
            return _merged(gathered, work, sent)


def _merged(parts: "DataFrame", work: Pass[Part] | Shuffle[Part], sent: bytes) -> Part:
    session = parts.sparkSession
    # Spark Connect has no context.
    context = getattr(session, "_sc", None)
    mergers = min(context.defaultParallelism, _MOST_MERGERS) if context else _MOST_MERGERS
    merge_or_raise = _raising(serialized(merge_parts, sent))
    # By hash, so that a part that is computed again goes to the same merger.
    merged = _map_partitions(
        parts.repartition(mergers, "partition_id"),
        lambda _, batches: merge_or_raise(0, (part.as_py() for batch in batches for part in batch["part"])),
    )
    with _cancelled_by_ctrl_c(session, context):
        rows = merged.collect()
    return PartMerger(work, (row.part for row in rows)).merged()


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


def _map_partitions(frame: "DataFrame", task: "Callable[[int, Iterator[pa.RecordBatch]], bytes]") -> "DataFrame":
    """Make one row of each partition that has any: its number, and what the task gives for its batches."""

    def fastcm_stage(batches: "Iterator[pa.RecordBatch]") -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa
        from pyspark import TaskContext

        number = TaskContext.get().partitionId()
        for first in islice(batches := iter(batches), 1):
            part = task(number, chain([first], batches))
            yield pa.record_batch({"partition_id": pa.array([number], pa.int32()), "part": [part]})

    return frame.mapInArrow(fastcm_stage, _PARTS)


def _scan_spark_partition(sent: bytes, names: list[str], number: int, batches: "Iterable[pa.RecordBatch]") -> Outcome:
    work = pickle.loads(sent)
    return scan_batches(work, _spark_batches(work.request, names, number, batches))


def _scatter_spark_partition(
    sent: bytes, names: list[str], batches: "Iterable[pa.RecordBatch]"
) -> "Iterator[pa.RecordBatch]":
    """The first pass has checked the workers' version."""
    import pyarrow as pa
    from pyspark import TaskContext

    work = pickle.loads(sent)
    try:
        for parcels in work.scatter(_spark_batches(work.request, names, TaskContext.get().partitionId(), batches)):
            yield pa.record_batch({"bucket": pa.array(parcels, pa.int32()), "parcel": list(parcels.values())})
    except InputError as error:
        raise RuntimeError(f"{_REFUSAL_PREFIX}0 {json.dumps(str(error))}") from None


def _gather_spark_partition(sent: bytes, batches: "Iterable[pa.RecordBatch]") -> Outcome:
    parcels = (parcel.as_buffer() for batch in batches for parcel in batch["parcel"])
    return 0, None, pickled(pickle.loads(sent).gather(parcels))


def _spark_batches(
    request: Request, names: list[str], number: int, batches: "Iterable[pa.RecordBatch]"
) -> Iterator[Batch]:
    decoder, offset = BatchDecoder(names, request, f"partition {number} of {SPARK_FRAME}"), 0
    for batch in batches:
        yield from decoder.batches(dict(zip(names, batch.columns, strict=True)), batch.num_rows, offset)
        offset += batch.num_rows
