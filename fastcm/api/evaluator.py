"""`Evaluator`: an evaluation that grows, for a training or inference loop."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fastcm.api.columns import flattened, named_arrays, row_axes
from fastcm.api.evaluating import options_from, record
from fastcm.api.inquiry import Inquiry
from fastcm.api.keywords import ForEvaluator, Running, check_names, pick
from fastcm.engines.jobs import Engine, open_job
from fastcm.errors import InputError
from fastcm.results.result import Result
from fastcm.scan.accumulator import Accumulator
from fastcm.scan.counting import Counting
from fastcm.sources import open_source
from fastcm.sources.arrays import array_batch
from fastcm.spec.layout import Widths, settle
from fastcm.spec.settings import Settings
from fastcm.state.coverage import Ledger, Run
from fastcm.state.partial import Partial, merge_partials

# From this many rows, an update is worth a scan of its own, on every core.
_MANY_ROWS = 2**20


class Evaluator:
    """Takes rows a batch at a time, in flat memory. It has the keywords of `evaluate`, and can be pickled."""

    __module__ = "fastcm"

    def __init__(
        self, *, label: Any = None, score: Any = None, pred: Any = None, **options: Unpack[ForEvaluator]
    ) -> None:
        if options.get("exact") or "memory" in options:
            raise InputError(
                "An Evaluator keeps no rows, so it cannot be exact. Use evaluate(..., exact=True), or more bins."
            )
        check_names("Evaluator", options, ForEvaluator)
        self._keywords: dict[str, Any] = {"label": label, "score": score, "pred": pred, **options}
        options_from(self._keywords)
        self._inquiry = Inquiry(self._keywords)
        self._settled = Partial()
        self._ledger = Ledger()
        self._own_run: Run | None = None
        self._flatten_all = False
        self._start_afresh()

    def update(
        self,
        source: Any = None,
        *,
        label: Any = None,
        score: Any = None,
        pred: Any = None,
        weight: Any = None,
        by: Any = None,
    ) -> None:
        """Add arrays, or a table or another source with the columns' names. If this raises, nothing is added."""
        roles = {"label": label, "score": score, "pred": pred, "weight": weight}
        with self._lock:
            if source is not None:
                self._add_source(
                    source, {role: name for role, name in (roles | {"by": by}).items() if name is not None}
                )
                return
            arrays, names = named_arrays(roles, by)
            labels, flatten_all = arrays[names["label"]], self._flatten_all
            if type(labels) is not np.ndarray or labels.ndim != 1:
                axes = getattr(labels, "ndim", 1) if flatten_all else row_axes(arrays, names, self._keywords)
                arrays, flatten_all = flattened(arrays, names, axes), axes == getattr(labels, "ndim", 1) > 1
            if len(arrays[names["label"]]) >= _MANY_ROWS:
                self._add_scan(arrays, self._counting_for(names, True))
            else:
                counting = self._counting if names == self._names else self._counting_for(names, True)
                self._add_batch(array_batch(arrays, counting.request), counting, names)
            self._flatten_all = flatten_all

    def merge(self, other: "Evaluator | Result", *, allow_overlap: bool = False) -> "Evaluator":
        """Add another evaluator's rows, or a result's, to this one. The other is left as it is."""
        if isinstance(other, Result):
            state, runs, _ = other._saved()
            theirs = Partial(state)
        elif isinstance(other, Evaluator):
            theirs, runs = other._snapshot()
        else:
            raise InputError(f"An Evaluator merges another, or a Result, not {type(other).__name__}.")
        with self._lock:
            if theirs.state is not None and self._settings() is None:
                self._check_own_options(theirs.state.settings)
            if not allow_overlap:
                self._ledger.check("the other", runs)
            self._absorb(theirs)
            self._ledger.add("this evaluator", runs)
        return self

    def result(self) -> Result:
        """Evaluate the rows so far. More may be added afterwards."""
        partial, runs = self._snapshot()
        return self._inquiry.answer(partial.whole("the Evaluator"), runs)

    def __getstate__(self) -> dict[str, Any]:
        settled = self._snapshot()[0]
        passing = ("_lock", "_live", "_counting", "_names")
        return {name: value for name, value in vars(self).items() if name not in passing} | {"_settled": settled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        # The accumulator of the latest updates, and the names and the pass that it was made for.
        self._live: Accumulator | None = None
        self._names: Mapping[str, Any] | None = None
        self._counting: Any = None

    def _snapshot(self) -> tuple[Partial, tuple[Run, ...]]:
        with self._lock:
            partial = merge_partials([self._settled, self._live.finish()]) if self._live else self._settled
            return partial, tuple(self._ledger.runs.values())

    def _settings(self) -> Settings | None:
        if self._live and self._live.reader.layout:
            return self._live.reader.layout.settings
        return self._settled.state.settings if self._settled.state else None

    def _counting_for(self, names: Mapping[str, Any], are_arrays: bool) -> Counting:
        declared = self._keywords
        if are_arrays:
            for role in ("weight", "by"):
                if declared.get(role) and role not in names:
                    raise InputError(f"This Evaluator has {role}={declared[role]!r}, so each update needs {role}= too.")
            # Declared keys keep their crossings and ranges.
            names = {"score": None, "pred": None, **names, "by": declared.get("by") or names.get("by")}
        options = options_from({**declared, **names})
        self._inquiry.check(options)
        return Counting(options, self._inquiry.refusals(), self._settings())

    def _add_source(self, source: Any, names: Mapping[str, Any]) -> None:
        names = {**names, "source": True}
        counting = self._counting if names == self._names else self._counting_for(names, False)
        opened = open_source(source, counting.request, self._keywords.get("filesystem"))
        if isinstance(opened.splits, list) and not opened.files and (opened.rows or _MANY_ROWS) < _MANY_ROWS:
            batches = [batch for split in opened.splits for batch in split.batches()]
            if len(batches) == 1:
                self._add_batch(batches[0], counting, names)
                return
        self._add_scan(opened, self._counting_for(names, False))

    def _add_batch(self, batch: Any, counting: Counting, names: Mapping[str, Any]) -> None:
        live = self._live
        if live is not None and counting is self._counting:
            live.add(batch)
            return
        earlier = merge_partials([self._settled, live.finish()]) if live else self._settled
        live = counting.start(earlier.state.labels if earlier.state else ())
        live.add(batch)
        self._settled, self._live, self._counting, self._names = earlier, live, counting, names
        self._note_run(counting)

    def _add_scan(self, source: Any, counting: Counting) -> None:
        with open_job(source, counting.request, Engine(**pick(self._keywords, Running)), None) as job:
            self._absorb(job.run(counting))
        if job.files:
            self._ledger.add("this evaluator", [record(job, counting.options)])
        self._note_run(counting)

    def _absorb(self, partial: Partial) -> None:
        self._settled = merge_partials([self._settled, partial, *([self._live.finish()] if self._live else [])])
        self._live, self._names, self._counting = None, None, None

    def _note_run(self, counting: Counting) -> None:
        if self._own_run is None:
            self._own_run = record(None, counting.options)
            self._ledger.add("this evaluator", [self._own_run])

    def _check_own_options(self, theirs: Settings) -> None:
        """With no rows of its own, the evaluator takes the other's columns, but must agree on the rest."""
        options = options_from(self._keywords)
        width = theirs.width if theirs.task != "binary" or not theirs.classes else len(theirs.classes)
        widths = Widths(
            theirs.width if theirs.task == "multilabel" else 1,
            width * theirs.scored,
            (theirs.width if theirs.task == "multilabel" else 1) * theirs.predicted,
        )
        options = replace(options, by=options.by or theirs.by, weight="weight" if theirs.weighted else options.weight)
        options = replace(options, task=options.task or theirs.task, classes=options.classes or theirs.classes)
        settle(options, widths).settings.combined(theirs)
