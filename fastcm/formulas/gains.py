"""The gains table: bands of about equal rows, from the most positive score down."""

from collections.abc import Collection

import numpy as np

from fastcm.formulas.counts import ratio
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES, are_thresholds


def gains(bins: np.ndarray, most: int, score_types: Collection[str]) -> dict[str, np.ndarray]:
    """Return the columns for one histogram. Each band ends at the bin's edge nearest its share, so it is exact."""
    low, negatives, positives = bins[[LOW, NEGATIVES, POSITIVES], ::-1]
    if not len(low):
        return {}
    rows = negatives + positives
    reached = rows.cumsum()
    halfway = reached[:-1] + rows[1:] / 2
    ends = np.append(halfway.searchsorted(reached[-1] * np.arange(1, most) / most, "right"), len(rows) - 1)
    usable = np.flatnonzero(np.append(are_thresholds(low[:-1], bins[HIGH, -2::-1][: len(low) - 1], score_types), True))
    ends = np.unique(usable[usable.searchsorted(ends)])
    rows, positives = (np.add.reduceat(mass, np.append(0, ends[:-1] + 1)) for mass in (rows, positives))
    with np.errstate(invalid="ignore"):
        share, recall = (ratio(sums, sums[-1]) for sums in (rows.cumsum(), positives.cumsum()))
    bands = {"threshold": low[ends], "rows": rows, "positives": positives, "rate": positives / rows}
    return bands | {"share": share, "recall": recall, "lift": recall / share}
