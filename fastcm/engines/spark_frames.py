"""A Spark data frame: each partition is scanned where it lies, a second stage merges, and a few parts come back."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from fastcm.engines.passes import Part, Pass
from fastcm.engines.sealing import Outcome, packed, raising, restoring_refusals, sealed
from fastcm.engines.tasks import Total, merge_parts, scan_batches
from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.plan import Plan
from fastcm.sources.tables import needed_columns

NAME = "the Spark frame"
_PARTS = "origin int, part binary"
_MOST_MERGERS = 16


class SparkFrame:
    def __init__(self, frame: Any, request: Request) -> None:
        if frame.isStreaming:
            raise InputError("A streaming Spark frame has no end. Evaluate each batch in foreachBatch, and merge.")
        self._names = needed_columns(frame.columns, request, NAME)
        # mapInArrow trips over a dot in a name, so the columns travel under their numbers.
        quoted = ("`" + name.replace("`", "``") + "`" for name in self._names)
        self._frame = frame.select(*(frame[name].alias(f"c{at}") for at, name in enumerate(quoted)))

    def run(self, work: Pass[Part]) -> Part:
        # Spark broadcasts a stage's function, so each executor gets the pass once.
        sent, session = packed(work), self._frame.sparkSession
        # Spark Connect has no context.
        context = getattr(session, "_sc", None)
        mergers = min(context.defaultParallelism, _MOST_MERGERS) if context else _MOST_MERGERS
        scan = sealed(_scan_partition, sent, self._names)
        scan_or_raise, merge_or_raise = raising(scan), raising(sealed(merge_parts, sent))
        scanned = _mapped(self._frame, lambda number, batches: scan_or_raise(number, number, batches))
        # By hash, so that a part that is computed again goes to the same merger.
        merged = _mapped(
            scanned.repartition(mergers, "origin"),
            lambda _, batches: merge_or_raise(0, (part.as_py() for batch in batches for part in batch["part"])),
        )

        def refusals_before(end: int) -> list[str | None]:
            def refusal(number: int, batches: Iterator[Any]) -> bytes:
                return pickle.dumps(scan(number, batches)[1] if number < end else None)

            return [pickle.loads(row.part) for row in sorted(_mapped(self._frame, refusal).collect())]

        with _cancelled_by_ctrl_c(session, context), restoring_refusals(refusals_before):
            rows = merged.collect()
        return Total(work, (row.part for row in rows)).merged()


@contextmanager
def _cancelled_by_ctrl_c(session: Any, context: Any) -> Iterator[None]:
    # A classic session's own tags belong to a JVM thread, which an interrupt replaces.
    if context:
        add, cancel, remove = context.addJobTag, context.cancelJobsWithTag, context.removeJobTag
    else:
        add, cancel, remove = session.addTag, session.interruptTag, session.removeTag
    add(tag := f"fastcm-{uuid.uuid4().hex}")
    try:
        yield
    except KeyboardInterrupt:
        cancel(tag)
        raise
    finally:
        remove(tag)


def _mapped(frame: Any, task: Callable[[int, Iterator[Any]], bytes]) -> Any:
    """Make one row of each partition: its number, and what the task gives for its batches."""

    def fastcm_stage(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa
        from pyspark import TaskContext

        number = TaskContext.get().partitionId()
        yield pa.record_batch({"origin": pa.array([number], pa.int32()), "part": [task(number, batches)]})

    return frame.mapInArrow(fastcm_stage, _PARTS)


def _scan_partition(sent: bytes, names: list[str], number: int, batches: Iterable[Any]) -> Outcome:
    work = pickle.loads(sent)
    return scan_batches(work, _planned(Plan(names, work.request, f"partition {number} of {NAME}"), names, batches))


def _planned(plan: Plan, names: list[str], batches: Iterable[Any]) -> Iterator[Batch]:
    offset = 0
    for batch in batches:
        yield from plan.batches(dict(zip(names, batch.columns, strict=True)), batch.num_rows, offset)
        offset += batch.num_rows
