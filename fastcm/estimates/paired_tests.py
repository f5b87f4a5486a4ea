"""Paired intervals and tests: the same rows judge both models, so what they get right together cancels."""

from collections.abc import Sequence
from math import comb

import numpy as np

from fastcm.estimates.changes import Changes, difference, differences_of, p_value
from fastcm.estimates.model import Estimates
from fastcm.estimates.terms import Term
from fastcm.estimates.trials import kinds_of_rows
from fastcm.formulas import intervals
from fastcm.formulas.catalog import find
from fastcm.formulas.counts import CELLS, SIDES, Counts
from fastcm.formulas.estimate import Estimate, Noise
from fastcm.formulas.influence import precision_excess
from fastcm.statistics.class_means import has_rare_classes
from fastcm.statistics.contract import Part
from fastcm.statistics.count_metrics import count_formulas
from fastcm.statistics.group_blocks import group_means
from fastcm.statistics.group_errors import ByGroup
from fastcm.statistics.paired import CandidateSums, PairedSums
from fastcm.statistics.picked import picked_on_the_whole
from fastcm.statistics.row_means import measure_names, moments_of
from fastcm.statistics.units import over_units

# The most that one row's log loss can be, at the clip.
_WORST_LOSS = 52 * np.log(2)
_UNSEEN, _MOST_FOR_EXACT = 0.75, 200
Deltas = dict[str, Estimate]


def baseline_items(old: Estimates, new: Estimates) -> np.ndarray:
    """For each binary problem of `new`, that of `old` with the same subset and class, or -1."""
    theirs, ours = (model.reading.cells.keys(len(model.classes)) for model in (old, new))
    places = np.searchsorted(theirs, ours)
    return np.where(np.append(theirs, -1)[places] == ours, places, -1)


