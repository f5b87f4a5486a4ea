"""Sort the keys of entries, most of which ascend already."""

import numpy as np

from fastcm.kernels.histogram.entries import ONE, ZERO, bit_length
from fastcm.kernels.jit import helper, subroutine

DIGIT_BITS = 11
# So few entries are left to an insertion sort.
_SHORT = np.uint64(16)


@subroutine
def _sort(start: np.uint64, stop: np.uint64, scratch: tuple[np.ndarray, ...]) -> None:
    """Sort keys with their order: by two leading digits, again where many keys share those, and then by insertion."""
    keys, order, spare_keys, spare_order, counts, pending = scratch
    pending[0], pending[1], waiting = start, stop, 2 if stop - start > _SHORT else 0
    while waiting:
        waiting -= 2
        low, high = np.uint64(pending[waiting]), np.uint64(pending[waiting + 1])
        least = most = keys[low]
        for i in range(low, high):
            least, most = keys[i] if keys[i] < least else least, keys[i] if keys[i] > most else most
        bits = min((bit_length(high - low) >> ONE) + np.uint64(3), np.uint64(DIGIT_BITS))
        dropped, digits = max(bit_length(most - least), bits + bits) - bits - bits, ONE << bits
        for digit in range(digits + digits):
            counts[digit] = 0
        for i in range(low, high):
            leading = keys[i] - least >> dropped
            counts[leading & digits - ONE] += 1
            counts[digits + (leading >> bits)] += 1
        lower = upper = low
        for digit in range(digits):
            counts[digit], lower = lower, lower + counts[digit]
            counts[digits + digit], upper = upper, upper + counts[digits + digit]
        for i in range(low, high):
            digit = keys[i] - least >> dropped & digits - ONE
            place = counts[digit]
            counts[digit], spare_keys[place], spare_order[place] = place + 1, keys[i], order[i]
        for i in range(low, high):
            digit = digits + (spare_keys[i] - least >> dropped + bits)
            place = counts[digit]
            counts[digit], keys[place], order[place] = place + 1, spare_keys[i], spare_order[i]
        while dropped and low + _SHORT < high:
            end, leading = low + _SHORT, keys[low] - least >> dropped
            while end < high and keys[end] - least >> dropped == leading:
                end += ONE
            if end > low + _SHORT:
                pending[waiting], pending[waiting + 1], waiting, low = low, end, waiting + 2, end
            else:
                low += ONE
    for i in range(start + ONE, stop):
        if keys[i - ONE] > keys[i]:
            key, entry, place = keys[i], order[i], i
            while place > start and keys[place - ONE] > key:
                keys[place], order[place] = keys[place - ONE], order[place - ONE]
                place -= ONE
            keys[place], order[place] = key, entry


@helper
def put_in_order(count: np.uint64, scratch: tuple[np.ndarray, ...]) -> None:
    """Entries from windows and bins ascend already, so long runs are merged, and only the rest is sorted."""
    keys, order, spare_keys, spare_order, _, _ = scratch
    done = ZERO
    while done < count:
        end = done + ONE
        while end < count and keys[end - ONE] <= keys[end]:
            end += ONE
        if np.uint64(8) * (end - done) < count - done:
            _sort(done, count, scratch)
            end = count
        left, right = done, end - done if done else ZERO
        for i in range(right):
            spare_keys[i], spare_order[i] = keys[done + i], order[done + i]
        while left and right:
            a, b, of_a, of_b = (
                keys[left - ONE],
                spare_keys[right - ONE],
                order[left - ONE],
                spare_order[right - ONE],
            )
            # Arithmetic, since a branch here could not be predicted.
            later, place = np.uint64(a > b), left + right - ONE
            keys[place], order[place] = b + (a - b) * later, of_b ^ (of_a ^ of_b) * later
            left, right = left - later, right + later - ONE
        for i in range(right):
            keys[i], order[i] = spare_keys[i], spare_order[i]
        done = end
