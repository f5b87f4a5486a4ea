"""Confusion counts, losses and calibration sums of binary problems, in loops that vectorise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.kernels.jit import Typed, helper, intrinsic, ir, kernel, summing_kernel, types

if TYPE_CHECKING:
    from numba.core.base import BaseContext

# A block stays in L1, its float sums stay accurate, and a product of its mantissas cannot overflow.
BLOCK = 512
# Consecutive rows add to different copies of the calibration sums, so that none waits for the one before.
LANES = 8
_BLOCKS_A_SUM = 32
# This many clipped likelihoods can be multiplied without underflow.
_FACTORS = 16

# Counting needs no scratch, so its blocks are longer.
_COUNTED = 4096
# The sums that come before the calibration bins'.
LOSSES = 3
# One more clipped likelihood leaves this a normal float.
_LEAST_PRODUCT = 2.0**-960

_EPSILON = 2.0**-52
_LN2 = math.log(2)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ATANH_SERIES = tuple(2 / n for n in range(21, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))


@helper
def _split(x: float) -> tuple[float, Any]:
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
def _clamp(_: object, value: types.Float, low: types.Float, high: types.Float) -> Typed:
    """Two instructions, since it may assume that nothing is NaN. Comparisons would compile to five."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        held, double = arguments[0], ir.DoubleType()
        for name, limit in zip(("llvm.maxnum", "llvm.minnum"), arguments[1:], strict=True):
            function = builder.module.declare_intrinsic(name, [double], ir.FunctionType(double, [double] * 2))
            held = builder.call(function, [held, limit], fastmath=("nnan", "nsz"))
        return held

    return types.float64(types.float64, types.float64, types.float64), emit


@helper
def _judge(score: float, y: bool, logits: bool | None) -> tuple[float, float, float]:
    """Return the probability, a likelihood and a remainder. The log loss is remainder - log(likelihood)."""
    if logits is None:
        p = _clamp(score, 0.0, 1.0)
        return p, _clamp(p if y else 1 - p, _EPSILON, 1 - _EPSILON), 0.0
    odds = _exp_of_minus(abs(score))
    likelihood = 1 / (1 + odds)
    return likelihood if score >= 0 else odds * likelihood, likelihood, abs(score) if (score >= 0) != y else 0.0


@helper
def _calibration_place(p: float, bins: int | np.int32, edges: tuple[float, int]) -> Any:
    """The bin, counting from 1, with a spare one at each end. An edge belongs to the bin below.

    The edges are multiples of the rounded step, which is passed in lest the compiler turn it into a division. Each is
    rounded as the scores were, by dropping the bits that their type lacks.
    """
    (step, dropped), nearest = edges, np.rint(p * bins)
    edge = np.int64((np.float64(nearest * step).view(np.int64) + (dropped >> 1)) & ~dropped).view(np.float64)
    return np.int32(nearest if p <= edge else nearest + 1)


@summing_kernel
def count_cells(
    labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray, weights: np.ndarray | None, out: np.ndarray
) -> None:
    """Add to `out[k]` the sums of w, and of w², over the TP, FP, FN and TN of class k."""
    for k in range(len(labels)):
        for start in range(0, labels.shape[1], _COUNTED):
            own_labels, own_scores, threshold = labels[k, start : start + _COUNTED], scores[k, start:], thresholds[k]
            if weights is None:
                positives = flagged = hits = np.int32(0)
                for i in range(len(own_labels)):
                    label, flag = np.int32(own_labels[i]), np.int32(own_scores[i] >= threshold)
                    positives, flagged = np.int32(positives + label), np.int32(flagged + flag)
                    hits = np.int32(hits + (label & flag))
                tp = tp2 = float(hits)
                fp = fp2 = float(flagged - hits)
                fn = fn2 = float(positives - hits)
                tn = tn2 = float(len(own_labels) - positives - flagged + hits)
            else:
                tp = fp = fn = tn = tp2 = fp2 = fn2 = tn2 = 0.0
                own_weights = weights[start:]
                for i in range(len(own_labels)):
                    y, flag, w = own_labels[i] != 0, own_scores[i] >= threshold, own_weights[i]
                    of_positive, of_negative = (w if y else 0.0), (0.0 if y else w)
                    a, b = (of_positive if flag else 0.0), (of_negative if flag else 0.0)
                    c, d = (0.0 if flag else of_positive), (0.0 if flag else of_negative)
                    tp, fp, fn, tn = tp + a, fp + b, fn + c, tn + d
                    tp2, fp2, fn2, tn2 = tp2 + a * a, fp2 + b * b, fn2 + c * c, tn2 + d * d
            for place, total in enumerate((tp, fp, fn, tn, tp2, fp2, fn2, tn2)):
                out[k, place >> 2, place & 3] += total


