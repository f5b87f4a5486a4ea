"""Formulas over all of a state's histograms, a block of units at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from fastcm.formulas import influence, ranking
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import Histograms
from fastcm.kernels.thread_pool import in_parallel, usable_cores
from fastcm.ragged import positions, rectangles
from fastcm.statistics.reading import Reading

# Fewer bins are not worth starting a thread for.
_BINS_A_THREAD = 2**16
# By name, arrays whose last axis is the units.
OfUnits = dict[str, np.ndarray]


def blocks(histograms: Histograms) -> Iterator[tuple[np.ndarray, CumulativeBins]]:
    for units, block in rectangles(histograms.bins, histograms.offsets):
        yield units, CumulativeBins(block)


def of_units(values: Mapping[str, np.ndarray], units: np.ndarray) -> OfUnits:
    """As columns, beside their bins."""
    return {name: own[units, None] for name, own in values.items()}


def over_units(
    reading: Reading, formula: Callable[[np.ndarray, CumulativeBins], OfUnits], only: int | None = None
) -> OfUnits:
    """Gather what a formula gives for each block of units, or of `only` the first."""

    def of_blocks(first: int, some: Histograms) -> OfUnits:
        order, found = zip(*((units, formula(first + units, bins)) for units, bins in blocks(some)), strict=True)
        places = np.argsort(np.concatenate(order))
        return {name: values[..., places] for name, values in _joined(found).items()}

    if only is None or only == len(reading.bins.shifts):
        return on_threads(reading, of_blocks)
    bins, offsets, shifts = reading.bins
    return of_blocks(0, Histograms(bins, offsets[: only + 1], shifts[:only]))


def on_threads(reading: Reading, read: Callable[[int, Histograms], OfUnits]) -> OfUnits:
    """Give each thread consecutive units with about as many bins, and the number of the first."""
    bins, offsets, shifts = reading.bins
    if offsets[-1] < 2 * _BINS_A_THREAD:
        return read(0, reading.bins)
    threads = min(reading.options.threads or usable_cores(), offsets[-1] // _BINS_A_THREAD)
    cuts = sorted({*offsets.searchsorted(np.arange(threads) * offsets[-1] // threads).tolist(), len(shifts)})
    shares = [(first, Histograms(bins, offsets[first : end + 1], shifts[first:end])) for first, end in pairwise(cuts)]
    return _joined(in_parallel(lambda share: read(*share), shares))


def _joined(pieces: Sequence[OfUnits]) -> OfUnits:
    return {name: np.concatenate([piece[name] for piece in pieces], axis=-1) for name in pieces[0]}


def influence_blocks(
    histograms: Histograms, max_fpr: float | None = None, *, per_positive: bool = False
) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """Yield the places of some bins at a time, and their influences in the shape (bins, label, metric).

    The metrics are ROC AUC, average precision and any partial area. An area's influence is on the mean over the row's
    own label, and average precision's is its derivative. With `per_positive`, each is the derivative times the
    positives, so that the two labels add up.
    """
    values = {name: found[0] for name, found in ranking.shares(*histograms[:2], max_fpr).items()}
    sizes = np.diff(histograms.offsets)
    for units, bins in blocks(histograms):
        with np.errstate(all="ignore"):
            by_metric = [
                np.array(influence.placements(bins)) - values["roc_auc"][units, None],
                np.array(influence.precision_influence(bins, values["average_precision"][units, None])),
            ]
            if max_fpr is not None:
                area = values["partial_auc_raw"][units, None]
                by_metric.append(np.array(influence.partial_area_influence(bins, area, max_fpr)))
            if per_positive:
                by_metric[1] *= bins.all_positives
                for on_area in by_metric[::2]:
                    on_area[0] *= bins.all_positives / bins.all_negatives
        held = np.arange(bins.low.shape[-1]) >= bins.low.shape[-1] - sizes[units, None]
        by_bin = np.stack(by_metric, -1)[:, held].swapaxes(0, 1)
        yield positions(histograms.offsets[units], sizes[units]), np.nan_to_num(by_bin)
