"""Losses and calibration of each binary problem, and the calibration of a multiclass task's top class."""

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.tally import LOSSES, loss_scratch, sum_losses, sum_losses_by_slice
from fastcm.options.settings import Settings
from fastcm.statistics.contract import Part, Summed, grown, register, with_whole
from fastcm.statistics.rows import Problems, Rows


@register
class Losses(Summed):
    name = "losses"

    def enabled(self, settings: Settings) -> bool:
        return settings.scored

    def shapes(self, settings: Settings) -> dict[str, tuple[int, ...]]:
        # The sums of w times log loss, squared error and probability; and of w × (probability - label) in each bin.
        shapes = {"sums": (settings.width, LOSSES), "calibration": (settings.width, settings.calibration_bins)}
        return shapes | ({"top_calibration": (settings.calibration_bins,)} if settings.task.exclusive_classes else {})

    def start(self, settings: Settings) -> "_LossAccumulator":
        return _LossAccumulator(settings)


class _LossAccumulator:
    def __init__(self, settings: Settings) -> None:
        self._classes = _LossSums(settings, settings.width)
        self._top_class = _LossSums(settings, 1) if settings.task.exclusive_classes else None

    def add(self, rows: Rows) -> None:
        for problems in rows.problems():
            self._classes.add(problems, rows.subsets)
        if self._top_class:
            scores = rows.class_scores()
            right, confidence = frozen((scores.best == rows.label).view(np.uint8)), frozen(scores.confidence)
            self._top_class.add(problems._replace(labels=right[None], scores=confidence[None]), rows.subsets)

    def freeze(self, subsets: int) -> Part:
        sums = self._classes.sums(subsets)
        part = {"sums": sums[..., :LOSSES], "calibration": sums[..., LOSSES:]}
        return part | ({"top_calibration": self._top_class.sums(subsets)[:, 0, LOSSES:]} if self._top_class else {})


class _LossSums:
    def __init__(self, settings: Settings, width: int) -> None:
        self._settings, self._logits = settings, settings.raw_logits or None
        self._scratch = loss_scratch(settings.calibration_bins)
        self._whole = np.zeros((width, LOSSES + settings.calibration_bins))
        self._cells = np.zeros((0, width, settings.calibration_bins, 8))

    def add(self, problems: Problems, subsets: int) -> None:
        first, labels, scores, _, weights, groupings = problems
        if not groupings:
            # Fresh sums for each batch keep the rounding of long sums small.
            sums = np.zeros((len(labels), self._whole.shape[1]))
            sum_losses(labels, scores, weights, self._logits, sums, self._scratch)
            self._whole[first : first + len(labels)] += sums
        elif len(self._cells) < subsets:
            self._cells = grown(self._cells, subsets + subsets // 4)
        for slices in groupings:
            sum_losses_by_slice(labels, scores, weights, self._logits, slices, first, self._cells, self._scratch)

    def sums(self, subsets: int) -> np.ndarray:
        if not self._settings.by:
            return self._whole[None]
        cells = grown(self._cells, subsets)[:subsets]
        totals = cells.sum(axis=2)
        sums = totals[..., :LOSSES] + totals[..., 4 : 4 + LOSSES], cells[..., LOSSES] + cells[..., 4 + LOSSES]
        return with_whole(np.concatenate(sums, axis=-1), self._settings)
