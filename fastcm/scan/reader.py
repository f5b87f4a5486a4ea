"""Check a batch and turn it into rows to count. Every row is evaluated, dropped or filtered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.scan.columns import ScoreColumns, absent, batch_row, score_columns, select, width_of
from fastcm.scan.labels import LabelCoder, has_label
from fastcm.scan.one_hot import OneHot, decoded, joined
from fastcm.scan.rows import UNKNOWN, Rows
from fastcm.scan.slicing import Slicer, wanted_for
from fastcm.sources.batch import Batch, Column, Request, Wanted
from fastcm.spec import limits
from fastcm.spec.labels import Label
from fastcm.spec.layout import Layout, Widths
from fastcm.spec.options import ScanOptions
from fastcm.spec.spellings import Spellings

# Gives the layout for the widths that a batch has, or refuses them. The second argument names the batch's origin.
Settle = Callable[[Widths, str], Layout]
_PLAIN_TYPES = {np.dtype(name): (name,) for name in ("float32", "float64")}


def request_for(options: ScanOptions) -> Request:
    columns = [
        *(Wanted(name, "value") for name in (*options.label, *options.pred)),
        *(Wanted(name, "number") for name in (*options.score, options.weight) if name is not None),
        *(wanted_for(key) for keys in options.by for key in keys),
    ]
    # A column that is also read as numbers or times is a `Wanted` of its own there.
    plain = {key.column for keys in options.by for key in keys if key.is_plain}
    only_keys = frozenset(plain - {*options.label, *options.pred})
    return Request(tuple(dict.fromkeys(columns)), options.where, options.encoding, options.names, keys=only_keys)


@dataclass(slots=True)
class Reading:
    # None when the batch has no row to count.
    rows: Rows | None
    # The float type that each class's score is stored in.
    score_types: tuple[str, ...]
    # For each `--by`, the slice of each row in `rows`.
    groups: list[np.ndarray]
    filtered: int = 0
    # The rows that are dropped, and those of weight 0: how many, and their slices for each `--by`.
    dropped: tuple[int, list[np.ndarray]] | None = None
    weightless: tuple[int, list[np.ndarray]] | None = None


class RowReader:
    def __init__(
        self, options: ScanOptions, settle: Settle, also_required: Sequence[str] = (), labels_seen: Sequence[Label] = ()
    ) -> None:
        """A row also counts as missing when it lacks one of the scores `also_required`."""
        self.options = options
        self.layout: Layout | None = None
        self.labels: LabelCoder | None = None
        self.slicers = [Slicer(keys) for keys in options.by]
        self.text_keys: frozenset[str] = frozenset()
        self._is_plain = False
        self._settle, self._labels_seen = settle, labels_seen
        self._label = [Wanted(name, "value") for name in options.label]
        self._pred = [Wanted(name, "value") for name in options.pred]
        self._may_be_one_hot = options.task == "multiclass"
        if self._may_be_one_hot:
            self._label, self._pred = [joined(options.label)], [joined(options.pred)] if options.pred else []
        self._score = [Wanted(name, "number") for name in options.score]
        self._weight = None if options.weight is None else Wanted(options.weight, "number")
        others = [Wanted(name, "number") for name in (*also_required, options.weight) if name is not None]
        self._besides_labels = [*self._score, *self._pred, *others]
        self._required = [*self._label, *self._besides_labels]
        self._slice_coders = [coder for slicer in self.slicers for coder in slicer.coders]

    def spelling_as(self, spellings: Mapping[str, Spellings]) -> "RowReader":
        """Name the slices as a state of the same rows does, so that they can be looked up in it."""
        for slicer in self.slicers:
            slicer.spellings = spellings
        return self

    def mark(self) -> tuple[Any, ...]:
        """Note what the reader has learned so far, for `restore`."""
        coders = self._slice_coders if self.labels is None else [self.labels, *self._slice_coders]
        return self.layout, self.labels, self.text_keys, coders, [len(coder.numbers) for coder in coders]

    def restore(self, mark: tuple[Any, ...]) -> None:
        self.layout, self.labels, self.text_keys, coders, sizes = mark
        for coder, size in zip(coders, sizes, strict=True):
            coder.truncate(size)

    def read(self, batch: Batch) -> Reading:
        return self.read_plain(batch) or self.read_any(batch)

    def read_plain(self, batch: Batch) -> Reading | None:
        """The usual case, a float for each row and nothing new or missing, at a cost that suits a loop of updates."""
        labels = self.labels
        if not self._is_plain or labels is None:
            return None
        label, score = batch.columns[self._label[0]], batch.columns[self._score[0]]
        scores, stored = score.values, _PLAIN_TYPES.get(score.values.dtype)
        if (
            not stored
            or batch.keep is not None
            or not scores.ndim == label.values.ndim == 1
            or absent(score) is not None
        ):
            return None
        truth = labels.known_positives(label)
        return None if truth is None else Reading(Rows(truth, scores, None, None), stored, [])

    def read_any(self, batch: Batch) -> Reading:
        one_hot: dict[str, OneHot] = {}
        if self._may_be_one_hot:
            batch, one_hot = decoded(batch, self.options)
        columns = batch.columns
        reading = Reading(None, (), [])
        kept, complete, unknown = batch.keep, None, None
        for wanted in self._required:
            if self.options.ignore_label or absent(columns[wanted]) is not None:
                kept, complete, unknown = self._sort_out(batch)
                break
        counted = kept if complete is None else complete
        weighty = None if self._weight is None else self._check_weights(batch, self._weight, counted)
        if kept is not None:
            reading.filtered = batch.rows - int(np.count_nonzero(kept))
        if self.slicers:
            reading.groups = self._number_slices(batch, kept)
        if complete is not None or weighty is not None:
            groups = reading.groups
            kept = np.ones(batch.rows, bool) if kept is None else kept
            evaluated = kept if counted is None else counted
            counted = evaluated if weighty is None else evaluated & weighty
            reading.dropped, reading.weightless = (
                (int(np.count_nonzero(mask)), [numbers[mask[kept]] for numbers in groups])
                for mask in (kept & ~evaluated, evaluated & ~counted)
            )
            reading.groups = [numbers[counted[kept]] for numbers in groups]
        if batch.rows and (counted is None or counted.any()):
            for role in one_hot.values():
                role.check(batch, counted)
            self._fill(reading, batch, counted, unknown, one_hot)
        if self.slicers:
            self._check_slices(batch)
        return reading

    def _sort_out(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Mark the rows that pass the filters, those among them that lack nothing, and the unknown labels."""
        columns, options = batch.columns, self.options
        kept: Any = batch.keep
        labels = [columns[wanted] for wanted in self._label]
        several = width_of(labels) > 1
        unknown = np.zeros((width_of(labels), batch.rows), bool) if several else None
        if options.ignore_label:
            ignored = np.vstack([has_label(column, options.ignore_label).T for column in labels])
            unknown = ignored if several else None
            kept = ~ignored.all(axis=0) if kept is None else kept & ~ignored.all(axis=0)

        lacking = None
        for wanted in self._besides_labels if several and options.drop_missing else self._required:
            gaps: Any = absent(columns[wanted])
            if gaps is None:
                continue
            gaps = gaps if gaps.ndim == 1 else gaps.any(axis=1)
            gaps = gaps if kept is None else gaps & kept
            if not options.drop_missing and gaps.any():
                raise InputError(
                    f"{batch.place(int(gaps.argmax()), wanted.name)} is null or NaN. "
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

    def _check_weights(self, batch: Batch, wanted: Wanted, counted: np.ndarray | None) -> np.ndarray | None:
        """Return a mask of the rows whose weight is not 0, or None if all are."""
        weights = _weights(batch, wanted)
        if not len(weights) or (weights.min() > 0 and float(weights.max()) <= limits.WEIGHT):
            return None
        bad = (weights < 0) | (weights > np.float64(limits.WEIGHT))
        if (bad := bad if counted is None else bad & counted).any():
            row = int(bad.argmax())
            raise InputError(
                f"{batch.place(row, wanted.name)} has the weight {weights[row]}. "
                f"A weight must lie between 0 and {limits.WEIGHT:g}. To leave such rows out, use --where."
            )
        return weights != 0

    def _number_slices(self, batch: Batch, kept: np.ndarray | None) -> list[np.ndarray]:
        return [
            slicer.number([select(batch.columns[wanted_for(key)], kept) for key in slicer.keys], batch.origin)
            for slicer in self.slicers
        ]

    def _check_slices(self, batch: Batch) -> None:
        settings = self.layout.settings if self.layout else None
        largest = max(self.slicers, key=len)
        by = ",".join(key.name for key in largest.keys)
        limits.check_slices(sum(map(len, self.slicers)), len(settings.classes or (0,)) if settings else 1, by)
        for key in (key for slicer in self.slicers for key in slicer.keys):
            column = batch.columns[wanted_for(key)]
            if key.name in self.text_keys or column.untyped or not column.levels:
                continue
            if any(issubclass(kind, str | bytes) for kind in set(map(type, column.levels))):
                self.text_keys |= {key.name}

    def _fill(
        self,
        reading: Reading,
        batch: Batch,
        counted: np.ndarray | None,
        unknown: np.ndarray | None,
        one_hot: Mapping[str, OneHot],
    ) -> None:
        columns = batch.columns
        scores = [columns[wanted] for wanted in self._score]
        widths = (
            width_of([columns[wanted] for wanted in self._label]),
            width_of(scores),
            width_of([columns[wanted] for wanted in self._pred]) if self._pred else 0,
        )
        if one_hot:
            widths = Widths(*widths)._replace(**{role: width_of(read.columns) for role, read in one_hot.items()})
        if self.layout is None or widths != self.layout.widths:
            self.layout = self._settle(Widths(*widths), batch.origin)
            self.labels = LabelCoder(self.layout.settings, self._labels_seen)
            nothing_else = len(self._required) == 2 and not self.slicers and not self.options.ignore_label
            self._is_plain = nothing_else and self.layout.settings.task == "binary" and widths == (1, 1, 0)
        truth = self._coded(batch, self._label, counted, unknown)
        pred = self._coded(batch, self._pred, counted, None) if self._pred else None
        found = ScoreColumns(None, ())
        if scores:
            found = score_columns(scores, counted, self.layout, batch)
        weights = None
        if self._weight is not None:
            weights = _weights(batch, self._weight)
            weights = (weights if counted is None else weights[counted]).astype(np.float64, copy=False)
        reading.rows, reading.score_types = Rows(truth, found.values, pred, weights), found.types

    def _coded(self, batch: Batch, role: list[Wanted], counted: Any, unknown: np.ndarray | None) -> np.ndarray:
        assert self.labels is not None
        settings = self.labels.settings
        code = self.labels.classes if settings.counts_pairs else self.labels.positives
        if settings.task != "multilabel":
            column = batch.columns[role[0]]
            if counted is not None or column.values.ndim > 1:
                column = Column(select(column, counted).values.reshape(-1), None, column.levels)
            return code(column, partial(_locate, batch, role[0].name, counted))

        counted = np.ones(batch.rows, bool) if counted is None else counted
        coded = np.full((settings.width, np.count_nonzero(counted)), UNKNOWN, np.uint8)
        each = (
            (wanted.name, values, batch.columns[wanted].levels)
            for wanted in role
            for values in batch.columns[wanted].values.reshape(batch.rows, -1).T
        )
        for number, (name, values, levels) in enumerate(each):
            known = counted if unknown is None else counted & ~unknown[number]
            found = code(Column(values[known], None, levels), partial(_locate, batch, name, known))
            coded[number, known[counted]] = found
        return coded


def _weights(batch: Batch, wanted: Wanted) -> np.ndarray:
    values = batch.columns[wanted].values
    if values.size != batch.rows:
        raise InputError(f"{batch.origin}: column {wanted.name!r} is a list, but --weight takes one number a row.")
    return values.reshape(-1)


def _locate(batch: Batch, name: str, counted: np.ndarray | None, row: int) -> str:
    return batch.place(batch_row(counted, row), name)
