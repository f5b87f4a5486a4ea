"""A comparison's second pass, which sets each row's part in a candidate against its part in the baseline."""

from collections.abc import Sequence

import numpy as np

from fastcm.formulas.catalog import find
from fastcm.formulas.histograms import Histograms
from fastcm.passes.work import Work
from fastcm.scan.scan_pass import SecondPass
from fastcm.state.merger import distinct_slices
from fastcm.statistics.contract import OtherRows, Part
from fastcm.statistics.count_metrics import count_slopes
from fastcm.statistics.histogram.ranking_metrics import average_weights
from fastcm.statistics.paired import (
    CandidateSums,
    Differences,
    Influences,
    PairedDifferences,
    ScoreDifferences,
    by_candidate,
)
from fastcm.statistics.paired_classes import ClassDecisions, Items, LabelDecisions, MeanDifferences
from fastcm.statistics.reading import Reading
from fastcm.statistics.row_means import measure_names
from fastcm.statistics.units import influence_blocks

# In the order of a bin's influences.
_RANKING = ("roc_auc", "average_precision")


def pair_rows(work: Work) -> None:
    states, options = list(map(distinct_slices, work.states)), work.options._replace(ci=False)
    pairing = _Pairing([state.reading(options, options.ignore_label) for state in states])
    part, rows = work.job.run(SecondPass(work.scan, states[0], pairing.statistic()))
    if (rows != states[0].rows[:, 0]).any():
        raise OtherRows.of(work.job.name)
    work.paired = pairing.candidates(part)


def _influences(model: Reading) -> Influences:
    histograms = Histograms(**model.parts["histogram"])
    return Influences(histograms, influence_blocks(histograms), model.settings)


def _average_lines(model: Reading) -> np.ndarray:
    """How a row's influence on a class's ranking metric carries over to the metric's averages."""
    c, cells, lines = model.cells.counts, model.cells, np.zeros((len(model.cells.classes), 2, 2, 2, 2))
    with np.errstate(all="ignore"):
        for at, name in enumerate(_RANKING):
            # Those on ROC AUC are placements, which the mass of their side turns into derivatives.
            scale = 1 / np.column_stack([c.fp + c.tn, c.tp + c.fn]) if name == "roc_auc" else np.ones(2)
            for kind, (average, weights) in enumerate(average_weights(name, model).items()):
                total = cells.total(weights)[cells.subsets]
                lines[:, :, at, kind, 0] = (weights / total)[:, None] * scale
                if average.endswith("weighted"):
                    # A positive row also adds to its class's weight.
                    lead = model.problems[name].values - model.overall[average].values[cells.subsets]
                    lines[:, 1, at, kind, 1] = lead / total
    return np.nan_to_num(lines, posinf=0, neginf=0)


class _Pairing:
    def __init__(self, models: Sequence[Reading]) -> None:
        """The baseline comes first."""
        self._models = models
        # With hard predictions, a class that has no true rows has counts only in the models that name it.
        self._keys = np.unique(np.concatenate([model.cells.keys(len(model.classes)) for model in models]))
        self._places = [np.searchsorted(self._keys, model.cells.keys(len(model.classes))) for model in models]
        self._slopes = [count_slopes(model) for model in (models if models[0].task.has_classes else ())]

    def statistic(self) -> PairedDifferences:
        """For the second pass. It is not kept, since it has a table as large as the bins."""
        models, keys, state = self._models, self._keys, self._models[0]
        differences: list[Differences] = []
        if state.settings.scored:
            lines = [_average_lines(model) for model in models if state.task.has_classes]
            differences.append(ScoreDifferences([_influences(model) for model in models], lines))
        if state.task.exclusive_classes:
            subsets, classes = np.divmod(keys, side := len(models[0].classes))
            items = Items(np.searchsorted(subsets, np.arange(state.subsets + 1)), classes, side)
            differences.append(ClassDecisions(items, self._placed_slopes()))
        elif state.task.label_per_class:
            differences.append(LabelDecisions(self._placed_slopes()))
        elif not state.settings.scored:
            positive = state.labels.index(wanted) if (wanted := state.settings.positive) in state.labels else -1
            differences.append(LabelDecisions([np.empty((len(keys), 4, 0))] * len(models), positive))
        if measure_names(state.settings):
            differences.append(MeanDifferences(state.subsets))
        return PairedDifferences(differences, len(models) - 1)

    def _placed_slopes(self) -> list[np.ndarray]:
        found = []
        for slopes, places in zip(self._slopes, self._places, strict=True):
            found.append(np.zeros((len(self._keys), 4, len(slopes))))
            found[-1][places] = np.transpose(list(slopes.values()))
        return found

    def candidates(self, part: Part) -> list[CandidateSums]:
        found = []
        for places, sums in zip(self._places[1:], by_candidate(part), strict=True):
            if "discordant" in sums:
                sums["discordant"] = sums["discordant"][places]
            variances = dict(zip(self._slopes[-1], sums["squares"].T, strict=True)) if self._slopes else {}
            if "averages" in sums:
                names = (f"{name}_{average}" for name in _RANKING for average in find(name).averages)
                variances |= zip(names, sums["averages"].reshape(-1, 4).T, strict=True)
            found.append(CandidateSums(sums, variances))
        return found
