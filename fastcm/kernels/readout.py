"""Read the ranking metrics and their bounds off the bins, in one walk from the highest score down.

docs/bounds.md has the proofs. In a bin, p and n are the positives and the negatives, and a and b those above it.
"""

import math

import numpy as np

from fastcm.kernels.jit import helper, kernel

# What `read_ranking` writes for each histogram: an estimate, a lower and an upper bound of each.
METRICS = ("roc_auc", "average_precision", "pr_auc", "partial_auc_raw", "ks", "eer")
# After those comes what rounding took from the sums of the four areas.
FIELDS = 18 + 12
# The terms of so many bins are added plainly, and those sums with compensation.
_BLOCK = 128


@helper
def _log_ratio(added: float, base: float) -> float:
    """log((base + added) / base), also where the ratio would overflow."""
    x = added / base
    if x < 2.0**-7:
        # Most bins are small beside all that lies above them, and there the series is exact to rounding.
        x2 = x * x
        return x + x2 * ((x * (1 / 3) - 0.5) + x2 * ((x * 0.2 - 0.25) + x2 * ((x * (1 / 7) - 1 / 6) - x2 * 0.125)))
    return math.log1p(x) if x < math.inf else math.log(added) - math.log(base)


@helper
def _mass(bins: np.ndarray, at: int) -> float:
    return bins[at, 2] + bins[at, 3] if 0 <= at < len(bins) else 0.0


@helper
def _equal_errors(bins: np.ndarray, b: float, a: float, negatives: float, positives: float, out: np.ndarray) -> None:
    """FPR and FNR cross in one bin. Stretches above and below it give too little, so the largest is right."""
    for at in range(len(bins) - 1, -1, -1):
        n, p = bins[np.uint64(at), 2], bins[np.uint64(at), 3]
        if (b + n) / negatives >= (positives - (a + p)) / positives and n + p > 0:
            fpr, fnr, rise, fall = b / negatives, (positives - a) / positives, n / negatives, p / positives
            out[0] = out[1] = out[2] = fnr - fall * max((fnr - fpr) / (rise + fall), 0.0)
            if bins[at, 0] != bins[at, 1]:
                out[1], out[2] = max(fpr, fnr - fall), min(fpr + rise, fnr)
            return
        a, b = a + p, b + n


@kernel
def read_ranking(bins: np.ndarray, offsets: np.ndarray, outside: np.ndarray, max_fpr: float, out: np.ndarray) -> None:
    """`bins` has a row for each bin. `outside` has each histogram's negatives and positives above them, then below.

    `out` has `FIELDS` zeros for each histogram.
    """
    for unit in range(len(out)):
        own = bins[offsets[unit] : offsets[unit + 1]]
        negatives, positives = b, a = outside[unit, 0], outside[unit, 1]
        for at in range(len(own) - 1, -1, -1):
            negatives += own[np.uint64(at), 2]
            positives += own[np.uint64(at), 3]
        negatives += outside[unit, 2]
        positives += outside[unit, 3]
        # A power of two, so that scaling is exact and products stay in range.
        scale = math.ldexp(1.0, -math.frexp(negatives)[1])
        scaled, limit = negatives * scale, max_fpr * negatives
        gap = widest_gap = 0.0
        sums, lost = out[unit, :12], out[unit, 18:]

        for top in range(len(own), 0, -_BLOCK):
            roc = doubt = steps = steps_low = steps_high = lines = lines_low = lines_high = 0.0
            partial = partial_low = partial_high = 0.0
            for at in range(top - 1, max(top - _BLOCK, 0) - 1, -1):
                row = np.uint64(at)
                n, p, mixed = own[row, 2], own[row, 3], own[row, 0] != own[row, 1]
                roc += n * scale * (a + p / 2)
                if b < limit and n > 0:
                    width = min(limit - b, n)
                    rising = p * (width / n) / 2
                    partial += width * scale * (a + rising)
                    partial_low += width * scale * (a if mixed else a + rising)
                    partial_high += width * scale * (a + (p if mixed else rising))
                if p == 0:
                    b += n
                    continue
                # Recall less FPR only falls between two bins with positives, so their ends hold its extremes.
                recall_above, recall = a * scaled, (a + p) * scaled
                fpr_above, fpr = b * scale * positives, (b + n) * scale * positives
                gap = max(gap, max(fpr_above - recall_above, abs(recall - fpr)))
                before, mass = a + b, p + n
                step = step_low = step_high = (a + p) / (before + mass)
                line = line_low = line_high = ((a / before if before > 0 else 1.0) + step) / 2
                if mixed:
                    doubt += n * scale * p / 2
                    widest_gap = max(widest_gap, max(recall - fpr_above, fpr - recall_above))
                    step_high = line_high = (a + p) / (before + p)
                    line_low = a / (before + n) if before + n > 0 else 1.0
                    step_low = 1 - (b + n) / p * _log_ratio(p, before + n) if b + n > 0 else 1.0
                    evenly = p / mass
                    if before > 0:
                        evenly += (a - before * evenly) / mass * _log_ratio(mass, before)
                    # A bin much heavier than both of its neighbours is mostly one tied score.
                    tied = max(1 - max(_mass(own, at - 1), _mass(own, at + 1)) / mass, 0.0)
                    tied *= tied
                    step, line = tied * step + (1 - tied) * evenly, tied * line + (1 - tied) * evenly
                steps, steps_low, steps_high = steps + p * step, steps_low + p * step_low, steps_high + p * step_high
                lines, lines_low, lines_high = lines + p * line, lines_low + p * line_low, lines_high + p * line_high
                a, b = a + p, b + n
            terms = (
                roc, roc - doubt, roc + doubt,
                steps, steps_low, steps_high,
                lines, lines_low, lines_high,
                partial, partial_low, partial_high,
            )  # fmt: skip
            for field in range(12):
                term = terms[field] - lost[field]
                total = sums[field] + term
                sums[field], lost[field] = total, (total - sums[field]) - term

        pairs = scaled * positives if negatives > 0 and positives > 0 else math.nan
        for field in range(12):
            sums[field] /= positives if 3 <= field < 9 and pairs == pairs else pairs
        out[unit, 12] = out[unit, 13] = gap / pairs
        out[unit, 14] = max(gap, widest_gap) / pairs
        if pairs == pairs:
            _equal_errors(own, outside[unit, 0], outside[unit, 1], negatives, positives, out[unit, 15:18])
        else:
            out[unit, 15:18] = math.nan
