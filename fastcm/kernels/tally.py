"""Confusion counts, losses and calibration sums of binary problems, in loops that vectorise."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastcm.kernels.jit import helper, summing_kernel

# A block stays in L1, its float sums stay accurate, and a product of its mantissas cannot overflow.
BLOCK = 512
# Consecutive rows add to different copies of the calibration sums, so that none waits for the one before.
LANES = 8
_BLOCKS_A_SUM = 32
# This many clipped likelihoods can be multiplied without underflow.
_FACTORS = 16

_FIRST_BIN = 11
CELLS, LOSSES, CALIBRATION = slice(8), slice(8, _FIRST_BIN), slice(_FIRST_BIN, None)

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


@intrinsic
def _clamp(_: Any, value: Any, low: Any, high: Any) -> Any:
    """Two instructions, since it may assume that nothing is NaN. Comparisons would compile to five."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        held, double = arguments[0], ir.DoubleType()
        for name, limit in zip(("llvm.maxnum", "llvm.minnum"), arguments[1:], strict=True):
            function = builder.module.declare_intrinsic(name, [double], ir.FunctionType(double, [double] * 2))
            held = builder.call(function, [held, limit], fastmath=("nnan", "nsz"))
        return held

    return types.float64(types.float64, types.float64, types.float64), emit


