"""Sums over the rows of each member: a group, or its part in one slice.

A row's outcome is its place among tp, fp, fn and tn. Most kernels take the rows by member, and then `offsets` has two
entries for each: where its positives start, and where its negatives do.
"""

import numpy as np

from fastcm.kernels.jit import helper, kernel, summing_kernel

_U = np.uint64
_GOLDEN = _U(0x9E3779B97F4A7C15)
_EPSILON, _DIGIT = 2.0**-52, 2.0**18
# The columns of `ranks`. The rows that share the latest score wait in the two TIED ones.
SCORE, TIED_POSITIVES, TIED_NEGATIVES, POSITIVES, NEGATIVES, PAIRS = range(6)
# From here on, with weights, comes the rounding error of each sum.
EXTRAS = 6
ROUNDINGS = 5
# Without: the tied rows' grades, the reciprocal rank and the sum of the precisions. Then, for each K: the positives,
# the gain, and the chance of any positive.
TIED_GRADES, RECIPROCAL, PRECISIONS, AT_K = range(EXTRAS, EXTRAS + 4)
_FEW_POSITIVES, _FEW_ROWS = _U(24), _U(4096)
_ONE_HOT = np.eye(4)


@helper
def _number_keys(keys: np.ndarray, checks: np.ndarray, members: np.ndarray, bits: int) -> int:
    """Give up with -1 once the table is half full."""
    table, count, most = np.zeros(1 << bits, np.uint32), 0, 1 << bits - 1
    known_keys, known_checks = np.empty(most + 1, np.uint64), np.empty(most + 1, np.uint32)
    for row in range(len(keys)):
        key, check = keys[row], checks[row]
        slot = (key + (_U(check) << _U(32))) * _GOLDEN >> _U(64 - bits)
        while table[slot] and (known_keys[table[slot]] != key or known_checks[table[slot]] != check):
            slot = (slot + _U(1)) & _U(len(table) - 1)
        if not table[slot]:
            if count == most:
                return -1
            count += 1
            table[slot], known_keys[count], known_checks[count] = count, key, check
        members[row] = table[slot] - 1
    return count


@kernel
def number_keys(keys: np.ndarray, checks: np.ndarray, members: np.ndarray) -> int:
    """Number the distinct pairs of a key and a check, and return how many there are."""
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    # Most groups have several rows, and then a smaller table will do, which stays in the cache.
    count = _number_keys(keys, checks, members, max(bits - 3, 4))
    return count if count >= 0 else _number_keys(keys, checks, members, bits)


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
    for at in range(len(order)):
        row = order[at]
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
def find_sides(members: np.ndarray, outcomes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(members)):
        out[row] = 2 * members[row] + (outcomes[row] & 1)


@kernel
def find_likelihoods(outcomes: np.ndarray, probabilities: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(outcomes)):
        own = 1 - probabilities[row] if outcomes[row] & 1 else probabilities[row]
        out[row] = min(max(own, _EPSILON), 1.0)


