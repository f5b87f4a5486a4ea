"""Check a batch and turn it into rows to count. Every row is evaluated, dropped or filtered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import stored_type
from fastcm.options import limits
from fastcm.options.label_faults import early_faults
from fastcm.options.labels import Label
from fastcm.options.layout import Layout, Widths
from fastcm.options.refusals import refuse_unless_accepted
from fastcm.options.table import Options
from fastcm.scan.batch_columns import absent, batch_row, probabilities_in, score_columns, select, width_of
from fastcm.scan.group_keys import checked_ids, group_keys
from fastcm.scan.label_encoder import LabelEncoder, has_label
from fastcm.scan.named_scores import matched_to_labels
from fastcm.scan.one_hot import OneHot, decoded, joined
from fastcm.scan.places import BatchPlaces
from fastcm.scan.slicer import Slicer, column_for
from fastcm.sources.batch import Batch, Column, ColumnRequest, Request, Tags
from fastcm.state.state import State
from fastcm.statistics.contract import OtherRows
from fastcm.statistics.rows import UNKNOWN, Rows, subset_counts

# Gives a model's layout for the widths that a batch has, or refuses them. The last argument names the batch's origin.
Settle = Callable[[int, Widths, str], Layout]
_PLAIN_TYPES = {np.dtype(name): ((name,),) for name in ("float32", "float64")}


class Model(NamedTuple):
    """The columns of a model, by the names of their options."""

    score: tuple[str, ...] = ()
    pred: tuple[str, ...] = ()


def request_for(options: Options, models: Sequence[Model]) -> Request:
    scores, preds = ([*chain(*role)] for role in zip(*models, strict=True))
    columns = [
        *(ColumnRequest(name, "value") for name in (*options.label, *preds, *options.search)),
        *(ColumnRequest(name, "kept") for name in options.keep),
        *(
            ColumnRequest(name, "number")
            for name in (*scores, options.weight, *options.extra_columns.values())
            if name is not None
        ),
        *(column_for(key) for keys in options.by for key in keys),
        *(ColumnRequest(name, "id") for name in options.group or ()),
    ]
    # A column that is also read as numbers or times is a `ColumnRequest` of its own there.
    plain = {key.column for keys in options.by for key in keys if key.is_plain}
    only_keys = frozenset(plain - {*options.label, *preds})
    label_vectors = len(options.label) == 1 and bool(options.task and options.task.label_per_class)
    flatten = (options.label[0], label_vectors) if options.flatten else None
    may_be_tags = len(options.label) == 1 and not (flatten or options.positive is not None)
    may_be_tags &= not options.task or options.task.label_per_class
    return Request(
        tuple(dict.fromkeys(columns)),
        options.where,
        options.encoding,
        options.names,
        keys=only_keys,
        flatten=flatten,
        accept=options.accept,
        keeps_unlabelled=options.label if -1 in options.ignore_label else (),
        class_axis=options.class_axis,
        tags=Tags((*options.label, *preds), options.classes, options.ignore_label) if may_be_tags else None,
        delimiter=options.delimiter,
        quote=options.quote,
    )


@dataclass(slots=True)
class Checked:
    # None when the batch has no row to count.
    rows: Rows | None = None
    filtered: int = 0
    # For each subset so far: the rows of weight 0, which are evaluated, and the dropped rows. None if there are none.
    uncounted: np.ndarray | None = None


class RowReader:
    def __init__(
        self,
        options: Options,
        models: Sequence[Model],
        settle: Settle,
        labels_seen: Sequence[Label],
        state: State | None,
        keys_groups: bool,
    ) -> None:
        self.options, self.models = options, models
        self.layouts: list[Layout] = []
        self.slicer = Slicer(options.by, state.slices if state else ())
        self._labels: Any = None
        self._is_plain = False
        self._settle, self._labels_seen, self._state = settle, labels_seen, state
        self._label = [ColumnRequest(name, "value") for name in options.label]
        self._preds = [[ColumnRequest(name, "value") for name in model.pred] for model in models]
        self._may_be_one_hot = bool(options.label and options.task and options.task.exclusive_classes)
        if self._may_be_one_hot:
            self._label = [joined(options.label)]
            self._preds = [[joined(model.pred)] if model.pred else [] for model in models]
        self._scores = [[ColumnRequest(name, "number") for name in model.score] for model in models]
        self._weight = None if options.weight is None else ColumnRequest(options.weight, "number")
        self._extra = {name: ColumnRequest(column, "number") for name, column in options.extra_columns.items()}
        self._group, self._keys_groups = [ColumnRequest(name, "id") for name in options.group or ()], keys_groups
        self._besides_labels = [
            *chain(*self._scores, *self._preds),
            *filter(None, [self._weight]),
            *self._extra.values(),
            *self._group,
        ]
        self._required = [*self._label, *self._besides_labels]

    def labels_seen(self) -> tuple[Label, ...]:
        return tuple(self._labels.numbers)

    def mark(self) -> tuple[Any, ...]:
        """Note what the reader has learned so far, for `restore`."""
        return self.layouts, self._labels, len(self._labels.numbers) if self._labels else 0, self.slicer.mark()

    def restore(self, mark: tuple[Any, ...]) -> None:
        self.layouts, self._labels, labels, slices = mark
        self.slicer.restore(slices)
        if self._labels:
            self._labels.truncate(labels)

    def read_plain(self, batch: Batch) -> Rows | None:
        """The usual case, a float for each row and nothing new or missing, at a cost that suits a loop of updates."""
        if not (self._is_plain and self.layouts) or batch.keep is not None:
            return None
        label, score = batch.columns[self._label[0]], batch.columns[self._scores[0][0]]
        scores, stored = score.values, _PLAIN_TYPES.get(score.values.dtype)
        if scores.dtype.metadata:
            stored = ((stored_type(scores.dtype),),)
        if not stored or not scores.ndim == label.values.ndim == 1 or absent(score) is not None:
            return None
        positives = self._labels.known_positives(label)
        return None if positives is None else Rows(self.layouts[0].settings, positives, (scores,), stored)

    def read(self, batch: Batch) -> Checked:
        if (rows := self.read_plain(batch)) is not None:
            return Checked(rows)
        one_hot: dict[str, OneHot] = {}
        if self._may_be_one_hot:
            batch, one_hot = decoded(batch, [self.options.label, *(own.pred for own in self.models)], self.options)
        checked, kept, complete, unknown = Checked(), batch.keep, None, None
        if self.options.ignore_label or any(absent(batch.columns[name]) is not None for name in self._required):
            kept, complete, unknown = self._sort_out(batch)
        counted = kept if complete is None else complete
        weighty = None if self._weight is None else _check_weights(batch, self._weight, counted)
        for name, column in self._extra.items():
            _check_extra(batch, column, counted, name)
        if kept is not None:
            checked.filtered = batch.rows - int(np.count_nonzero(kept))
        slices = tuple(self.slicer.number(lambda key: select(batch.columns[column_for(key)], kept), batch.origin))
        if self._state and self.slicer.subsets > self._state.subsets:
            raise OtherRows.of(batch.origin)
        if complete is not None or weighty is not None:
            kept = np.ones(batch.rows, bool) if kept is None else kept
            evaluated = kept if counted is None else counted
            counted = evaluated if weighty is None else evaluated & weighty
            counts = [
                subset_counts(int(mask.sum()), [numbers[mask[kept]] for numbers in slices], self.slicer.subsets)
                for mask in (evaluated & ~counted, kept & ~evaluated)
            ]
            checked.uncounted, slices = np.column_stack(counts), tuple(numbers[counted[kept]] for numbers in slices)
        if batch.rows and (counted is None or counted.any()):
            for score in chain(*self._scores):
                batch = matched_to_labels(batch, score, self.options) if batch.columns[score].classes else batch
            self._check_widths(batch, one_hot, counted)
            checked.rows = self._rows(batch, counted, unknown, slices)
        self.slicer.check_count(self.layouts[0].settings.classes_a_slice if self.layouts else 1)
        return checked

    def _sort_out(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Mark the rows that pass the filters, those among them that lack nothing, and the unknown labels."""
        columns, options = batch.columns, self.options
        kept: Any = batch.keep
        labels = [columns[name] for name in self._label]
        several = width_of(labels) > 1
        unknown = np.zeros((width_of(labels), batch.rows), bool) if several else None
        if options.ignore_label:
            ignored = np.vstack([has_label(column, options.ignore_label).T for column in labels])
            unknown = ignored if several else None
            kept = ~ignored.all(axis=0) if kept is None else kept & ~ignored.all(axis=0)

        lacking = None
        for column in self._besides_labels if several and options.drop_missing else self._required:
            gaps: Any = absent(columns[column])
            if gaps is None:
                continue
            gaps = gaps if gaps.ndim == 1 else gaps.any(axis=1)
            gaps = gaps if kept is None else gaps & kept
            if not options.drop_missing and gaps.any():
                raise InputError(
                    f"{batch.place(int(gaps.argmax()), column.name)} is null or NaN. "
                    "Pass --drop-missing to leave such rows out and count them."
                )
            lacking = gaps if lacking is None else lacking | gaps
        if unknown is not None:
            for_each = [(absent(column), column.values.shape) for column in labels]
            unknown |= np.vstack([(np.zeros(shape, bool) if gaps is None else gaps).T for gaps, shape in for_each])
            lacking = unknown.all(axis=0) if lacking is None else lacking | unknown.all(axis=0)
        if lacking is None:
            return kept, None, None
        return kept, ~lacking if kept is None else kept & ~lacking, unknown

    def _check_widths(self, batch: Batch, one_hot: Mapping[str, OneHot], counted: np.ndarray | None) -> None:
        def width(role: list[ColumnRequest]) -> int:
            read = one_hot.get(role[0].name) if role else None
            return width_of(read.columns if read else [batch.columns[name] for name in role])

        for read in one_hot.values():
            read.check(batch, counted)
        widths = [
            Widths(width(self._label), width(score), width(pred), batch.columns[score[0]].classes if score else None)
            for score, pred in zip(self._scores, self._preds, strict=True)
        ]
        if widths != [layout.widths for layout in self.layouts]:
            self.layouts = [self._settle(model, own, batch.origin) for model, own in enumerate(widths)]
            settings = self.layouts[0].settings
            for model, layout in enumerate(
                self.layouts if settings.logits and not settings.task.label_per_class else ()
            ):
                faults = probabilities_in([batch.columns[name] for name in self._scores[model]], counted)
                notes = refuse_unless_accepted(faults, self.options.accept)
                self.layouts[model] = replace(layout, notes=layout.notes.union(notes))
            self._labels = LabelEncoder(settings, self._labels_seen)
            nothing_else = len(self._required) == 2 and not (settings.by or self.options.ignore_label)
            nothing_else &= not (settings.negates or self.options.worst)
            self._is_plain = nothing_else and not settings.task.has_classes and widths == [Widths(1, 1, 0)]

    def _rows(self, batch: Batch, counted: Any, unknown: np.ndarray | None, slices: tuple[np.ndarray, ...]) -> Rows:
        def numbers(name: ColumnRequest) -> np.ndarray:
            values = _one_a_row(batch, name)
            return (values if counted is None else values[counted]).astype(np.float64, copy=False)

        seen, known = self._labels.numbers, len(self._labels.numbers)
        labelled = batch
        if grades := self._extra.get("relevance"):
            labelled = replace(batch, columns={self._label[0]: Column(_one_a_row(batch, grades) > 0)})
        rows = Rows(self.layouts[0].settings, self._encoded(labelled, self._label, counted, unknown))
        if len(seen) > known:
            refuse_unless_accepted(early_faults(rows.settings, seen, list(seen)[known:]), self.options.accept)
        rows.preds = tuple(self._encoded(batch, pred, counted, None) for pred in self._preds if pred)
        if rows.settings.scored:
            found = [
                score_columns([batch.columns[name] for name in model], counted, layout, batch)
                for model, layout in zip(self._scores, self.layouts, strict=True)
            ]
            rows.scores, rows.score_types = zip(*found, strict=True)
            rows.scores = tuple(map(rows.settings.oriented, rows.scores))
        rows.weights = None if self._weight is None else numbers(self._weight)
        rows.slices, rows.subsets = slices, self.slicer.subsets
        if self.options.worst:
            keep = [ColumnRequest(name, "kept") for name in self.options.keep]
            rows.places = BatchPlaces(batch, counted, self._label[0], keep)
        ids = [checked_ids(batch, column, counted) for column in self._group]
        rows.extra = {name: numbers(column) for name, column in self._extra.items()}
        rows.extra |= group_keys(ids) if self._keys_groups else {}
        return rows

    def _encoded(self, batch: Batch, role: list[ColumnRequest], counted: Any, unknown: np.ndarray | None) -> np.ndarray:
        if not role:
            return np.zeros(batch.rows if counted is None else np.count_nonzero(counted), np.uint8)
        settings = self._labels.settings
        encode = self._labels.classes if settings.counts_pairs else self._labels.positives
        if role is not self._label and self.options.classes and settings.counts_pairs:
            encode = self._labels.answers
        if not settings.task.label_per_class:
            column = batch.columns[role[0]]
            if counted is not None or column.values.ndim > 1:
                column = Column(select(column, counted).values.reshape(-1), None, column.levels, column.untyped)
            return encode(column, partial(_locate, batch, role[0].name, counted))

        encoded = np.full((settings.width, batch.rows if counted is None else counted.sum()), UNKNOWN, np.uint8)
        first = 0
        for wanted in role:
            column = select(batch.columns[wanted], counted)
            # By label and then by row, as they are returned.
            values = column.values.reshape(encoded.shape[1], -1).T
            own = slice(first, first := first + len(values))
            known = None if unknown is None else ~(unknown[own] if counted is None else unknown[own, counted])
            locate = partial(_locate_label, batch, wanted.name, counted, known, encoded.shape[1])
            if known is None:
                encoded[own] = encode(Column(values.ravel(), None, column.levels), locate).reshape(values.shape)
            else:
                encoded[own][known] = encode(Column(values[known], None, column.levels), locate)
        return encoded


