"""Put rows into the bins that `state.histograms` defines, through a hash or through dense windows.

An entry is [-lowest, highest, negatives, positives]. With weights it goes on: the two sums of w², and the two sums of
the weights' low bits, which are added apart so that millions of equal weights do not drift.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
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
_AHEAD = np.uint64(32)


@intrinsic
def _widen_and_count(_: Any, entries: Any, slot: Any, score: Any, label: Any, masses: Any) -> Any:
    """Update an entry four fields at a time. `masses` is None, or the weight's high bits, square and low bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(entries.dtype), 4)
        kind = types.Array(entries.dtype, 1, "C")

        def lanes(*values: Any) -> Any:
            built = ir.Constant(vector, [0.0] * 4)
            for lane, value in enumerate(values):
                built = builder.insert_element(built, value, ir.IntType(32)(lane))
            return built

        def by_label(*of_both: int) -> Any:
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
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an item's cache line, counting the items as if the array were flat. It cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind),
            [address, word(0), word(3), word(1)],
        )
        return context.get_dummy_value()

    return types.void(array, types.uint64), emit


@helper
def _add_row(entries: np.ndarray, slot: Any, row: Any, labels: np.ndarray, scores: np.ndarray, weights: Any) -> None:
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
    limits: tuple[int, int, int],
    pins: Any,
    new: np.ndarray,
    new_offsets: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """For each group, write its old entries and its rows to `new` as at most `kept` entries, raising its shift.

    A group that fills `room` entries, or ends with too many, is coarsened to `budget`. Old entries may share a bin.
    """
    budget, kept, room = limits
    keys, table, marks, row_keys = scratch
    likely = np.uint64(0)
    fields = 4 if weights is None else 8
    for group in range(len(shifts)):
        row, end = np.uint64(offsets[group]), np.uint64(offsets[group + 1])
        base = np.uint64(new_offsets[group])
        source, first = old, np.uint64(old_offsets[group])
        count = np.uint64(old_offsets[group + 1]) - first
        most = count + end - row
        most = most if most < room else count if count > room else np.uint64(room)
        bits = np.uint64(3)
        while _ONE << bits < np.uint64(2) * most:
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

            while row < end and count < room:
                rows = end - row if end - row < BLOCK else np.uint64(BLOCK)
                for i in range(rows):
                    row_keys[i] = _pinned_key(np.float64(scores[row + i]), shift, pins)
                for i in range(rows):
                    place = _find(row_keys[i], keys, table, bits)
                    if not table[place]:
                        if count == room:
                            break
                        for field in range(fields):
                            new[base + count, field] = 0.0 if field > 1 else -np.inf
                        count += _ONE
                        table[place], keys[count] = count, row_keys[i]
                    _add_row(new, base + table[place] - _ONE, row, labels, scores, weights)
                    row += _ONE
            if (row == end and count <= kept) or shift == _COARSEST:
                break

            # Search for the coarsest shift that is provably too fine: more hashed marks than the budget, so more bins.
            # Groups are alike, so a group's first search starts where the last one ended.
            enough, stride, unshifted = np.uint64(_COARSEST), _ONE, shift == 0
            trial = likely - _ONE if unshifted and likely > 1 else np.uint64(32) if unshifted else shift + _ONE
            while enough - shift > _ONE:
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
                half = (enough - shift) >> _ONE
                step = stride if stride < half else half
                trial, stride = shift + step if distinct > budget else enough - step, stride + stride
            shift = enough
            likely = shift if unshifted else likely
        shifts[group] = shift
        new_offsets[group + 1] = base + count


