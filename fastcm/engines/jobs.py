"""A source, opened, and the engine that will run passes over it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

from fastcm import engines
from fastcm.engines.protocols import Part, Pass, Progress, Shuffle, workers_can_read
from fastcm.engines.replay import Replay
from fastcm.engines.threads import run_inline, run_on_threads
from fastcm.errors import InputError
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.table import Options
from fastcm.sources import open_source
from fastcm.sources.batch import FileStamp, Request, Source
from fastcm.sources.kinds import is_a, source_kind
from fastcm.storage.table_stamp import TableStamp

# Below these, a second thread's start and its own bins cost more than it gains.
_FEW_ROWS, _FEW_VALUES = 2**14, 2**21
_MANY_CORES = 8


@dataclass(frozen=True)
class Job:
    name: str
    files: tuple[FileStamp, ...]
    # Runs a pass over all of the source, and returns its merged part.
    run: Callable[[Pass[Any]], Any]
    # The engine's name, such as "Spark", when passes may run outside this process. None on threads.
    remote: str | None = None
    # What opening the source found that deserves a warning: a code and a message each.
    notes: tuple[tuple[str, str], ...] = ()
    # Runs a shuffle on the cluster, if its workers can read the source and reach each other.
    shuffle: Callable[[Shuffle[Any]], Any] | None = None
    # Runs a pass on this process's threads, whatever the engine. A cluster's frame has none.
    run_here: Any = None
    # Whether one more pass than was planned can run here. What a cluster reads from a store is left to the cluster.
    repeatable_here: bool = False
    # Whether one more can run at all.
    repeatable: bool = True
    tables: tuple[TableStamp, ...] = ()


@contextmanager
def open_job(
    source: Any, request: Request, options: Options, progress: Progress | None, passes: int = 1
) -> Iterator[Job]:
    """With more than one pass, input that can be read only once is kept in a temporary file."""
    kind = None if isinstance(source, Source) else source_kind(source)
    with ExitStack() as stack:
        if kind == "Spark frame":
            yield _spark_job(source, request, options)
        elif kind == "Dask frame":
            yield _dask_frame_job(source, request, executor_of(options, stack), options.threads)
        else:
            request = replace(request, threads=options.threads)
            opened = open_source(source, request, options.filesystem) if kind else source
            executor, is_stream = executor_of(options, stack), not isinstance(opened.splits, list)
            if is_stream and passes > 1:
                opened = replace(opened, splits=stack.enter_context(closing(Replay(opened.splits))))
            yield _splits_job(opened, executor, options.threads, progress, repeatable=passes > 1 or not is_stream)


def executor_of(options: Options, stack: ExitStack) -> Any:
    if options.scheduler is None:
        return options.executor
    from fastcm.engines.dask import connect

    return stack.enter_context(closing(connect(options.scheduler)))


def _splits_job(source: Source, executor: Any, threads: int | None, progress: Progress | None, repeatable: bool) -> Job:
    def run(run_splits: Callable[..., Part], work: Pass[Part]) -> Part:
        if progress:
            progress(0, 0.0)
        return run_splits(work, source.splits, progress=progress)

    cores, in_a_store = threads or usable_cores(), any("://" in file.path for file in source.files)
    here: Callable[..., Any] = run_inline if _is_small(source) else partial(run_on_threads, threads=cores)
    remote, anywhere, shuffle = None, here, None
    if is_a(executor, "distributed.Client"):
        from fastcm.engines.dask import run_on_dask
        from fastcm.engines.dask_graphs import shuffle_splits

        remote, anywhere = "Dask", partial(run_on_dask, executor)
        shuffle = partial(shuffle_splits, executor, source.splits) if workers_can_read(source.splits) else None
    elif executor is not None:
        from fastcm.engines.task_backend import run_on_executor

        # The interface has no way to ask for the number of workers, but the usual pools keep it here.
        slots = threads or getattr(executor, "_max_workers", None) or cores
        remote, anywhere = "an executor", partial(run_on_executor, executor, slots)
    # A store's client does not survive a fork.
    elif engines.may_fork and cores >= _MANY_CORES and not in_a_store and workers_can_read(source.splits):
        from fastcm.engines.processes import run_on_processes

        anywhere = partial(run_on_processes, threads=cores)
    return Job(
        name=source.name,
        files=source.files,
        run=partial(run, anywhere),
        remote=remote,
        notes=source.notes,
        shuffle=shuffle,
        run_here=partial(run, here),
        repeatable_here=repeatable and not (remote and in_a_store),
        repeatable=repeatable,
        tables=source.tables,
    )


def _is_small(source: Source) -> bool:
    if source.rows is None or not isinstance(source.splits, list):
        return False
    return source.rows < _FEW_ROWS or sum(getattr(each, "values", inf) for each in source.splits) <= _FEW_VALUES


def _dask_frame_job(frame: Any, request: Request, client: Any, threads: int | None) -> Job:
    from fastcm.engines.dask_graphs import DASK_FRAME, frame_partitions

    if client is not None and not is_a(client, "distributed.Client"):
        raise InputError("A Dask frame runs on Dask. Leave executor out, or pass a Dask client.")
    opened = frame_partitions(frame, request, client, threads)
    return Job(DASK_FRAME, (), opened.run, "Dask", shuffle=opened.shuffle)


def _spark_job(frame: Any, request: Request, options: Options) -> Job:
    from fastcm.engines.spark import SPARK_FRAME, SparkFrame

    if options.executor is not None or options.scheduler is not None:
        raise InputError("A Spark frame runs on its own session. Leave executor and scheduler out.")
    opened = SparkFrame(frame, request)
    return Job(SPARK_FRAME, (), opened.run, "Spark", shuffle=opened.shuffle)