def _check_weights(batch: Batch, column: ColumnRequest, counted: np.ndarray | None) -> np.ndarray | None:
    """Return a mask of the rows whose weight is not 0, or None if all are."""
    return None if _check_range(batch, column, counted, "weight") > 0 else _one_a_row(batch, column) != 0


def _check_extra(batch: Batch, column: ColumnRequest, counted: np.ndarray | None, what: str) -> None:
    values, most = _one_a_row(batch, column), np.float64(limits.WEIGHT).view(np.uint64)
    # Read as unsigned, a negative number's bits are above all others, so one pass checks both ends.
    if values.dtype != np.float64 or values.view(np.uint64).max(initial=0) > most:
        _check_range(batch, column, counted, what)


def _check_range(batch: Batch, column: ColumnRequest, counted: np.ndarray | None, what: str) -> float:
    """Refuse a weight or another number that is negative or too large. Return the lowest in the batch."""
    values = _one_a_row(batch, column)
    lowest = float(values.min()) if len(values) else 1.0
    if not len(values) or (lowest >= 0 and float(values.max()) <= limits.WEIGHT):
        return lowest
    bad = (values < 0) | (values > np.float64(limits.WEIGHT))
    if (bad := bad if counted is None else bad & counted).any():
        row = int(bad.argmax())
        raise InputError(
            f"{batch.place(row, column.name)} has the {what} {values[row]}. "
            f"Each {what} must lie between 0 and {limits.WEIGHT:g}. To leave such rows out, use --where."
        )
    return lowest


def _one_a_row(batch: Batch, column: ColumnRequest) -> np.ndarray:
    values = batch.columns[column].values
    if values.size != batch.rows:
        raise InputError(f"{batch.origin}: column {column.name!r} is a list, but its option takes one number a row.")
    return values.reshape(-1)


def _locate(batch: Batch, name: str, counted: np.ndarray | None, row: int) -> str:
    return batch.place(batch_row(counted, row), name)


def _locate_label(batch: Batch, name: str, counted: Any, known: np.ndarray | None, rows: int, at: int) -> str:
    return _locate(batch, name, counted, batch_row(known, at) % rows)
