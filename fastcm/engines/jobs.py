"""A source, opened, and the engine that will run passes over it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from fastcm.engines.passes import Part, Pass, Progress
from fastcm.engines.replay import Replay
from fastcm.engines.threads import run_inline, run_on_threads, usable_cores
from fastcm.sources import open_source
from fastcm.sources.batch import FileStamp, Request, Source
from fastcm.spec.values import whole_number

# Below this, starting threads costs more than it gains.
_FEW_ROWS = 2**14
_MOST_THREADS = 1024


@dataclass(frozen=True)
class Engine:
    """The options that say where and how to run. They never change the result."""

    threads: Any = None
    executor: Any = None
    scheduler: str | None = None
    filesystem: Any = None


@dataclass(frozen=True)
class Job:
    name: str
    files: tuple[FileStamp, ...]
    # Runs a pass over all of the source, and returns its merged part.
    run: Callable[[Pass[Any]], Any]
    # The engine's name, such as "Spark", when passes may run outside this process. None on threads.
    remote: str | None = None


@contextmanager
def open_job(
    source: Any, request: Request, engine: Engine, progress: Progress | None, passes: int = 1
) -> Iterator[Job]:
    """With more than one pass, input that can be read only once is kept in a temporary file."""
    threads = usable_cores() if engine.threads is None else whole_number("--threads", engine.threads, 1, _MOST_THREADS)
    opened = source if isinstance(source, Source) else open_source(source, request, engine.filesystem)
    with ExitStack() as stack:
        replay = None
        if passes > 1 and not isinstance(opened.splits, list):
            replay = stack.enter_context(Replay(opened.splits))

        def run(work: Pass[Part]) -> Part:
            if progress:
                progress(0, 0.0)
            splits = replay.splits() if replay else opened.splits
            if opened.rows is not None and opened.rows < _FEW_ROWS:
                return run_inline(work, splits)
            return run_on_threads(work, splits, threads, progress)

        yield Job(opened.name, opened.files, run)
