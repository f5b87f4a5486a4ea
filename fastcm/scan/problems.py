"""See rows as binary problems: one for a binary task, else each class or label against the rest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.rows import count_groups, scatter
from fastcm.scan.rows import UNKNOWN, Rows
from fastcm.spec.settings import Settings
from fastcm.state.ragged import offsets_of


class Problem(NamedTuple):
    """Rows sorted by group, as the kernels take them. Group g lies between `offsets[g]` and `offsets[g + 1]`."""

    labels: np.ndarray
    scores: Any
    pred: Any
    weights: Any
    offsets: np.ndarray


def by_group(rows: Rows, groups: int) -> tuple[Rows, np.ndarray]:
    """Sort the rows by their group, and return the groups' offsets too."""
    if rows.groups is None:
        return rows, np.array([0, rows.truth.shape[-1]])
    numbers, counts = frozen(rows.groups), np.zeros(groups, np.int64)
    count_groups(numbers, counts)
    offsets = offsets_of(counts)

    def sort(part: np.ndarray) -> np.ndarray:
        out = np.empty(part.shape, part.dtype)
        # Moving bits alone, one compiled loop serves all types of a size.
        bits = f"u{part.itemsize}"
        for values, target in zip(np.atleast_2d(part), np.atleast_2d(out), strict=True):
            scatter(numbers, offsets[:-1].copy(), frozen(values).view(bits), target.view(bits))
        return out

    return Rows(*(None if part is None else sort(part) for part in rows[:-1])), offsets  # type: ignore[arg-type]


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


def problems(settings: Settings, rows: Rows, offsets: np.ndarray) -> Iterator[Problem]:
    """Yield one problem for each class. The rows come sorted by group, and multiclass logits after softmax."""
    weights = None if rows.weights is None else frozen(rows.weights)
    if rows.truth.ndim == 1 and settings.task != "multiclass":
        yield Problem(frozen(rows.truth), frozen(rows.scores), rows.pred, weights, offsets)
        return
    for number in range(settings.width):
        scores = None if rows.scores is None else frozen(rows.scores[number])
        if settings.task == "multiclass":
            yield Problem(frozen((rows.truth == number).view(np.uint8)), scores, None, weights, offsets)
            continue
        parts = (frozen(rows.truth[number]), scores, None if rows.pred is None else rows.pred[number], weights)
        known = parts[0] != UNKNOWN
        if known.all():
            yield Problem(*parts, offsets)
        else:
            kept: list[Any] = [None if part is None else frozen(part[known]) for part in parts]
            yield Problem._make([*kept, offsets_of(known)[offsets]])
