"""Make entries of the rows that no window took."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.kernels.histogram.entries import MAGNITUDE, ONE, ZERO, add_row, bit_length, magnitude_of, region_of, zone_of
from fastcm.kernels.histogram.windows import AHEAD, FIRST_ENTRY, FIRST_KEY, KEYS, SHIFT, find_slots
from fastcm.kernels.jit import Typed, helper, intrinsic, ir, kernel, subroutine, types
from fastcm.kernels.prefetch import prefetch

if TYPE_CHECKING:
    from numba.core.base import BaseContext

HASH_BITS = 17
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# A bitmap's range is taken from about this many rows, and no unit with fewer has one.
_SAMPLE = 256
# For groups of 1, 2, 4, ... 64 bits: the lowest bit of each group in a word.
_GROUP_STARTS = tuple(np.uint64((2**64 - 1) // (2**2**fold - 1)) for fold in range(7))


@intrinsic
def _bit_count(_: object, bits: types.Integer) -> Typed:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]) -> ir.Value:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), emit


@helper
def _plan_bitmap(scores: np.ndarray, shift: np.uint64, words: int, windows: np.ndarray) -> np.uint64:
    """Lay windows over most scores, a bit a key, at the finest shift from `shift` that fits. Return their words."""
    for region in range(4):
        windows[region, FIRST_KEY], windows[region, KEYS] = MAGNITUDE, 0
    for i in range(_SAMPLE):
        score = np.float64(scores[i * (len(scores) - 1) // (_SAMPLE - 1)])
        own, magnitude = region_of(score), magnitude_of(score)
        if magnitude:
            windows[own, FIRST_KEY] = min(windows[own, FIRST_KEY], magnitude)
            windows[own, KEYS] = max(windows[own, KEYS], magnitude)
    span = 0.0
    for region in range(4):
        low, high = windows[region, FIRST_KEY], windows[region, KEYS]
        if high:
            margin = high - low >> np.uint64(2)
            low, high = low - min(low, margin), min(high + margin, MAGNITUDE)
            windows[region, FIRST_KEY], windows[region, KEYS], span = low, high, span + np.float64(high - low)
    # The first word takes the misses, and each window may spill into two more.
    shift = max(shift, bit_length(np.uint64(span / (64.0 * (words - 10)))))
    used, bits = np.uint64(64), np.uint64(63)
    for region in range(4):
        first, high = windows[region, FIRST_KEY] >> shift & ~bits, windows[region, KEYS]
        keys = (high >> shift | bits) + ONE - first if high else ZERO
        windows[region, FIRST_KEY], windows[region, KEYS] = first, keys
        windows[region, FIRST_ENTRY], windows[region, SHIFT], used = used, shift, used + keys
    return used >> np.uint64(6)


@helper
def _fold_bitmap(marks: np.ndarray, budget: int) -> tuple[np.uint64, np.uint64]:
    """Join neighbouring keys into their lowest bit until few enough are marked. Return the folds and the marks."""
    folds = marked = ZERO
    for i in range(len(marks)):
        marked += _bit_count(marks[i])
    while marked > budget and folds < 6:
        distance, starts, marked, folds = ONE << folds, _GROUP_STARTS[folds + ONE], ZERO, folds + ONE
        for i in range(len(marks)):
            marks[i] = word = (marks[i] | marks[i] >> distance) & starts
            marked += _bit_count(word)
    return folds, marked


@subroutine
def _rank_rows(
    scores: np.ndarray, shift: int, budget: int, windows: np.ndarray, scratch: tuple[np.ndarray, ...]
) -> tuple[int, int]:
    """Number the bins of most rows from 1, with no sort: mark each key in a bitmap, and count the marks below.

    Return the shift, raised as far as the marks prove it must be, and the bins. There are none if the bitmap is coarser
    than is proven. The numbers go to `scratch[1]`, where a row outside the bitmap gets 0.
    """
    _, slots, bitmap, before, _, _ = scratch
    words = _plan_bitmap(scores, np.uint64(shift), min(len(scores), max(budget, _SAMPLE), 2**24), windows)
    marks, rows, bits, six = bitmap[:words], np.uint64(len(scores)), np.uint64(63), np.uint64(6)
    for i in range(words):
        marks[i] = 0
    find_slots(scores, windows, slots)
    previous = np.uint32(0)
    for i in range(rows):
        # Sorted rows would each wait for the last one's write.
        if slots[i] != previous:
            previous = slots[i]
            marks[previous >> six] |= ONE << (previous & bits)
    marks[0] = 0
    folds, marked = _fold_bitmap(marks, budget)
    if windows[0, SHIFT] > shift and not folds:
        return shift, 0
    total = before[0] = ZERO
    for region in range(4):
        first, start = total, windows[region, FIRST_ENTRY] >> six
        stop = start + (windows[region, KEYS] >> six)
        for i in range(start, stop):
            before[i], total = total, total + _bit_count(marks[i])
        # Keys fall as scores rise among the negative numbers, and from 0.5 to 1. A negative count turns them round.
        for i in range(start, start if region & 1 else stop):
            before[i] -= first + total + ONE
    for i in range(rows):
        word = slots[i] >> six
        slots[i] = abs(np.int32(before[word] + _bit_count(marks[word] << bits - (slots[i] & bits))))
    return int(np.int64(windows[0, SHIFT] + folds)), int(np.int64(marked))


@helper
def _blank(entries: np.ndarray, slot: int | np.uint64, weights: np.ndarray | None) -> None:
    for field in range(4 if weights is None else 8):
        entries[slot, field] = 0.0 if field > 1 else -np.inf


@kernel
def gather_rows(
    rows: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
    pins: np.ndarray | None,
    limits: tuple[np.ndarray, np.ndarray],
    units: np.ndarray,
    targets: np.ndarray,
    cursors: np.ndarray,
    out: np.ndarray,
    tables: tuple[np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, ...],
) -> None:
    """Make entries of the rows of each of `units`, at its target's cursor. `limits` has shifts and budgets by target.

    `rows` holds labels, scores, and each unit's start and size. A row that `_rank_rows` leaves joins the latest entry
    with its key's hash, if that is of its bin. So ties cost no sort, and a collision only makes one more entry.
    """
    (labels, scores, starts, sizes), (shifts, budgets), (latest, windows) = rows, limits, tables
    keys, slots = scratch[0], scratch[1]
    for number in range(len(units)):
        unit, target = units[number], targets[number]
        start, left, cursor = np.uint64(starts[unit]), np.uint64(sizes[unit]), np.uint64(cursors[target])
        bins = 0
        if pins is None and left >= _SAMPLE and (shifts[target] or left > budgets[target]):
            own = scores[start : start + left]
            shifts[target], bins = _rank_rows(own, shifts[target], budgets[target], windows, scratch)
        if bins:
            for fresh in range(cursor, cursor + np.uint64(bins)):
                _blank(out, fresh, weights)
            count, left = left, ZERO
            for i in range(count):
                prefetch(out, (cursor + slots[min(i + np.uint64(AHEAD), count)]) * np.uint64(out.shape[1]))
                if slots[i]:
                    add_row(out, cursor + slots[i] - ONE, start + i, labels, scores, weights)
                else:
                    slots[left], left = i, left + ONE
            cursor += np.uint64(bins)

        first, shift = cursor, np.uint64(shifts[target])
        dropped = np.uint64(64) - min(bit_length(left) + ONE, np.uint64(HASH_BITS))
        for i in range(left):
            row = start + (np.uint64(slots[i]) if bins else i)
            score = np.float64(scores[row])
            key = region_of(score) << np.uint64(62) | magnitude_of(score) >> shift
            key = key if shift else np.float64(score).view(np.uint64)
            place = key * _GOLDEN >> dropped
            slot = np.uint64(latest[place])
            joins = slot - first < cursor - first and keys[slot] == key
            if pins is not None:
                joins = joins and zone_of(score, pins) == zone_of(out[slot, 1], pins)
            if not joins:
                slot, latest[place], keys[cursor] = cursor, cursor, key
                _blank(out, slot, weights)
                cursor += ONE
            add_row(out, slot, row, labels, scores, weights)
        cursors[target] = cursor


@kernel
def order_by_unit(
    rows: tuple[Any, ...],
    weights: np.ndarray | None,
    counts: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    out: tuple[Any, ...],
) -> None:
    """Copy the labels, scores and weights that `fill_windows` missed so that each unit's lie together in `out`."""
    labels, scores, slices = rows
    width = np.uint64(len(counts))
    for k in range(width):
        for row in range(np.uint64(counts[k])):
            sizes[np.uint64(slices[k, row]) * width + k] += 1
    end = 0
    for unit in range(len(sizes)):
        end += sizes[unit]
        starts[unit] = end
    for k in range(width):
        for row in range(np.uint64(counts[k])):
            own = np.uint64(slices[k, row]) * width + k
            starts[own] = place = starts[own] - 1
            out[0][np.uint64(place)], out[1][np.uint64(place)] = labels[k, row], scores[k, row]
            if weights is not None:
                out[2][np.uint64(place)] = weights[k, row]
