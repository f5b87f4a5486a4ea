"""Paired intervals and tests: the same rows judge both models, so what they get right together cancels."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from fastcm.formulas import intervals
from fastcm.formulas.catalog import family, find
from fastcm.formulas.counts import Counts, of_cells
from fastcm.results.by_group import ByGroup
from fastcm.results.deltas import Deltas, holm, p_value, subtract
from fastcm.results.evaluation import Evaluation
from fastcm.results.rules import Rule
from fastcm.statistics.contract import Part
from fastcm.statistics.groups import group_means
from fastcm.statistics.paired import PairedSums, Sums
from fastcm.statistics.row_means import measure_names, moments_of

# The most that one row's log loss can be, at the clip.
_WORST_LOSS = 52 * np.log(2)
_SIDES = ("tp", "fn"), ("fp", "tn")


def item_keys(evaluation: Evaluation) -> np.ndarray:
    """Ascending numbers that name each item alike in all models of one scan."""
    cells = evaluation.cells
    return cells.subsets * (len(evaluation.classes) if evaluation.task.has_classes else 1) + cells.classes


def baseline_items(old: Evaluation, new: Evaluation) -> np.ndarray:
    """For each item of `new`, that of `old` with the same subset and class, or -1."""
    theirs, ours = item_keys(old), item_keys(new)
    places = np.searchsorted(theirs, ours)
    return np.where(np.append(theirs, -1)[places] == ours, places, -1)


class Paired:
    """`deltas` has the subsets. `item_deltas` has the candidate's binary problems, which in a binary task are those."""

    def __init__(self, old: Evaluation, new: Evaluation, sums: Sums, variances: Mapping[str, np.ndarray]) -> None:
        """`variances` are those of the differences in the metrics over all classes, other than the means of rows."""
        self.old, self.new, self.places = old, new, baseline_items(old, new)
        self._same = np.arange(new.state.subsets)
        self.deltas = subtract(new.overall, old.overall, self._same)
        self.item_deltas = subtract(new.items, old.items, self.places) if new.task.has_classes else self.deltas
        scores = PairedSums.of(sums["scores"]) if "scores" in sums else None
        discordant = (
            np.array(scores[4:6]) if "discordant" not in sums and scores else sums["discordant"].transpose(1, 2, 0)
        )
        # The rows that only the baseline gets right, and those that only the candidate does.
        self.item_only_right, squares = (np.array([a + d, b + c]) for a, b, c, d in discordant)
        self.only_right = self.item_only_right
        with np.errstate(all="ignore"):
            self._add_count_tests(discordant[1])
            _add_mcnemar(self.item_deltas, "accuracy", np.diff(self.only_right, axis=0)[0], squares.sum(axis=0))
            if scores:
                self._add_score_tests(scores)
            if new.task.has_classes:
                self._add_overall_tests(sums, discordant, variances)

    def deltas_for(self, rule: Rule) -> Deltas:
        if self.new.table_for(rule) is self.new.overall:
            return self.deltas
        return subtract(self.new.table_for(rule), self.old.table_for(rule), self._same)

    def test_by_group(self, changes: Part) -> None:
        """Put tests that take the group as the unit in place of all those by row."""
        by_group = ByGroup.of(self.new.state, self.new.options)
        names = [name for name in (*self.deltas.ci, *group_means(self.new.state.settings)) if name in by_group]
        self.deltas.ci, self.deltas.p_values = {}, {}
        with np.errstate(all="ignore"):
            for name in names:
                self._add(self.deltas, name, by_group.paired_error(name, changes), by_group.groups(name))

    def _add_count_tests(self, discordant2: np.ndarray) -> None:
        counts, squares = (
            Counts(*np.array(sums)[:, self.places]) for sums in (self.old.cells.counts, self.old.cells.squares)
        )
        a2, b2, c2, d2 = discordant2
        # Each joint cell: the baseline's cell, the candidate's, and the sum of w².
        joint = [("tp", "fn", a2), ("fn", "tp", b2), ("fp", "tn", c2), ("tn", "fp", d2)]
        joint += [(cell, cell, np.maximum(getattr(squares, cell) - left, 0)) for cell, _, left in joint]
        for metric in family("counts"):
            if metric.name in self.item_deltas.values and metric.interval and metric.name != "prevalence":
                formula = partial(of_cells, metric.name, self.new.options.beta)
                of_old, of_new = (Counts(*intervals.slopes(formula, side)) for side in (counts, self.new.cells.counts))
                variance = sum(
                    np.where(w2 > 0, (getattr(of_new, to) - getattr(of_old, was)) ** 2 * w2, 0) for was, to, w2 in joint
                )
                rows = self._rows(metric.among) if metric.among else self._rows(*_SIDES)
                self._add(self.item_deltas, metric.name, np.sqrt(variance), rows)

    def _add_score_tests(self, sums: PairedSums) -> None:
        c, squares = self.new.cells.counts, self.new.cells.squares
        negatives = intervals.pairs_of(c.fp + c.tn, squares.fp + squares.tn)
        positives = intervals.pairs_of(c.tp + c.fn, squares.tp + squares.fn)
        error = np.sqrt(sums.roc_auc[0] / negatives + sums.roc_auc[1] / positives)
        errors = {"roc_auc": error, "gini": 2 * error, "average_precision": np.sqrt(sums.average_precision) + 0 * error}
        for name, error in errors.items():
            self._add(self.item_deltas, name, error, self._rows(*_SIDES))
        ones = np.stack([c.total, squares.total], axis=-1)
        for name in ("log_loss", "brier"):
            self._add(self.item_deltas, name, intervals.mean_error(ones, getattr(sums, name)), self._rows(c._fields))

    def _add_overall_tests(self, sums: Sums, discordant: np.ndarray, variances: Mapping[str, np.ndarray]) -> None:
        state, cells = self.new.state, self.new.cells
        if state.task.exclusive_classes:
            ones = np.column_stack([cells.total(c.tp + c.fn) for c in (cells.counts, cells.squares)])
        else:
            ones = moments_of(state.parts, state.settings)["one"]
        rows = ones[:, 0] ** 2 / ones[:, 1]
        for name, variance in variances.items():
            self._add(self.deltas, name, np.sqrt(variance), rows)
        for name, moments in zip(measure_names(state.settings), sums.get("moments", ()), strict=True):
            if name in self.deltas.values:
                reach = 2 if name == "brier" and state.settings.width > 2 else None
                self._add(self.deltas, name, intervals.mean_error(ones, moments.T), rows, reach)
                if find(name).interval == "Wilson":
                    _add_mcnemar(self.deltas, name, moments[0], moments[2])
        if state.task.exclusive_classes:
            (lost, gained), (lost2, gained2) = ([cells.total(each) for each in sums[:2]] for sums in discordant)
            self.only_right = np.array([lost, gained])
            _add_mcnemar(self.deltas, "accuracy", gained - lost, lost2 + gained2)
        else:
            self.only_right = sums["only_right"]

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

    def _add(self, deltas: Deltas, name: str, error: np.ndarray, rows: np.ndarray, reach: float | None = None) -> None:
        """`reach` is the most that a delta can be, if the metric's range does not say."""
        delta, (low, high) = deltas.values[name], find(name).range
        z = self.new.critical if deltas is self.deltas else self.new.critical[self.new.cells.subsets]
        reach = reach or high - low
        span = _WORST_LOSS if name == "log_loss" else reach
        # Where no row tells the models apart, up to Wilson's share of the unseen rows still could.
        alike = (error < 1e-15) & (np.abs(delta) < 1e-15) & (rows > 1)
        error = np.where(error < 1e-15, np.nan, error)
        half = np.where(alike & np.isfinite(span), span * z * z / (rows + z * z), z * error)
        deltas.ci[name] = np.clip([delta - half, delta + half], -reach, reach)
        deltas.p_values[name] = np.where(alike, 1, p_value(delta / error))


def _add_mcnemar(deltas: Deltas, name: str, lead: np.ndarray, discordant2: np.ndarray) -> None:
    found = p_value(np.where(discordant2 > 0, lead / np.sqrt(discordant2), 0))
    deltas.p_values[name] = np.where(np.isnan(deltas.values[name]), np.nan, found)


def correct_together(pairs: Sequence[Paired]) -> None:
    """Add Holm's p-values, each corrected over the candidates that have that test."""
    _add_holm([(paired.deltas, np.arange(paired.new.state.subsets)) for paired in pairs])
    if pairs[0].new.task.has_classes:
        _add_holm([(paired.item_deltas, paired.places) for paired in pairs])


def _add_holm(candidates: Sequence[tuple[Deltas, np.ndarray]]) -> None:
    """Items are lined up by their places in the baseline. The last column takes those that have none."""
    for name in candidates[0][0].p_values:
        found = np.full((len(candidates), 2 + max(places.max() for _, places in candidates)), np.nan)
        for row, (deltas, places) in zip(found, candidates, strict=True):
            row[places] = deltas.p_values[name]
        for row, (deltas, places) in zip(holm(found), candidates, strict=True):
            deltas.p_holm[name] = row[places]