class Paired:
    """`deltas` has the subsets. `item_deltas` has the candidate's binary problems, which in a binary task are those."""

    def __init__(self, old: Estimates, new: Estimates, found: CandidateSums, by_group: Part | None) -> None:
        self.old, self.new, self.places, self._cells = old, new, baseline_items(old, new), new.reading.cells
        self.deltas = differences_of(new.overall, old.overall, np.arange(new.state.subsets))
        self.item_deltas = self.deltas
        if new.task.has_classes:
            self.item_deltas = differences_of(new.problems, old.problems, self.places)
        sums, self._stretch = found.sums, dict[str, np.ndarray]()
        scores = PairedSums.of(sums["scores"]) if "scores" in sums else None
        discordant = (
            np.array(scores[4:6]) if "discordant" not in sums and scores else sums["discordant"].transpose(1, 2, 0)
        )
        # The rows that only the baseline gets right, and those that only the candidate does.
        self._item_only_right, squares = (np.array([a + d, b + c]) for a, b, c, d in discordant)
        self._only_right = self._item_only_right
        with np.errstate(all="ignore"):
            self._add_count_tests(discordant[1])
            if not new.threshold_rule:
                lead = np.diff(self._only_right, axis=0)[0]
                weight = intervals.typical_weight(self._cells.counts, self._cells.squares, CELLS)
                _add_mcnemar(self.item_deltas, "accuracy", lead, squares.sum(axis=0), weight)
            if scores:
                self._add_score_tests(scores)
            if new.task.has_classes:
                self._add_overall_tests(found, discordant)
            if by_group is not None:
                self._test_by_group(by_group)

    @property
    def changes(self) -> Changes:
        of_classes = self.item_deltas if self.new.task.has_classes else {}
        only_right = self._only_right, self._item_only_right
        return Changes(self.old.name, self.deltas, baseline=self.old, class_deltas=of_classes, only_right=only_right)

    def estimate(self, term: Term) -> Estimate:
        if not term.point and term.metric in self.deltas:
            return self.deltas[term.metric]
        new, old = (model.estimate(term.metric, term.point) for model in (self.new, self.old))
        return difference(new, old, np.arange(len(new.values)))

    def _test_by_group(self, changes: Part) -> None:
        """Put tests that take the group as the unit in place of all those by row."""
        by_group, means = ByGroup(self.new.reading), group_means(self.new.settings)
        for name in [name for name, own in self.deltas.items() if own.noise or name in means]:
            self._add(self.deltas, name, by_group.paired_error(name, changes), by_group.groups(name))

    def _add_count_tests(self, discordant2: np.ndarray) -> None:
        before = self.old.reading.cells
        counts, squares = (Counts(*np.array(sums)[:, self.places]) for sums in (before.counts, before.squares))
        a2, b2, c2, d2 = discordant2
        # Each joint cell: the baseline's cell, the candidate's, and the sum of w².
        joint = [("tp", "fn", a2), ("fn", "tp", b2), ("fp", "tn", c2), ("tn", "fp", d2)]
        joint += [(cell, cell, np.maximum(getattr(squares, cell) - left, 0)) for cell, _, left in joint]
        was, to, masses = zip(*joint, strict=True)
        # Few rows may tell the models apart, so each way of disagreeing gets a part of one more (Bonett and Price).
        unseen = [_UNSEEN * intervals.typical_weight(counts, squares, side) ** 2 for side in SIDES for _ in range(2)]
        padded = [*map(np.add, masses[:4], unseen), *masses[4:]]
        picked = [picked_on_the_whole(own.reading) for own in (self.old, self.new)]

        def changes(of_old: Counts, of_new: Counts) -> list[np.ndarray]:
            return [getattr(of_new, new) - getattr(of_old, old) for old, new in zip(was, to, strict=True)]

        for name, formula in count_formulas(self.new.reading).items():
            if name in self.item_deltas and find(name).interval and name != "prevalence":
                own = changes(*(intervals.cell_slopes(formula, side) for side in (counts, self._cells.counts)))
                error = intervals.error_of(own, padded)
                if picked[0] and picked[1]:
                    # The rows outside a slice move its thresholds too.
                    pulls = changes(picked[0].pull(formula), picked[1].pull(formula))
                    others = [np.maximum(mass[0] - mass, 0) for mass in masses]
                    moved = intervals.error_of([*map(np.add, own, pulls), *pulls], [*padded, *others])
                    self._stretch[name] = intervals.stretch_of(moved, error)
                self._add(self.item_deltas, name, error, self._rows(*kinds_of_rows(find(name))))

    def _add_score_tests(self, sums: PairedSums) -> None:
        c, squares = self._cells.counts, self._cells.squares
        negatives = intervals.pairs_of(c.fp + c.tn, squares.fp + squares.tn)
        positives = intervals.pairs_of(c.tp + c.fn, squares.tp + squares.fn)
        error = np.sqrt(sums.roc_auc[0] / negatives + sums.roc_auc[1] / positives)
        unseen = [
            over_units(own.reading, lambda _, bins: {"": precision_excess(bins)})[""]
            for own in (self.old, self.new)
            if own.settings.weighted
        ]
        of_precision = np.sqrt(sums.average_precision + np.sum(np.square(unseen), axis=0)) + 0 * error
        errors = {"roc_auc": error, "gini": 2 * error, "average_precision": of_precision}
        for name, error in errors.items():
            self._add(self.item_deltas, name, error, self._rows(*SIDES))
        ones = np.stack([c.total, squares.total], axis=-1)
        for name in ("log_loss", "brier"):
            self._add(self.item_deltas, name, intervals.mean_error(ones, getattr(sums, name)), self._rows(CELLS))

    def _add_overall_tests(self, found: CandidateSums, discordant: np.ndarray) -> None:
        state, cells = self.new.state, self._cells
        if state.task.exclusive_classes:
            ones = np.column_stack([cells.total(c.tp + c.fn) for c in (cells.counts, cells.squares)])
        else:
            ones = moments_of(state.parts, state.settings)["one"]
        rows, weight = ones[:, 0] ** 2 / ones[:, 1], ones[:, 1] / ones[:, 0]
        for name, variance in found.variances.items():
            is_rare = has_rare_classes(self.new.reading) & name.endswith(("_macro", "balanced_accuracy"))
            self._add(self.deltas, name, np.where(is_rare, np.nan, np.sqrt(variance + 2 * _UNSEEN / rows**2)), rows)
        for name, moments in zip(measure_names(state.settings), found.sums.get("moments", ()), strict=True):
            if name in self.deltas:
                self._add(self.deltas, name, intervals.mean_error(ones, moments.T), rows)
                if find(name).interval == "Wilson":
                    _add_mcnemar(self.deltas, name, moments[0], moments[2], weight)
        if state.task.exclusive_classes:
            (lost, gained), (lost2, gained2) = ([cells.total(each) for each in sums[:2]] for sums in discordant)
            self._only_right = np.array([lost, gained])
            _add_mcnemar(self.deltas, "accuracy", gained - lost, lost2 + gained2, weight)
        else:
            self._only_right = found.sums["only_right"]

    def _rows(self, *kinds: tuple[str, ...]) -> np.ndarray:
        """The effective number of rows in some cells, for the kind that has the fewest."""
        return np.min([self._cells.effective_rows(*kind) for kind in kinds], axis=0)

    def _add(self, deltas: Deltas, name: str, error: np.ndarray, rows: np.ndarray) -> None:
        is_overall = deltas is self.deltas
        z = self.new.critical if is_overall else self.new.critical[self._cells.subsets]
        own = (self.new.overall if is_overall else self.new.problems)[name]
        delta, reach = deltas[name].values, np.ptp(own.limits or ())
        span = _WORST_LOSS if name == "log_loss" else reach
        # Where no row tells the models apart, up to Wilson's share of the unseen rows still could.
        alike = (error < 1e-15) & (np.abs(delta) < 1e-15) & (rows > 1)
        error = np.where(error < 1e-15, np.nan, error) * self._stretch.get(name, 1)
        half = np.where(
            alike & np.isfinite(span), span * z * z / (rows + z * z), intervals.student(z, rows - 1) * error
        )
        ci = np.clip([delta - half, delta + half], -reach, reach)
        test = np.where(alike, 1, p_value(intervals.as_normal(delta / error, rows - 1)))
        deltas[name] = deltas[name]._replace(noise=Noise(error, rows, freedom=rows - 1), ci=ci, p_value=test)


