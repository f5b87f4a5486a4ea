"""Put rows into the bins that `state.histograms` defines, through a hash or through dense windows.

An entry is [-lowest, highest, negatives, positives]. With weights it goes on: the two sums of w², and the two sums of
the weights' low bits, which are added apart so that millions of equal weights do not drift.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastcm.kernels.jit import helper, kernel

BLOCK = 512
_COARSEST = 63
_MAGNITUDE = np.uint64(2**63 - 1)
_HIGH_BITS = np.uint64(2**64 - 2**29)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# Scores in [0, 0.5] never set bit 61 of a shifted key, so the keys from here up are free for the pins.
_PINNED = np.uint64(2**62 + 2**61)
_ONE = np.uint64(1)


@intrinsic
def _widen_and_count(_: Any, entries: Any, slot: Any, score: Any, label: Any) -> Any:
    """Update the first four fields of an entry with one vector max and one vector add."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = context.get_value_type(entries.dtype)
        vector = ir.VectorType(scalar, 4)
        data = context.make_array(entries)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        value = context.cast(builder, arguments[2], score, entries.dtype)
        edges = ir.Constant(vector, [0.0] * 4)
        for lane, edge in enumerate((builder.fneg(value), value)):
            edges = builder.insert_element(edges, edge, ir.IntType(32)(lane))
        steps = context.make_constant_array(
            builder, types.Array(entries.dtype, 1, "C"), np.array([0, 0, 1, 0, 0, 0, 0, 1], str(entries.dtype))
        )
        table = context.make_array(types.Array(entries.dtype, 1, "C"))(context, builder, steps).data
        step = builder.load(builder.gep(builder.bitcast(table, vector.as_pointer()), [arguments[3]]), align=4)
        old = builder.load(place, align=4)
        builder.store(builder.fadd(builder.select(builder.fcmp_ordered(">", old, edges), old, edges), step), place, 4)
        return context.get_dummy_value()

    return types.void(entries, types.uint64, score, types.uint64), emit


@helper
def _add_row(entries: np.ndarray, slot: Any, row: Any, labels: np.ndarray, scores: np.ndarray, weights: Any) -> None:
    label, score = np.uint64(labels[row]), scores[row]
    if weights is None:
        # The intrinsic has no bounds check of its own. This read has, in checked runs, and is removed in others.
        entries[slot, 3]
        _widen_and_count(entries, slot * np.uint64(4), score, label)
    else:
        weight = weights[row]
        high = np.uint64(np.float64(weight).view(np.uint64) & _HIGH_BITS).view(np.float64)
        entries[slot, 0] = -score if -score > entries[slot, 0] else entries[slot, 0]
        entries[slot, 1] = score if score > entries[slot, 1] else entries[slot, 1]
        entries[slot, np.uint64(2) + label] += high
        entries[slot, np.uint64(4) + label] += weight * weight
        entries[slot, np.uint64(6) + label] += weight - high


@helper
def _key(score: float, shift: Any) -> Any:
    """Return a number that two scores share exactly when they share a bin. Unshifted, it is the score's own bits."""
    upper = (score > 0.5) & (score <= 1)
    magnitude = np.float64(1 - score if upper else score).view(np.uint64) & _MAGNITUDE
    region = np.uint64(score >= 0) + np.uint64(score > 0.5) + np.uint64(score > 1)
    return region << np.uint64(62) | magnitude >> shift if shift else np.float64(score + 0.0).view(np.uint64)


@helper
def _pinned_key(score: float, shift: Any, pins: Any) -> Any:
    plain = key = _key(score, shift)
    if pins is not None:
        for number in range(len(pins) if shift else 0):
            if score >= pins[number] and plain == _key(pins[number], shift):
                key = _PINNED + np.uint64(2 * number + (score > pins[number]))
    return key


