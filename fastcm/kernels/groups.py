"""Sums over the rows of each group. The rows come from the highest score down, with their groups mingled.

`members` has each row's line in the sums, and a row's outcome is its place among tp, fp, fn and tn.
"""

from typing import Any

import numpy as np

from fastcm.kernels.jit import helper, kernel, summing_kernel

_U = np.uint64
_GOLDEN = _U(0x9E3779B97F4A7C15)
_EPSILON, _DIGIT = 2.0**-52, 2.0**18
# The columns of `ranks`. The rows that share the latest score wait in the two TIED ones.
SCORE, TIED_POSITIVES, TIED_NEGATIVES, POSITIVES, NEGATIVES, PAIRS = range(6)
# From here on: with weights, the rounding error of each sum; without, the hits and the gain of each K.
EXTRAS = 6
ROUNDINGS = 5


@kernel
def number_keys(keys: np.ndarray, checks: np.ndarray, members: np.ndarray) -> int:
    """Number the distinct pairs of a key and a check, and return how many there are."""
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    table, count = np.zeros(1 << bits, np.uint32), 0
    known_keys, known_checks = np.empty(len(keys) + 1, np.uint64), np.empty(len(keys) + 1, np.uint32)
    for row in range(len(keys)):
        key, check = keys[row], checks[row]
        slot = (key + (_U(check) << _U(32))) * _GOLDEN >> _U(64 - bits)
        while table[slot] and (known_keys[table[slot]] != key or known_checks[table[slot]] != check):
            slot = (slot + _U(1)) & _U(len(table) - 1)
        if not table[slot]:
            count += 1
            table[slot], known_keys[count], known_checks[count] = count, key, check
        members[row] = table[slot] - 1
    return count


@kernel
def number_members(
    groups: np.ndarray, count: int, subsets: np.ndarray, limit: int, members: np.ndarray, their_subsets: np.ndarray
) -> int:
    """Number the distinct pairs of a subset and a group, by subset, and return how many there are.

    There are `count` groups, and the subsets are below `limit`.
    """
    cursors, order = np.zeros(limit + 1, np.uint32), np.empty(len(groups), np.uint32)
    for row in range(len(groups)):
        cursors[_U(subsets[row] + 1)] += 1
    for subset in range(limit):
        cursors[subset + 1] += cursors[subset]
    for row in range(len(groups)):
        order[cursors[_U(subsets[row])]] = row
        cursors[_U(subsets[row])] += 1
    latest_subset, latest_member, found = np.full(count, -1, np.int32), np.empty(count, np.uint32), 0
    for row in order:
        group, subset = groups[row], subsets[row]
        is_new = latest_subset[group] != subset
        members[row] = latest_member[group] = found if is_new else latest_member[group]
        their_subsets[members[row]] = latest_subset[group] = subset
        found += is_new
    return found


@kernel
def find_outcomes(labels: np.ndarray, flagged: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(labels)):
        out[row] = (labels[row] == 0) + 2 * (flagged[row] == 0)


@kernel
def find_likelihoods(outcomes: np.ndarray, probabilities: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(outcomes)):
        own = 1 - probabilities[row] if outcomes[row] & 1 else probabilities[row]
        out[row] = min(max(own, _EPSILON), 1 - _EPSILON)


