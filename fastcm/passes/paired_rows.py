"""A comparison's second pass, which sets each row's part in a candidate against its part in the baseline."""

from collections.abc import Collection, Sequence

import numpy as np

from fastcm.formulas.catalog import find
from fastcm.formulas.histograms import Histograms
from fastcm.passes.work import Work
from fastcm.scan.scan_pass import SecondPass
from fastcm.state.merger import distinct_slices
from fastcm.statistics import paired
from fastcm.statistics.contract import Arrays, OtherRows
from fastcm.statistics.count_metrics import count_slopes
from fastcm.statistics.histogram.ranking_metrics import average_weights
from fastcm.statistics.reading import Reading
from fastcm.statistics.row_means import measure_names
from fastcm.statistics.units import influence_blocks

# In the order of a bin's influences.
_RANKING = ("roc_auc", "average_precision")


def pair_rows(work: Work) -> None:
    states, options = list(map(distinct_slices, work.states)), work.options._replace(ci=False)
    models = [state.reading(options, options.ignore_label) for state in states]
    # With hard predictions, a class that has no true rows has counts only in the models that name it.
    own_keys = [model.cells.keys(len(model.classes)) for model in models]
    keys = np.unique(np.concatenate(own_keys))
    places = [keys.searchsorted(own) for own in own_keys]
    slopes = [count_slopes(model) if model.task.has_classes else {} for model in models]
    # The statistic is not kept, since it has a table as large as the bins.
    part, rows = work.job.run(SecondPass(work.scan, states[0], _statistic(models, keys, places, slopes)))
    if (rows != states[0].rows[:, 0]).any():
        raise OtherRows.of(work.job.name)
    each = zip(paired.by_candidate(part), places[1:], strict=True)
    work.paired = [_candidate(sums, own, slopes[0]) for sums, own in each]


def _statistic(
    models: Sequence[Reading], keys: np.ndarray, places: Sequence[np.ndarray], slopes: Sequence[Arrays]
) -> paired.PairedDifferences:
    """The baseline comes first. `keys` names the items of all models, and `places` has each one's among those."""
    placed = np.zeros((len(models), len(keys), 4, len(slopes[0])))
    for table, own, by_metric in zip(placed, places, slopes, strict=True):
        for at, values in enumerate(by_metric.values()):
            table[own, :, at] = values.T
    first, differences = models[0], list[paired.Differences]()
    if first.settings.scored:
        lines = [_average_lines(model) for model in models if first.task.has_classes]
        differences.append(paired.ScoreDifferences([_influences(model) for model in models], lines, first.subsets))
    if first.task.exclusive_classes:
        differences.append(paired.ClassDecisions(placed, keys, len(first.classes), first.subsets))
    elif first.task.label_per_class:
        differences.append(paired.LabelDecisions(placed, first.subsets))
    elif not first.settings.scored:
        positive = first.labels.index(wanted) if (wanted := first.settings.positive) in first.labels else -1
        differences.append(paired.LabelDecisions(placed, first.subsets, positive))
    if measure_names(first.settings):
        differences.append(paired.MeanDifferences(first.settings, first.subsets))
    return paired.PairedDifferences(differences, len(models) - 1)


def _candidate(sums: Arrays, places: np.ndarray, count_metrics: Collection[str]) -> paired.CandidateSums:
    if "discordant" in sums:
        sums["discordant"] = sums["discordant"][places]
    variances = dict(zip(count_metrics, sums["squares"].T, strict=True)) if count_metrics else {}
    if "averages" in sums:
        names = (f"{name}_{average}" for name in _RANKING for average in find(name).averages)
        variances |= zip(names, sums["averages"].reshape(-1, 4).T, strict=True)
    return paired.CandidateSums(sums, variances)


def _influences(model: Reading) -> paired.Influences:
    histograms = Histograms(**model.parts["histogram"])
    return paired.Influences(histograms, influence_blocks(histograms), model.settings)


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
