"""Means of values that need all of a row's classes, such as top-k accuracy and a row's own F1."""

from collections.abc import Mapping

import numpy as np

from fastcm.float_types import epsilon
from fastcm.formulas import intervals
from fastcm.formulas.catalog import find
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.options.settings import Settings
from fastcm.statistics.confusion import thresholds_for
from fastcm.statistics.contract import Part, Summed, register
from fastcm.statistics.reading import Reading
from fastcm.statistics.rows import UNKNOWN, Rows

_EPSILON = 2.0**-52
# Probabilities printed with a few digits sum to 1 only this nearly.
_SUM_TOLERANCE = 1e-4
_NO_METRICS = ("one", "out_of_range", "unnormalised", "wrong_labels")


def measure_names(settings: Settings) -> tuple[str, ...]:
    if settings.task.label_per_class:
        return ("one", "subset_accuracy", "f1_samples", "wrong_labels")
    if settings.task.exclusive_classes and settings.scored:
        # Otherwise the counts and the bins tell these.
        wide = ("accuracy", "out_of_range") if settings.is_wide else ()
        return ("one", "unnormalised", *wide, "log_loss", "brier", *(f"top_{k}_accuracy" for k in settings.top_k))
    return ()


@register
class RowMeans(Summed):
    name = "row_means"

    def enabled(self, settings: Settings) -> bool:
        return bool(measure_names(settings))

    def shapes(self, settings: Settings) -> dict[str, tuple[int, ...]]:
        # The sums of w·x, w²·x and w²·x²; and the rows that lack each label.
        shapes = {"moments": (len(measure_names(settings)), 3)}
        return shapes | ({"unlabelled": (settings.width,)} if settings.task.label_per_class else {})

    def sums(self, rows: Rows) -> Mapping[str, np.ndarray]:
        sums = {"moments": np.array([moment_sums(rows, values) for values in measures_of(rows)]).transpose(2, 0, 1)}
        if rows.settings.task.label_per_class and rows.label.max() == UNKNOWN:
            sums["unlabelled"] = np.array([rows.total(labels == UNKNOWN) for labels in rows.label]).T
        return sums

    def compute(self, part: Part, reading: Reading) -> Block:
        measures, block = moments_of({self.name: part}, reading.settings), {}
        ones, outside, *_ = (measures.pop(name, np.empty(0)) for name in _NO_METRICS)
        for name, moments in measures.items():
            metric, noise = find(name), None
            limits = (0, 2) if name == "brier" and reading.settings.width > 2 else metric.range
            if reading.options.ci and metric.interval == "Wilson":
                (hits, hits2), (misses, misses2) = moments.T[:2], np.maximum(ones - moments, 0).T[:2]
                noise = intervals.proportion_noise(hits, misses, hits2, misses2)
            elif reading.options.ci:
                # A loss has a long tail, which few of the rows make.
                freedom = intervals.freedom_of(ones[:, 0] ** 2 / ones[:, 1] / 20)
                noise = Noise(intervals.mean_error(ones, moments), freedom=freedom)
            block[name] = Estimate(np.clip(moments[:, 0] / ones[:, 0], *limits), noise=noise, limits=limits)
        losses: Block = {name: block[name] for name in ("log_loss", "brier") if name in block}
        if not reading.settings.bins:
            # Nothing tells whether the scores are probabilities.
            return {name: own for name, own in block.items() if name not in losses}
        outside = outside[:, 0] > 0 if len(outside) else reading.subsets_outside
        return {**block, **reading.of_probabilities(losses, outside)}


def moments_of(parts: Mapping[str, Part], settings: Settings) -> dict[str, np.ndarray]:
    """For each measure, its three sums in each subset."""
    names = measure_names(settings)
    return dict(zip(names, np.moveaxis(parts[RowMeans.name]["moments"], 1, 0), strict=True)) if names else {}


def moment_sums(rows: Rows, values: np.ndarray) -> list[np.ndarray]:
    if rows.weights is None:
        total = rows.total(values)
        return [total, total, total if values.dtype == bool else rows.total(values * values)]
    weighted = rows.weights * values
    return [rows.total(weighted), rows.total(rows.weights * weighted), rows.total(weighted * weighted)]


def measures_of(rows: Rows) -> list[np.ndarray]:
    """Each row's value of each of `measure_names`."""
    return _of_labels(rows) if rows.settings.task.label_per_class else _of_classes(rows)


def _of_classes(rows: Rows) -> list[np.ndarray]:
    settings, scores = rows.settings, rows.class_scores()
    loss = scores.own if settings.logits else -np.log(np.clip(scores.own, _EPSILON, 1 - _EPSILON))
    tolerance = _SUM_TOLERANCE + 4 * max(map(epsilon, set(rows.score_types[0])))
    brier = scores.squared_error / 2 if settings.width == 2 else scores.squared_error
    hits = [scores.ahead < k for k in settings.top_k]
    wide = []
    if settings.is_wide:
        outside = np.zeros(len(rows), bool)
        if not settings.logits:
            outside = (rows.scores[0].min(axis=0) < 0) | (scores.confidence > 1)
        wide = [rows.label == rows.predicted_classes(), outside]
    return [np.ones(len(rows), bool), np.abs(scores.total - 1) > tolerance, *wide, loss, brier, *hits]


def flags_of(rows: Rows) -> np.ndarray:
    """Mark the labels that are predicted for each row of a multilabel task."""
    if rows.pred is not None:
        return np.asarray(rows.pred == 1)
    [scores], [stored] = rows.scores, rows.score_types
    return scores >= thresholds_for(rows.settings.threshold, stored, scores.dtype)[:, None]


def _of_labels(rows: Rows) -> list[np.ndarray]:
    flagged = flags_of(rows)
    hits = (flagged & (rows.label == 1)).sum(axis=0, dtype=np.int32)
    wrong = ((flagged != rows.label) & (rows.label != UNKNOWN)).sum(axis=0, dtype=np.int32)
    return [np.ones(len(rows), bool), wrong == 0, 2 * hits / np.maximum(2 * hits + wrong, 1), wrong]