@kernel
def count_cells_by_slice(
    labels: np.ndarray,
    scores: np.ndarray,
    thresholds: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray,
    layout: tuple[int, int],
    out: np.ndarray,
    places: np.ndarray,
) -> None:
    """Add each row to its cell among the flat (slice, class, cell) of `out`. `layout` is the first class, and all.

    Without weights a cell is a count. With them it is Σw, Σw² and the rounding error of the first.
    """
    for k in range(len(labels)):
        stride, first, threshold = np.int32(4 * layout[1]), np.int32(4 * (layout[0] + k) + 3), thresholds[k]
        for start in range(0, labels.shape[1], BLOCK):
            own_labels, own_scores, own_slices = labels[k, start : start + BLOCK], scores[k, start:], slices[start:]
            for i in range(len(own_labels)):
                places[i] = own_slices[i] * stride + first - 2 * np.int32(own_scores[i] >= threshold) - own_labels[i]
            for i in range(len(own_labels)):
                if weights is None:
                    out[places[i]] += 1
                else:
                    w, place = weights[np.uint64(start + i)], np.uint64(3) * places[i]
                    before = out[place]
                    out[place] = after = before + w
                    out[place + np.uint64(1)] += w * w
                    out[place + np.uint64(2)] += w - (after - before)


