"""A source, opened, and the engine that will run passes over it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

from fastcm import engines
from fastcm.engines.protocols import Part, Pass, Progress, Shuffle, workers_can_read
from fastcm.engines.replay import replayable
from fastcm.engines.threads import run_inline, run_on_threads
from fastcm.errors import InputError
from fastcm.kernels.thread_pool import usable_cores
from fastcm.sources import open_source
from fastcm.sources.batch import FileStamp, Request, Source, Split
from fastcm.sources.kinds import is_a, source_kind
from fastcm.storage import FileSystem
from fastcm.storage.table_stamp import TableStamp

if TYPE_CHECKING:
    import dask.dataframe as dd
    from distributed import Client
    from pyspark.sql import DataFrame

# Below these, a second thread's start and its own bins cost more than it gains.
_FEW_ROWS, _FEW_VALUES = 2**14, 2**21
_MANY_CORES = 8


@dataclass(frozen=True)
class Engine:
    """The options that say where and how to run. They never change the result."""

    threads: int | None = None
    executor: Any = None
    scheduler: str | None = None
    filesystem: FileSystem = None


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
    source: Any, request: Request, engine: Engine, progress: Progress | None, passes: int = 1
) -> Iterator[Job]:
    """With more than one pass, input that can be read only once is kept in a temporary file."""
    threads, kind = engine.threads, None if isinstance(source, Source) else source_kind(source)
    if kind == "Spark frame":
        yield _spark_job(source, request, engine)
        return
    with ExitStack() as stack:
        if kind == "Dask frame":
            yield _dask_frame_job(source, request, executor_of(engine, stack), threads)
            return
        request = replace(request, threads=threads)
        opened = source if isinstance(source, Source) else open_source(source, request, engine.filesystem)
        executor = executor_of(engine, stack)
        remote, run_splits = _runner(executor, threads, opened)
        is_stream = not isinstance(opened.splits, list)
        splits = stack.enter_context(replayable(opened.splits)) if passes > 1 and is_stream else opened.splits

        def run(run_splits: Callable[..., Part], work: Pass[Part]) -> Part:
            if progress:
                progress(0, 0.0)
            return run_splits(work, splits, progress=progress)

        shuffle = _dask_shuffle(executor, splits) if remote == "Dask" else None
        run_here = partial(run, _runner(None, threads, opened)[1])
        repeatable = passes > 1 or not is_stream
        in_a_store = any("://" in each[0] for each in opened.files)
        here = repeatable and not (remote and in_a_store)
        # A store's client does not survive a fork.
        can_fork = engines.may_fork and not (remote or in_a_store) and workers_can_read(splits)
        if can_fork and (cores := threads or usable_cores()) >= _MANY_CORES:
            from fastcm.engines.processes import run_on_processes

            run_splits = partial(run_on_processes, threads=cores)
        everywhere = partial(run, run_splits)
        yield Job(
            opened.name,
            opened.files,
            everywhere,
            remote,
            opened.notes,
            shuffle,
            run_here,
            here,
            repeatable,
            opened.tables,
        )


def _dask_shuffle(client: "Client", splits: Iterable[Split]) -> Callable[[Shuffle[Any]], Any] | None:
    from fastcm.engines.shuffle import shuffle_splits

    return partial(shuffle_splits, client, list(splits)) if workers_can_read(splits) else None


def executor_of(engine: Engine, stack: ExitStack) -> Any:
    if engine.scheduler is None:
        return engine.executor
    from fastcm.engines.dask import connect

    return stack.enter_context(closing(connect(engine.scheduler)))


def _is_small(source: Source) -> bool:
    if source.rows is None or not isinstance(source.splits, list):
        return False
    return source.rows < _FEW_ROWS or sum(getattr(each, "values", inf) for each in source.splits) <= _FEW_VALUES


def _runner(executor: Any, threads: int | None, source: Source) -> tuple[str | None, Callable[..., Any]]:
    if executor is None:
        if _is_small(source):
            return None, lambda work, splits, progress: run_inline(work, splits)
        return None, partial(run_on_threads, threads=threads or usable_cores())
    if is_a(executor, "distributed.Client"):
        from fastcm.engines.dask import run_on_dask

        return "Dask", partial(run_on_dask, executor)
    from fastcm.engines.task_backend import run_on_executor

    # The interface has no way to ask for the number of workers, but the usual pools keep it here.
    slots = threads or getattr(executor, "_max_workers", None) or usable_cores()
    return "an executor", partial(run_on_executor, executor, slots)


def _dask_frame_job(frame: "dd.DataFrame", request: Request, client: object, threads: int | None) -> Job:
    from fastcm.engines.frames import DASK_FRAME, columns_in_use, run_on_frame, shuffle_frame

    if client is not None and not is_a(client, "distributed.Client"):
        raise InputError("A Dask frame runs on Dask. Leave executor out, or pass a Dask client.")
    dask_options = {"scheduler": client} if client is not None else {"num_workers": threads} if threads else {}
    run, shuffle = (
        partial(runner, columns_in_use(frame, request), **dask_options) for runner in (run_on_frame, shuffle_frame)
    )
    return Job(DASK_FRAME, (), run, "Dask", shuffle=shuffle)


def _spark_job(frame: "DataFrame", request: Request, engine: Engine) -> Job:
    from fastcm.engines.frames import SPARK_FRAME, SparkFrame

    if engine.executor is not None or engine.scheduler is not None:
        raise InputError("A Spark frame runs on its own session. Leave executor and scheduler out.")
    opened = SparkFrame(frame, request)
    return Job(SPARK_FRAME, (), opened.run, "Spark", shuffle=opened.shuffle)