def _add_mcnemar(deltas: Deltas, name: str, lead: np.ndarray, discordant2: np.ndarray, weight: np.ndarray) -> None:
    """It is exact where few rows are discordant. With weights, those count in rows of the typical `weight`."""
    found = p_value(np.where(discordant2 > 0, lead / np.sqrt(discordant2), 0))
    tosses = np.rint(discordant2 / weight**2)
    for count in np.unique(tosses[tosses <= _MOST_FOR_EXACT]).astype(int).tolist():
        tails = 2 * np.cumsum([comb(count, heads) / 2**count for heads in range(count + 1)])
        fewer = np.rint(np.maximum(count - np.abs(lead / weight)[tosses == count], 0) / 2).astype(int)
        found[tosses == count] = np.minimum(tails[fewer], 1)
    deltas[name] = deltas[name]._replace(p_value=np.where(np.isnan(deltas[name].values), np.nan, found))


def correct_together(pairs: Sequence[Paired]) -> None:
    """Add Holm's p-values, each corrected over the candidates that have that test."""
    _add_holm([(paired.deltas, np.arange(paired.new.state.subsets)) for paired in pairs])
    if pairs[0].new.task.has_classes:
        _add_holm([(paired.item_deltas, paired.places) for paired in pairs])


def _add_holm(candidates: Sequence[tuple[Deltas, np.ndarray]]) -> None:
    """Items are lined up by their places in the baseline. The last column takes those that have none."""
    for name in [name for name, own in candidates[0][0].items() if own.p_value is not None]:
        found = np.full((len(candidates), 2 + max(places.max() for _, places in candidates)), np.nan)
        for row, (deltas, places) in zip(found, candidates, strict=True):
            row[places] = deltas[name].p_value
        for row, (deltas, places) in zip(holm(found), candidates, strict=True):
            deltas[name] = deltas[name]._replace(p_holm=row[places])


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down correction along the first axis. NaN is no test."""
    order, found = np.argsort(p_values, axis=0), np.empty_like(p_values)
    left = np.count_nonzero(~np.isnan(p_values), axis=0) - np.arange(len(p_values))[:, None]
    ascending = np.maximum.accumulate(np.take_along_axis(p_values, order, 0) * left)
    np.put_along_axis(found, order, np.minimum(ascending, 1), 0)
    return found
