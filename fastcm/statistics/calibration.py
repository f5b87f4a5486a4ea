"""`--calibration`: how often the scores come true, in bands of equal rows. A multiclass task's are its top scores."""

from collections.abc import Sequence

import numpy as np

from fastcm.formulas.bands import calibration_bands
from fastcm.formulas.estimate import Block, Estimate, Listing
from fastcm.formulas.histograms import Histograms
from fastcm.formulas.intervals import critical, wilson
from fastcm.options.settings import Settings
from fastcm.ragged import offsets_of
from fastcm.statistics.contract import Accumulator, Axes, Part, Placed, Statistic, register
from fastcm.statistics.histogram import Histogram, Stores
from fastcm.statistics.reading import Reading
from fastcm.statistics.rows import Rows
from fastcm.tasks import BINARY

_BANDS = 10
_NOTE = "Bands of about equal rows. A calibrated model's rate is near its mean score in each."


@register
class Calibration(Statistic):
    name, source = "calibration", "histogram"

    def compute_problems(self, part: Part, reading: Reading) -> Block:
        return _error(reading, reading.bins, reading.outside_unit_interval)

    def listings(self, part: Part, reading: Reading) -> Sequence[Listing]:
        return _listings(reading, reading.bins, reading.outside_unit_interval, of_problems=True)


@register
class TopScores(Statistic):
    """The histogram of one binary problem: whether the class with the highest score is right."""

    name = "top_scores"
    is_required = False

    def enabled(self, settings: Settings) -> bool:
        return settings.task.exclusive_classes and Histogram().enabled(settings)

    serves = Histogram.serves

    def start(self, settings: Settings) -> Accumulator:
        return _TopScoreCounter(_as_binary(settings))

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        return Histogram().merge(parts, axes._replace(settings=_as_binary(axes.settings)), threads)

    def validate(self, part: Part, axes: Axes) -> Part:
        return Histogram().validate(part, axes._replace(settings=_as_binary(axes.settings)))

    def compute(self, part: Part, reading: Reading) -> Block:
        return _error(reading, Histograms(**part), reading.subsets_outside)

    def listings(self, part: Part, reading: Reading) -> Sequence[Listing]:
        return _listings(reading, Histograms(**part), reading.subsets_outside, of_problems=False)


def _as_binary(settings: Settings) -> Settings:
    return settings._replace(task=BINARY, classes=None, logits=False, slice_bins=settings.slice_bins or 1024)


class _TopScoreCounter(Stores):
    def add(self, rows: Rows) -> None:
        scores, own = rows.class_scores(), {"weights": rows.weights, "slices": rows.slices, "subsets": rows.subsets}
        super().add(Rows(self.settings, (scores.best == rows.label).view(np.uint8), (scores.confidence,), **own))


def whole_bands(reading: Reading) -> Block:
    """Whatever the options. Empty where the scores are no probabilities, and in a multilabel task."""
    part = reading.parts.get(TopScores.name if reading.task.has_classes else "histogram")
    if part is None or reading.settings.no_label or reading.settings.negates or reading.subsets_outside[0]:
        return {}
    histograms = Histograms(**part) if reading.task.has_classes else reading.bins
    return calibration_bands(histograms.of(0), _BANDS, reading.settings.raw_logits)


def _each(reading: Reading, histograms: Histograms, outside: np.ndarray, most: int) -> list[Block]:
    usable = ~(outside | reading.settings.negates)
    own = (histograms.of(unit)[:, : None if usable[unit] else 0] for unit in range(len(usable)))
    return [calibration_bands(bins, most, reading.settings.raw_logits) for bins in own]


def _error(reading: Reading, histograms: Histograms, outside: np.ndarray) -> Block:
    if not (most := reading.options.calibration):
        return {}
    found = np.empty((3, len(outside)))
    for unit, bands in enumerate(_each(reading, histograms, outside, most)):
        score, rate, rows = bands["mean_score"], bands["rate"].values, bands["rows"].values
        below, above = score.ends() - rate
        gaps = np.abs(score.values - rate), np.maximum(np.maximum(below, -above), 0), np.maximum(-below, above)
        found[:, unit] = np.dot(gaps, rows) / rows.sum()
    return reading.of_probabilities({"ece_adaptive": Estimate(found[0], found[1:])}, outside)


def _listings(reading: Reading, histograms: Histograms, outside: np.ndarray, of_problems: bool) -> list[Listing]:
    if not (most := reading.options.calibration):
        return []
    each = _each(reading, histograms, outside, most)
    rows, scores, rates = np.hstack([[own[name].values for name in ("rows", "mean_score", "rate")] for own in each])
    error, units = np.concatenate([own["rate"].noise[:2] for own in each if own["rate"].noise], axis=1)
    # The rows of a group are alike, and the bands have no sums by group.
    ci = None if reading.settings.group else wilson(rates, error, units, critical(reading.options.confidence))
    block = {
        "rows": Estimate(rows, is_count=not reading.settings.weighted),
        "mean_score": Estimate(scores),
        "rate": Estimate(rates, ci=ci),
    }
    offsets = offsets_of(np.array([len(own["rows"].values) for own in each]))
    return [Listing("calibration_table", "Calibration", _NOTE, of_problems, offsets, block)]
