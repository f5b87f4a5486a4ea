"""Run a `Shuffle` through the shuffle of Dask's own frames."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fastcm.engines.dask import explaining_failures, no_size_warning
from fastcm.engines.protocols import Part, Shuffle, batches_of
from fastcm.engines.serialization import FAN_IN, pickled
from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request, Split

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

# A task's parcels are in memory all at once.
_SPLITS_A_TASK = 4


def shuffle_splits(client: "Client", splits: list[Split], work: Shuffle[Part]) -> Part:
    inputs = [(pickled(splits[at : at + _SPLITS_A_TASK]),) for at in range(0, len(splits), _SPLITS_A_TASK)]
    with explaining_failures():
        return shuffle_on_dask(work, _read_splits, inputs, scheduler=client)


def _read_splits(_: Request, splits: bytes) -> Iterable[Batch]:
    return batches_of(pickle.loads(splits))


def shuffle_on_dask(
    work: Shuffle[Part], read: Callable[..., Iterable[Batch]], inputs: Sequence[tuple[object, ...]], **dask_options: Any
) -> Part:
    """`read` takes the request and one of the inputs."""
    try:
        import dask.dataframe as dd
    except ImportError:
        raise InputError("--group on Dask needs its frames. Install them with: pip install 'fastcm[dask]'") from None
    from dask import delayed

    sent = delayed(pickled(work), name=f"fastcm-shuffle-{uuid.uuid4().hex}")
    scatter, gather, merge = (
        delayed(task, name=f"fastcm{task.__name__.replace('_', '-')}", pure=False)
        for task in (_scatter, _gather, _merge)
    )
    frame = dd.from_delayed([scatter(sent, read, *each) for each in inputs], meta=_frame([]), verify_meta=False)
    # Dask picks its method by the default client, which one that was passed need not be.
    method = "p2p" if "scheduler" in dask_options else None
    shuffled = frame.shuffle("bucket", ignore_index=True, npartitions=work.tasks, shuffle_method=method)
    parts = [gather(sent, partition) for partition in shuffled.to_delayed()]
    while len(parts) > 1:
        parts = [merge(sent, *parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]
    with no_size_warning():
        return pickle.loads(parts[0].compute(**dask_options))


def _frame(parcels: Sequence[tuple[int, bytes]]) -> "pd.DataFrame":
    import pandas as pd
    import pyarrow as pa

    # Dask would take a column of objects for text.
    contents = pd.array([content for _, content in parcels], pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({"bucket": pd.Series([bucket for bucket, _ in parcels], dtype="int64"), "parcel": contents})


def _scatter(sent: bytes, read: Callable[..., Iterable[Batch]], *inputs: object) -> "pd.DataFrame":
    work = pickle.loads(sent)
    return _frame([parcel for parcels in work.scatter(read(work.request, *inputs)) for parcel in parcels.items()])


def _gather(sent: bytes, frame: "pd.DataFrame") -> bytes:
    return pickled(pickle.loads(sent).gather(frame["parcel"]))


def _merge(sent: bytes, *parts: bytes) -> bytes:
    return pickled(pickle.loads(sent).merge(list(map(pickle.loads, parts))))
