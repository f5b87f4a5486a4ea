"""Set hard predictions against the labels, and count the outcomes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcm.formulas.counts import Counts
from fastcm.kernels.jit import frozen
from fastcm.kernels.label_codes import NARROW, cross_tabulate
from fastcm.metrics._arrays import Labels, as_weights, is_sparse
from fastcm.metrics._targets import MULTILABEL, SINGLE_LABEL, Target, positions, read_target
from fastcm.options.labels import Label


class LabelPairs(NamedTuple):
    """Single-label outcomes: the mass of each (truth, prediction), as positions in `classes`. Pairs may repeat."""

    classes: list[Label]
    truth: np.ndarray
    prediction: np.ndarray
    mass: np.ndarray
    # The classes among the labels, whatever their weight.
    true_classes: Sequence[Label]
    weighted: bool

    @property
    def kind(self) -> str:
        return "binary" if len(self.classes) <= 2 else "multiclass"

    def right_and_total(self) -> tuple[float, float]:
        return float(self.mass[self.truth == self.prediction].sum()), float(self.mass.sum())

    def counts(self, labels: Sequence[Label] | None = None) -> Counts:
        """Count each class against the rest."""
        right = self.truth == self.prediction
        errors = np.where(right, 0.0, self.mass)
        # The spare last class stands for the labels that no row has.
        size = len(self.classes) + 1
        tp = np.bincount(self.truth, self.mass - errors, size)
        fp = np.bincount(self.prediction, errors, size)
        fn = np.bincount(self.truth, errors, size)
        cells = np.array([tp, fp, fn, (tp.sum() - tp) + (fp.sum() - fp - fn)])
        # scikit-learn's counts are floats when no row is right, and its report prints them so.
        if not self.weighted and tp.any():
            cells = cells.astype(np.int64)
        if labels is None:
            return Counts(*cells[:, :-1])
        classes = self.classes
        if len(labels) and isinstance(labels[0], str) != isinstance(classes[0], str):
            # Asked for 1 among text labels, scikit-learn finds "1", and the other way round.
            labels, classes = list(map(str, labels)), list(map(str, classes))
        return Counts(*cells[:, positions(labels, classes)])

    def matrix(self, labels: Sequence[Label]) -> np.ndarray:
        """Return the confusion matrix of the rows whose label and prediction are both among `labels`."""
        place = positions(self.classes, labels)
        rows, columns, size = place[self.truth], place[self.prediction], len(labels)
        kept = (rows >= 0) & (columns >= 0)
        cells = np.bincount((rows * size + columns)[kept], self.mass[kept], size * size)
        return cells.astype(np.float64, copy=False).reshape(size, size)


class Indicators(NamedTuple):
    """Multilabel outcomes: two matrices of one shape, both dense or both sparse."""

    truth: Any
    prediction: Any
    weights: np.ndarray | None

    @property
    def kind(self) -> str:
        return MULTILABEL

    @property
    def classes(self) -> list[int]:
        return list(range(self.truth.shape[1]))

    def errors_by_row(self) -> np.ndarray:
        return _row_sums(self.truth != self.prediction)

    def right_and_total(self) -> tuple[float, float]:
        right = self.errors_by_row() == 0
        if self.weights is None:
            return float(np.count_nonzero(right)), float(right.size)
        return float((self.weights * right).sum()), float(self.weights.sum())

    def counts(self, labels: Sequence[Label] | None = None) -> Counts:
        """Count each label over the rows."""
        tp, predicted, true = (_column_sums(marks, self.weights) for marks in self._marks(labels))
        fp, fn = predicted - tp, true - tp
        total = self.truth.shape[0] if self.weights is None else self.weights.sum()
        return Counts(tp, fp, fn, total - tp - fp - fn)

    def counts_by_row(self, labels: Sequence[Label] | None) -> Counts:
        """Count each row over the labels."""
        tp, predicted, true = (_row_sums(marks) for marks in self._marks(labels))
        fp, fn = predicted - tp, true - tp
        counts = Counts(tp, fp, fn, len(self.classes if labels is None else labels) - tp - fp - fn)
        return counts if self.weights is None else Counts(*(cell * self.weights for cell in counts))

    def _marks(self, labels: Sequence[Any] | None) -> tuple[Any, Any, Any]:
        """Mark the cells that are true and predicted, those predicted, and those true."""
        truth, prediction = self.truth != 0, self.prediction != 0
        if labels is not None:
            last = truth.shape[1] - 1
            if not 0 <= min(labels, default=0) <= max(labels, default=0) <= last:
                found = f"{max(labels)} > {last}" if max(labels) > last else f"{min(labels)} < 0"
                raise ValueError(f"All labels must be in [0, n labels) for multilabel targets. Got {found}")
            truth, prediction = truth[:, labels], prediction[:, labels]
        return truth.multiply(prediction) if is_sparse(truth) else truth & prediction, prediction, truth


def _row_sums(marks: Any) -> np.ndarray:
    return np.asarray(marks.sum(axis=1), np.int64).ravel()


def _column_sums(marks: Any, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.asarray(marks.sum(axis=0), np.int64).ravel()
    # Unlike a product, einsum makes no float copy of the whole matrix.
    return marks.T @ weights if is_sparse(marks) else np.einsum("ij,i->j", np.ascontiguousarray(marks), weights)


def read_outcomes(y_true: Labels, y_pred: Labels, sample_weight: ArrayLike | None) -> LabelPairs | Indicators:
    truth, prediction = read_target(y_true), read_target(y_pred, "y_pred")
    weights = as_weights(sample_weight, truth.values, prediction.values)
    if truth.kind in SINGLE_LABEL and prediction.kind in SINGLE_LABEL:
        return _pair_up(truth, prediction, weights)
    if truth.kind != prediction.kind:
        raise ValueError(f"Classification metrics can't handle a mix of {truth.kind} and {prediction.kind} targets")
    if truth.kind != MULTILABEL:
        raise ValueError(f"{truth.kind} is not supported")
    first, second = truth.values, prediction.values
    if first.shape != second.shape:
        raise ValueError("Multi-label binary indicator input with different numbers of labels")
    if is_sparse(first) or is_sparse(second):
        sparse = type(first if is_sparse(first) else second)
        first, second = sparse(first), sparse(second)
    return Indicators(first, second, weights)


def read_pairs(y_true: Labels, y_pred: Labels, sample_weight: ArrayLike | None) -> LabelPairs:
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    if not isinstance(outcomes, LabelPairs):
        raise ValueError(f"{outcomes.kind} is not supported")
    return outcomes


def _pair_up(truth: Target, prediction: Target, weights: np.ndarray | None) -> LabelPairs:
    if truth.is_text != prediction.is_text:
        raise ValueError(
            "Mix of label input types (string and number); "
            f"Got {np.array(truth.classes)} and {np.array(prediction.classes)}."
        )
    exact = sorted({*truth.classes, *prediction.classes})
    # The classes are named in their common type, unless that changes one, as floats do to 64-bit hashes.
    alike = np.array(exact).tolist()
    classes = alike if alike == exact else exact
    true_codes, predicted_codes, mass = _count_codes(truth, prediction, weights)
    return LabelPairs(
        classes,
        truth.positions_by_code(classes).take(true_codes),
        prediction.positions_by_code(classes).take(predicted_codes),
        mass,
        truth.classes,
        weights is not None,
    )


def _count_codes(first: Target, second: Target, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Return pairs of codes and their mass."""
    rows = first.codes.size
    shape = max(first.class_codes) + 1, max(second.class_codes) + 1
    if shape[0] * shape[1] > max(rows, NARROW**2):
        # A table would be larger than the rows themselves.
        return first.codes, second.codes, np.ones(rows) if weights is None else weights
    if weights is None and first.kind == second.kind == "binary":
        table = _count_two_by_two(first, second, shape)
    else:
        table = np.zeros(shape)
        common = np.promote_types(first.codes.dtype, second.codes.dtype)
        codes = [frozen(target.codes.astype(common, copy=False)) for target in (first, second)]
        cross_tabulate(codes[0], codes[1], None if weights is None else frozen(weights), table)
    occupied = table.nonzero()
    return *occupied, table[occupied]


def _count_two_by_two(first: Target, second: Target, shape: tuple[int, int]) -> np.ndarray:
    """Count with vector operations: scattering into four cells would wait on each store."""
    (row, other_row), (column, other_column) = ((t.class_codes[0], t.class_codes[-1]) for t in (first, second))
    in_row, in_column = first.codes == row, second.codes == column
    row_total, column_total = np.count_nonzero(in_row), np.count_nonzero(in_column)
    both = np.count_nonzero(np.logical_and(in_row, in_column, out=in_row))
    table = np.zeros(shape)
    table[row, column] += both
    table[row, other_column] += row_total - both
    table[other_row, column] += column_total - both
    table[other_row, other_column] += first.codes.size - row_total - column_total + both
    return table
