"""Values of single rows that need all of the row's classes, in the order of `state.row_measures`."""

from typing import NamedTuple

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.rows import measure_rows
from fastcm.scan.problems import softmax
from fastcm.scan.rows import UNKNOWN, Rows
from fastcm.spec.settings import Settings

_EPSILON = 2.0**-52
# Probabilities printed with a few digits sum to 1 only this nearly.
_SUM_TOLERANCE = 1e-4


class Measured(NamedTuple):
    values: list[np.ndarray]
    probabilities: np.ndarray
    # The class with the highest score, and its probability.
    best: np.ndarray
    confidence: np.ndarray


def multiclass_measures(settings: Settings, rows: Rows, score_types: tuple[str, ...]) -> Measured:
    truth, scores = frozen(rows.truth), frozen(rows.scores)
    own, top, best, ahead, total, error = _measure(truth, scores)
    if settings.logits:
        scores, log_total = softmax(scores)
        with np.errstate(invalid="ignore", over="ignore"):
            loss = np.where(own == top, 0, top - own) + log_total
        _, top, _, _, total, error = _measure(truth, frozen(scores))
    else:
        loss = -np.log(np.clip(own, _EPSILON, 1 - _EPSILON))
    tolerance = _SUM_TOLERANCE + 4 * max(float(np.finfo(stored).eps) for stored in set(score_types))
    values = [np.ones(len(truth)), np.abs(total - 1) > tolerance, loss, error / 2 if len(scores) == 2 else error]
    values += [ahead < k for k in settings.top_k]
    return Measured(values, scores, best.astype(np.int32), top.astype(scores.dtype))


def _measure(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    out = np.empty((6, len(truth)))
    measure_rows(truth, scores, out)
    return out


def multilabel_measures(rows: Rows, thresholds: list[float]) -> list[np.ndarray]:
    flagged = rows.scores >= np.array(thresholds)[:, None] if rows.pred is None else rows.pred == 1
    hits = (flagged & (rows.truth == 1)).sum(axis=0, dtype=np.int32)
    wrong = ((flagged != rows.truth) & (rows.truth != UNKNOWN)).sum(axis=0, dtype=np.int32)
    return [np.ones(len(hits)), wrong == 0, 2 * hits / np.maximum(2 * hits + wrong, 1)]