@intrinsic
def _slot(_: Any, score: Any, windows: Any) -> Any:
    """A score's entry, or 0. Numba would widen each step to 64 bits, and so halve the lanes of float32 scores."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, whole = arguments[0], ir.IntType(score.bitwidth)
        shift, *table = (builder.extract_value(arguments[1], at) for at in range(len(windows)))
        negative, past_half, large = (
            builder.fcmp_ordered(operator, value, value.type(edge))
            for operator, edge in (("<", 0), (">", 0.5), (">", 1))
        )
        upper = builder.select(builder.xor(past_half, large), builder.fsub(value.type(1), value), value)
        magnitude = builder.and_(builder.bitcast(upper, whole), whole(2 ** (score.bitwidth - 1) - 1))
        first, size, entry = (
            builder.select(negative, of[0], builder.select(large, of[3], builder.select(past_half, of[2], of[1])))
            for of in (table[0::3], table[1::3], table[2::3])
        )
        distance = builder.sub(builder.lshr(magnitude, shift), first)
        slot = builder.select(builder.icmp_unsigned("<", distance, size), builder.add(entry, distance), whole(0))
        return builder.trunc(slot, ir.IntType(32))

    return types.uint32(score, windows), emit


@kernel
def fill_windows(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: Any,
    windows: tuple[Any, ...],
    entries: np.ndarray,
    slots: np.ndarray,
    missed: tuple[Any, ...],
    misses: int,
) -> int:
    """Add rows to dense entries. Append those in no window to the arrays `missed`, and return their new size.

    `windows` holds unsigned numbers as wide as the scores: the shift of their own bits, and for each region its
    first key, its number of keys and its first entry. Entry 0 takes the misses, so that the loop needs no branch.
    """
    for start in range(0, len(scores), BLOCK):
        first = np.uint64(start)
        count = np.uint64(BLOCK if len(scores) - start > BLOCK else len(scores) - start)
        for i in range(count):
            slots[i] = _slot(scores[first + i], windows)
        entries[0, 0] = entries[0, 1] = -np.inf
        for i in range(count):
            _prefetch(entries, slots[i + _AHEAD] * np.uint64(4 if weights is None else 8))
            _add_row(entries, slots[i], first + i, labels, scores, weights)
        if entries[0, 0] > -np.inf or entries[0, 1] > -np.inf:
            for i in range(count):
                if not slots[i]:
                    missed[0][misses], missed[1][misses] = labels[first + i], scores[first + i]
                    if weights is not None:
                        missed[2][misses] = weights[first + i]
                    misses += 1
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
    scratch: tuple[np.ndarray, np.ndarray],
) -> int:
    """Copy to `out[:, row]` the two `values` of each row's label and bin. Return how many rows have no bin.

    Group g has the histogram `units[g]`. The index holds each histogram's first bin, the start and the bits of its
    table, the bins' keys and the tables. Keys and values are numbered from 1.
    """
    bin_offsets, table_offsets, bits, keys, table = index
    row_keys, found = scratch
    strays = 0
    for group in range(len(units)):
        unit = units[group]
        own_keys, own_table = keys[bin_offsets[unit] :], table[table_offsets[unit] :]
        base, shift, own_bits = np.uint64(bin_offsets[unit]), np.uint64(shifts[unit]), np.uint64(bits[unit])
        for start in range(offsets[group], offsets[group + 1], BLOCK):
            first, count = np.uint64(start), np.uint64(min(BLOCK, offsets[group + 1] - start))
            for i in range(count):
                row_keys[i] = _pinned_key(np.float64(scores[first + i]), shift, pins)
            # A guess for every row first, so that the cache misses of many rows overlap.
            for i in range(count):
                _prefetch(own_table, row_keys[i + _AHEAD] * _GOLDEN >> np.uint64(64) - own_bits)
                found[i] = own_table[row_keys[i] * _GOLDEN >> np.uint64(64) - own_bits]
            for i in range(count):
                _prefetch(own_keys, np.uint64(found[i + _AHEAD]))
                _prefetch(values, (base + found[i + _AHEAD]) * np.uint64(2))
                number = found[i]
                if own_keys[number] != row_keys[i] or not number:
                    number = own_table[_find(row_keys[i], own_keys, own_table, own_bits)]
                    strays += number == 0
                label, place = labels[first + i], base + number
                out[0, first + i], out[1, first + i] = values[label, place, 0], values[label, place, 1]
    return strays


@kernel
def look_up_windows(
    labels: np.ndarray,
    scores: np.ndarray,
    windows: tuple[Any, ...],
    values: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Like `look_up` for one histogram, with its values laid out by the entries of `fill_windows`."""
    for start in range(0, len(scores), BLOCK):
        first = np.uint64(start)
        count = np.uint64(BLOCK if len(scores) - start > BLOCK else len(scores) - start)
        for i in range(count):
            slots[i] = _slot(scores[first + i], windows)
        for i in range(count):
            _prefetch(values, slots[i + _AHEAD] * np.uint64(2))
            label, slot = labels[first + i], slots[i]
            out[0, first + i], out[1, first + i] = values[label, slot, 0], values[label, slot, 1]
