"""The read-out of the histograms: ranking metrics, their averages over the classes, and the gains table."""

import numpy as np

from fastcm.formulas import influence, intervals, ranking
from fastcm.formulas.bands import gains
from fastcm.formulas.catalog import family, find
from fastcm.formulas.counts import SIDES, ratio
from fastcm.formulas.estimate import Block, Estimate, Listing, Noise
from fastcm.ragged import offsets_of
from fastcm.statistics import exact
from fastcm.statistics.class_means import RARE, of_ranking_mean
from fastcm.statistics.reading import Reading
from fastcm.statistics.units import of_units, on_threads, over_units

_GAINS = ("threshold", "rows", "positives", "rate", "share", "recall", "lift")


def ranking_metrics(reading: Reading) -> Block:
    max_fpr, block = reading.options.max_fpr, {}
    shares = on_threads(reading, lambda _, some: ranking.shares(*some[:2], max_fpr))
    for name, stored in exact.ranking_names(max_fpr).items():
        shares[name] = exact.overlaid(reading.parts.get("exact", {}), stored, shares[name])
    bounded, errors = ranking.finish(shares, max_fpr), {}
    if reading.options.ci:
        values = {name: own[0] for name, own in bounded.items()}
        errors = over_units(
            reading, lambda units, bins: influence.ranking_errors(bins, of_units(values, units), max_fpr)
        )
    positives, negatives = (reading.cells.effective_rows(*side) for side in SIDES)
    for name in (metric.name for metric in family("ranking") if metric.name in bounded):
        noise = Noise(errors[name]) if name in errors else None
        if noise and find(name).interval == "Newcombe":
            noise = noise._replace(units=intervals.area_trials(bounded["roc_auc"][0], positives, negatives))
        elif noise and name in ("average_precision", "pr_auc"):
            errs = 5 * np.minimum(positives, negatives) * (1 - bounded[name][0])
            noise = noise._replace(bias=errors[influence.EXCESS], freedom=intervals.freedom_of(errs))
        limits = (0, max_fpr) if max_fpr and name == "partial_auc_raw" else None
        block[name] = Estimate(bounded[name][0], bounded[name][1:], noise, limits=limits)
    return block


def average_weights(name: str, reading: Reading) -> dict[str, np.ndarray]:
    """For each average of a ranking metric, the weight of each problem."""
    support, defined = reading.cells.counts.tp + reading.cells.counts.fn, ~np.isnan(reading.problems[name].values)
    defined &= reading.averaged
    return {f"{name}_{kind}": defined * (1.0 if kind == "macro" else support) for kind in find(name).averages}


def ranking_averages(reading: Reading) -> Block:
    cells, block = reading.cells, {}
    for metric in (metric for metric in family("ranking") if metric.averages):
        own = reading.problems[metric.name]
        for name, weights in average_weights(metric.name, reading).items():
            shares = np.where(weights > 0, ratio(weights, cells.total(weights)[cells.subsets]), 0)
            value, lower, upper = (
                np.minimum(ratio(cells.total(np.where(weights > 0, values, 0) * weights), cells.total(weights)), 1)
                for values in (own.values, *own.ends())
            )
            noise = own.noise and of_ranking_mean(
                reading, np.where(shares > 0, shares * np.nan_to_num(own.noise.error), 0), name.endswith("_macro")
            )
            if noise and metric.name == "average_precision":
                # With few positives it is too high, and a mean over many classes does not shrink that.
                excess = np.where(shares > 0, shares * (1 - own.values) / cells.effective_rows("tp", "fn"), 0)
                noise = noise._replace(bias=cells.total(excess))
            reason = "no class has both rows of its own and other rows"
            block[name] = Estimate(value, np.array([lower, upper]), noise, usual_reason=reason, no_ci=RARE)
    return block


def gains_listing(reading: Reading, most: int) -> Listing:
    each = [gains(reading.bins.of(unit), most, reading.score_types) for unit in range(len(reading.bins.shifts))]
    columns = {name: np.concatenate([own.get(name, []) for own in each]) for name in _GAINS}
    columns["threshold"] = reading.settings.oriented(columns["threshold"])
    counts = () if reading.settings.weighted else ("rows", "positives")
    block = {name: Estimate(values, is_count=name in counts) for name, values in columns.items()}
    note = "Rows, positives and rate are the band's own. Share, recall and lift count every row down to it."
    offsets = offsets_of(np.array([len(own.get("rows", ())) for own in each]))
    return Listing("gains", "Gains", note, True, offsets, block)
