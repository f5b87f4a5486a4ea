"""Paired intervals and tests: the same rows judge both models, so what they get right together cancels."""

from functools import partial

import numpy as np

from fastcm.formulas import influence, intervals
from fastcm.formulas.catalog import CATALOG, family
from fastcm.formulas.counts import Counts, of_cells
from fastcm.ragged import positions
from fastcm.results.binary import blocks
from fastcm.results.deltas import Deltas, p_value, subtract
from fastcm.results.evaluation import Evaluation
from fastcm.results.rules import Rule
from fastcm.statistics.paired import Influences, PairedSums

# The most that one row's log loss can be, at the clip.
_WORST_LOSS = 52 * np.log(2)
_SIDES = ("tp", "fn"), ("fp", "tn")


def bin_influences(evaluation: Evaluation) -> Influences:
    """The influence of a row on ROC AUC and on average precision, for each bin and label."""
    histograms, values = evaluation.state.histograms, evaluation.items.values
    assert histograms is not None
    found, sizes = np.empty((histograms.offsets[-1], 2, 2)), np.diff(histograms.offsets)
    for units, bins in blocks(histograms):
        with np.errstate(all="ignore"):
            on_roc = np.array(influence.placements(bins)) - values["roc_auc"][units, None]
            on_precision = influence.precision_influence(bins, values["average_precision"][units, None])
        held = np.arange(bins.low.shape[-1]) >= bins.low.shape[-1] - sizes[units, None]
        by_bin = np.stack([on_roc, on_precision], -1)[:, held].swapaxes(0, 1)
        found[positions(histograms.offsets[units], sizes[units])] = np.nan_to_num(by_bin)
    return Influences(histograms, found, evaluation.state.settings)


class Paired:
    def __init__(self, old: Evaluation, new: Evaluation, sums: np.ndarray) -> None:
        self.old, self.new, self._sums = old, new, PairedSums.of(sums)
        self._same = np.arange(new.state.subsets)
        self._z = intervals.critical(new.options.confidence)
        # The rows that only the baseline gets right, and those that only the candidate does.
        self.only_right, self._only_right2 = (np.array([a + d, b + c]) for a, b, c, d in self._sums[4:6])
        self.deltas = subtract(new.overall, old.overall, self._same)
        with np.errstate(all="ignore"):
            self._add_count_tests()
            self._add_score_tests()

    def deltas_for(self, rule: Rule) -> Deltas:
        if self.new.table_for(rule) is self.new.overall:
            return self.deltas
        return subtract(self.new.table_for(rule), self.old.table_for(rule), self._same)

    def _add_count_tests(self) -> None:
        old, new, beta = self.old.cells, self.new.cells, self.new.options.beta
        a2, b2, c2, d2 = self._sums.discordant2
        # Each joint cell: the baseline's cell, the candidate's, and the sum of w².
        joint = [("tp", "fn", a2), ("fn", "tp", b2), ("fp", "tn", c2), ("tn", "fp", d2)]
        joint += [(cell, cell, np.maximum(getattr(old.squares, cell) - left, 0)) for cell, _, left in joint]
        for metric in family("counts"):
            if metric.name in self.deltas.values and metric.interval and metric.name != "prevalence":
                formula = partial(of_cells, metric.name, beta)
                of_old, of_new = (Counts(*intervals.slopes(formula, side.counts)) for side in (old, new))
                variance = sum(
                    np.where(w2 > 0, (getattr(of_new, to) - getattr(of_old, was)) ** 2 * w2, 0) for was, to, w2 in joint
                )
                rows = self._rows(metric.among) if metric.among else self._rows(*_SIDES)
                self._add(metric.name, np.sqrt(variance), rows)
        lead, discord = self.only_right[1] - self.only_right[0], self._only_right2.sum(axis=0)
        mcnemar = p_value(np.where(discord > 0, lead / np.sqrt(discord), 0))
        self.deltas.p_values["accuracy"] = np.where(np.isnan(self.deltas.values["accuracy"]), np.nan, mcnemar)

    def _add_score_tests(self) -> None:
        c, squares, sums = self.new.cells.counts, self.new.cells.squares, self._sums
        negatives = intervals.pairs_of(c.fp + c.tn, squares.fp + squares.tn)
        positives = intervals.pairs_of(c.tp + c.fn, squares.tp + squares.fn)
        error, rarer = np.sqrt(sums.roc_auc[0] / negatives + sums.roc_auc[1] / positives), self._rows(*_SIDES)
        self._add("roc_auc", error, rarer)
        self._add("gini", 2 * error, rarer)
        self._add("average_precision", np.sqrt(sums.average_precision) + 0 * error, rarer)
        ones = np.stack([c.total, squares.total], axis=-1)
        for name in ("log_loss", "brier"):
            self._add(name, intervals.mean_error(ones, getattr(sums, name)), self._rows(c._fields))

    def _rows(self, *kinds: tuple[str, ...]) -> np.ndarray:
        """The effective number of rows in some cells, for the kind that has the fewest."""
        cells = self.new.cells
        return np.min(
            [
                sum(getattr(cells.counts, cell) for cell in kind) ** 2
                / sum(getattr(cells.squares, cell) for cell in kind)
                for kind in kinds
            ],
            axis=0,
        )

    def _add(self, name: str, error: np.ndarray, rows: np.ndarray) -> None:
        delta, z = self.deltas.values[name], self._z
        low, high = CATALOG[name].range
        span = _WORST_LOSS if name == "log_loss" else high - low
        # Where no row tells the models apart, up to Wilson's share of the unseen rows still could.
        alike = (error < 1e-15) & (np.abs(delta) < 1e-15) & (rows > 1)
        error = np.where(error < 1e-15, np.nan, error)
        half = np.where(alike & np.isfinite(span), span * z * z / (rows + z * z), z * error)
        self.deltas.ci[name] = np.clip([delta - half, delta + half], low - high, high - low)
        self.deltas.p_values[name] = np.where(alike, 1, p_value(delta / error))
