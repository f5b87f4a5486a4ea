"""Dense windows over the busiest keys, where a row's entry is a subtraction away."""

from typing import Any

import numpy as np

from fastcm.kernels.histogram.entries import ONE, ZERO, add_row, magnitude_of, region_of
from fastcm.kernels.jit import helper, kernel, subroutine
from fastcm.kernels.prefetch import prefetch

BLOCK, AHEAD = 2048, 64
# A row of the windows' table, which has one for each unit and region.
FIRST_KEY, KEYS, FIRST_ENTRY, SHIFT = range(4)
# A window takes in a run of keys while more than one in this many has a bin.
_SPARSEST = 8
_FEWEST_KEYS = 16


@subroutine
def find_slots(scores: np.ndarray, windows: np.ndarray, slots: np.ndarray) -> None:
    """Give each row its entry in one unit's windows, or 0."""
    firsts = windows[0, FIRST_KEY], windows[1, FIRST_KEY], windows[2, FIRST_KEY], windows[3, FIRST_KEY]
    # Two halves of one word, so that one choice picks both.
    half, shift = np.uint64(32), windows[0, SHIFT]
    places = (
        windows[0, KEYS] << half | windows[0, FIRST_ENTRY],
        windows[1, KEYS] << half | windows[1, FIRST_ENTRY],
        windows[2, KEYS] << half | windows[2, FIRST_ENTRY],
        windows[3, KEYS] << half | windows[3, FIRST_ENTRY],
    )
    if half <= shift < 58 and not windows[0, KEYS] and not windows[3, KEYS]:
        # Probabilities, on 32-bit lanes. Any other score gets a sign bit here, and so misses.
        rest, lower, upper = np.uint32(shift - half), np.uint32(firsts[1]), np.uint32(firsts[2])
        below, above = np.uint32(windows[1, KEYS]), np.uint32(windows[2, KEYS])
        start_below, start_above = np.uint32(places[1]), np.uint32(places[2])
        for i in range(len(scores)):
            up, score = scores[i] > np.float32(0.5), np.float64(scores[i])
            bits = np.uint32(np.float64(score if score < 1 - score else 1 - score).view(np.uint64) >> half)
            step = np.uint32(np.uint32(bits >> rest) - (upper if up else lower))
            slot = np.uint32(step + (start_above if up else start_below))
            slots[i] = slot if step < (above if up else below) else np.uint32(0)
        return
    for i in range(len(scores)):
        score = np.float64(scores[i])
        first, place = (firsts[1], places[1]) if score <= 0.5 else (firsts[2], places[2])
        first, place = (firsts[0], places[0]) if score < 0 else (first, place)
        first, place = (firsts[3], places[3]) if score > 1 else (first, place)
        distance = (magnitude_of(score) >> shift) - first
        slots[i] = place + distance if distance < place >> half else ZERO


@subroutine
def _find_windows(scores: np.ndarray, slices: np.ndarray, k: int, width: int, scratch: tuple[np.ndarray, ...]) -> None:
    """Note each row's magnitude, and where its window is in the flat table. Its unit is its slice × width + k."""
    (_, places, magnitudes), stride, first = scratch, np.uint32(16 * width), np.uint32(16 * k)
    for i in range(len(scores)):
        score = scores[i]
        magnitudes[i] = magnitude_of(np.float64(score))
        places[i] = (12 if score > 1 else 8) if score > np.float32(0.5) else (4 if score >= 0 else 0)
    # Apart, so that it vectorises on 32-bit lanes.
    for i in range(len(scores)):
        places[i] += np.uint32(np.uint32(np.uint32(slices[i]) * stride) + first)


@helper
def _slot_in(flat_table: np.ndarray, place: np.uint64, magnitude: np.uint64) -> np.uint64:
    distance = (magnitude >> flat_table[place + np.uint64(SHIFT)]) - flat_table[place + np.uint64(FIRST_KEY)]
    inside = np.uint64(distance < flat_table[place + np.uint64(KEYS)])
    return (flat_table[place + np.uint64(FIRST_ENTRY)] + distance) * inside


