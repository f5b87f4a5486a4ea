"""A Dask data frame, scanned partition by partition on its own scheduler."""

import pickle
import uuid
from typing import Any

from fastcm.engines.dask_cluster import no_size_warning
from fastcm.engines.passes import Part, Pass
from fastcm.engines.sealing import Outcome, packed, raising, restoring_refusals, sealed
from fastcm.engines.tasks import FAN_IN, Total, merge_parts, scan_batches
from fastcm.sources.arrays import array_splits
from fastcm.sources.batch import Request
from fastcm.sources.plan import Plan
from fastcm.sources.tables import needed_columns

NAME = "the Dask frame"


def narrowed(frame: Any, request: Request) -> Any:
    """Keep the columns in use, so that Dask reads no others."""
    index = frame.index.name
    keys = [*frame.columns, *([] if index is None or index in frame.columns else [index])]
    needed = needed_columns(map(str, keys), request, NAME)
    chosen = [key for key in keys if str(key) in needed]
    return (frame if all(key in frame.columns for key in chosen) else frame.reset_index())[chosen]


def run_on_frame(frame: Any, work: Pass[Part], **scheduling: Any) -> Part:
    from dask import compute, delayed

    sent = delayed(packed(work), name=f"fastcm-pass-{uuid.uuid4().hex}")
    scan = delayed(raising(sealed(_scan_partition)), name="fastcm-scan", pure=False)
    merge = delayed(raising(sealed(merge_parts)), name="fastcm-merge", pure=False)
    partitions = list(enumerate(frame.to_delayed()))
    parts = [scan(number, sent, partition, number) for number, partition in partitions]
    while len(parts) > 1:
        parts = [merge(len(partitions), sent, parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]

    def refusals_before(end: int) -> Any:
        check = delayed(sealed(_scan_partition), name="fastcm-check", pure=False)
        return compute(*(check(sent, partition, number)[1] for number, partition in partitions[:end]), **scheduling)

    with no_size_warning(), restoring_refusals(refusals_before):
        return Total(work, [part.compute(**scheduling) for part in parts]).merged()


def _scan_partition(sent: bytes, partition: Any, number: int) -> Outcome:
    work = pickle.loads(sent)
    columns = {str(key): partition[key] for key in partition.columns}
    splits, _ = array_splits(columns, Plan(list(columns), work.request, f"partition {number} of {NAME}"))
    return scan_batches(work, (batch for split in splits for batch in split.batches()))
