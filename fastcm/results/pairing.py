"""Between a comparison's two passes: what the second needs of the first, and each candidate's share of its sums."""

from collections.abc import Sequence

import numpy as np

from fastcm.formulas.catalog import find
from fastcm.results.evaluation import Evaluation
from fastcm.results.influences import influence_blocks
from fastcm.results.overall import average_weights, count_slopes
from fastcm.results.paired import Paired, item_keys
from fastcm.state.state import State
from fastcm.statistics.contract import Part
from fastcm.statistics.paired import Differences, Influences, PairedDifferences, ScoreDifferences, by_candidate
from fastcm.statistics.paired_classes import ClassDecisions, Items, LabelDecisions, MeanDifferences
from fastcm.statistics.row_means import measure_names

# In the order of a bin's influences.
_RANKING = ("roc_auc", "average_precision")


def _influences(state: State) -> Influences:
    histograms = state.plain_histograms
    assert histograms is not None
    return Influences(histograms, influence_blocks(histograms), state.settings)


def _average_lines(model: Evaluation) -> np.ndarray:
    """How a row's influence on a class's ranking metric carries over to the metric's averages."""
    c, cells, lines = model.cells.counts, model.cells, np.zeros((len(model.cells.classes), 2, 2, 2, 2))
    with np.errstate(all="ignore"):
        for at, name in enumerate(_RANKING):
            # Those on ROC AUC are placements, which the mass of their side turns into derivatives.
            scale = 1 / np.column_stack([c.fp + c.tn, c.tp + c.fn]) if name == "roc_auc" else np.ones(2)
            for kind, (average, weights) in enumerate(average_weights(name, cells, model.items).items()):
                total = cells.total(weights)[cells.subsets]
                lines[:, :, at, kind, 0] = (weights / total)[:, None] * scale
                if average.endswith("weighted"):
                    # A positive row also adds to its class's weight.
                    lead = model.items.values[name] - model.overall.values[average][cells.subsets]
                    lines[:, 1, at, kind, 1] = lead / total
    return np.nan_to_num(lines, posinf=0, neginf=0)


class Pairing:
    def __init__(self, models: Sequence[Evaluation]) -> None:
        """The baseline comes first."""
        self._models = models
        # With hard predictions, a class that has no true rows has counts only in the models that name it.
        self._keys = np.unique(np.concatenate([item_keys(model) for model in models]))
        self._places = [np.searchsorted(self._keys, item_keys(model)) for model in models]
        self._slopes = [
            count_slopes(model.state, model.cells, model.averaged, model.options.beta)
            for model in (models if models[0].task.has_classes else ())
        ]

    def statistic(self) -> PairedDifferences:
        """For the second pass. It is not kept, since it has a table as large as the bins."""
        models, keys, state = self._models, self._keys, self._models[0].state
        differences: list[Differences] = []
        if state.settings.scored:
            lines = [_average_lines(model) for model in models if state.task.has_classes]
            differences.append(ScoreDifferences([_influences(model.state) for model in models], lines))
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

    def pairs(self, part: Part, by_group: Sequence[Part]) -> list[Paired]:
        """Set each candidate against the baseline, by what `statistic` collected and any changes by group."""
        (old, *candidates), found = self._models, []
        for new, places, sums in zip(candidates, self._places[1:], by_candidate(part), strict=True):
            if "discordant" in sums:
                sums["discordant"] = sums["discordant"][places]
            variances = dict(zip(self._slopes[-1], sums["squares"].T, strict=True)) if self._slopes else {}
            if "averages" in sums:
                names = (f"{name}_{average}" for name in _RANKING for average in find(name).averages)
                variances |= zip(names, sums["averages"].reshape(-1, 4).T, strict=True)
            found.append(Paired(old, new, sums, variances))
        for paired, changes in zip(found, by_group, strict=False):
            paired.test_by_group(changes)
        return found