@kernel
def fill_windows(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray | None,
    first_class: int,
    table: np.ndarray,
    entries: np.ndarray,
    missed: tuple[Any, ...],
    misses: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """Add the rows of some classes to their windows, and append the others to `missed`, which has room.

    `missed` holds labels, scores, weights and slices, with a row for each class. `misses` says how full those are.
    """
    (slots, places, magnitudes), flat_table, ahead = scratch, table.reshape(-1), np.uint64(AHEAD)
    for number in range(len(scores)):
        k = first_class + number
        own_labels, own_scores, count = labels[number], scores[number], misses[k]
        for start in range(0, len(own_scores), BLOCK):
            first, block = np.uint64(start), own_scores[start : start + BLOCK]
            rows, fields = np.uint64(len(block)), np.uint64(4 if weights is None else 8)
            # Entry 0 takes the misses, so that the loops need no branch. Any row would replace its NaN.
            entries[0, 1] = np.nan
            if slices is None:
                find_slots(block, table[k], slots)
            else:
                _find_windows(block, slices[start:], k, len(misses), scratch)
                for i in range(ahead):
                    slots[i] = _slot_in(flat_table, np.uint64(places[i]), magnitudes[i])
                    prefetch(entries, slots[i] * fields)
            for i in range(rows):
                if slices is not None:
                    # Look-ups do not vectorise, so they fill the time in which the entries come from memory.
                    slots[i + ahead] = _slot_in(flat_table, np.uint64(places[i + ahead]), magnitudes[i + ahead])
                prefetch(entries, slots[i + ahead] * fields)
                add_row(entries, slots[i], first + i, own_labels, own_scores, weights)
            for i in range(ZERO if np.isnan(entries[0, 1]) else rows):
                if not slots[i]:
                    missed[0][k, count], missed[1][k, count] = own_labels[first + i], block[i]
                    if weights is not None:
                        missed[2][k, count] = weights[first + i]
                    if slices is not None:
                        missed[3][k, count] = slices[first + i]
                    count += 1
        misses[k] = count


@kernel
def plan_windows(bins: np.ndarray, offsets: np.ndarray, shifts: np.ndarray, table: np.ndarray) -> None:
    """For each unit and region, find the run of keys where bins lie densest. `table` starts as zeros."""
    for unit in range(len(shifts)):
        shift, region = np.uint64(shifts[unit]), np.uint64(4)
        start = previous = ZERO
        gain = best = np.int64(0)
        for at in range(offsets[unit], offsets[unit + 1] if shift else 0):
            score = bins[at, 0]
            key = magnitude_of(score) >> shift
            gain -= abs(np.int64(key) - np.int64(previous))
            if region_of(score) != region:
                region, gain, best = region_of(score), np.int64(-1), np.int64(_SPARSEST * _FEWEST_KEYS)
            if gain < 0:
                start, gain = key, np.int64(0)
            gain, previous = gain + _SPARSEST, key
            if gain > best:
                best = gain
                table[unit, region, FIRST_KEY] = min(start, key)
                table[unit, region, KEYS] = max(start, key) - min(start, key) + ONE
        for each in range(4 if shift else 0):
            table[unit, each, SHIFT] = shift


@kernel
def index_windows(bins: np.ndarray, offsets: np.ndarray, table: np.ndarray, bin_of: np.ndarray) -> None:
    """Note the number of the bin that each entry of the windows stands for."""
    for unit in range(len(table)):
        for at in range(offsets[unit], offsets[unit + 1]):
            window = table[unit, region_of(bins[at, 0])]
            distance = (magnitude_of(bins[at, 0]) >> window[SHIFT]) - window[FIRST_KEY]
            if distance < window[KEYS]:
                bin_of[window[FIRST_ENTRY] + distance] = at


@kernel
def find_bins(
    scores: np.ndarray,
    row_offsets: np.ndarray,
    windows: tuple[np.ndarray, np.ndarray],
    bins: np.ndarray,
    offsets: np.ndarray,
    found: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Give each row, of rows in order of subset, the number of its bin. Return how many have none.

    `windows` holds the table, and the bin of each entry or -1. The rows that they miss are searched for.
    """
    (table, bin_of), strays = windows, 0
    for subset in range(len(row_offsets) - 1):
        first, size, stop = offsets[subset], offsets[subset + 1] - offsets[subset], row_offsets[subset + 1]
        if stop > row_offsets[subset] and not size:
            return 1
        for start in range(row_offsets[subset], stop, BLOCK):
            block, own, missed = scores[start : min(start + BLOCK, stop)], found[start:], ZERO
            find_slots(block, table[subset], slots)
            for i in range(np.uint64(len(block))):
                own[i], slots[missed] = bin_of[slots[i]], i
                missed += np.uint64(own[i] < 0)
            for i in range(missed):
                own[slots[i]] = first
            # One step of the search for every row in turn, so that no load waits for another.
            left = size
            while left > 1:
                for i in range(missed):
                    own[slots[i]] += left // 2 * (bins[np.uint64(own[slots[i]] + left // 2), 0] <= block[slots[i]])
                left -= left // 2
            for i in range(missed):
                strays += not bins[own[slots[i]], 0] <= block[slots[i]] <= bins[own[slots[i]], 1]
    return strays


@kernel
def gather_windows(
    table: np.ndarray, entries: np.ndarray, units: np.ndarray, targets: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> None:
    """Copy the occupied entries of each of `units`, ascending, to its target's cursor. It writes one past them."""
    for number in range(len(units)):
        cursor = np.uint64(cursors[targets[number]])
        for region in range(4):
            first, size = table[units[number], region, FIRST_ENTRY], table[units[number], region, KEYS]
            for step in range(size):
                # Keys fall as scores rise among the negative numbers, and from 0.5 to 1.
                slot = first + step if region & 1 else first + size - ONE - step
                for field in range(4):
                    out[cursor, field] = entries[slot, field]
                for field in range(4, out.shape[1]):
                    out[cursor, field] = entries[slot, field]
                cursor += np.uint64((entries[slot, 0] > -np.inf) | (entries[slot, 1] > -np.inf))
        cursors[targets[number]] = cursor
