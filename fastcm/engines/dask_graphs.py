"""What Dask runs as one graph: a pass over a frame, and any shuffle, which goes through that of Dask's own frames."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fastcm.engines import serialization as tasks
from fastcm.engines.dask import explaining_failures, no_size_warning
from fastcm.engines.protocols import Part, Pass, Shuffle, batches_of
from fastcm.engines.serialization import FAN_IN, PartMerger, Reader, pickled, raising, restoring_refusals, serialized
from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request, Split
from fastcm.sources.columns.decoder import BatchDecoder, needed_columns
from fastcm.sources.memory.tables import array_splits

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

DASK_FRAME = "the Dask frame"
# A task's parcels are in memory all at once.
_SPLITS_A_TASK = 4


class DaskPartitions(NamedTuple):
    read: Reader
    partitions: Sequence[object]
    # Those of `dask.compute`.
    options: dict[str, Any]

    def run(self, work: Pass[Part]) -> Part:
        from dask import compute

        sent, scan = _sent(work), serialized(tasks.scan_partition, self.read)
        scan_or_raise, check = _task("scan", raising(scan)), _task("check", scan)

        def refusals_before(end: int) -> Any:
            return compute(*(check(sent, *each)[1] for each in enumerate(self.partitions[:end])), **self.options)

        parts = [scan_or_raise(number, sent, number, each) for number, each in enumerate(self.partitions)]
        with no_size_warning(), restoring_refusals(refusals_before):
            return self._merged(parts, work, sent, len(parts))

    def shuffle(self, work: Shuffle[Part]) -> Part:
        try:
            import dask.dataframe as dd
        except ImportError:
            raise InputError(
                "--group on Dask needs its frames. Install them with: pip install 'fastcm[dask]'"
            ) from None
        sent, scatter = _sent(work), _task("scatter", _scatter)
        parcels = [scatter(self.read, sent, *each) for each in enumerate(self.partitions)]
        frame = dd.from_delayed(parcels, meta=_frame([]), verify_meta=False)
        # Dask picks its method by the default client, which one that was passed need not be.
        method = "p2p" if "scheduler" in self.options else None
        shuffled = frame.shuffle("bucket", ignore_index=True, npartitions=work.tasks, shuffle_method=method)
        gather = _task("gather", raising(serialized(tasks.gather_parcels)))
        with no_size_warning(), restoring_refusals():
            return self._merged([gather(0, sent, each["parcel"]) for each in shuffled.to_delayed()], work, sent, 0)

    def _merged(self, parts: list[Any], work: Pass[Part] | Shuffle[Part], sent: Any, earlier: int) -> Part:
        merge = _task("merge", raising(serialized(tasks.merge_parts)))
        while len(parts) > 1:
            parts = [merge(earlier, sent, parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]
        return PartMerger(work, [part.compute(**self.options) for part in parts]).merged()


def frame_partitions(frame: Any, request: Request, client: "Client | None", threads: int | None) -> DaskPartitions:
    options = {"scheduler": client} if client is not None else {"num_workers": threads} if threads else {}
    return DaskPartitions(_read_frame, columns_in_use(frame, request).to_delayed(), options)


def column_keys(frame: Any) -> list[Any]:
    """An index with a name of its own is a column too."""
    index = frame.index.name
    return [*frame.columns, *([] if index is None or index in frame.columns else [index])]


def columns_in_use(frame: Any, request: Request) -> Any:
    """Keep the columns in use, so that Dask reads no others."""
    keys = column_keys(frame)
    needed = needed_columns(map(str, keys), request, DASK_FRAME)
    chosen = [key for key in keys if str(key) in needed]
    return (frame if all(key in frame.columns for key in chosen) else frame.reset_index())[chosen]


def _read_frame(request: Request, number: int, partition: "pd.DataFrame") -> Iterable[Batch]:
    columns = {str(key): partition[key] for key in partition.columns}
    splits, _ = array_splits(columns, BatchDecoder(list(columns), request, f"partition {number} of {DASK_FRAME}"))
    return batches_of(splits)


def shuffle_splits(client: "Client", splits: list[Split], work: Shuffle[Part]) -> Part:
    partitions = [pickled(splits[at : at + _SPLITS_A_TASK]) for at in range(0, len(splits), _SPLITS_A_TASK)]
    with explaining_failures():
        return DaskPartitions(_read_splits, partitions, {"scheduler": client}).shuffle(work)


def _read_splits(request: Request, number: int, splits: bytes) -> Iterable[Batch]:
    return batches_of(pickle.loads(splits))


def _sent(work: object) -> Any:
    from dask import delayed

    return delayed(pickled(work), name=f"fastcm-pass-{uuid.uuid4().hex}")


def _task(name: str, function: Callable[..., object]) -> Any:
    from dask import delayed

    return delayed(function, name=f"fastcm-{name}", pure=False)


def _scatter(*inputs: Any) -> "pd.DataFrame":
    return _frame([parcel for parcels in tasks.scatter_partition(*inputs) for parcel in parcels.items()])


def _frame(parcels: Sequence[tuple[int, bytes]]) -> "pd.DataFrame":
    import pandas as pd
    import pyarrow as pa

    # Dask would take a column of objects for text.
    contents = pd.array([content for _, content in parcels], pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({"bucket": pd.Series([bucket for bucket, _ in parcels], dtype="int64"), "parcel": contents})