@kernel
def add_totals(
    offsets: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray | None,
    probabilities: np.ndarray,
    logs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to the four cells, the log loss, the squared error and the probability."""
    for member in range(out.shape[1]):
        tp = fp = fn = tn = loss = error = expected = 0.0
        for row in range(_U(offsets[2 * member]), _U(offsets[2 * member + 2])):
            outcome, weight = outcomes[row], 1.0 if weights is None else weights[row]
            tp, fp = tp + weight * _ONE_HOT[outcome, 0], fp + weight * _ONE_HOT[outcome, 1]
            fn, tn = fn + weight * _ONE_HOT[outcome, 2], tn + weight * _ONE_HOT[outcome, 3]
            loss, expected = loss - weight * logs[row], expected + weight * probabilities[row]
            error += weight * (probabilities[row] - (_ONE_HOT[outcome, 0] + _ONE_HOT[outcome, 2])) ** 2
        for at, total in enumerate((tp, fp, fn, tn, loss, error, expected)):
            out[at, member] += total


@kernel
def add_influences(offsets: np.ndarray, weights: np.ndarray | None, influences: np.ndarray, out: np.ndarray) -> None:
    """`influences` has two for each row."""
    for member in range(out.shape[1]):
        first = second = 0.0
        for row in range(_U(offsets[2 * member]), _U(offsets[2 * member + 2])):
            weight = 1.0 if weights is None else weights[row]
            first, second = first + weight * influences[row, 0], second + weight * influences[row, 1]
        out[0, member] += first
        out[1, member] += second


@kernel
def add_cells(
    offsets: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, thresholds: np.ndarray, out: np.ndarray
) -> None:
    """Add to the four cells at each member's own threshold."""
    for side in range(len(offsets) - 1):
        member, flagged, passed = side // 2, 0.0, 0.0
        for row in range(_U(offsets[side]), _U(offsets[side + 1])):
            weight, is_flagged = 1.0 if weights is None else weights[row], scores[row] >= thresholds[member]
            flagged, passed = flagged + weight * is_flagged, passed + weight * (not is_flagged)
        out[side % 2, member] += flagged
        out[side % 2 + 2, member] += passed


@helper
def _add(
    ranks: np.ndarray, member: int | np.uint64, column: int, value: float, weights: np.ndarray | float | None
) -> None:
    """Counts add exactly. Weights take Kahan's correction, since one group may hold millions of them."""
    if weights is None:
        ranks[member, column] += value
    else:
        rounding, before = EXTRAS + column - 1, ranks[member, column]
        value -= ranks[member, rounding]
        ranks[member, column] = before + value
        ranks[member, rounding] = (ranks[member, column] - before) - value


@helper
def _place_tie(ranks: np.ndarray, member: int | np.uint64, top_k: np.ndarray, gains: np.ndarray) -> None:
    """Add the means over all orders of the tied rows, some of which are positive."""
    positives, earlier = ranks[member, TIED_POSITIVES], ranks[member, POSITIVES]
    above, tied = int(earlier + ranks[member, NEGATIVES]), int(positives + ranks[member, TIED_NEGATIVES])
    for at in range(len(top_k)):
        first, stop = min(above, top_k[at]), min(above + tied, top_k[at])
        ranks[member, AT_K + 3 * at] += positives * (stop - first) / tied
        ranks[member, AT_K + 3 * at + 1] += (
            (ranks[member, TIED_GRADES] or positives) * (gains[stop] - gains[first]) / tied
        )
    # The chance that no positive has come yet, and that another row of the tie is one.
    unseen, others = 0.0 if earlier else 1.0, (positives - 1) / max(tied - 1, 1)
    for place in range(tied):
        ranks[member, PRECISIONS] += positives / tied * (earlier + 1 + place * others) / (above + place + 1)
        if unseen > _EPSILON**2:
            first_here = unseen * (positives / (tied - place))
            ranks[member, RECIPROCAL] += first_here / (above + place + 1)
            unseen -= first_here
            for at in range(len(top_k)):
                if above + place < top_k[at]:
                    ranks[member, AT_K + 3 * at + 2] = 1 - unseen
    ranks[member, TIED_GRADES] = 0


@helper
def _close_tie(
    ranks: np.ndarray, member: int | np.uint64, weights: np.ndarray | float | None, top_k: np.ndarray, gains: np.ndarray
) -> None:
    positives, negatives = ranks[member, TIED_POSITIVES], ranks[member, TIED_NEGATIVES]
    if weights is not None:
        ranks[member, EXTRAS + TIED_POSITIVES - 1] = ranks[member, EXTRAS + TIED_NEGATIVES - 1] = 0
    elif positives:
        _place_tie(ranks, member, top_k, gains)
    _add(ranks, member, PAIRS, negatives * (ranks[member, POSITIVES] + positives / 2), weights)
    _add(ranks, member, POSITIVES, positives, weights)
    _add(ranks, member, NEGATIVES, negatives, weights)
    ranks[member, TIED_POSITIVES] = ranks[member, TIED_NEGATIVES] = 0


@kernel
def rank_sorted(
    members: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray | None,
    scores: np.ndarray,
    grades: np.ndarray,
    top_k: np.ndarray,
    gains: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Count the pairs that are in order, and the positives in the top places, of mingled rows by falling score.

    With no `grades`, that of each positive is 1.
    """
    for row in range(len(members)):
        member, weight = members[row], 1.0 if weights is None else weights[row]
        if scores[row] != ranks[member, SCORE]:
            _close_tie(ranks, member, weights, top_k, gains)
            ranks[member, SCORE] = scores[row]
        _add(ranks, member, TIED_POSITIVES + (outcomes[row] & 1), weight, weights)
        if len(grades):
            ranks[member, TIED_GRADES] += grades[row]


@helper
def _mass(
    scores: np.ndarray, weights: np.ndarray | None, start: np.uint64, stop: np.uint64, low: float, high: float
) -> tuple[float, float]:
    """Of the rows with a score strictly between two, and of those with the lower. A NaN is no limit."""
    between = tied = 0 if weights is None else 0.0
    for row in range(start, stop):
        weight = 1 if weights is None else weights[row]
        between += weight * (not scores[row] <= low and not scores[row] >= high)
        tied += weight * (scores[row] == low)
    return between, tied


@kernel
def rank_directly(
    offsets: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None,
    is_all: bool,
    grades: np.ndarray,
    top_k: np.ndarray,
    gains: np.ndarray,
    ranks: np.ndarray,
    left: np.ndarray,
    their_members: np.ndarray,
) -> int:
    """As `rank_sorted`, for each whole member that is small enough to go over once for each of its positives.

    The rows of the others are listed in `left`, and their number is returned.
    """
    count = 0
    for member in range(len(ranks)):
        start, middle, stop = _U(offsets[2 * member]), _U(offsets[2 * member + 1]), _U(offsets[2 * member + 2])
        if not is_all or middle - start > _FEW_POSITIVES or stop - start > _FEW_ROWS:
            for row in range(start, stop):
                left[count], their_members[count], count = row, member, count + 1
        elif start < middle:
            high = np.nan
            while True:
                score = np.nan
                for row in range(start, middle):
                    score = scores[row] if not (scores[row] >= high or scores[row] <= score) else score
                ranks[member, TIED_NEGATIVES], negatives = _mass(scores, weights, middle, stop, score, high)
                _close_tie(ranks, member, weights, top_k, gains)
                if score != score:
                    break
                ranks[member, TIED_POSITIVES] = _mass(scores, weights, start, middle, score, high)[1]
                if len(grades):
                    ranks[member, TIED_GRADES] = _mass(scores, grades, start, middle, score, high)[1]
                ranks[member, TIED_NEGATIVES], high = negatives, score
                _close_tie(ranks, member, weights, top_k, gains)
    return count


@kernel
def finish_ranks(
    unit: float | None, top_k: np.ndarray, gains: np.ndarray, ranks: np.ndarray, within: np.ndarray
) -> None:
    """Close the last ties, and fill in the block `WITHIN`. Any weights were scaled by `unit`."""
    for member in range(len(ranks)):
        _close_tie(ranks, member, unit, top_k, gains)
        positives, negatives = ranks[member, POSITIVES], ranks[member, NEGATIVES]
        if positives * negatives > 0:
            mass = (positives + negatives) / (1.0 if unit is None else unit)
            area = ranks[member, PAIRS] / (positives * negatives)
            within[0, member], within[1, member], within[2, member], within[3, member] = 1, mass, area, mass * area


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
