"""Confusion counts, losses and calibration sums of binary problems, in loops that vectorise."""

import math
from typing import Any

import numpy as np

from fastcm.kernels.jit import helper, summing_kernel

# A block stays in L1, its float sums stay accurate, and a product of its mantissas cannot overflow.
BLOCK = 512
# Consecutive rows add to different copies of the calibration sums, so that none waits for the one before.
LANES = 4

_EPSILON = 2.0**-52
_LN2 = math.log(2)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ATANH_SERIES = tuple(2 / n for n in range(21, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))


@helper
def _split(x: float) -> tuple[Any, Any]:
    """Return m in [√½, √2) and e with x = m·2^e."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    return np.int64(bits - (exponent << 52)).view(np.float64), exponent


@helper
def _twice_atanh(t: float) -> float:
    """Return log((1 + t) / (1 - t)) for |t| up to 0.172. Unlike a call to `log`, it vectorises."""
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (t * t) + coefficient
    return t * total


@helper
def _log(x: float) -> float:
    mantissa, exponent = _split(x)
    return _twice_atanh((mantissa - 1) / (mantissa + 1)) + exponent * _LN2


@helper
def _exp_of_minus(x: float) -> float:
    """Return exp(-x) for x ≥ 0, as 0 where it would leave the normal floats."""
    held = x if x < 700 else 700.0
    halvings = np.int32(held * (1 / _LN2) + 0.5)
    rest = halvings * _LN2 - held
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * np.int64((1023 - np.int64(halvings)) << 52).view(np.float64) if x < 700 else 0.0


@helper
def _judge(score: float, y: bool, logits: Any) -> tuple[float, float, float]:
    """Return the probability, a likelihood and a remainder. The log loss is remainder - log(likelihood)."""
    if logits is None:
        p = 0.0 if score < 0 else 1.0 if score > 1 else score
        likelihood = p if y else 1 - p
        likelihood = _EPSILON if likelihood < _EPSILON else likelihood
        return p, 1 - _EPSILON if likelihood > 1 - _EPSILON else likelihood, 0.0
    odds = _exp_of_minus(abs(score))
    likelihood = 1 / (1 + odds)
    return likelihood if score >= 0 else odds * likelihood, likelihood, abs(score) if (score >= 0) != y else 0.0


@summing_kernel
def tally(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: Any,
    logits: Any,
    offsets: np.ndarray,
    threshold: float,
    cells: np.ndarray,
    losses: np.ndarray,
    calibration: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add the rows of each group, which lie between its offsets, to its row of the three outputs.

    `weights` and `logits` are None when they do not apply, which removes their code. No score is NaN.
    """
    residuals, places, lanes = scratch
    bins = calibration.shape[1]
    step = 1.0 / bins
    for group in range(len(offsets) - 1):
        for start in range(offsets[group], offsets[group + 1], BLOCK):
            first = np.uint64(start)
            left = offsets[group + 1] - start
            count = np.uint64(BLOCK if left > BLOCK else left)
            positives = flagged = hits = exponents = 0
            tp = fp = fn = tn = tp2 = fp2 = fn2 = tn2 = loss = brier = expected = 0.0
            product = 1.0
            for i in range(count):
                y = labels[first + i] != 0
                score = np.float64(scores[first + i])
                flag = score >= threshold
                w = 1.0 if weights is None else weights[first + i]
                p, likelihood, remainder = _judge(score, y, logits)
                if logits is not None:
                    loss += w * remainder
                if weights is None:
                    positives += int(y)
                    flagged += int(flag)
                    hits += int(y & flag)
                    mantissa, exponent = _split(likelihood)
                    product *= mantissa
                    exponents += exponent
                else:
                    of_positive, of_negative = (w if y else 0.0), (0.0 if y else w)
                    a, b = (of_positive if flag else 0.0), (of_negative if flag else 0.0)
                    c, d = (0.0 if flag else of_positive), (0.0 if flag else of_negative)
                    tp, fp, fn, tn = tp + a, fp + b, fn + c, tn + d
                    tp2, fp2, fn2, tn2 = tp2 + a * a, fp2 + b * b, fn2 + c * c, tn2 + d * d
                    loss -= w * _log(likelihood)
                residual = p - 1 if y else p
                brier += w * residual * residual
                expected += w * p
                residuals[i] = w * residual
                # A probability on an edge belongs to the bin below, and the edges are multiples of the rounded step.
                nearest = np.floor(p * bins + 0.5)
                place = nearest - 1 if p <= nearest * step else nearest
                place = 0.0 if place < 0 else bins - 1.0 if place > bins - 1 else place
                places[i] = np.int32(place)

            if weights is None:
                tp = tp2 = float(hits)
                fp = fp2 = float(flagged - hits)
                fn = fn2 = float(positives - hits)
                tn = tn2 = float(np.int64(count) - positives - flagged + hits)
                loss -= math.log(product) + exponents * _LN2
            for cell, mass in enumerate((tp, fp, fn, tn, tp2, fp2, fn2, tn2)):
                cells[group, cell] += mass
            losses[group, 0] += loss
            losses[group, 1] += brier
            losses[group, 2] += expected

            for i in range(count):
                lanes[np.uint64(places[i]) * np.uint64(LANES) + i % np.uint64(LANES)] += residuals[i]
            for lane in range(bins * LANES):
                calibration[group, lane // LANES] += lanes[lane]
                lanes[lane] = 0.0


def tally_scratch(calibration_bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.empty(BLOCK), np.empty(BLOCK, np.uint32), np.zeros(calibration_bins * LANES)


@summing_kernel
def tally_differences(
    labels: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    weights: Any,
    logits: Any,
    offsets: np.ndarray,
    thresholds: tuple[float, float],
    influences: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to each group's row of `out` the sums that `state.paired.PairedSums` lists, for two models' scores.

    `influences` holds, for each model, each row's influence on ROC AUC and on average precision.
    """
    for group in range(len(offsets) - 1):
        for start in range(offsets[group], offsets[group + 1], BLOCK):
            first, count = np.uint64(start), np.uint64(min(BLOCK, offsets[group + 1] - start))
            loss1 = loss2 = loss3 = brier1 = brier2 = brier3 = of_negatives = of_positives = precision = 0.0
            for i in range(count):
                row = first + i
                y, w = labels[row] != 0, 1.0 if weights is None else weights[row]
                p_old, likelihood_old, remainder_old = _judge(np.float64(old[row]), y, logits)
                p_new, likelihood_new, remainder_new = _judge(np.float64(new[row]), y, logits)
                loss = w * (_log(likelihood_old / likelihood_new) + (remainder_new - remainder_old))
                brier = w * (p_new - p_old) * (p_new + p_old - (2.0 if y else 0.0))
                loss1, loss2, loss3 = loss1 + loss, loss2 + w * loss, loss3 + loss * loss
                brier1, brier2, brier3 = brier1 + brier, brier2 + w * brier, brier3 + brier * brier
                placed = (w * (influences[1, 0, row] - influences[0, 0, row])) ** 2
                of_negatives += 0.0 if y else placed
                of_positives += placed if y else 0.0
                precision += (w * (influences[1, 1, row] - influences[0, 1, row])) ** 2
            a = b = c = d = a2 = b2 = c2 = d2 = 0.0
            for i in range(count):
                row = first + i
                y, w = labels[row] != 0, 1.0 if weights is None else weights[row]
                by_old, by_new = old[row] >= thresholds[0], new[row] >= thresholds[1]
                lost, gained = (w if by_old > by_new else 0.0), (w if by_new > by_old else 0.0)
                e, f, g, h = (lost if y else 0.0), (gained if y else 0.0), (0.0 if y else lost), (0.0 if y else gained)
                a, b, c, d, a2, b2, c2, d2 = a + e, b + f, c + g, d + h, a2 + e * e, b2 + f * f, c2 + g * g, d2 + h * h
            sums = (loss1, loss2, loss3, brier1, brier2, brier3, of_negatives, of_positives, precision)
            for place, value in enumerate((*sums, a, b, c, d, a2, b2, c2, d2, float(count))):
                out[group, place] += value
