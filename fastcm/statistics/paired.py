"""The sums of a comparison's second pass, which sets each row's part in a model against its part in the baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastcm.float_types import rounded
from fastcm.formulas.histograms import NEGATIVES, POSITIVES, Histograms
from fastcm.kernels.histogram.windows import BLOCK, find_bins, index_windows
from fastcm.kernels.jit import frozen
from fastcm.kernels.paired_sums import RANK_BLOCK, add_to_averages, compare_classes, compare_labels, gather_influences
from fastcm.kernels.tally import sum_differences
from fastcm.options.settings import Settings
from fastcm.ragged import offsets_of
from fastcm.statistics.contract import Arrays, Axes, OtherRows, Part, Placed, Shapes, Statistic
from fastcm.statistics.histogram.pieces import Windows
from fastcm.statistics.row_means import flags_of, measure_names, measures_of, moment_sums
from fastcm.statistics.rows import UNKNOWN, Rows

_SUMS, _MOST_ENTRIES = 17, 2**22
# The values (rows × classes) that are compared at once, so that memory stays flat. Many slices take more.
_USUAL_VALUES, _MOST_VALUES = 2**18, 2**20


class Differences(Protocol):
    """Some of the sums that set a candidate against the baseline."""

    shapes: Shapes

    def add(self, models: Sequence[Rows], sums: Sequence[Arrays]) -> None:
        """Take the same rows for each model, the baseline first, and add to each candidate's sums."""


