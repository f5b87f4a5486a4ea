"""What one more row does to the ranking metrics, for a second pass to look up by the row's bin."""

from collections.abc import Iterator

import numpy as np

from fastcm.formulas import influence, ranking
from fastcm.formulas.histograms import Histograms
from fastcm.ragged import positions
from fastcm.results.binary import blocks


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
