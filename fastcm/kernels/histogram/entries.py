"""A score's key, and the update of an entry by one row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastcm.kernels.jit import Typed, cgutils, helper, intrinsic, ir, types

if TYPE_CHECKING:
    from numba.core.base import BaseContext

SIGN, MAGNITUDE = np.uint64(2**63), np.uint64(2**63 - 1)
_HIGH_BITS = np.uint64(2**64 - 2**29)
ZERO, ONE = np.uint64(0), np.uint64(1)


@intrinsic
def _widen_and_count(
    _: object, entries: types.Array, slot: types.Integer, score: types.Float, label: types.Integer, masses: types.Type
) -> Typed:
    """Update an entry four fields at a time. `masses` is None, or the weight's high bits, square and low bits."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        vector = ir.VectorType(context.get_value_type(entries.dtype), 4)
        kind = types.Array(entries.dtype, 1, "C")

        def lanes(*values: ir.Value) -> ir.Value:
            built = ir.Constant(vector, [0.0] * 4)
            for lane, value in enumerate(values):
                built = builder.insert_element(built, value, ir.IntType(32)(lane))
            return built

        def by_label(*of_both: int) -> ir.Value:
            table = context.make_constant_array(builder, kind, np.array(of_both, str(entries.dtype)))
            rows = builder.bitcast(context.make_array(kind)(context, builder, table).data, vector.as_pointer())
            return builder.load(builder.gep(rows, [arguments[3]]), align=4)

        data = context.make_array(entries)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        value = context.cast(builder, arguments[2], score, entries.dtype)
        edges, step = lanes(builder.fneg(value), value), by_label(0, 0, 1, 0, 0, 0, 0, 1)
        if masses != types.none:
            high, square, low = (builder.extract_value(arguments[4], at) for at in range(3))
            step = builder.fmul(step, lanes(high, high, high, high))
            rest = builder.gep(place, [ir.IntType(32)(1)])
            added = builder.fmul(by_label(1, 0, 1, 0, 0, 1, 0, 1), lanes(square, square, low, low))
            builder.store(builder.fadd(builder.load(rest, align=4), added), rest, 4)
        old = builder.load(place, align=4)
        builder.store(builder.fadd(builder.select(builder.fcmp_ordered(">", old, edges), old, edges), step), place, 4)
        return context.get_dummy_value()

    return types.void(entries, types.uint64, score, types.uint64, masses), emit


@intrinsic
def bit_length(_: object, bits: types.Integer) -> Typed:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        return builder.sub(arguments[0].type(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.uint64(types.uint64), emit


@helper
def add_row(
    entries: np.ndarray,
    slot: np.uint64,
    row: int | np.uint64,
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None,
) -> None:
    label, score = np.uint64(labels[row]), scores[row]
    # The intrinsic has no bounds check of its own. This read has, in checked runs, and is removed in others.
    entries[slot, 2 + labels[row]]
    if weights is None:
        _widen_and_count(entries, slot * np.uint64(4), score, label, None)
    else:
        weight = weights[row]
        high = np.uint64(np.float64(weight).view(np.uint64) & _HIGH_BITS).view(np.float64)
        _widen_and_count(entries, slot * np.uint64(8), score, label, (high, weight * weight, weight - high))


@helper
def region_of(score: float) -> np.uint64:
    return np.uint64(score >= 0) + np.uint64(score > 0.5) + np.uint64(score > 1)


@helper
def magnitude_of(score: float) -> np.uint64:
    """The bits that, shifted, are a score's key within its region."""
    return np.float64(1 - score if (score > 0.5) & (score <= 1) else score).view(np.uint64) & MAGNITUDE


@helper
def zone_of(score: float, pins: np.ndarray | None) -> np.uint64:
    """A number that differs for two scores that no shift joins: they lie in two regions, or a pin parts them."""
    zone = region_of(score)
    if pins is not None:
        for number in range(len(pins)):
            zone += np.uint64(score >= pins[number]) + np.uint64(score > pins[number])
    return zone