@helper
def _find(key: Any, keys: np.ndarray, table: np.ndarray, bits: Any) -> Any:
    """Return the place in the table that holds the key's entry number plus one, or the empty place where it belongs."""
    place = key * _GOLDEN >> np.uint64(64) - bits
    while table[place] and keys[table[place]] != key:
        place = (place + _ONE) & ((_ONE << bits) - _ONE)
    return place


@kernel
def absorb(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: Any,
    offsets: np.ndarray,
    old: np.ndarray,
    old_offsets: np.ndarray,
    shifts: np.ndarray,
    limits: tuple[int, int],
    pins: Any,
    new: np.ndarray,
    new_offsets: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """For each group, write its old entries and its rows to `new` as at most `budget` entries, raising its shift.

    A group runs over budget, to `room` entries, before it is coarsened. Old entries may share a bin.
    """
    budget, room = limits
    keys, table, marks = scratch
    fields = 4 if weights is None else 8
    for group in range(len(shifts)):
        row, end = np.uint64(offsets[group]), np.uint64(offsets[group + 1])
        base = np.uint64(new_offsets[group])
        source, first = old, np.uint64(old_offsets[group])
        count = np.uint64(old_offsets[group + 1]) - first
        most = count + end - row
        most = most if most < room else count if count > room else np.uint64(room)
        bits = np.uint64(3)
        while _ONE << bits < np.uint64(4) * most:
            bits += _ONE
        shift = np.uint64(shifts[group])
        while True:
            for place in range(_ONE << bits):
                table[place] = 0
            previous, count = count, np.uint64(0)
            for entry in range(first, first + previous):
                key = _pinned_key(source[entry, 1], shift, pins)
                place = _find(key, keys, table, bits)
                if table[place]:
                    slot = base + table[place] - _ONE
                    for field in range(fields):
                        ours, theirs = new[slot, field], source[entry, field]
                        new[slot, field] = ours + theirs if field > 1 else ours if ours > theirs else theirs
                else:
                    for field in range(fields):
                        new[base + count, field] = source[entry, field]
                    count += _ONE
                    table[place], keys[count] = count, key
            source, first = new, base

            if count <= budget or shift == _COARSEST:
                while row < end and count < room:
                    key = _pinned_key(np.float64(scores[row]), shift, pins)
                    place = _find(key, keys, table, bits)
                    if not table[place]:
                        for field in range(fields):
                            new[base + count, field] = 0.0 if field > 1 else -np.inf
                        count += _ONE
                        table[place], keys[count] = count, key
                    _add_row(new, base + table[place] - _ONE, row, labels, scores, weights)
                    row += _ONE
            if count <= budget or shift == _COARSEST:
                break

            # Search for the coarsest shift that is provably too fine: more hashed marks than the budget, so more bins.
            enough, stride = np.uint64(_COARSEST), _ONE if shift else np.uint64(_COARSEST)
            while enough - shift > _ONE:
                half = (enough - shift) >> _ONE
                trial = shift + (stride if stride < half else half)
                stride += stride
                for place in range(np.uint64(4) << bits):
                    marks[place] = 0
                distinct = 0
                for entry in range(base, base + count):
                    place = _pinned_key(new[entry, 1], trial, pins) * _GOLDEN >> np.uint64(62) - bits
                    distinct += 1 - marks[place]
                    marks[place] = 1
                if distinct > budget:
                    shift = trial
                else:
                    enough = trial
            shift = enough
        shifts[group] = shift
        new_offsets[group + 1] = base + count


@kernel
def fill_windows(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: Any,
    shift: Any,
    windows: np.ndarray,
    entries: np.ndarray,
    slots: np.ndarray,
    missed: np.ndarray,
) -> int:
    """Add rows to dense entries, and list the rows that fall in no window. Return how many those are.

    `windows` holds, for each of the four regions, the first key, the number of keys and the first entry.
    Entry 0 takes the rows that miss, so that the loop needs no branch.
    """
    first_0, first_1, first_2, first_3 = windows[0, 0], windows[1, 0], windows[2, 0], windows[3, 0]
    size_0, size_1, size_2, size_3 = windows[0, 1], windows[1, 1], windows[2, 1], windows[3, 1]
    entry_0, entry_1, entry_2, entry_3 = windows[0, 2], windows[1, 2], windows[2, 2], windows[3, 2]
    misses = 0
    for start in range(0, len(scores), BLOCK):
        first = np.uint64(start)
        count = np.uint64(BLOCK if len(scores) - start > BLOCK else len(scores) - start)
        outside = 0
        for i in range(count):
            score = np.float64(scores[first + i])
            negative, large, past_half = score < 0, score > 1, score > 0.5
            magnitude = np.float64(1 - score if past_half ^ large else score).view(np.uint64) & _MAGNITUDE
            lowest = first_0 if negative else first_3 if large else first_2 if past_half else first_1
            size = size_0 if negative else size_3 if large else size_2 if past_half else size_1
            entry = entry_0 if negative else entry_3 if large else entry_2 if past_half else entry_1
            distance = (magnitude >> shift) - lowest
            slots[i] = entry + distance if distance < size else np.uint64(0)
            outside += int(distance >= size)
        for i in range(count):
            _add_row(entries, slots[i], first + i, labels, scores, weights)
        if outside:
            for i in range(count):
                missed[misses] = first + i
                misses += int(slots[i] == 0)
    return misses


@kernel
def index_bins(scores: np.ndarray, shifts: np.ndarray, pins: Any, index: tuple[np.ndarray, ...]) -> None:
    """Hash the bins of finished histograms, given by a score of each. See `look_up` for the index."""
    bin_offsets, table_offsets, bits, keys, table = index
    for unit in range(len(shifts)):
        own_keys, own_table = keys[bin_offsets[unit] :], table[table_offsets[unit] :]
        for number in range(bin_offsets[unit + 1] - bin_offsets[unit]):
            key = _pinned_key(scores[bin_offsets[unit] + number], np.uint64(shifts[unit]), pins)
            own_table[_find(key, own_keys, own_table, np.uint64(bits[unit]))] = number + 1
            own_keys[number + 1] = key


@kernel
def look_up(
    labels: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    units: np.ndarray,
    shifts: np.ndarray,
    pins: Any,
    index: tuple[np.ndarray, ...],
    values: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Copy to `out[:, row]` the two `values` of each row's bin and label. Return how many rows have no bin.

    Group g has the histogram `units[g]`. The index holds each histogram's first bin, the start and the bits of its
    table, the bins' keys and the tables. Keys and values are numbered from 1.
    """
    bin_offsets, table_offsets, bits, keys, table = index
    strays = 0
    for group in range(len(units)):
        unit = units[group]
        own_keys, own_table, own_values = (
            keys[bin_offsets[unit] :],
            table[table_offsets[unit] :],
            values[bin_offsets[unit] :],
        )
        shift, own_bits = np.uint64(shifts[unit]), np.uint64(bits[unit])
        for start in range(offsets[group], offsets[group + 1], BLOCK):
            first, count = np.uint64(start), np.uint64(min(BLOCK, offsets[group + 1] - start))
            # Step by step over a block, so that the cache misses of many rows overlap.
            for i in range(count):
                scratch[0, i] = _pinned_key(np.float64(scores[first + i]), shift, pins)
            for i in range(count):
                scratch[1, i] = own_table[scratch[0, i] * _GOLDEN >> np.uint64(64) - own_bits]
            for i in range(count):
                if own_keys[scratch[1, i]] != scratch[0, i] or not scratch[1, i]:
                    scratch[1, i] = own_table[_find(scratch[0, i], own_keys, own_table, own_bits)]
                    strays += scratch[1, i] == 0
            for i in range(count):
                out[0, first + i] = own_values[scratch[1, i], labels[first + i], 0]
                out[1, first + i] = own_values[scratch[1, i], labels[first + i], 1]
    return strays
