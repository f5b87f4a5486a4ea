"""`Evaluator`: an evaluation that grows, for a training or inference loop."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast

import numpy as np

from fastcm.api import columns
from fastcm.api.baseline import Baseline
from fastcm.api.class_frames import Names
from fastcm.api.entry_point import entry_point
from fastcm.api.question import Question
from fastcm.errors import InputError
from fastcm.options.keyword_errors import naming_keywords
from fastcm.options.layout import Widths, settle
from fastcm.options.point_rules import PointRule
from fastcm.options.refusals import Note, refuse_unless_accepted
from fastcm.options.settings import Settings
from fastcm.options.table import EXTRA_COLUMNS, Column, Columns, Keywords, parse_options
from fastcm.options.values import switch
from fastcm.passes.plan import COUNT, Plan, run_plan
from fastcm.passes.work import Pass, memory_of
from fastcm.results.result import Result
from fastcm.scan.accumulator import StateAccumulator
from fastcm.scan.interrupts import uninterrupted
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources import open_source
from fastcm.sources.batch import BATCH_BYTES, Batch, RawArray
from fastcm.sources.memory.tables import array_batch
from fastcm.state import file
from fastcm.state.coverage import OverlapGuard, Run
from fastcm.state.merger import merge_states
from fastcm.state.state import State
from fastcm.statistics.group_rows import KEY, GroupRows, HoldingGroupRows, record_bytes, record_types
from fastcm.tasks import UNDECIDED

# From this many rows, an update is worth a scan of its own, on every core.
_MANY_ROWS = 2**20


class Evaluator:
    """Takes rows a batch at a time, in flat memory. It has the keywords of `evaluate`, and can be pickled.

    With `group` it holds the rows, up to `memory`.
    """

    __module__ = "fastcm"

    @entry_point("Evaluator", "Evaluator")
    def __init__(
        self,
        *,
        label: Columns | None = None,
        score: Columns | None = None,
        pred: Columns | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        if options.get("exact") or ("memory" in options and options.get("group") is None):
            raise InputError(
                "An Evaluator keeps no rows, so it cannot be exact. Use evaluate(..., exact=True), or more bins. "
                "It takes memory= only with group=."
            )
        if options.get("worst"):
            raise InputError(
                "An Evaluator's rows have no file and no number to name them by. Use evaluate(..., worst=N)."
            )
        self._start({"label": label, "score": score, "pred": pred, **options})

    def _start(self, keywords: dict[str, Any], baseline: Baseline | None = None) -> None:
        self._keywords, self._lock = keywords, threading.RLock()
        self._question = Question(parse_options(keywords), baseline=baseline)
        if isinstance(rule := self._question.options.threshold, PointRule):
            raise InputError(
                f"An Evaluator sees its rows once, and threshold={rule.name!r} takes two passes. Pass a number, or "
                f"find one with at={rule.name!r}."
            )
        if names := self._question.options.class_names:
            # A pickle must not depend on the file that they came from.
            self._keywords = keywords | {"class_names": names}
        self._forget_rows()

    def _forget_rows(self) -> None:
        self._settled, self._guard = State(Settings.of(self._question.options)), OverlapGuard()
        # The id of the run of its own updates.
        self._own_run: str | None = None
        # What the first labels showed: that all their axes count rows, or, of a frame, the order of the columns.
        self._flatten_all = False
        self._label_names: Names | None = None
        # The accumulator of the latest updates, and the names and the pass that it was made for.
        self._live: StateAccumulator | None = None
        self._names: Mapping[str, Any] | None = None
        self._scan: Any = None

    @naming_keywords
    def update(
        self,
        source: object = None,
        *,
        label: Columns | None = None,
        score: Columns | None = None,
        pred: Columns | None = None,
        weight: Column | None = None,
        by: Columns | None = None,
        group: Columns | None = None,
        **extra: Column | None,
    ) -> None:
        """Add arrays, or a table or another source with the columns' names. It adds all of the rows or none."""
        if unknown := extra.keys() - EXTRA_COLUMNS:
            raise TypeError(f"update() has no keyword {min(unknown)!r}.")
        roles = {"label": label, "score": score, "pred": pred, "weight": weight, **extra}
        with self._lock:
            if source is not None:
                given = {role: name for role, name in (roles | {"by": by, "group": group}).items() if name is not None}
                known = self._keywords | given
                self._add_source(source, given | columns.with_order(columns.label_of(source, known), known))
                return
            if (
                group is not None
                and not isinstance(group, Mapping)
                and len(key := self._question.options.group or ()) == 1
            ):
                group = {key[0]: group}
            roles = columns.with_stand_in_labels(roles) if self._question.options.no_label else roles
            arrays, names = columns.named_arrays(roles, by, group)
            if (
                type(label) is np.ndarray
                and label.ndim == 1
                and type(pred if score is None else score) is np.ndarray
                and (score is None or pred is None)
            ):
                self._add_arrays(arrays, names)
            else:
                self._add_shaped(roles, arrays, names)

    @naming_keywords
    def merge(self, other: "Evaluator | Result", *, allow_overlap: bool = False) -> "Evaluator":
        """Add another evaluator's rows, or a result's, to this one. The other is left as it is."""
        allow_overlap = switch("allow_overlap", allow_overlap)
        label_names = other._label_names if isinstance(other, Evaluator) else None
        if isinstance(other, Result):
            theirs, runs, their_options = other._outcome.saved()
        elif isinstance(other, Evaluator):
            (theirs, runs), their_options = other._snapshot(), other._question.options
        else:
            raise InputError(f"An Evaluator merges another, or a Result, not {type(other).__name__}.")
        with self._lock:
            if theirs.parts and self._settings() is None:
                self._check_own_options(theirs.settings)
            if not allow_overlap:
                self._guard.check("the other", runs)
            if label_names and self._label_names != label_names and set(self._label_names or ()) == set(label_names):
                raise InputError(
                    "The two Evaluators have their label columns in different orders. Give both the same classes=."
                )
            if held := theirs.parts.get(GroupRows.name):
                self._check_room(theirs.settings, len(held[KEY]))
            self._absorb(theirs, runs, None, _label_names=self._label_names or label_names)
            self._question.accept(their_options.accept)
        return self

    @naming_keywords
    def result(self) -> Result:
        """Evaluate the rows so far. More may be added afterwards."""
        state, runs = self._snapshot()
        state.check_counted("the Evaluator")
        if GroupRows.name in state.parts:
            from fastcm.passes.groups.group_pass import sum_held_groups

            state = sum_held_groups(state, self._question.options, self._question.points)
        return Result(self._question.outcome(state, runs))

    def reset(self) -> None:
        """Forget the rows, as between epochs. The options stay, and so do earlier results."""
        with self._lock:
            uninterrupted(self._forget_rows)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, with each state as the bytes of its file."""
        with self._lock:
            baseline = self._question.baseline
            return {
                "keywords": self._keywords | {"against": None},
                "states": [file.as_bytes(file.Saved(*self._snapshot(), self._question.options))],
                "baseline": baseline and (baseline.name, file.as_bytes(baseline.saved), len(baseline.runs)),
                **{name: vars(self)[f"_{name}"] for name in ("own_run", "flatten_all", "label_names")},
            }

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        if "keywords" not in (pickled := dict(pickled)):
            from fastcm.results.old_pickles import evaluator

            pickled = evaluator(pickled)
        baseline, saved = pickled.pop("baseline"), list(map(file.from_pickle, pickled.pop("states")))
        if baseline:
            name, content, *states = baseline
            baseline = Baseline(name, file.from_pickle(content), ((),) * max(states, default=1))
        self._start(pickled.pop("keywords"), baseline)
        for state, runs, options in saved:
            self._question.accept(options.accept)
            self._settled = merge_states([self._settled, state])
            self._guard.add("this evaluator", runs)
        vars(self).update({f"_{name}": value for name, value in pickled.items()})

    def _snapshot(self) -> tuple[State, tuple[Run, ...]]:
        with self._lock:
            return self._with() if self._live else self._settled, tuple(self._guard.runs.values())

    def _with(self, *others: State) -> State:
        live = uninterrupted(self._live.finish) if self._live else []
        return merge_states([self._settled, *others, *live])

    def _settings(self) -> Settings | None:
        if self._live and self._live.reader.layouts:
            return self._live.reader.layouts[0].settings
        return self._settled.settings if self._settled.parts else None

    def _pass_for(self, names: Mapping[str, Any], are_arrays: bool) -> ScanPass:
        declared = self._keywords
        if are_arrays:
            for role in ("weight", *EXTRA_COLUMNS, "by", "group"):
                if declared.get(role) and role not in names:
                    raise InputError(f"This Evaluator has {role}={declared[role]!r}, so each update needs {role}= too.")
            # Declared keys keep their crossings and ranges.
            names = {"score": None, "pred": None, **names, "by": declared.get("by") or names.get("by")}
            names |= {"label": None} if self._question.options.no_label else {}
        options = parse_options({**declared, **names, "accept": self._question.options.accept})
        scan = ScanPass(options, self._question.demands(options), earlier=self._settings())
        if needed := self._question.needed_metrics:
            scan.narrow_to(needed, skip=False)
        scan.holding = HoldingGroupRows() if options.group else None
        return scan

    def _check_room(self, settings: Settings, more: int) -> None:
        """The rows of `group` may fill half of `memory`, since a result or a merge copies them."""
        settled, memory = self._settled.parts.get(GroupRows.name), memory_of(self._question.options)
        held = (len(settled[KEY]) if settled else 0) + (self._live.rows if self._live else 0)
        if held + more > (most := memory // 2 // record_bytes(record_types(settings))):
            raise InputError(
                f"With group=, an Evaluator holds every row, and its memory of {memory / 1e6:,.0f}MB has room for "
                f"{most:,}. It has {held:,}, and these were not added. Raise memory=, or write the rows to files and "
                "call evaluate(), which spills to disk."
            )

    def _add_source(self, source: object, names: Mapping[str, Any]) -> None:
        # Arrays may go by the same names.
        marked = {**names, "source": True}
        scan = self._scan if marked == self._names else self._pass_for(names, False)
        opened = open_source(source, scan.request, self._keywords.get("filesystem"))
        if isinstance(opened.splits, list) and not opened.files and (opened.rows or _MANY_ROWS) < _MANY_ROWS:
            batches = [batch for split in opened.splits for batch in split.batches()]
            if len(batches) == 1:
                self._add_batch(batches[0], scan, marked)
                return
        self._add_scan(opened, self._pass_for(names, False))

    def _add_shaped(self, roles: Mapping[str, object], arrays: dict[str, RawArray], names: dict[str, Any]) -> None:
        """Add what may be frames, or have more axes."""
        arrays = columns.without_unlabelled(roles["label"], arrays, names, self._keywords)
        label_axes = getattr(arrays[names["label"]], "ndim", 1)
        settings = self._settings()
        # A batch of nothing but padding settles nothing.
        is_flat = label_axes == 1 or (self._flatten_all and settings is not None)
        axes = label_axes if is_flat else columns.row_axes(roles["label"], arrays, names, self._keywords)
        if settings and settings.task.label_per_class and axes == label_axes > 1:
            raise InputError(
                "These labels have a class for each element, but the earlier ones were taken for multilabel rows. "
                "For masks or tokens, make the Evaluator with flatten=True."
            )
        names = names | columns.with_order(roles["label"], {**self._keywords, **roles})
        earlier = self._label_names or (settings.classes if settings else None)
        match = columns.by_name(roles, arrays, names, self._keywords, axes, earlier)
        if match.places:
            if settings and settings.classes is None and settings.task.binary_labels:
                match = match._replace(classes=None)
            arrays, names = match.applied(arrays, names)
        before = self._flatten_all, self._label_names
        try:
            self._flatten_all = (before[0] and settings is not None) or axes == label_axes > 1
            self._label_names = before[1] or match.label_names
            self._add_arrays(columns.flattened(arrays, names, axes), names)
        except BaseException:
            if self._settings() is settings:
                self._flatten_all, self._label_names = before
            raise

    def _add_arrays(self, arrays: dict[str, RawArray], names: Mapping[str, Any]) -> None:
        if len(arrays[names["label"]]) >= _MANY_ROWS or (
            self._question.options.class_axis and getattr(arrays.get(names.get("score", "")), "nbytes", 0) > BATCH_BYTES
        ):
            self._add_scan(arrays, self._pass_for(names, True))
        elif names == self._names and self._live and not self._scan.holding:
            self._live.add_all_or_none(array_batch(arrays, self._scan.request))
        else:
            scan = self._scan if names == self._names else self._pass_for(names, True)
            self._add_batch(array_batch(arrays, scan.request), scan, names)

    def _add_batch(self, batch: Batch, scan: ScanPass, names: Mapping[str, Any]) -> None:
        if scan.holding:
            self._check_room(self._settings() or Settings.of(scan.options), batch.rows)
        if self._live is not None and scan is self._scan:
            self._live.add_all_or_none(batch)
            return
        earlier = self._snapshot()[0]
        live = scan.start(earlier.labels)
        live.add_all_or_none(batch)
        self._commit([], scan, _settled=earlier, _live=live, _scan=scan, _names=names)

    def _add_scan(self, source: object, scan: ScanPass) -> None:
        if scan.holding:
            sizes: list[int] = []

            def check_room(rows: int) -> None:
                sizes.append(rows)
                self._check_room(Settings.of(scan.options), sum(sizes))

            scan.holding = HoldingGroupRows(check_room)
        asked, notes = self._question.options, list[Note]()
        options = scan.options._replace(threads=asked.threads, filesystem=asked.filesystem)
        repeats = Pass(lambda work: notes.extend(self._check_repeats(*work.runs())), reads=False)
        work = run_plan(Plan(options, scan, (), (repeats, COUNT)), source)
        self._absorb(work.states[0].noting(notes), work.runs() if work.job.files else [], scan)

    def _check_repeats(self, run: Run) -> list[Note]:
        """Refuse a file whose rows it has. Under other conditions, a file may give other rows."""
        for other, path in self._guard.sharing_files(run):
            same_columns = all(run.options.get(role) == other.options.get(role) for role in ("label", "score", "pred"))
            ours, theirs = run.options.get("where"), other.options.get("where")
            if same_columns and (ours == theirs or not ours or not theirs):
                fault = "repeated_file", f"The Evaluator has the rows of {path} already, so they would count twice."
                return refuse_unless_accepted([fault], self._question.options.accept)
        return []

    def _absorb(self, state: State, runs: Iterable[Run], scan: ScanPass | None, **changes: object) -> None:
        self._commit(runs, scan, _settled=self._with(state), _live=None, _scan=None, _names=None, **changes)

    def _commit(self, runs: Iterable[Run], scan: ScanPass | None, **attributes: object) -> None:
        """Take on new rows and the record of them in one step. `scan` is given for the evaluator's own rows."""

        def step() -> None:
            vars(self).update(attributes)
            self._guard.add("this evaluator", runs)
            if scan and self._own_run is None:
                self._own_run = (own := Run.of("an Evaluator's updates", scan.options)).id
                self._guard.add("this evaluator", [own])

        uninterrupted(step)

    def _check_own_options(self, theirs: Settings) -> None:
        """With no rows of its own, the evaluator takes the other's columns, but must agree on the rest."""
        options, labels = self._question.options, theirs.width if theirs.task.label_per_class else 1
        options = options._replace(
            task=options.task or (None if theirs.task == UNDECIDED else theirs.task),
            classes=options.classes or theirs.classes,
            by=options.by or theirs.by,
            group=options.group or theirs.group,
            weight="weight" if theirs.weighted else options.weight,
            metrics=self._question.needed_metrics,
            **dict.fromkeys(theirs.extras, cast(Any, "given")),
        )
        widths = Widths(labels, len(theirs.classes or (0,)) * theirs.scored, labels * theirs.predicted)
        settle(options, widths).settings.combined(theirs)