@kernel
def add_totals(
    members: np.ndarray,
    outcomes: np.ndarray,
    weights: Any,
    probabilities: np.ndarray,
    log_likelihoods: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to the four cells, the log loss, the squared error and the probability."""
    for row in range(len(members)):
        member, outcome, weight = members[row], outcomes[row], 1.0 if weights is None else weights[row]
        residual = probabilities[row] - 1 + (outcome & 1)
        totals[member, outcome] += weight
        totals[member, 4] -= weight * log_likelihoods[row]
        totals[member, 5] += weight * residual * residual
        totals[member, 6] += weight * probabilities[row]


@kernel
def add_cells(
    members: np.ndarray, outcomes: np.ndarray, weights: Any, scores: np.ndarray, thresholds: np.ndarray, out: np.ndarray
) -> None:
    """Add to the four cells at each member's own threshold."""
    for row in range(len(members)):
        member, weight = members[row], 1.0 if weights is None else weights[row]
        out[member, (outcomes[row] & 1) + 2 * (scores[row] < thresholds[member])] += weight


@kernel
def find_sorted_bins(scores: np.ndarray, subsets: Any, lows: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Find each row's bin in its subset's histogram, by galloping down from the bin of the row before."""
    cursors = np.maximum(offsets[1:] - 1, 0)
    for row in range(len(scores)):
        subset = _U(0) if subsets is None else _U(subsets[row])
        score, first, at, step = scores[row], offsets[subset], cursors[subset], 4
        while at - step >= first and lows[_U(at - step + 1)] > score:
            at, step = at - step, 2 * step
        while step > 1:
            step >>= 1
            at -= step * ((at - step >= first) & (lows[_U(max(at - step + 1, 0))] > score))
        out[row] = cursors[subset] = at


@kernel
def add_influences(
    members: np.ndarray, outcomes: np.ndarray, weights: Any, bins: np.ndarray, by_bin: np.ndarray, sums: np.ndarray
) -> None:
    """`by_bin` has the shape (bins, label, metric)."""
    for row in range(len(members)):
        member, label, weight = members[row], _U(~outcomes[row] & 1), 1.0 if weights is None else weights[row]
        for metric in range(_U(sums.shape[1])):
            sums[member, metric] += weight * by_bin[bins[row], label, metric]


@helper
def _add(ranks: np.ndarray, member: Any, column: int, value: float, weights: Any) -> None:
    """Counts add exactly. Weights take Kahan's correction, since one group may hold millions of them."""
    if weights is None:
        ranks[member, column] += value
    else:
        rounding, before = EXTRAS + column - 1, ranks[member, column]
        value -= ranks[member, rounding]
        ranks[member, column] = before + value
        ranks[member, rounding] = (ranks[member, column] - before) - value


@helper
def _close_tie(ranks: np.ndarray, member: Any, weights: Any, top_k: np.ndarray, gains: np.ndarray) -> None:
    positives, negatives = ranks[member, TIED_POSITIVES], ranks[member, TIED_NEGATIVES]
    if weights is not None:
        ranks[member, EXTRAS + TIED_POSITIVES - 1] = ranks[member, EXTRAS + TIED_NEGATIVES - 1] = 0
    elif len(top_k) and positives:
        above, tied = int(ranks[member, POSITIVES] + ranks[member, NEGATIVES]), int(positives + negatives)
        for at in range(len(top_k)):
            first, stop = min(above, top_k[at]), min(above + tied, top_k[at])
            ranks[member, EXTRAS + 2 * at] += positives * (stop - first) / tied
            ranks[member, EXTRAS + 2 * at + 1] += positives * (gains[stop] - gains[first]) / tied
    _add(ranks, member, PAIRS, negatives * (ranks[member, POSITIVES] + positives / 2), weights)
    _add(ranks, member, POSITIVES, positives, weights)
    _add(ranks, member, NEGATIVES, negatives, weights)
    ranks[member, TIED_POSITIVES] = ranks[member, TIED_NEGATIVES] = 0


@kernel
def add_ranks(
    members: np.ndarray,
    outcomes: np.ndarray,
    weights: Any,
    scores: np.ndarray,
    top_k: np.ndarray,
    gains: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Count the pairs that are in order, and the positives in the top places. `gains[n]` sums the first n discounts."""
    for row in range(len(members)):
        member, weight = members[row], 1.0 if weights is None else weights[row]
        if scores[row] != ranks[member, SCORE]:
            _close_tie(ranks, member, weights, top_k, gains)
            ranks[member, SCORE] = scores[row]
        _add(ranks, member, TIED_POSITIVES + (outcomes[row] & 1), weight, weights)


@kernel
def close_ranks(weights: Any, top_k: np.ndarray, gains: np.ndarray, ranks: np.ndarray) -> None:
    for member in range(len(ranks)):
        _close_tie(ranks, member, weights, top_k, gains)


@helper
def _end_of_subset(subsets: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(subsets) and subsets[stop] == subsets[start]:
        stop += 1
    return stop


@summing_kernel
def add_products(values: np.ndarray, subsets: np.ndarray, out: np.ndarray) -> None:
    """Add to each subset's `Moments`. `values` has the shape (quantities, members), and `subsets` ascend."""
    start = 0
    while start < len(subsets):
        stop, products, place = _end_of_subset(subsets, start), out[subsets[start]], len(values) + 1
        products[0] += stop - start
        for one in range(len(values)):
            total = 0.0
            for member in range(_U(start), _U(stop)):
                total += values[one, member]
            products[1 + one] += total
            for other in range(one, len(values)):
                total = 0.0
                for member in range(_U(start), _U(stop)):
                    total += values[one, member] * values[other, member]
                products[place] += total
                place += 1
        start = stop


@kernel
def add_exactly(values: np.ndarray, subsets: np.ndarray, out: np.ndarray) -> None:
    """Add each value to its subset as three parts, which have so few bits that sums up to 2^35 are not rounded."""
    start = 0
    while start < len(subsets):
        stop = _end_of_subset(subsets, start)
        for quantity in range(len(values)):
            high, middle, low = 0.0, 0.0, 0.0
            for value in values[quantity, start:stop]:
                first = np.rint(value * _DIGIT) / _DIGIT
                second = np.rint((value - first) * _DIGIT**2) / _DIGIT**2
                high, middle, low = high + first, middle + second, low + (value - first - second)
            total = out[subsets[start], quantity]
            total[0], total[1], total[2] = total[0] + high, total[1] + middle, total[2] + low
        start = stop
