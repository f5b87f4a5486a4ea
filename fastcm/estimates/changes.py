"""What changed since a baseline: an earlier state, the step before, or another model on the same rows."""

from collections.abc import Mapping
from math import erfc, inf, sqrt
from typing import NamedTuple

import numpy as np

from fastcm.estimates.model import Estimates
from fastcm.estimates.slices import By
from fastcm.formulas.estimate import Block, Estimate
from fastcm.formulas.histograms import Histograms

_erfc = np.vectorize(erfc, otypes=[float])
_NONE: Block = {}
NO_SLICE = "the baseline has no such slice"


class MissingSlice(NamedTuple):
    """A slice of the baseline that has no evaluated row here."""

    by: By
    # In each of its states, on average.
    baseline_rows: int
    # Its subset here, if it has dropped rows.
    subset: int | None
    # The chance of that, were its share of the rows unchanged. 1 for a period, which is meant to pass.
    p_value: float


class Changes(NamedTuple):
    baseline_name: str
    # This model's value less the baseline's, in each subset.
    deltas: Block
    # The metrics that only a baseline gives, such as the distance between the two distributions of scores.
    distances: Block = _NONE
    missing: tuple[MissingSlice, ...] = ()
    # For the plots: the baseline's bins, and the place there of each subset.
    baseline_bins: tuple[Histograms, np.ndarray] | None = None
    # The rest is for models on the same rows. The second delta and count are those of each class.
    baseline: Estimates | None = None
    class_deltas: Block = _NONE
    # The weight of the rows that only the baseline gets right, and only this model.
    only_right: tuple[np.ndarray, ...] = ()


def p_value(statistic: np.ndarray) -> np.ndarray:
    """Two-sided, of a standard normal statistic."""
    return _erfc(np.abs(statistic) / sqrt(2))


@np.errstate(invalid="ignore")
def difference(new: Estimate, old: Estimate, places: np.ndarray) -> Estimate:
    """`places` gives the item of `old` that each item of `new` is compared with, or -1."""
    return Estimate(
        new.values - old.values[places],
        None if new.bounds is None else new.bounds - old.ends()[::-1, places],
        usual_reason="it is undefined on one side or both",
        no_ci=new.no_ci,
        limits=(-inf, inf),
        is_count=new.is_count and old.is_count,
        open_by=new.open_by,
    ).undefined(places < 0, NO_SLICE)


def differences_of(new: Block, old: Mapping[str, Estimate], places: np.ndarray) -> dict[str, Estimate]:
    return {name: difference(own, old[name], places) for name, own in new.items() if name in old}
