"""Add the exact values to a finished state."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, replace

from fastcm.engines.jobs import Job
from fastcm.exact.buckets import Buckets
from fastcm.exact.budget import Budget, share_out
from fastcm.exact.dealing import Dealing
from fastcm.exact.descent import Descent
from fastcm.exact.findings import Columns, Formulas
from fastcm.exact.plan import Plan
from fastcm.exact.sweep import Sweep
from fastcm.exact.ties import Ties
from fastcm.scan.reader import RowReader
from fastcm.sources.batch import Request
from fastcm.spec.questions import PointRule
from fastcm.state.exact import SORTED, TIES
from fastcm.state.paired import changed
from fastcm.state.state import State

# The calling thread wakes this often, to hear a Ctrl-C that the system gave to another thread.
_TICK = 0.1


@dataclass(frozen=True)
class Refining:
    memory: int
    threads: int
    rules: Collection[PointRule]
    max_fpr: float | None

    def refined(self, state: State, job: Job, request: Request, new_reader: Callable[[], RowReader]) -> State:
        """`job`, `request` and the readers give the rows that the state was counted from."""
        plan, formulas = Plan(state), Formulas(self.rules, self.max_fpr, state.score_types)
        found, ties = formulas.nothing(), Ties(plan)
        if rows := int(plan.rows.sum()):
            budget = share_out(self.memory, self.threads, rows, plan.types)
            with closing(Buckets(plan.cut_units, plan.cut_scores, plan.types, budget.chunk, budget.spills)) as buckets:
                job.run(Dealing(request, new_reader, state, plan.wanted, buckets, budget.threads))
                found = _sweep_all(plan, buckets, budget, formulas, ties, job.name)
        exact = {SORTED: plan.wanted, TIES: ties.heaviest()} | formulas.arrays(found, len(plan.wanted))
        return replace(state, exact=exact)


def _sweep_all(plan: Plan, buckets: Buckets, budget: Budget, formulas: Formulas, ties: Ties, source: str) -> Columns:
    stopped = threading.Event()

    def check_stop() -> None:
        if stopped.is_set():
            raise CancelledError

    def sweep_one(bucket: int) -> Columns:
        sweep, below = Sweep(formulas, budget.stretches, plan.above(bucket), check_stop), plan.below(bucket)
        Descent(budget, sweep, ties, check_stop).through(buckets, bucket, below)
        found = sweep.finish(below)
        if not plan.agrees(bucket, found.units[::-1], found.values[:2, ::-1]):
            raise changed(source)
        return found

    pool = ThreadPoolExecutor(budget.threads, "fastcm-exact")
    try:
        sweeps = [pool.submit(sweep_one, bucket) for bucket in reversed(range(len(plan.cut_units)))]
        waiting = set(sweeps)
        while waiting:
            done, waiting = wait(waiting, _TICK, FIRST_EXCEPTION)
            for sweep in done:
                sweep.result()
        return formulas.folded(Columns.joined([sweep.result() for sweep in sweeps]))
    finally:
        # A thread may be deep in a sort or a compile. It closes its own files when it next looks up.
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
