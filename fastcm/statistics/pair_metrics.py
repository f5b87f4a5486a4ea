"""Metrics that need the pairs of a true and a predicted class, and not only each class's counts against the rest."""

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.counts import ratio
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.statistics.contract import Part, Statistic, register
from fastcm.statistics.reading import Reading

_NO_ORDER = "the classes have no known order; number them, or list them from low to high with --classes"
_INVALID = "some predictions name no class, and so have no place in the order"


@register
class PairMetrics(Statistic):
    name = "pair_metrics"
    source = "class_pairs"

    def compute(self, part: Part, reading: Reading) -> Block:
        (subset, _, pred), block = part["pairs"], {}
        is_invalid = pred == len(reading.labels)
        invalid, valid, *_ = sums = [
            np.bincount(subset, mass * side, reading.subsets)
            for mass in part["mass"]
            for side in (is_invalid, ~is_invalid)
        ]
        if reading.settings.predicted and reading.settings.classes:
            noise = intervals.proportion_noise(*sums) if reading.options.ci else None
            block["invalid_rate"] = Estimate(ratio(invalid, invalid + valid), noise=noise)
        if reading.task.exclusive_classes:
            places = _places(reading)
            unknown = Estimate(np.full(reading.subsets, np.nan), usual_reason=_NO_ORDER)
            own = unknown if places is None else _quadratic_kappa(part, places, reading)
            block["kappa_quadratic"] = own.undefined(invalid > 0, _INVALID)
        return block


def _places(reading: Reading) -> np.ndarray | None:
    """Of each item in the classes' order. Libraries sort scores by name, so there that order tells nothing."""
    names, declared = [label for label in reading.classes if isinstance(label, str)], reading.settings.classes
    if reading.settings.scored and not names:
        return np.argsort(np.argsort(reading.classes))[reading.cells.classes]
    is_alphabetical = names == sorted(names) and any(len(name) > 1 for name in names)
    is_known = not names or (declared and not (reading.settings.scored and is_alphabetical))
    return np.arange(len(reading.cells.classes)) if is_known else None


def _kappa_of(
    rows: np.ndarray, truth: np.ndarray, pred: np.ndarray, squares: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    return 1 - ratio(errors, squares - 2 * truth * (pred / rows))


def _quadratic_kappa(part: Part, places: np.ndarray, reading: Reading) -> Estimate:
    subset, (mass, mass2), placed = part["pairs"][0], part["mass"], places[reading.cells.pair_items]
    # Counted from a class of the subset's own, so that one class alone gives exactly 0 / 0.
    truth, pred = placed - placed[0, subset.searchsorted(subset)]
    terms = 1, truth, pred, truth**2 + pred**2, (truth - pred) ** 2
    sums, noise = [np.bincount(subset, mass * term, reading.subsets) for term in terms], None
    if reading.options.ci:
        slopes, weight = intervals.slopes(_kappa_of, sums), np.bincount(subset, mass2, reading.subsets) / sums[0]
        own = sum(slope[subset] * term for slope, term in zip(slopes, terms, strict=True))
        # Far misses are rare and decide the spread, so allow for half of the worst, which these rows may lack.
        unseen = slopes[-1] * weight * (np.diff(reading.cells.offsets) - 1) ** 2 / 2
        noise = Noise(np.sqrt(np.bincount(subset, own**2 * mass2, reading.subsets) + unseen**2))
    return Estimate(np.clip(_kappa_of(*sums), -1, 1), noise=noise)
