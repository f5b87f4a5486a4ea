"""Losses and calibration of each binary problem, and the calibration of a multiclass task's top class."""

import numpy as np

from fastcm.float_types import epsilon
from fastcm.formulas.catalog import Metric, find
from fastcm.formulas.counts import SIDES
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.formulas.influence import probability_errors
from fastcm.formulas.intervals import freedom_of
from fastcm.formulas.probability import calibration_error, probability_metrics
from fastcm.kernels.jit import frozen
from fastcm.kernels.tally import LOSSES, carry_losses, loss_scratch, sum_losses, sum_losses_by_slice
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.contract import Part, Summed, grown, register, with_whole
from fastcm.statistics.reading import Reading
from fastcm.statistics.rows import Problems, Rows
from fastcm.statistics.units import of_units, over_units


@register
class Losses(Summed):
    name = "losses"

    def enabled(self, settings: Settings) -> bool:
        return settings.keeps_bins

    def serves(self, metric: Metric, settings: Settings, options: Options) -> bool:
        return metric.family == "probability"

    def shapes(self, settings: Settings) -> dict[str, tuple[int, ...]]:
        # The sums of w times log loss, squared error and probability; and of w × (probability - label) in each bin.
        shapes = {"sums": (settings.width, LOSSES), "calibration": (settings.width, settings.calibration_bins)}
        return shapes | ({"top_calibration": (settings.calibration_bins,)} if settings.task.exclusive_classes else {})

    def start(self, settings: Settings) -> "_LossAccumulator":
        return _LossAccumulator(settings)

    def compute_problems(self, part: Part, reading: Reading) -> Block:
        c = reading.cells.counts
        losses, residuals = (part[name].reshape(len(c.tp), -1) for name in ("sums", "calibration"))
        values = probability_metrics(losses, residuals, c.tp + c.fn, c.fp + c.tn)
        block = {name: Estimate(own) for name, own in values.items()}
        if reading.options.ci and reading.histograms is not None:
            logits = reading.settings.raw_logits
            errors = over_units(reading, lambda units, bins: probability_errors(bins, of_units(values, units), logits))
            # A loss has a long tail, which the rows of the scarcer label mostly make.
            freedom = freedom_of(np.min([reading.cells.effective_rows(*side) for side in SIDES], axis=0) / 4)
            for name, error in errors.items():
                noise = Noise(error, freedom=freedom if find(name).needs_labels else None)
                block[name] = Estimate(values[name], noise=noise)
        return reading.of_probabilities(block, reading.outside_unit_interval)

    def compute(self, part: Part, reading: Reading) -> Block:
        if not reading.task.exclusive_classes:
            return {}
        cells = reading.cells
        ece = calibration_error(part["top_calibration"], cells.total(cells.counts.tp + cells.counts.fn))
        return reading.of_probabilities({"ece": Estimate(ece)}, reading.subsets_outside)


class _LossAccumulator:
    def __init__(self, settings: Settings) -> None:
        self._classes = _LossSums(settings, settings.width)
        self._top_class = _LossSums(settings, 1) if settings.task.exclusive_classes else None

    def add(self, rows: Rows) -> None:
        # Probabilities that come from logits were never stored.
        stored = "float64" if rows.settings.logits else max(set(rows.score_types[0]), key=epsilon)
        edges = 1 / rows.settings.calibration_bins, int(epsilon(stored) * 2**52) - 1
        for problems in rows.problems():
            self._classes.add(problems, rows.subsets, edges)
        if self._top_class:
            scores = rows.class_scores()
            right, confidence = frozen((scores.best == rows.label).view(np.uint8)), frozen(scores.confidence)
            self._top_class.add(problems._replace(labels=right[None], scores=confidence[None]), rows.subsets, edges)

    def freeze(self, subsets: int) -> Part:
        sums = self._classes.sums(subsets)
        part = {"sums": sums[..., :LOSSES], "calibration": sums[..., LOSSES:]}
        return part | ({"top_calibration": self._top_class.sums(subsets)[:, 0, LOSSES:]} if self._top_class else {})


class _LossSums:
    def __init__(self, settings: Settings, width: int) -> None:
        self._settings, self._logits = settings, settings.raw_logits or None
        self._scratch = loss_scratch(settings.calibration_bins)
        self._whole = np.zeros((width, LOSSES + settings.calibration_bins))
        self._multiplied = not (settings.weighted or settings.raw_logits)
        # For each slice and class: the recent sums of each calibration bin, and the totals that they are carried to.
        self._recent = np.zeros((0, LOSSES + 1))
        self._recent_rows = np.zeros(0, np.int32)
        self._totals = np.zeros((0, LOSSES + settings.calibration_bins, 2))

    def add(self, problems: Problems, subsets: int, edges: tuple[float, int]) -> None:
        first, labels, scores, _, weights, groupings = problems
        width, scratch = len(self._whole), (*self._scratch, edges)
        if not groupings:
            # Fresh sums for each batch keep the rounding of long sums small.
            sums = np.zeros((len(labels), self._whole.shape[1]))
            sum_losses(labels, scores, weights, self._logits, sums, scratch)
            self._whole[first : first + len(labels)] += sums
        elif len(self._totals) < subsets * width:
            self._grow((subsets + subsets // 4) * width)
        for slices in groupings:
            held = self._recent, self._recent_rows, self._totals
            sum_losses_by_slice(labels, scores, weights, self._logits, slices, (first, width), held, scratch)

    def sums(self, subsets: int) -> np.ndarray:
        if not self._settings.by:
            return self._whole[None]
        carry_losses((self._recent, self._recent_rows, self._totals), self._multiplied)
        totals = self._totals[: subsets * len(self._whole)]
        return with_whole((totals[..., 0] + totals[..., 1]).reshape(-1, *self._whole.shape), self._settings)

    def _grow(self, units: int) -> None:
        known = len(self._recent)
        self._recent = grown(self._recent, units * self._settings.calibration_bins)
        self._recent[known:, 0] = self._multiplied
        self._recent_rows, self._totals = grown(self._recent_rows, len(self._recent)), grown(self._totals, units)
