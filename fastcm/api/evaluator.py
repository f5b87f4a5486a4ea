"""`Evaluator`: an evaluation that grows, for a training or inference loop."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fastcm.api.columns import by_name, flattened, named_arrays, row_axes
from fastcm.api.evaluating import options_from, record
from fastcm.api.frames import Names
from fastcm.api.inquiry import Inquiry
from fastcm.api.keywords import ForEvaluator, Running, check_names, pick
from fastcm.engines.jobs import Engine, open_job
from fastcm.errors import InputError
from fastcm.results.result import Result
from fastcm.scan.accumulator import Accumulator
from fastcm.scan.counting import Counting
from fastcm.scan.interrupts import uninterrupted
from fastcm.sources import open_source
from fastcm.sources.arrays import array_batch
from fastcm.spec.layout import Widths, settle
from fastcm.spec.settings import Settings
from fastcm.spec.values import check_flag
from fastcm.state.coverage import Ledger, Run
from fastcm.state.partial import Partial, merge_partials

# From this many rows, an update is worth a scan of its own, on every core.
_MANY_ROWS = 2**20


class Evaluator:
    """Takes rows a batch at a time, in flat memory. It has the keywords of `evaluate`, and can be pickled."""

    __module__ = "fastcm"
    # The ids of the runs that came by `merge`, and the order of the columns where the labels came as a frame.
    _merged: frozenset[str] = frozenset()
    _label_names: Names | None = None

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
        """Add arrays, or a table or another source with the columns' names. It adds all of the rows or none."""
        roles = {"label": label, "score": score, "pred": pred, "weight": weight}
        with self._lock:
            if source is not None:
                self._add_source(
                    source, {role: name for role, name in (roles | {"by": by}).items() if name is not None}
                )
                return
            arrays, names = named_arrays(roles, by)
            if (
                type(label) is np.ndarray
                and label.ndim == 1
                and type(pred if score is None else score) is np.ndarray
                and (score is None or pred is None)
            ):
                self._add_arrays(arrays, names)
            else:
                self._add_shaped(roles, arrays, names)

    def merge(self, other: "Evaluator | Result", *, allow_overlap: bool = False) -> "Evaluator":
        """Add another evaluator's rows, or a result's, to this one. The other is left as it is."""
        check_flag("allow_overlap", allow_overlap)
        label_names = other._label_names if isinstance(other, Evaluator) else None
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
            if label_names and self._label_names != label_names and set(self._label_names or ()) == set(label_names):
                raise InputError(
                    "The two Evaluators have their label columns in different orders. Give both the same classes=."
                )
            merged = self._merged.union(run.id for run in runs)
            self._absorb(theirs, runs, None, _merged=merged, _label_names=self._label_names or label_names)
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
            partial = merge_partials([self._settled, uninterrupted(self._live.finish)]) if self._live else self._settled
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

    def _add_shaped(self, roles: Mapping[str, Any], arrays: dict[str, Any], names: dict[str, Any]) -> None:
        """Add what may be frames, or have more axes."""
        label_axes = getattr(arrays[names["label"]], "ndim", 1)
        axes = label_axes if self._flatten_all or label_axes == 1 else row_axes(arrays, names, self._keywords)
        settings = self._settings()
        earlier = self._label_names or (settings.classes if settings else None)
        match = by_name(roles, arrays, names, self._keywords, axes, earlier)
        if match.places:
            if settings and settings.classes is None and settings.task == "binary":
                match = match._replace(classes=None)
            arrays, names = match.applied(arrays, names)
        before = self._flatten_all, self._label_names
        try:
            self._flatten_all = before[0] or axes == label_axes > 1
            self._label_names = before[1] or match.label_names
            self._add_arrays(flattened(arrays, names, axes), names)
        except BaseException:
            if self._settings() is settings:
                self._flatten_all, self._label_names = before
            raise

    def _add_arrays(self, arrays: dict[str, Any], names: Mapping[str, Any]) -> None:
        if len(arrays[names["label"]]) >= _MANY_ROWS:
            self._add_scan(arrays, self._counting_for(names, True))
        elif names == self._names and self._live:
            self._live.add_all_or_none(array_batch(arrays, self._counting.request))
        else:
            counting = self._counting_for(names, True)
            self._add_batch(array_batch(arrays, counting.request), counting, names)

    def _add_batch(self, batch: Any, counting: Counting, names: Mapping[str, Any]) -> None:
        if self._live is not None and counting is self._counting:
            self._live.add_all_or_none(batch)
            return
        earlier = self._snapshot()[0]
        live = counting.start(earlier.state.labels if earlier.state else ())
        live.add_all_or_none(batch)
        self._commit([], counting, _settled=earlier, _live=live, _counting=counting, _names=names)

    def _add_scan(self, source: Any, counting: Counting) -> None:
        with open_job(source, counting.request, Engine(**pick(self._keywords, Running)), None) as job:
            run = record(job, counting.options)
            notes = [*job.notes, *self._check_repeats(run)]
            partial = job.run(counting).noting(notes)
        self._absorb(partial, [run] if job.files else [], counting)

    def _check_repeats(self, run: Run) -> list[tuple[str, str]]:
        """Refuse a file that has been merged. Return a warning for one that may have been read again on purpose."""
        notes = []
        for other, path in self._ledger.sharing_files(run):
            if any(run.options.get(role) != other.options.get(role) for role in ("label", "score", "pred")):
                continue
            ours, theirs = run.options.get("where"), other.options.get("where")
            if other.id in self._merged and (ours == theirs or not ours or not theirs):
                raise InputError(
                    f"This Evaluator has merged {path} already, so its rows would count twice. Leave it out, or if "
                    "that is meant, merge its result with allow_overlap=True."
                )
            notes.append(("repeated_file", f"The Evaluator was given {path} more than once, so rows may count twice."))
        return notes

    def _absorb(self, partial: Partial, runs: Iterable[Run], counting: Counting | None, **changes: Any) -> None:
        settled = merge_partials([self._settled, partial, *([uninterrupted(self._live.finish)] if self._live else [])])
        self._commit(runs, counting, _settled=settled, _live=None, _counting=None, _names=None, **changes)

    def _commit(self, runs: Iterable[Run], counting: Counting | None, **attributes: Any) -> None:
        """Take on new rows and the record of them in one step. `counting` is given for the evaluator's own rows."""

        def step() -> None:
            vars(self).update(attributes)
            self._ledger.add("this evaluator", runs)
            if counting and self._own_run is None:
                self._own_run = record(None, counting.options)
                self._ledger.add("this evaluator", [self._own_run])

        uninterrupted(step)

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