@dataclass
class PairedDifferences(Statistic):
    """It needs the states of a first pass, so no scan enables it. The candidates are its arrays' first axis."""

    differences: Sequence[Differences]
    candidates: int

    def empty(self, settings: Settings) -> Arrays:
        shapes = {name: shape for each in self.differences for name, shape in each.shapes.items()}
        return {name: np.zeros((self.candidates, *shape)) for name, shape in shapes.items()}

    def add(self, part: Arrays, rows: Rows) -> None:
        # Fresh sums for each batch keep the rounding of long sums small.
        fresh, width = self.empty(rows.settings), rows.settings.width
        run = max(min(max(_USUAL_VALUES, 2 * rows.subsets * width), _MOST_VALUES) // width, 256)
        for start in range(0, len(rows), run):
            some = rows.cut(start, start + run)
            models = [some.of_model(model) for model in range(self.candidates + 1)]
            for differences in self.differences:
                differences.add(models, by_candidate(fresh))
        for name, total in part.items():
            total += fresh[name]

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        # All parts of a second pass number their subsets and labels as the first pass's state does.
        return {name: sum((part[name] for part, *_ in parts), zero) for name, zero in self.empty(axes.settings).items()}


class CandidateSums(NamedTuple):
    """One candidate's share of them, and the variances of its changes in the metrics over all classes."""

    sums: Arrays
    variances: Mapping[str, np.ndarray]


def by_candidate(part: Part) -> list[Arrays]:
    return [dict(zip(part, own, strict=True)) for own in zip(*part.values(), strict=True)]


class PairedSums(NamedTuple):
    """The sums of `ScoreDifferences`, for each unit."""

    # Of the candidate's loss less the baseline's, x: the sums of w·x, w²·x and w²·x².
    log_loss: np.ndarray
    brier: np.ndarray
    # The sum of w² × (the difference of a row's influences)²: on ROC AUC, over the negatives and over the positives,
    # and on average precision.
    roc_auc: np.ndarray
    average_precision: np.ndarray
    # The sums of w, and of w², over the rows that one model alone flags: the positives that the baseline does, those
    # that the candidate does, and the negatives likewise.
    discordant: np.ndarray
    discordant2: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "PairedSums":
        return cls(sums[:, :3], sums[:, 3:6], sums[:, 6:8].T, sums[:, 8], sums[:, 9:13].T, sums[:, 13:17].T)


class Influences:
    """What a row does to a model's metrics, found through its bin in the first pass's histograms."""

    def __init__(self, histograms: Histograms, blocks: Iterable[tuple[Any, np.ndarray]], settings: Settings) -> None:
        """Each block has the places of some bins, and their influences in the shape (bins, label, metric)."""
        self._histograms, self.units = histograms, len(histograms.offsets) - 1
        # The bins of small slices mostly have one label, so the table has a row only for each that occurs.
        occurs = np.zeros((2, histograms.offsets[-1] // RANK_BLOCK + 1, RANK_BLOCK), bool)
        by_bin = occurs.reshape(2, -1)
        by_bin[:, : histograms.offsets[-1]] = histograms.bins[NEGATIVES : POSITIVES + 1] > 0
        starts = offsets_of(occurs.sum(axis=-1).ravel())
        self._starts = starts[:-1].reshape(2, -1)
        self._ranks = (occurs.cumsum(axis=-1, dtype=np.uint8) - occurs).reshape(2, -1)
        self._table = np.zeros((starts[-1] + 1, 2))
        for places, values in blocks:
            for label in range(2):
                bins = np.r_[places][held := by_bin[label, places]]
                self._table[self._starts[label, bins // RANK_BLOCK] + self._ranks[label, bins]] = values[held, label]
        self.threshold = settings.threshold or 0.0
        # A pin parts two bins that share a key.
        self._most_entries = 0 if settings.pins else _MOST_ENTRIES

    def of_rows(self, labels: np.ndarray, scores: np.ndarray, row_offsets: np.ndarray) -> np.ndarray:
        """Return the shape (rows, metric), for rows in order of unit."""
        found, slots = np.empty(len(scores), np.int64), np.zeros(BLOCK + 1, np.uint32)
        bins, offsets, _ = self._histograms
        if find_bins(scores, row_offsets, self._windows, frozen(bins.T), frozen(offsets), found, slots):
            raise OtherRows
        values = np.empty((len(scores), 2))
        gather_influences(labels, found, frozen(self._starts), frozen(self._ranks), frozen(self._table), values)
        return frozen(values)

    @cached_property
    def _windows(self) -> tuple[np.ndarray, np.ndarray]:
        """Built where they are first used, so that only the bins travel to a worker."""
        (bins, offsets, _), windows = self._histograms, Windows(self._histograms, self._most_entries)
        bin_of = np.full(windows.size, -1, np.int32)
        index_windows(frozen(bins.T), frozen(offsets), windows.table, bin_of)
        return windows.table, bin_of


class ScoreDifferences:
    """The scores of each binary problem. Where there are classes, the discordant rows are those of the decisions."""

    def __init__(self, models: Sequence[Influences], lines: Sequence[np.ndarray], subsets: int) -> None:
        """Where there are classes, `lines` has each model's for `add_to_averages`."""
        self._models, self._lines = models, lines
        # `averages` has the sums of w² × (the difference of a row's influences)², by subset, metric and average.
        self.shapes: Shapes = {"scores": (models[0].units, _SUMS), **({"averages": (subsets, 2, 2)} if lines else {})}

    def add(self, models: Sequence[Rows], sums: Sequence[Arrays]) -> None:
        whole, settings = models[0], models[0].settings
        thresholds = [
            rounded(model.threshold, own.score_types[0][0]) for model, own in zip(self._models, models, strict=True)
        ]
        for (rows, offsets), subsets in zip(_by_unit(models), (None, *whole.slices), strict=True):
            labels, scores = frozen(rows.label), list(map(frozen, rows.scores))
            weights, logits = None if rows.weights is None else frozen(rows.weights), settings.raw_logits or None
            old = self._models[0].of_rows(labels, scores[0], offsets)
            before = self._on_averages(0, rows, offsets, old, len(whole))
            for model, own in enumerate(sums, 1):
                new = self._models[model].of_rows(labels, scores[model], offsets)
                pair, limits = (scores[0], scores[model]), (thresholds[0], thresholds[model])
                sum_differences(labels, pair, weights, logits, offsets, limits, (old, new), own["scores"])
                if self._lines:
                    moved = self._on_averages(model, rows, offsets, new, len(whole)) - before
                    _add_squares(own["averages"], moved, whole.weights, subsets)

    def _on_averages(self, model: int, rows: Rows, offsets: np.ndarray, influences: np.ndarray, count: int) -> Any:
        if not self._lines:
            return None
        found, origins, lines = np.zeros((count, 2, 2)), frozen(rows.extra["origin"]), frozen(self._lines[model])
        add_to_averages(frozen(rows.label), origins, offsets, influences, lines, found)
        return found


def _add_squares(
    totals: np.ndarray, values: np.ndarray, weights: np.ndarray | None, subsets: np.ndarray | None
) -> None:
    for place in np.ndindex(totals.shape[1:]):
        squares = (values[:, *place] * (1 if weights is None else weights)) ** 2
        found = [squares.sum()] if subsets is None else np.bincount(subsets, squares)
        totals[: len(found), *place] += found


def _by_unit(models: Sequence[Rows]) -> Iterator[tuple[Rows, np.ndarray]]:
    """Like `Rows.by_subset`, with a binary row for each class of each row, and the scores of all models."""
    rows, task, width = models[0], models[0].settings.task, models[0].settings.width
    if not task.has_classes:
        yield from replace(rows, scores=tuple(own.scores[0] for own in models)).by_subset()
        return
    classes = np.arange(width, dtype=np.int32)[:, None]
    labels = (rows.label == classes).view(np.uint8) if task.exclusive_classes else rows.label
    known = labels != UNKNOWN
    scores = [own.class_scores().probabilities if task.exclusive_classes else own.scores[0] for own in models]
    slices = tuple(subsets * np.int32(width) + classes for subsets in rows.slices)
    weights = None if rows.weights is None else np.broadcast_to(rows.weights, labels.shape)
    wide = Rows(rows.settings, labels, tuple(scores), weights=weights, slices=slices, subsets=rows.subsets * width)
    wide.extra = {"origin": np.broadcast_to(np.arange(len(rows), dtype=np.int32), labels.shape)}
    ordered = wide.map(np.ravel if known.all() else lambda array: array[known]).by_subset()
    # The whole's rows are in order of class as they are.
    yield next(ordered)[0], offsets_of(known.sum(axis=1))
    yield from ordered


class ClassDecisions:
    """Each row is of one class. The sums are those of `kernels.paired_sums`."""

    def __init__(self, slopes: np.ndarray, keys: np.ndarray, side: int, subsets: int) -> None:
        """`slopes` has the shape (models, items, cells, metrics). An item's key is its subset × side + class."""
        owners, self._classes = np.divmod(keys, side)
        self._offsets, self._side = np.searchsorted(owners, np.arange(subsets + 1)), side
        self._slopes = slopes[:, :, :3] - slopes[:, :, 3:]
        self._shifts = np.zeros((len(slopes), subsets, slopes[0].shape[-1]))
        for shift, each in zip(self._shifts, slopes, strict=True):
            np.add.at(shift, owners, each[:, 3] - slopes[0][:, 3])
        self.shapes: Shapes = {"discordant": (len(keys), 2, 4), "squares": self._shifts.shape[1:]}

    def add(self, models: Sequence[Rows], sums: Sequence[Arrays]) -> None:
        truth, (weights, groupings) = frozen(models[0].label), _weights_and_subsets(models[0])
        items = frozen(self._offsets), frozen(self._classes), self._side
        preds = [frozen(own.predicted_classes()) for own in models]
        for model, own in enumerate(sums, 1):
            pair, slopes = (preds[0], preds[model]), (frozen(self._slopes[0]), frozen(self._slopes[model]))
            shift, out = frozen(self._shifts[model]), (own["discordant"], own["squares"])
            if not all(compare_classes(truth, pair, weights, each, items, slopes, shift, *out) for each in groupings):
                raise OtherRows


class LabelDecisions:
    """Each label is a binary problem. So is a class against the rest, if `positive` gives its number."""

    def __init__(self, slopes: np.ndarray, subsets: int, positive: int | None = None) -> None:
        self._slopes, self._positive = slopes, positive
        self.shapes: Shapes = {"discordant": (len(slopes[0]), 2, 4), "squares": (subsets, slopes[0].shape[-1])}

    def add(self, models: Sequence[Rows], sums: Sequence[Arrays]) -> None:
        if self._positive is None:
            marks = [models[0].label, *map(flags_of, models)]
        else:
            truth, invalid = models[0].label[None] == self._positive, len(models[0].settings.classes or ()) or -1
            marks = [truth, *(np.where(own.pred == invalid, ~truth, own.pred == self._positive) for own in models)]
        labels, *flags = (frozen(each.view(np.uint8)) for each in marks)
        weights, groupings = _weights_and_subsets(models[0])
        for model, own in enumerate(sums, 1):
            pair, slopes = (flags[0], flags[model]), (frozen(self._slopes[0]), frozen(self._slopes[model]))
            for subsets in groupings:
                compare_labels(labels, pair, weights, subsets, slopes, own["discordant"], own["squares"])


def _weights_and_subsets(rows: Rows) -> tuple[np.ndarray | None, list[np.ndarray]]:
    weights = None if rows.weights is None else frozen(rows.weights)
    return weights, [frozen(subsets) for subsets in (np.zeros(len(rows), np.int32), *rows.slices)]


class MeanDifferences:
    """Of each measure of a whole row, the candidate's less the baseline's, x: the sums of w·x, w²·x and w²·x².

    With several labels a row, also the weight of the rows that each model alone gets wholly right.
    """

    def __init__(self, settings: Settings, subsets: int) -> None:
        self.shapes: Shapes = {"moments": (len(measure_names(settings)), 3, subsets), "only_right": (2, subsets)}

    def add(self, models: Sequence[Rows], sums: Sequence[Arrays]) -> None:
        names, before = measure_names(models[0].settings), measures_of(models[0])
        for rows, own in zip(models[1:], sums, strict=True):
            for name, total, old, new in zip(names, own["moments"], before, measures_of(rows), strict=True):
                # Infinite losses leave the test undefined.
                with np.errstate(invalid="ignore"):
                    total += moment_sums(rows, np.subtract(new, old, dtype=np.float64))
                if name == "subset_accuracy":
                    own["only_right"] += [moment_sums(rows, alone)[0] for alone in (old & ~new, new & ~old)]
