"""What a comparison's second pass sums besides scores: the decisions, and the measures of whole rows."""

from collections.abc import Sequence

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.paired_sums import compare_classes, compare_labels
from fastcm.options.settings import Settings
from fastcm.statistics.contract import Arrays, OtherRows, Shapes
from fastcm.statistics.row_means import flags_of, measure_names, measures_of, moment_sums
from fastcm.statistics.rows import Rows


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
        preds = [frozen(own.class_scores().best if own.pred is None else own.pred) for own in models]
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
