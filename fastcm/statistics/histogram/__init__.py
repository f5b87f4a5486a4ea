"""The histogram of the scores of each binary problem. `formulas.histograms` defines its bins."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastcm.formulas.catalog import Metric
from fastcm.formulas.estimate import Block, Listing
from fastcm.formulas.histograms import Histograms
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.contract import Axes, Part, Placed, Statistic, register, require
from fastcm.statistics.histogram.pieces import Bins, Pieces, joined
from fastcm.statistics.histogram.ranking_metrics import gains_listing, ranking_averages, ranking_metrics
from fastcm.statistics.histogram.store import BinStore
from fastcm.statistics.reading import Reading
from fastcm.statistics.rows import Rows


@register
class Histogram(Statistic):
    name = "histogram"
    loss = "bins_lost", "Some of the states kept no bins, so there are no ranking or probability metrics."

    def enabled(self, settings: Settings) -> bool:
        return settings.keeps_bins

    def for_checks(self) -> "Histogram":
        return _WholeHistogram()

    def serves(self, metric: Metric, settings: Settings, options: Options) -> bool:
        # The bins show whether the scores are probabilities, and how the losses are spread.
        return metric.family in ("probability", "ranking", "groups", "operating point")

    def start(self, settings: Settings) -> "Stores":
        return Stores(settings)

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        width, placed = axes.settings.width, []
        for part, subsets, _ in parts:
            units = (subsets[:, None] * width + np.arange(width)).ravel()
            placed += [(piece, units) for piece in ([Bins(Histograms(**part))] if isinstance(part, Mapping) else part)]
        return joined(placed, axes.settings, axes.subsets, threads)._asdict()

    def validate(self, part: Part, axes: Axes) -> Part:
        (bins, offsets, shifts), units = Histograms(**part), axes.units
        require(bins.dtype == np.float64 and offsets.dtype == shifts.dtype == np.int64)
        require(shifts.shape == (units,) and offsets.shape == (units + 1,) and ((shifts >= 0) & (shifts < 64)).all())
        require(bins.shape == (6 if axes.settings.weighted else 4, offsets[-1]))
        require(offsets[0] == 0 and (np.diff(offsets) >= 0).all())
        return Histograms(np.asfortranarray(bins), offsets, shifts)._asdict()

    def compute_problems(self, part: Part, reading: Reading) -> Block:
        return ranking_metrics(reading)

    def compute(self, part: Part, reading: Reading) -> Block:
        return ranking_averages(reading) if reading.task.has_classes else {}

    def listings(self, part: Part, reading: Reading) -> Sequence[Listing]:
        return [gains_listing(reading, reading.options.gains)] if reading.options.gains else ()


class _WholeHistogram(Histogram):
    """Counts at a threshold mean something only if the scores are on its scale. The highest score wins on any."""

    def enabled(self, settings: Settings) -> bool:
        return settings.scored and not settings.task.exclusive_classes

    def start(self, settings: Settings) -> "Stores":
        return Stores(settings, with_slices=False)


class Stores:
    """The whole has a store of its own, since its bins are finer than the slices'."""

    def __init__(self, settings: Settings, with_slices: bool = True) -> None:
        self.settings, self._with_slices = settings, with_slices
        self._whole, self._slices = BinStore(settings, sliced=False), BinStore(settings, sliced=True)

    def add(self, rows: Rows) -> None:
        for problems in rows.problems():
            self._whole.add(problems, None, 1)
            for slices in problems.slices if self._with_slices else ():
                self._slices.add(problems, slices, rows.subsets)

    def freeze(self, subsets: int) -> list[Pieces]:
        return [*self._whole.pieces(), *self._slices.pieces()]
