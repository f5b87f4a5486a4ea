"""The drift of each subset's scores since a baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcm.formulas.drift import KS, PSI, score_drift
from fastcm.formulas.histograms import Histograms
from fastcm.results.metric_table import MetricTable
from fastcm.state.state import State


@dataclass
class Drift(MetricTable):
    # For the plots: the fields of the baseline's `Histograms`, and the place there of each subset.
    baseline: tuple[Any, ...] = ()

    def baseline_bins(self, subset: int) -> np.ndarray | None:
        if not self.baseline or np.isnan(self.values[KS][subset]):
            return None
        *histograms, places = self.baseline
        return Histograms(*histograms).of(places[subset])


def drift_between(new: State, old: State, places: np.ndarray) -> Drift | None:
    """None unless both are binary tasks with scores. `places` has each subset's number in `old`, or -1."""
    if new.task.has_classes or new.histograms is None or old.histograms is None:
        return None
    psi, bounds = score_drift(old.histograms, new.histograms, places, old.settings.weighted)
    drift = Drift({PSI: psi, KS: bounds.mean(axis=0)}, {KS: bounds}, baseline=(*old.histograms, places))
    drift.undefine((PSI, KS), places < 0, "the baseline has no such slice")
    return drift
