"""The noise of a mean over the classes or the labels."""

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.averages import OverClasses
from fastcm.formulas.counts import CELLS
from fastcm.formulas.estimate import Noise
from fastcm.statistics.reading import Reading

RARE = "some classes have too few rows to tell the bias and the spread of a mean over them"


def with_bias(noise: Noise, formula: OverClasses, reading: Reading, is_plain: bool) -> Noise:
    """A ratio of few rows is biased, and a mean over many classes shrinks the noise but not that."""
    cells = reading.cells
    c, terms = cells.counts, np.array(formula.terms(cells.counts), float)
    curvature = np.zeros_like(terms)
    for cell, mass, mass2 in zip(CELLS, c, cells.squares, strict=True):
        # The mean over a step of one standard error to each side, less the value between them.
        for step in (np.sqrt(mass2), -np.sqrt(mass2)):
            curvature += (np.array(formula.terms(c._replace(**{cell: np.maximum(mass + step, 0)}))) - terms) / 2
    seen, unbiased = (formula.value(*map(cells.total, own)) for own in (terms, terms - curvature))
    return noise._replace(
        error=np.where(is_plain & has_rare_classes(reading), np.nan, noise.error), bias=seen - unbiased
    )


def has_rare_classes(reading: Reading) -> np.ndarray:
    """Mark the subsets where classes with a handful of rows would decide the noise of a plain mean."""
    cells, rows = reading.cells, reading.cells.effective_rows("tp", "fn")
    scarcity = np.where(rows > 0, 1 / np.maximum(rows, 1), (cells.counts.fp > 0) & reading.averaged)
    return cells.total(scarcity * (rows < 10)) > cells.total(scarcity) / 2


def error_over_labels(reading: Reading, errors: np.ndarray, closer: float = 1) -> np.ndarray:
    """Of a sum over the labels. They are taken to go together as their mistakes do or, if that is not known, fully."""
    cells, c2 = reading.cells, reading.cells.squares
    ones, *_, wrong_labels = reading.parts["row_means"]["moments"].swapaxes(0, 1)
    wrong = (cells.counts.fp + cells.counts.fn) / cells.counts.total
    of_mistakes = np.nan_to_num(intervals.error_of([1 - wrong, wrong], [c2.fp + c2.fn, c2.tp + c2.tn]))
    seen = (intervals.mean_error(ones, wrong_labels) * ones[:, 0]) ** 2
    (apart, together), (least, most) = ((cells.total(own**2), cells.total(own) ** 2) for own in (of_mistakes, errors))
    return np.sqrt(
        least + np.clip(np.nan_to_num(closer * (seen - apart) / (together - apart), nan=1), 0, 1) * (most - least)
    )


def of_ranking_mean(reading: Reading, errors: np.ndarray, is_plain: bool) -> Noise:
    """`errors` has each class's part in the mean."""
    cells = reading.cells
    if reading.task.label_per_class:
        # In simulations, the labels' rankings went together more closely than their mistakes.
        error = error_over_labels(reading, errors, closer=1.5)
    else:
        # Each class has positives of its own, which are the others' negatives. With two classes, they move as one.
        others = np.maximum(cells.total((errors > 0) * 1.0) - 1, 1)
        error = np.sqrt(cells.total(errors**2) * (1 + 1 / np.sqrt(others)))
    return Noise(np.where(is_plain & has_rare_classes(reading), np.nan, error))
