"""Put rows into the bins that `formulas.histograms` defines.

An entry is a bin in the making: [-lowest, highest, negatives, positives]. With weights it goes on: the two sums of w²,
and the two sums of the weights' low bits, which are added apart so that millions of equal weights do not drift.

Most rows go straight to an entry of a dense window. To make bins, the `gather` kernels lay a unit's entries end to end,
from windows, rows and earlier bins alike, and `make_bins` sorts and joins them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcm.kernels.jit import helper, kernel
from fastcm.kernels.prefetch import prefetch

BLOCK, AHEAD = 2048, 64
# A row of the windows' table, which has one for each unit and region.
FIRST_KEY, KEYS, FIRST_ENTRY, SHIFT = range(4)
HASH_BITS = 17
DIGIT_BITS = 11

_SIGN, _MAGNITUDE = np.uint64(2**63), np.uint64(2**63 - 1)
_APART, _COARSEST = _SIGN, np.uint64(63)
_HIGH_BITS = np.uint64(2**64 - 2**29)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ZERO, _ONE = np.uint64(0), np.uint64(1)
# A window takes in a run of keys while more than one in this many has a bin.
_SPARSEST = 8
_FEWEST_KEYS = 16
# So few entries are left to an insertion sort.
_SHORT = np.uint64(16)
# A bitmap's range is taken from about this many rows, and no unit with fewer has one.
_SAMPLE = 256
# For groups of 1, 2, 4, ... 64 bits: the lowest bit of each group in a word.
_GROUP_STARTS = tuple(np.uint64((2**64 - 1) // (2**2**fold - 1)) for fold in range(7))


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
def _bit_length(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(arguments[0].type(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.uint64(types.uint64), emit


@intrinsic
def _bit_count(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), emit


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
def _region(score: float) -> Any:
    return np.uint64(score >= 0) + np.uint64(score > 0.5) + np.uint64(score > 1)


@helper
def _magnitude(score: float) -> Any:
    """The bits that, shifted, are a score's key within its region."""
    return np.float64(1 - score if (score > 0.5) & (score <= 1) else score).view(np.uint64) & _MAGNITUDE


@helper
def _zone(score: float, pins: Any) -> Any:
    """A number that differs for two scores that no shift joins: they lie in two regions, or a pin parts them."""
    zone = _region(score)
    if pins is not None:
        for number in range(len(pins)):
            zone += np.uint64(score >= pins[number]) + np.uint64(score > pins[number])
    return zone


@kernel
def _find_slots(scores: np.ndarray, windows: np.ndarray, slots: np.ndarray) -> None:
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
        distance = (_magnitude(score) >> shift) - first
        slots[i] = place + distance if distance < place >> half else _ZERO


@helper
def _find_windows(scores: np.ndarray, slices: np.ndarray, k: int, width: int, scratch: tuple[np.ndarray, ...]) -> None:
    """Note each row's magnitude, and where its window is in the flat table. Its unit is its slice × width + k."""
    (places, magnitudes), stride, first = scratch, np.uint32(16 * width), np.uint32(16 * k)
    for i in range(len(scores)):
        score = np.float64(scores[i])
        magnitudes[i] = _magnitude(score)
        places[i] = np.uint32(slices[i]) * stride + first + np.uint32(4) * np.uint32(_region(score))


@helper
def _slot_in(flat_table: np.ndarray, place: Any, magnitude: Any) -> Any:
    distance = (magnitude >> flat_table[place + np.uint64(SHIFT)]) - flat_table[place + np.uint64(FIRST_KEY)]
    inside = np.uint64(distance < flat_table[place + np.uint64(KEYS)])
    return (flat_table[place + np.uint64(FIRST_ENTRY)] + distance) * inside


