"""Cut a histogram into bands of about equal rows."""

import numpy as np

from fastcm.kernels.jit import kernel


@kernel
def sum_bands(bins: np.ndarray, ends: np.ndarray, sums: np.ndarray) -> int:
    """Make up to `len(ends)` bands, and return how many. Each ends with the bin whose edge is nearest to its share.

    Its `sums` are of the rows times their bin's lowest and highest score, the negatives, the positives, and their w².
    """
    total = reached = 0.0
    for at in range(len(bins)):
        total += bins[at, 2] + bins[at, 3]
    at, band, cut, most, squares = 0, 0, 1, len(ends), bins.shape[1] - 2
    while at < len(bins):
        first, share = at, total * cut / most if cut < most else np.inf
        low = high = negatives = positives = negatives2 = positives2 = 0.0
        while at < len(bins):
            own = np.uint64(at)
            rows = bins[own, 2] + bins[own, 3]
            if at and reached + rows / 2 > share:
                break
            reached, low, high = reached + rows, low + rows * bins[own, 0], high + rows * bins[own, 1]
            negatives, negatives2 = negatives + bins[own, 2], negatives2 + bins[own, np.uint64(squares)]
            positives, positives2 = positives + bins[own, 3], positives2 + bins[own, np.uint64(squares + 1)]
            at += 1
        for field, value in enumerate((low, high, negatives, positives, negatives2, positives2)):
            sums[field, band] = value
        ends[band], band, cut = at - 1, band + (at > first), cut + 1
    return band
