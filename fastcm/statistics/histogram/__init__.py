"""The histogram of the scores of each binary problem. `formulas.histograms` defines its bins."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastcm.formulas.catalog import Metric
from fastcm.formulas.histograms import Histograms
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.contract import Axes, Part, Placed, Statistic, register, require
from fastcm.statistics.histogram.joining import Bins, Pieces, joined
from fastcm.statistics.histogram.store import BinStore
from fastcm.statistics.rows import Rows


@register
class Histogram(Statistic):
    name = "histogram"

    def enabled(self, settings: Settings) -> bool:
        return settings.scored and not settings.is_wide

    def serves(self, metric: Metric, settings: Settings, options: Options) -> bool:
        # The bins show whether the scores are probabilities, and how the losses are spread, which intervals and weak
        # slices need.
        of_losses = metric.family == "probability" and bool(options.ci or settings.by or not settings.logits)
        return of_losses or metric.family in ("ranking", "groups", "operating point")

    def start(self, settings: Settings) -> "_Stores":
        return _Stores(settings)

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


class _Stores:
    """The whole has a store of its own, since its bins are finer than the slices'."""

    def __init__(self, settings: Settings) -> None:
        self._whole, self._slices = BinStore(settings, sliced=False), BinStore(settings, sliced=True)

    def add(self, rows: Rows) -> None:
        for problems in rows.problems():
            self._whole.add(problems, None, 1)
            for slices in problems.slices:
                self._slices.add(problems, slices, rows.subsets)

    def freeze(self, subsets: int) -> list[Pieces]:
        return [*self._whole.pieces(), *self._slices.pieces()]
