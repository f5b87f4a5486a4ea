"""Checked rows, as every statistic is given them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.partition import count_partitions, scatter
from fastcm.kernels.row_sums import add_by_slice, measure_rows
from fastcm.options.labels import Label
from fastcm.options.settings import Settings
from fastcm.ragged import offsets_of

# In a multilabel task: the row has no value for this label.
UNKNOWN = 2


class Problems(NamedTuple):
    """Rows as binary problems, the way kernels take them: read-only, and with an axis of classes first."""

    first_class: int
    labels: np.ndarray
    scores: Any
    pred: Any
    weights: Any
    slices: tuple[np.ndarray, ...]


class ClassScores(NamedTuple):
    """What follows from all of the scores of each row of a multiclass task."""

    # None where there are too many classes to hold them.
    probabilities: Any
    # The class with the highest score, and its probability.
    best: np.ndarray
    confidence: np.ndarray
    # The true class's probability or, from logits, its negative logarithm; and the classes ranked before it.
    own: np.ndarray
    ahead: np.ndarray
    total: np.ndarray
    squared_error: np.ndarray


class Places(Protocol):
    """Where rows came from, for the few that a statistic picks by their numbers."""

    @property
    def origin(self) -> str: ...

    @property
    def first_row(self) -> int:
        """No row has a lower number in the origin. They count from 1."""

    def after(self, rows: int) -> "Places": ...

    def rows(self, picked: np.ndarray) -> list[int]: ...

    def labels(self, picked: np.ndarray) -> list[Label | None]: ...

    def kept(self, picked: np.ndarray) -> list[dict[str, Any]]:
        """The values of the columns of `--keep`."""


@dataclass(slots=True)
class Rows:
    """The rows are the last axis of each array. With several classes or labels, those are the first."""

    settings: Settings
    # 1 for a positive row (bytes), or the class's number where pairs of classes are counted.
    label: np.ndarray
    # By model: float32 or float64 scores, and the float type that each class's were stored in.
    scores: tuple[np.ndarray, ...] = ()
    score_types: tuple[tuple[str, ...], ...] = ()
    # By model: hard predictions, in the form of the labels.
    preds: tuple[np.ndarray, ...] = ()
    # float64, above 0.
    weights: Any = None
    # For each `--by`, the subset of each row. Subset 0 is the whole, and there are `subsets` so far.
    slices: tuple[np.ndarray, ...] = ()
    subsets: int = 1
    # The columns that statistics asked for.
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)
    # With `--worst`. Such rows are counted as they come, and never gathered with others.
    places: Places | None = None
    _problems: list[Problems] | None = field(default=None, init=False)
    _class_scores: ClassScores | None = field(default=None, init=False)

    def __len__(self) -> int:
        return self.label.shape[-1]

    @property
    def pred(self) -> Any:
        return self.preds[0] if self.preds else None

    def arrays(self) -> list[np.ndarray]:
        every = self.label, *self.scores, *self.preds, self.weights, *self.slices, *self.extra.values()
        return [array for array in every if array is not None]

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Rows":
        return replace(
            self,
            label=change(self.label),
            scores=tuple(map(change, self.scores)),
            preds=tuple(map(change, self.preds)),
            weights=None if self.weights is None else change(self.weights),
            slices=tuple(map(change, self.slices)),
            extra={name: change(array) for name, array in self.extra.items()},
        )

    def cut(self, start: int, stop: int) -> "Rows":
        if stop - start >= len(self):
            return self
        some = self.map(lambda array: array[..., start:stop])
        some.places = self.places and self.places.after(start)
        return some

    def of_model(self, model: int) -> "Rows":
        if len(self.scores or self.preds) < 2:
            return self
        own = slice(model, model + 1)
        return replace(self, scores=self.scores[own], score_types=self.score_types[own], preds=self.preds[own])

    def counts(self) -> np.ndarray:
        """The rows of each subset."""
        return subset_counts(len(self), self.slices, self.subsets)

    def by_subset(self) -> Iterator[tuple["Rows", np.ndarray]]:
        """Yield the rows once for the whole and once for each `--by`, ordered by subset, with the subsets' offsets."""
        plain = replace(self, slices=())
        yield plain, np.array([0, len(self)])
        for slices in self.slices:
            offsets, order = offsets_of(subset_counts(0, [slices], self.subsets)), np.empty(len(self), np.uint32)
            scatter(frozen(slices), offsets.copy(), frozen(np.arange(len(self), dtype=np.uint32)), order)
            yield plain.map(partial(np.take, indices=order, axis=-1, mode="clip")), offsets

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum a value of each row over each subset."""
        values = frozen(values.astype(np.float64, copy=False))
        sums = np.zeros((self.subsets, 2))
        sums[0, 0] = values.sum()
        for slices in self.slices:
            add_by_slice(values, frozen(slices), sums)
        return sums[:, 0] + sums[:, 1]

    def class_scores(self) -> ClassScores:
        if self._class_scores is None and self.settings.is_wide:
            rows = [_of_wide_row(*row, self.settings.logits) for row in zip(self.label, self.scores[0].T, strict=True)]
            self._class_scores = ClassScores._make([None, *map(np.array, zip(*rows, strict=True))])
        elif self._class_scores is None:
            self._class_scores = _class_scores(frozen(self.label), frozen(self.scores[0]), self.settings.logits)
        return self._class_scores

    def predicted_classes(self) -> np.ndarray:
        return self.preds[0] if self.preds else self.class_scores().best

    def problems(self) -> list[Problems]:
        """One binary problem, or each class or label against the rest. Multiclass logits come after softmax."""
        if self._problems is None:
            self._problems = _problems(self)
        return self._problems


def subset_counts(rows: int, groupings: Sequence[np.ndarray], subsets: int) -> np.ndarray:
    counts = np.zeros(subsets, np.int64)
    counts[0] = rows
    for slices in groupings:
        count_partitions(frozen(slices), counts)
    return counts


def _problems(rows: Rows) -> list[Problems]:
    task, labels, scores, pred = rows.settings.task, rows.label, rows.scores[0] if rows.scores else None, rows.pred
    if task.exclusive_classes:
        labels = (labels == np.arange(rows.settings.width, dtype=labels.dtype)[:, None]).view(np.uint8)
        scores, pred = rows.class_scores().probabilities, None
    if not (task.label_per_class and labels.max() == UNKNOWN):
        return [_problem(0, (labels, scores, pred), rows.weights, rows.slices)]
    return [
        _problem(
            number,
            [None if array is None else array[number][known] for array in (labels, scores, pred)],
            None if rows.weights is None else rows.weights[known],
            [each[known] for each in rows.slices],
        )
        for number, known in enumerate(labels != UNKNOWN)
    ]


def _problem(
    first_class: int, by_class: Sequence[np.ndarray | None], weights: np.ndarray | None, slices: Sequence[np.ndarray]
) -> Problems:
    arrays: list[Any] = [a if a is None else frozen(a if a.ndim == 2 else a[None]) for a in by_class]
    labels, scores, pred = arrays
    weights = None if weights is None else frozen(weights)
    return Problems(first_class, labels, scores, pred, weights, tuple(map(frozen, slices)))


def _class_scores(labels: np.ndarray, scores: np.ndarray, logits: bool) -> ClassScores:
    def measured(scores: np.ndarray) -> np.ndarray:
        out = np.empty((6, len(labels)))
        measure_rows(labels, scores, out)
        return out

    own, top, best, ahead, total, error = measured(scores)
    if logits:
        scores, log_total = softmax(scores)
        with np.errstate(invalid="ignore", over="ignore"):
            own = np.where(own == top, 0, top - own) + log_total
        _, top, _, _, total, error = measured(frozen(scores))
    return ClassScores(scores, best.astype(np.int32), top.astype(scores.dtype), own, ahead, total, error)


@np.errstate(invalid="ignore", over="ignore")
def _of_wide_row(label: int, scores: np.ndarray, logits: bool) -> tuple[Any, ...]:
    """The other fields of `ClassScores`. A row at a time, since one alone fills the cache."""
    best, shares = scores.argmax(), scores.astype(np.float64)
    top, own = shares[best], shares[label]
    ahead = np.count_nonzero(scores[:label] >= scores[label]) + np.count_nonzero(scores[label:] > scores[label])
    if logits:
        shares = np.exp(np.subtract(shares, top, out=shares), out=shares) if np.isfinite(top) else 1.0 * (shares == top)
        own = (0 if own == top else top - own) + np.log(total := shares.sum())
        shares *= 1 / total
    confidence, total = shares[best], shares.sum()
    shares[label] -= 1
    return best, confidence, own, ahead, total, np.einsum("i,i", shares, shares)


def softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities of logits in the shape (classes, rows), and each row's log(Σ exp) less its top logit."""
    top = logits.max(axis=0).astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        shares = np.subtract(logits, top, order="C")
    if not np.isfinite(top).all():
        shares[logits == top] = 0
    np.exp(shares, out=shares)
    # Class by class, so that a row's sum does not depend on how many rows come with it.
    total = np.zeros(len(top))
    for of_class in shares:
        total += of_class
    shares /= total
    return shares, np.log(total)