@summing_kernel
def sum_losses(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None,
    logits: bool | None,
    out: np.ndarray,
    scratch: tuple[Any, ...],
) -> None:
    """Add to `out[k]` class k's sums of w times: log loss, squared error, probability, and each bin's residuals.

    `weights` and `logits` are None when they do not apply, which removes their code. No score is NaN. Each step has a
    loop of its own, which keeps its values in registers.
    """
    likelihoods, residuals, places, lanes, _, edges = scratch
    bins = out.shape[1] - LOSSES
    for k in range(len(labels)):
        for start in range(0, labels.shape[1], BLOCK):
            own_labels, own_scores = labels[k, start : start + BLOCK], scores[k, start:]
            first, count = np.uint64(start), np.uint64(len(own_labels))
            loss = brier = expected = 0.0
            for i in range(count):
                y, w = own_labels[i] != 0, 1.0 if weights is None else weights[first + i]
                p, likelihoods[i], remainder = _judge(np.float64(own_scores[i]), y, logits)
                if logits is not None:
                    loss += w * remainder
                residual = p - 1 if y else p
                brier += w * residual * residual
                expected += w * p
                residuals[i], places[i] = w * residual, _calibration_place(p, bins, edges) * LANES

            if weights is None:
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
                for i in range(count):
                    loss -= weights[first + i] * _log(likelihoods[i])
            for place, total in enumerate((loss, brier, expected)):
                out[k, place] += total

            for i in range(count, np.uint64(count + np.uint64(LANES))):
                residuals[i], places[i] = 0.0, 0
            for i in range(np.uint64(0), count, np.uint64(LANES)):
                for lane in range(np.uint64(LANES)):
                    lanes[places[i + lane] + lane] += residuals[i + lane]
            if start + BLOCK >= labels.shape[1] or (start // BLOCK + 1) % _BLOCKS_A_SUM == 0:
                for place in range(bins + 2):
                    total = 0.0
                    for lane in range(place * LANES, (place + 1) * LANES):
                        total += lanes[np.uint64(lane)]
                        lanes[np.uint64(lane)] = 0.0
                    out[k, LOSSES + (0 if place == 0 else bins - 1 if place > bins else place - 1)] += total


@intrinsic
def _add_terms(
    _: object,
    cells: types.Array,
    cell: types.Integer,
    terms: types.Array,
    row: types.Integer,
    multiplied: types.Boolean,
) -> Typed:
    """Add a row's four terms to a cell's four sums, or multiply by the first. Return the first's new value."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        vector, first = ir.VectorType(ir.DoubleType(), 4).as_pointer(), ir.IntType(32)(0)
        sums, added = (
            builder.gep(builder.bitcast(context.make_array(kind)(context, builder, array).data, vector), [index])
            for kind, array, index in ((cells, *arguments[:2]), (terms, *arguments[2:4]))
        )
        before, added = builder.load(sums, align=8), builder.load(added, align=8)
        product, after = builder.extract_element(builder.fmul(before, added), first), builder.fadd(before, added)
        after = builder.select(arguments[4], builder.insert_element(after, product, first), after)
        builder.store(after, sums, 8)
        return builder.extract_element(after, first)

    return types.float64(cells, types.uint64, terms, types.uint64, types.boolean), emit


@helper
def _carry(held: tuple[np.ndarray, ...], cell: int | np.uint64, multiplied: bool) -> None:
    """Move a cell's recent sums to its unit's totals, each of which keeps what it rounds away in a second column."""
    recent, rows, totals = held
    bins = np.uint64(totals.shape[1] - LOSSES)
    if multiplied:
        recent[cell, 0] = -math.log(recent[cell, 0])
    for field in range(LOSSES + 1):
        unit, place = cell // bins, np.uint64(field) + cell % bins * np.uint64(field == LOSSES)
        before, term, recent[cell, field] = totals[unit, place, 0], recent[cell, field], 0.0
        totals[unit, place, 0] = after = before + term
        totals[unit, place, 1] += term - (after - before) if after < np.inf else 0.0
    recent[cell, 0], rows[cell] = 1.0 if multiplied else 0.0, 0


@kernel
def carry_losses(held: tuple[np.ndarray, ...], multiplied: bool) -> None:
    for cell in range(np.uint64(len(held[1]))):
        if held[1][cell]:
            _carry(held, cell, multiplied)


@kernel
def sum_losses_by_slice(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None,
    logits: bool | None,
    slices: np.ndarray,
    layout: tuple[int, int],
    held: tuple[np.ndarray, ...],
    scratch: tuple[Any, ...],
) -> None:
    """Add w times each row's log loss, squared error, probability and residual to its cell: (slice, class, bin).

    `layout` is the first class, and all. `held` has each cell's recent sums and their rows, and the totals that they
    are carried to before they drift. Without weights or logits a cell holds the product of the likelihoods in place of
    the loss, so that only a carry takes a logarithm.
    """
    (probabilities, _, places, _, terms, edges), (recent, rows, totals) = scratch, held
    bins, multiplied = np.int32(totals.shape[1] - LOSSES), weights is None and logits is None
    for k in range(len(labels)):
        stride, first = np.int32(layout[1] * bins), np.int32((layout[0] + k) * bins - 1)
        for start in range(0, labels.shape[1], BLOCK):
            own_labels, own_scores, own_slices = labels[k, start : start + BLOCK], scores[k, start:], slices[start:]
            count = np.uint64(len(own_labels))
            for i in range(count):
                y, w = own_labels[i] != 0, 1.0 if weights is None else weights[np.uint64(start) + i]
                p, likelihood, remainder = _judge(np.float64(own_scores[i]), y, logits)
                residual, at, probabilities[i] = p - 1 if y else p, np.uint64(4) * i, p
                terms[at] = likelihood if multiplied else w * (remainder - _log(likelihood))
                terms[at + np.uint64(1)] = w * residual * residual
                terms[at + np.uint64(2)], terms[at + np.uint64(3)] = w * p, w * residual
            for i in range(count):
                place = min(max(_calibration_place(probabilities[i], bins, edges), np.int32(1)), bins)
                places[i] = own_slices[i] * stride + first + place
            for i in range(count):
                # The intrinsic has no bounds check of its own, but `rows` is as long.
                cell = np.uint64(places[i])
                rows[cell] = added = rows[cell] + 1
                loss = _add_terms(recent, cell, terms, i, multiplied)
                if added == BLOCK or (multiplied and loss < _LEAST_PRODUCT):
                    _carry(held, cell, multiplied)


def loss_scratch(calibration_bins: int) -> tuple[np.ndarray, ...]:
    """The kernels take it with the edges of `_calibration_place` at its end."""
    blocks = np.empty(BLOCK), np.empty(BLOCK + LANES), np.empty(BLOCK + LANES, np.uint32)
    return *blocks, np.zeros((calibration_bins + 2) * LANES), np.empty(4 * BLOCK)


@summing_kernel
def sum_differences(
    labels: np.ndarray,
    models: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
    logits: bool | None,
    offsets: np.ndarray,
    thresholds: tuple[float, ...],
    influences: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """Add to `out` the sums that `statistics.paired.PairedSums` lists, for rows in order of subset.

    For each model, `influences` has what each row does to ROC AUC and to average precision.
    """
    (old, new), (of_old, of_new), subset, start = models, influences, 0, 0
    while start < len(labels):
        while offsets[subset + 1] <= start:
            subset += 1
        first, count = np.uint64(start), np.uint64(min(BLOCK, offsets[subset + 1] - start))
        start = min(start + BLOCK, offsets[subset + 1])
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
            label, w = labels[first + i], 1.0 if weights is None else weights[first + i]
            placed = w * (of_new[first + i, 0] - of_old[first + i, 0])
            moved = w * (of_new[first + i, 1] - of_old[first + i, 1])
            of_negatives += placed * placed * (1 - np.int32(label))
            of_positives += placed * placed * label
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
        for place, value in enumerate((*sums, a, b, c, d, a2, b2, c2, d2)):
            out[subset, place] += value