@kernel
def fill_windows(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: Any,
    slices: Any,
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
    (slots, magnitudes), flat_table, ahead = scratch, table.reshape(-1), np.uint64(AHEAD)
    for number in range(len(scores)):
        k = first_class + number
        own_labels, own_scores, count = labels[number], scores[number], misses[k]
        for start in range(0, len(own_scores), BLOCK):
            first, block = np.uint64(start), own_scores[start : start + BLOCK]
            rows, fields = np.uint64(len(block)), np.uint64(4 if weights is None else 8)
            # Entry 0 takes the misses, so that the loops need no branch.
            if slices is None:
                _find_slots(block, table[k], slots)
                for i in range(rows):
                    prefetch(entries, slots[i + ahead] * fields)
                    _add_row(entries, slots[i], first + i, own_labels, own_scores, weights)
            else:
                # Look-ups do not vectorise, so they fill the time in which the entries come from memory.
                _find_windows(block, slices[start:], k, len(misses), scratch)
                for i in range(rows + ahead):
                    if i < rows:
                        slots[i] = slot = _slot_in(flat_table, np.uint64(slots[i]), magnitudes[i])
                        prefetch(entries, slot * fields)
                    if i >= ahead:
                        _add_row(entries, slots[i - ahead], first + i - ahead, own_labels, own_scores, weights)
            for part in range(_ZERO, np.uint64(len(block)), np.uint64(64)):
                least = np.uint32(1)
                for i in range(np.uint64(64)):
                    least = min(least, slots[part + i])
                for i in range(part, part if least else min(part + np.uint64(64), np.uint64(len(block)))):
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
        start = previous = _ZERO
        gain = best = np.int64(0)
        for at in range(offsets[unit], offsets[unit + 1] if shift else 0):
            score = bins[at, 0]
            key = _magnitude(score) >> shift
            gain -= abs(np.int64(key) - np.int64(previous))
            if _region(score) != region:
                region, gain, best = _region(score), np.int64(-1), np.int64(_SPARSEST * _FEWEST_KEYS)
            if gain < 0:
                start, gain = key, np.int64(0)
            gain, previous = gain + _SPARSEST, key
            if gain > best:
                best = gain
                table[unit, region, FIRST_KEY] = min(start, key)
                table[unit, region, KEYS] = max(start, key) - min(start, key) + _ONE
        for each in range(4 if shift else 0):
            table[unit, each, SHIFT] = shift


@kernel
def index_windows(bins: np.ndarray, offsets: np.ndarray, table: np.ndarray, bin_of: np.ndarray) -> None:
    """Note the number of the bin that each entry of the windows stands for."""
    for unit in range(len(table)):
        for at in range(offsets[unit], offsets[unit + 1]):
            window = table[unit, _region(bins[at, 0])]
            distance = (_magnitude(bins[at, 0]) >> window[SHIFT]) - window[FIRST_KEY]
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
            block, own, missed = scores[start : min(start + BLOCK, stop)], found[start:], _ZERO
            _find_slots(block, table[subset], slots)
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
                slot = first + step if region & 1 else first + size - _ONE - step
                for field in range(4):
                    out[cursor, field] = entries[slot, field]
                for field in range(4, out.shape[1]):
                    out[cursor, field] = entries[slot, field]
                cursor += np.uint64((entries[slot, 0] > -np.inf) | (entries[slot, 1] > -np.inf))
        cursors[targets[number]] = cursor


@kernel
def gather_bins(
    bins: np.ndarray, offsets: np.ndarray, units: np.ndarray, targets: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> None:
    """Copy the bins of each of `units` to its target's cursor."""
    for number in range(len(units)):
        cursor = np.uint64(cursors[targets[number]])
        for at in range(np.uint64(offsets[units[number]]), np.uint64(offsets[units[number] + 1])):
            out[cursor, 0], out[cursor, 1] = -bins[at, 0], bins[at, 1]
            out[cursor, 2], out[cursor, 3] = bins[at, 2], bins[at, 3]
            if bins.shape[1] > 4:
                out[cursor, 4], out[cursor, 5], out[cursor, 6], out[cursor, 7] = bins[at, 4], bins[at, 5], 0.0, 0.0
            cursor += _ONE
        cursors[targets[number]] = cursor


@helper
def _plan_bitmap(scores: np.ndarray, shift: Any, words: Any, windows: np.ndarray) -> Any:
    """Lay windows over most scores, a bit a key, at the finest shift from `shift` that fits. Return their words."""
    for region in range(4):
        windows[region, FIRST_KEY], windows[region, KEYS] = _MAGNITUDE, 0
    for i in range(_SAMPLE):
        score = np.float64(scores[i * (len(scores) - 1) // (_SAMPLE - 1)])
        own, magnitude = _region(score), _magnitude(score)
        if magnitude:
            windows[own, FIRST_KEY] = min(windows[own, FIRST_KEY], magnitude)
            windows[own, KEYS] = max(windows[own, KEYS], magnitude)
    span = 0.0
    for region in range(4):
        low, high = windows[region, FIRST_KEY], windows[region, KEYS]
        if high:
            margin = high - low >> np.uint64(2)
            low, high = low - min(low, margin), min(high + margin, _MAGNITUDE)
            windows[region, FIRST_KEY], windows[region, KEYS], span = low, high, span + np.float64(high - low)
    # The first word takes the misses, and each window may spill into two more.
    shift = max(shift, _bit_length(np.uint64(span / (64.0 * (words - 10)))))
    used, bits = np.uint64(64), np.uint64(63)
    for region in range(4):
        first, high = windows[region, FIRST_KEY] >> shift & ~bits, windows[region, KEYS]
        keys = (high >> shift | bits) + _ONE - first if high else _ZERO
        windows[region, FIRST_KEY], windows[region, KEYS] = first, keys
        windows[region, FIRST_ENTRY], windows[region, SHIFT], used = used, shift, used + keys
    return used >> np.uint64(6)


@helper
def _fold_bitmap(marks: np.ndarray, budget: int) -> tuple[Any, Any]:
    """Join neighbouring keys into their lowest bit until few enough are marked. Return the folds and the marks."""
    folds = marked = _ZERO
    for i in range(len(marks)):
        marked += _bit_count(marks[i])
    while marked > budget and folds < 6:
        distance, starts, marked, folds = _ONE << folds, _GROUP_STARTS[folds + _ONE], _ZERO, folds + _ONE
        for i in range(len(marks)):
            marks[i] = word = (marks[i] | marks[i] >> distance) & starts
            marked += _bit_count(word)
    return folds, marked


@kernel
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
    _find_slots(scores, windows, slots)
    previous = np.uint32(0)
    for i in range(rows):
        # Sorted rows would each wait for the last one's write.
        if slots[i] != previous:
            previous = slots[i]
            marks[previous >> six] |= _ONE << (previous & bits)
    marks[0] = 0
    folds, marked = _fold_bitmap(marks, budget)
    if windows[0, SHIFT] > shift and not folds:
        return shift, 0
    total = before[0] = _ZERO
    for region in range(4):
        first, start = total, windows[region, FIRST_ENTRY] >> six
        stop = start + (windows[region, KEYS] >> six)
        for i in range(start, stop):
            before[i], total = total, total + _bit_count(marks[i])
        # Keys fall as scores rise among the negative numbers, and from 0.5 to 1. A negative count turns them round.
        for i in range(start, start if region & 1 else stop):
            before[i] -= first + total + _ONE
    for i in range(rows):
        word = slots[i] >> six
        slots[i] = abs(np.int32(before[word] + _bit_count(marks[word] << bits - (slots[i] & bits))))
    return int(np.int64(windows[0, SHIFT] + folds)), int(np.int64(marked))


@helper
def _blank(entries: np.ndarray, slot: Any, weights: Any) -> None:
    for field in range(4 if weights is None else 8):
        entries[slot, field] = 0.0 if field > 1 else -np.inf


@kernel
def gather_rows(
    rows: tuple[np.ndarray, ...],
    weights: Any,
    pins: Any,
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
            count, left = left, _ZERO
            for i in range(count):
                prefetch(out, (cursor + slots[min(i + np.uint64(AHEAD), count)]) * np.uint64(out.shape[1]))
                if slots[i]:
                    _add_row(out, cursor + slots[i] - _ONE, start + i, labels, scores, weights)
                else:
                    slots[left], left = i, left + _ONE
            cursor += np.uint64(bins)

        first, shift = cursor, np.uint64(shifts[target])
        dropped = np.uint64(64) - min(_bit_length(left) + _ONE, np.uint64(HASH_BITS))
        for i in range(left):
            row = start + (np.uint64(slots[i]) if bins else i)
            score = np.float64(scores[row])
            key = _region(score) << np.uint64(62) | _magnitude(score) >> shift
            key = key if shift else np.float64(score).view(np.uint64)
            place = key * _GOLDEN >> dropped
            slot = np.uint64(latest[place])
            joins = slot - first < cursor - first and keys[slot] == key
            if pins is not None:
                joins = joins and _zone(score, pins) == _zone(out[slot, 1], pins)
            if not joins:
                slot, latest[place], keys[cursor] = cursor, cursor, key
                _blank(out, slot, weights)
                cursor += _ONE
            _add_row(out, slot, row, labels, scores, weights)
        cursors[target] = cursor


@kernel
def order_by_unit(
    rows: tuple[Any, ...], weights: Any, counts: np.ndarray, starts: np.ndarray, sizes: np.ndarray, out: tuple[Any, ...]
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


@helper
def _ordered(bits: Any) -> Any:
    """Turn a float's bits into a number that ascends with it."""
    return bits ^ (np.uint64(np.int64(bits) >> 63) | _SIGN)


@helper
def _score_of(key: Any) -> float:
    return np.uint64(key ^ (np.uint64(np.int64(~key) >> 63) | _SIGN)).view(np.float64)


@kernel
def _sort(start: Any, stop: Any, scratch: tuple[np.ndarray, ...]) -> None:
    """Sort keys with their order: by two leading digits, again where many keys share those, and then by insertion."""
    keys, order, spare_keys, spare_order, counts, pending = scratch
    pending[0], pending[1], waiting = start, stop, 2 if stop - start > _SHORT else 0
    while waiting:
        waiting -= 2
        low, high = np.uint64(pending[waiting]), np.uint64(pending[waiting + 1])
        least = most = keys[low]
        for i in range(low, high):
            least, most = keys[i] if keys[i] < least else least, keys[i] if keys[i] > most else most
        bits = min((_bit_length(high - low) >> _ONE) + np.uint64(3), np.uint64(DIGIT_BITS))
        dropped, digits = max(_bit_length(most - least), bits + bits) - bits - bits, _ONE << bits
        for digit in range(digits + digits):
            counts[digit] = 0
        for i in range(low, high):
            leading = keys[i] - least >> dropped
            counts[leading & digits - _ONE] += 1
            counts[digits + (leading >> bits)] += 1
        lower = upper = low
        for digit in range(digits):
            counts[digit], lower = lower, lower + counts[digit]
            counts[digits + digit], upper = upper, upper + counts[digits + digit]
        for i in range(low, high):
            digit = keys[i] - least >> dropped & digits - _ONE
            place = counts[digit]
            counts[digit], spare_keys[place], spare_order[place] = place + 1, keys[i], order[i]
        for i in range(low, high):
            digit = digits + (spare_keys[i] - least >> dropped + bits)
            place = counts[digit]
            counts[digit], keys[place], order[place] = place + 1, spare_keys[i], spare_order[i]
        while dropped and low + _SHORT < high:
            end, leading = low + _SHORT, keys[low] - least >> dropped
            while end < high and keys[end] - least >> dropped == leading:
                end += _ONE
            if end > low + _SHORT:
                pending[waiting], pending[waiting + 1], waiting, low = low, end, waiting + 2, end
            else:
                low += _ONE
    for i in range(start + _ONE, stop):
        if keys[i - _ONE] > keys[i]:
            key, entry, place = keys[i], order[i], i
            while place > start and keys[place - _ONE] > key:
                keys[place], order[place] = keys[place - _ONE], order[place - _ONE]
                place -= _ONE
            keys[place], order[place] = key, entry


@helper
def _put_in_order(count: Any, scratch: tuple[np.ndarray, ...]) -> None:
    """Entries from windows and bins ascend already, so long runs are merged, and only the rest is sorted."""
    keys, order, spare_keys, spare_order, _, _ = scratch
    done = _ZERO
    while done < count:
        end = done + _ONE
        while end < count and keys[end - _ONE] <= keys[end]:
            end += _ONE
        if np.uint64(8) * (end - done) < count - done:
            _sort(done, count, scratch)
            end = count
        left, right = done, end - done if done else _ZERO
        for i in range(right):
            spare_keys[i], spare_order[i] = keys[done + i], order[done + i]
        while left and right:
            a, b, of_a, of_b = (
                keys[left - _ONE],
                spare_keys[right - _ONE],
                order[left - _ONE],
                spare_order[right - _ONE],
            )
            # Arithmetic, since a branch here could not be predicted.
            later, place = np.uint64(a > b), left + right - _ONE
            keys[place], order[place] = b + (a - b) * later, of_b ^ (of_a ^ of_b) * later
            left, right = left - later, right + later - _ONE
        for i in range(right):
            keys[i], order[i] = spare_keys[i], spare_order[i]
        done = end


@helper
def _if(mask: Any, value: float) -> float:
    return np.uint64(np.float64(value).view(np.uint64) & mask).view(np.float64)


@helper
def _least_shift(gaps: np.ndarray, low: Any, budget: int) -> Any:
    """The least shift from `low` up that leaves few enough bins. It is seldom far from one that is above 0."""
    high, stride = _COARSEST, _ONE if low else _COARSEST
    while low < high:
        trial, begun = min(low + stride - _ONE, low + high >> _ONE), 0
        for i in range(len(gaps)):
            begun += gaps[i] >> trial != 0
        low, high, stride = (trial + _ONE, high, stride + stride) if begun > budget else (low, trial, stride)
    return low


@kernel
def make_bins(
    entries: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    budgets: np.ndarray,
    pins: Any,
    shifts: np.ndarray,
    sizes: np.ndarray,
    bins: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> int:
    """Join each unit's entries into bins, raising its shift until they fit its budget. Return how many there are."""
    keys, order, gaps, _, _, _ = scratch
    filled = _ZERO
    for unit in range(len(starts)):
        first, count = np.uint64(starts[unit]), np.uint64(stops[unit] - starts[unit])
        for i in range(count):
            keys[i], order[i] = _ordered(np.float64(0.0 - entries[first + i, 0]).view(np.uint64)), first + i
        _put_in_order(count, scratch)

        # An entry begins a bin while its gap, the bits in which it differs from the one before, outlasts the shift.
        gaps[0] = _APART
        for i in range(_ONE, count):
            score, before = _score_of(keys[i]), _score_of(keys[i - _ONE])
            gaps[i] = _magnitude(score) ^ _magnitude(before) if _zone(score, pins) == _zone(before, pins) else _APART
        shift = np.uint64(shifts[unit])
        if count > budgets[unit]:
            shift = _least_shift(gaps[:count], shift, budgets[unit])

        # Each entry rewrites its bin, with sums that start afresh by a mask, so nothing branches.
        last, low, high = filled - _ONE, _ZERO, -np.inf
        negatives = positives = negatives2 = positives2 = negatives_low = positives_low = 0.0
        for i in range(count):
            entry, begins = order[i], np.uint64(gaps[i] >> shift != 0)
            last, kept = last + begins, begins - _ONE
            low, high = low & kept | keys[i] & ~kept, entries[entry, 1] if entries[entry, 1] > high else high
            negatives, positives = _if(kept, negatives) + entries[entry, 2], _if(kept, positives) + entries[entry, 3]
            if entries.shape[1] > 4:
                negatives2 = bins[last, 4] = _if(kept, negatives2) + entries[entry, 4]
                positives2 = bins[last, 5] = _if(kept, positives2) + entries[entry, 5]
                negatives_low = _if(kept, negatives_low) + entries[entry, 6]
                positives_low = _if(kept, positives_low) + entries[entry, 7]
            bins[last, 0], bins[last, 1] = _score_of(low), high + 0.0
            bins[last, 2], bins[last, 3] = negatives + negatives_low, positives + positives_low
        shifts[unit], sizes[unit], filled = shift, last + _ONE - filled, last + _ONE
    return int(np.int64(filled))
