"""Self-scaling histograms of scores.

A score's bin is its region and its float64 bits, shifted right; in (0.5, 1] the bits are those of 1 - score. Each
histogram takes the smallest shift at which its occupied bins fit its budget. Coarser bins nest in finer ones, so the
result depends on the scores alone, and not on their order or on how they were split and merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastcm.state.ragged import offsets_of, positions, spans

LOW, HIGH, NEGATIVES, POSITIVES = range(4)
# No shift joins two regions, and at this one each region is a single bin.
COARSEST = 63
# A span of this many bins stays in the CPU's cache, and its histograms can be numbered in 16 bits.
_SPAN = 2**14


@dataclass(frozen=True)
class Histograms:
    """Many histograms, end to end. The bins of each ascend."""

    # One column a bin: lowest score, highest score, negatives, positives; with weights also their two sums of w².
    bins: np.ndarray
    offsets: np.ndarray
    shifts: np.ndarray

    def of(self, unit: int) -> np.ndarray:
        return self.bins[:, self.offsets[unit] : self.offsets[unit + 1]]


def rounded(value: float, score_type: str | np.dtype) -> float:
    """Round a threshold or a pin to the float type that the scores are stored in."""
    with np.errstate(over="ignore"):
        return float(np.float64(value).astype(score_type))


def pinned_scores(pins: Sequence[float]) -> np.ndarray:
    """Return the pins as each float type holds them, since the parts of one dump may differ in type."""
    scores = {rounded(pin, kind) + 0.0 for pin in pins for kind in ("float16", "float32", "float64")}
    return np.array(sorted(scores), np.float64)


def least_shift(scores: np.ndarray, budget: int, pinned: np.ndarray | None) -> int:
    """The shift that these scores need. Any data that includes them needs at least as much."""
    levels = _parting_levels(np.sort(scores).astype(np.float64, copy=False), np.empty(0) if pinned is None else pinned)
    return int(_fitting(np.bincount(levels, minlength=65)[None], np.array([budget]))[0][0])


def _fitting(at_level: np.ndarray, budgets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least shift that fits each budget, and the size at every shift, from each histogram's levels."""
    # A bin begins wherever the level exceeds the shift.
    sizes = np.cumsum(at_level[:, :0:-1], axis=1)[:, ::-1]
    return np.minimum((sizes > budgets[:, None]).sum(axis=1), COARSEST), sizes


def combine(parts: Sequence[tuple[Histograms, np.ndarray]], budgets: np.ndarray, pins: Sequence[float]) -> Histograms:
    """Add up histograms. Each part comes with the place of each of its histograms in the result, which may repeat.

    The bins of a part may be in any order, and finer or more numerous than the budget allows.
    """
    pinned = pinned_scores(pins)
    shifts = np.zeros(len(budgets), np.int64)
    totals = np.zeros(len(budgets), np.int64)
    placed = []
    for part, places in parts:
        order = np.argsort(places)
        sizes = np.diff(part.offsets)
        np.maximum.at(shifts, places, part.shifts)
        np.add.at(totals, places, sizes)
        placed.append((part.bins, places[order], part.offsets[order], sizes[order]))

    bins = np.empty((len(parts[0][0].bins), int(np.minimum(totals, np.maximum(budgets, 4 + 2 * len(pinned))).sum())))
    lengths = np.zeros(len(budgets), np.int64)
    filled = 0
    # A long histogram is quicker alone, with no owners to keep apart.
    for span in spans(np.where(totals > _SPAN // 8, _SPAN, totals), _SPAN):
        pieces, owners = [], []
        for found, places, starts, sizes in placed:
            within = slice(*np.searchsorted(places, (span.start, span.stop)))
            if within.stop > within.start:
                pieces.append(found[:, positions(starts[within], sizes[within])])
                owners.append(np.repeat((places[within] - span.start).astype(np.uint16), sizes[within]))
        if totals[span].any():
            joined = np.concatenate(pieces, axis=1), np.concatenate(owners)
            lengths[span], shifts[span] = _coarsen(*joined, shifts[span], budgets[span], pinned, bins[:, filled:])
            filled += int(lengths[span].sum())
    return Histograms(bins[:, :filled], offsets_of(lengths), shifts)


def _coarsen(
    bins: np.ndarray, owners: np.ndarray, shifts: np.ndarray, budgets: np.ndarray, pinned: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort and join the bins of some histograms into `out`. Return each histogram's length and shift."""
    count = len(shifts)
    # Merging a few sorted runs is what the stable sort is quickest at.
    few_runs = np.count_nonzero(bins[LOW, 1:] < bins[LOW, :-1]) <= len(owners) // 16
    order = np.argsort(bins[LOW], kind="stable" if few_runs else None)
    levels: np.ndarray
    if count > 1:
        order = order[np.argsort(owners[order], kind="stable")]
        owners = owners[order]
    low = bins[LOW].take(order) + 0.0
    levels = _parting_levels(low, pinned)
    if count > 1:
        levels[1:][owners[1:] != owners[:-1]] = COARSEST + 1

    at_level = np.bincount(owners.astype(np.intp) * 65 + levels if count > 1 else levels, minlength=count * 65)
    needed, sizes = _fitting(at_level.reshape(count, 65), budgets)
    shifts = np.maximum(shifts, needed)
    begins = levels > (shifts[owners] if count > 1 else int(shifts[0]))

    firsts = np.flatnonzero(begins)
    out = out[:, : len(firsts)]
    out[LOW] = low.take(firsts)
    if len(firsts) == len(order):
        for field in range(HIGH, len(bins)):
            out[field] = bins[field].take(order)
    else:
        target = np.empty(len(order), np.intp)
        target[order] = np.cumsum(begins) - 1
        out[HIGH] = -np.inf
        np.maximum.at(out[HIGH], target, bins[HIGH])
        for field in range(NEGATIVES, len(bins)):
            out[field] = np.bincount(target, bins[field])
    out[HIGH] += 0.0
    return sizes[np.arange(count), shifts], shifts


def _parting_levels(scores: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """For each sorted score, the smallest shift that puts it in one bin with the score before it; 64 if none does."""
    above_half, above_one = scores > 0.5, scores > 1
    region = (scores >= 0).view(np.uint8) + above_half + above_one
    bits = np.abs(np.where(above_half ^ above_one, 1 - scores, scores)).view(np.int64)
    differing = bits[1:] ^ bits[:-1]
    # With the bit below the leading one cleared, conversion to a float cannot round up to the next power of two.
    differing &= ~(differing >> 1)
    levels = np.empty(len(scores), np.int64)
    levels[0] = COARSEST + 1
    np.maximum((differing.astype(np.float64).view(np.int64) >> 52) - 1022, 0, out=levels[1:])
    apart = region[1:] != region[:-1]
    if len(pinned):
        zone = np.searchsorted(pinned, scores, "left") + np.searchsorted(pinned, scores, "right")
        apart |= zone[1:] != zone[:-1]
    levels[1:][apart] = COARSEST + 1
    return levels