@helper
def _judge(score: float, y: bool, logits: Any) -> tuple[float, float, float]:
    """Return the probability, a likelihood and a remainder. The log loss is remainder - log(likelihood)."""
    if logits is None:
        p = _clamp(score, 0.0, 1.0)
        return p, _clamp(p if y else 1 - p, _EPSILON, 1 - _EPSILON), 0.0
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
    out: np.ndarray,
    scratch: tuple[Any, ...],
) -> None:
    """Add the rows of each group, which lie between its offsets, to its row of `out`: CELLS, LOSSES and CALIBRATION.

    `weights` and `logits` are None when they do not apply, which removes their code. No score is NaN, and the threshold
    has the scores' type. Each step has a loop of its own, which keeps its values in registers.
    """
    likelihoods, residuals, places, lanes, step = scratch
    bins = out.shape[1] - _FIRST_BIN
    for group in range(len(offsets) - 1):
        for start in range(offsets[group], offsets[group + 1], BLOCK):
            first, left = np.uint64(start), offsets[group + 1] - start
            count = np.uint64(BLOCK if left > BLOCK else left)
            loss = brier = expected = 0.0
            for i in range(count):
                y, w = labels[first + i] != 0, 1.0 if weights is None else weights[first + i]
                p, likelihoods[i], remainder = _judge(np.float64(scores[first + i]), y, logits)
                if logits is not None:
                    loss += w * remainder
                residual = p - 1 if y else p
                brier += w * residual * residual
                expected += w * p
                residuals[i] = w * residual
                # A probability on an edge belongs to the bin below, and the edges are multiples of the rounded step.
                # Places count from 1, with a spare one at each end.
                nearest = np.rint(p * bins)
                places[i] = np.int32(nearest if p <= nearest * step else nearest + 1) * LANES

            if weights is None:
                positives = flagged = hits = np.int32(0)
                for i in range(count):
                    label, flag = np.int32(labels[first + i]), np.int32(scores[first + i] >= threshold)
                    positives, flagged = np.int32(positives + label), np.int32(flagged + flag)
                    hits = np.int32(hits + (label & flag))
                tp = tp2 = float(hits)
                fp = fp2 = float(flagged - hits)
                fn = fn2 = float(positives - hits)
                tn = tn2 = float(np.int64(count) - positives - flagged + hits)

                # One logarithm a block: multiply the likelihoods, setting the exponent aside before it can underflow.
                for i in range(count, np.uint64(BLOCK)):
                    likelihoods[i] = 1.0
                product, exponents = 1.0, 0
                for column in range(BLOCK // _FACTORS):
                    factors = 1.0
                    for factor in range(_FACTORS):
                        factors *= likelihoods[np.uint64(factor * (BLOCK // _FACTORS) + column)]
                    mantissa, exponent = _split(factors)
                    product, exponents = product * mantissa, exponents + exponent
                loss -= math.log(product) + exponents * _LN2
            else:
                tp = fp = fn = tn = tp2 = fp2 = fn2 = tn2 = 0.0
                for i in range(count):
                    y, flag, w = labels[first + i] != 0, scores[first + i] >= threshold, weights[first + i]
                    of_positive, of_negative = (w if y else 0.0), (0.0 if y else w)
                    a, b = (of_positive if flag else 0.0), (of_negative if flag else 0.0)
                    c, d = (0.0 if flag else of_positive), (0.0 if flag else of_negative)
                    tp, fp, fn, tn = tp + a, fp + b, fn + c, tn + d
                    tp2, fp2, fn2, tn2 = tp2 + a * a, fp2 + b * b, fn2 + c * c, tn2 + d * d
                for i in range(count):
                    loss -= weights[first + i] * _log(likelihoods[i])
            sums = (tp, fp, fn, tn, tp2, fp2, fn2, tn2, loss, brier, expected)
            for place in range(_FIRST_BIN):
                out[group, place] += sums[place]

            for i in range(count, np.uint64(count + np.uint64(LANES))):
                residuals[i], places[i] = 0.0, 0
            for i in range(np.uint64(0), count, np.uint64(LANES)):
                for lane in range(np.uint64(LANES)):
                    lanes[places[i + lane] + lane] += residuals[i + lane]
            if left <= BLOCK or start // BLOCK % _BLOCKS_A_SUM == 0:
                for place in range(bins + 2):
                    total = 0.0
                    for lane in range(place * LANES, (place + 1) * LANES):
                        total += lanes[np.uint64(lane)]
                        lanes[np.uint64(lane)] = 0.0
                    out[group, _FIRST_BIN + (0 if place == 0 else bins - 1 if place > bins else place - 1)] += total


def tally_scratch(calibration_bins: int) -> tuple[Any, ...]:
    """The step is passed in, since the compiler would turn a product with 1 / bins into a division."""
    blocks = np.empty(BLOCK), np.empty(BLOCK + LANES), np.empty(BLOCK + LANES, np.uint32)
    return *blocks, np.zeros((calibration_bins + 2) * LANES), 1 / calibration_bins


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
                y, w = labels[first + i] != 0, 1.0 if weights is None else weights[first + i]
                p_old, likelihood_old, remainder_old = _judge(np.float64(old[first + i]), y, logits)
                p_new, likelihood_new, remainder_new = _judge(np.float64(new[first + i]), y, logits)
                loss = w * (_log(likelihood_old / likelihood_new) + (remainder_new - remainder_old))
                brier = w * (p_new - p_old) * (p_new + p_old - (2.0 if y else 0.0))
                loss1, loss2, loss3 = loss1 + loss, loss2 + w * loss, loss3 + loss * loss
                brier1, brier2, brier3 = brier1 + brier, brier2 + w * brier, brier3 + brier * brier
            for i in range(count):
                y, w = labels[first + i] != 0, 1.0 if weights is None else weights[first + i]
                placed = w * (influences[1, 0, first + i] - influences[0, 0, first + i])
                moved = w * (influences[1, 1, first + i] - influences[0, 1, first + i])
                of_negatives += 0.0 if y else placed * placed
                of_positives += placed * placed if y else 0.0
                precision += moved * moved
            a = b = c = d = a2 = b2 = c2 = d2 = 0.0
            for i in range(count):
                row = first + i
                y, w = labels[row] != 0, 1.0 if weights is None else weights[row]
                by_old, by_new = old[row] >= thresholds[0], new[row] >= thresholds[1]
                lost, gained = (w if by_old & ~by_new else 0.0), (w if by_new & ~by_old else 0.0)
                e, f, g, h = (lost if y else 0.0), (gained if y else 0.0), (0.0 if y else lost), (0.0 if y else gained)
                a, b, c, d = a + e, b + f, c + g, d + h
                if weights is not None:
                    a2, b2, c2, d2 = a2 + e * e, b2 + f * f, c2 + g * g, d2 + h * h
            if weights is None:
                a2, b2, c2, d2 = a, b, c, d
            sums = (loss1, loss2, loss3, brier1, brier2, brier3, of_negatives, of_positives, precision)
            for place, value in enumerate((*sums, a, b, c, d, a2, b2, c2, d2, float(count))):
                out[group, place] += value
