"""Heavy ties: scores that many rows share, such as a cold start's. Each parts the bin that holds it.

A tie is kept as three bins over all of its unit's rows: those below it, at it, and above it. Those add up whatever the
histogram's own bins are, so states with the same tie stay as tight when they merge.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES, Histograms
from fastcm.statistics.contract import Axes, Part, Placed, Statistic, register, require

BELOW, AT, ABOVE = range(3)
# A heavy bin has this share of its unit's mass, this many rows, and this many times a neighbour's mass.
_SHARE, _ROWS, _OVER_NEIGHBOUR = 0.01, 30, 4
# The share of all pairs of a positive and a negative that lie in it.
_PAIRS = 2e-4


@register
class Ties(Statistic):
    """Its part is `units`, and `sides` in the shape (ties, 3, a bin's fields)."""

    name = "ties"
    # A tie that some of the states lack does not cover its unit's rows, and is then not used.
    may_be_absent = True

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        width = axes.settings.width
        units = np.concatenate(
            [subsets[own["units"] // width] * width + own["units"] % width for own, subsets, _ in parts]
        )
        sides = np.concatenate([part["sides"] for part, *_ in parts])
        keys, places = np.unique(np.column_stack([units, sides[:, AT, LOW]]), axis=0, return_inverse=True)
        merged = empty_sides(len(keys), sides.shape[-1])
        add_sides(merged, places.ravel(), sides)
        return {"units": keys[:, 0].astype(np.int64), "sides": merged}

    def validate(self, part: Part, axes: Axes) -> Part:
        units, sides = part["units"], part["sides"]
        require(units.dtype == np.int64 and ((units >= 0) & (units < axes.units)).all())
        require(sides.dtype == np.float64 and sides.shape == (len(units), 3, 6 if axes.settings.weighted else 4))
        return part


def empty_sides(ties: int, fields: int) -> np.ndarray:
    sides = np.zeros((ties, 3, fields))
    sides[..., LOW], sides[..., HIGH] = np.inf, -np.inf
    return sides


def add_sides(total: np.ndarray, places: np.ndarray, sides: np.ndarray) -> None:
    np.minimum.at(total[..., LOW], places, sides[..., LOW])
    np.maximum.at(total[..., HIGH], places, sides[..., HIGH])
    np.add.at(total[..., NEGATIVES:], places, sides[..., NEGATIVES:])


def heavy_bins(histograms: Histograms) -> tuple[np.ndarray, np.ndarray]:
    """The places and the units of the bins that tower over a neighbour, and hold enough pairs to matter."""
    bins, offsets, _ = histograms
    # Both are at least 1 without weights, so this rules out most bins in one step.
    places = np.flatnonzero(bins[NEGATIVES] * bins[POSITIVES] >= (_ROWS - 1) * np.finfo(float).tiny ** (len(bins) > 4))
    if not len(places):
        return places, places
    filled = np.flatnonzero(np.diff(offsets))
    owners = np.arange(len(filled)).repeat(np.diff(places.searchsorted(offsets))[filled])
    totals = np.array([np.add.reduceat(bins[side], offsets[filled]) for side in (NEGATIVES, POSITIVES)])
    mass = bins[NEGATIVES][places] + bins[POSITIVES][places]
    heavy = np.flatnonzero(mass >= (_SHARE * totals.sum(axis=0))[owners])
    shares = bins[NEGATIVES : POSITIVES + 1, places[heavy]] / totals[:, owners[heavy]]
    heavy = heavy[shares[0] * shares[1] >= _PAIRS]
    places, units, mass = places[heavy], filled[owners[heavy]], mass[heavy]
    beside = np.clip([places - 1, places + 1], offsets[units], offsets[units + 1] - 1)
    towers = mass >= _OVER_NEIGHBOUR * (bins[NEGATIVES, beside] + bins[POSITIVES, beside]).min(axis=0)
    heavy = towers & (mass >= _ROWS * (bins[-2, places] + bins[-1, places]) / mass)
    return places[heavy], units[heavy]


def ties_of(histograms: Histograms, places: np.ndarray, units: np.ndarray, within: np.ndarray) -> Part:
    """`within` has the three sides of each tie among the rows of its own bin, which is at one of `places`."""
    bins, offsets, _ = histograms
    sides = within.copy()
    for own, place, unit in zip(sides, places.tolist(), units.tolist(), strict=True):
        for side, beyond in ((BELOW, bins[:, offsets[unit] : place]), (ABOVE, bins[:, place + 1 : offsets[unit + 1]])):
            own[side, LOW] = beyond[LOW].min(initial=own[side, LOW])
            own[side, HIGH] = beyond[HIGH].max(initial=own[side, HIGH])
            own[side, NEGATIVES:] += beyond[NEGATIVES:].sum(axis=1)
    return {"units": units, "sides": sides}


def with_lone_ties(histograms: Histograms, ties: Part | None) -> Part:
    """Add the heavy ties that have a bin to themselves, since the coarser bins of a merge may not part them."""
    places, units = heavy_bins(histograms)
    known = set() if ties is None else set(zip(ties["units"].tolist(), ties["sides"][:, AT, LOW].tolist(), strict=True))
    low, high = histograms.bins[[LOW, HIGH]][:, places]
    new = (low == high) & np.array([key not in known for key in zip(units.tolist(), low.tolist(), strict=True)], bool)
    within = empty_sides(int(new.sum()), len(histograms.bins))
    within[:, AT] = histograms.bins[:, places[new]].T
    lone = ties_of(histograms, places[new], units[new], within)
    return lone if ties is None else {name: np.concatenate([ties[name], lone[name]]) for name in lone}


def parted(histograms: Histograms, ties: Part) -> Histograms:
    """Cut each heavy bin at its ties."""
    bins, offsets, shifts = histograms
    pieces, start, added = [], 0, np.zeros_like(offsets)
    for place, unit in zip(*heavy_bins(histograms), strict=True):
        sides = ties["sides"][ties["units"] == unit]
        if len(cut := list(_cut(histograms.of(unit), place - offsets[unit], sides))) > 1:
            pieces += [bins.T[start:place], np.array(cut)]
            start = place + 1
            added[unit + 1] += len(cut) - 1
    if not pieces:
        return histograms
    return Histograms(np.concatenate([*pieces, bins.T[start:]]).T, offsets + added.cumsum(), shifts)


def _cut(bins: np.ndarray, place: int, ties: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the bins that take the place of one of a unit's."""
    low, high = bins[:NEGATIVES, place]
    covers = np.isclose(ties[..., NEGATIVES:].sum(axis=1), bins[NEGATIVES:].sum(axis=1), 1e-12, 0).all(axis=1)
    ties = ties[covers & (ties[:, AT, LOW] >= low) & (ties[:, AT, LOW] <= high)]
    reached = bins[NEGATIVES:, :place].sum(axis=1)
    for below, at, above in ties[ties[:, AT, LOW].argsort()]:
        if low < at[LOW]:
            yield np.array([low, below[HIGH], *np.maximum(below[NEGATIVES:] - reached, 0)])
        yield at
        low, reached = above[LOW], below[NEGATIVES:] + at[NEGATIVES:]
    if len(ties) and high > at[LOW]:
        yield np.array([low, high, *np.maximum(bins[NEGATIVES:, : place + 1].sum(axis=1) - reached, 0)])
