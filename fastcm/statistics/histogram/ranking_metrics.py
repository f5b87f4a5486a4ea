"""The read-out of the histograms: ranking metrics, their averages over the classes, and the gains table."""

import numpy as np

from fastcm.formulas import influence, ranking
from fastcm.formulas.bands import gains
from fastcm.formulas.catalog import family, find
from fastcm.formulas.counts import ratio
from fastcm.formulas.estimate import Block, Estimate, Listing, Noise
from fastcm.ragged import offsets_of
from fastcm.statistics import exact
from fastcm.statistics.histogram.units import of_units, on_threads, over_units
from fastcm.statistics.reading import Reading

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
    for name in (metric.name for metric in family("ranking") if metric.name in bounded):
        excess = errors.get(influence.EXCESS) if name in ("average_precision", "pr_auc") else None
        noise = Noise(errors[name], excess=excess) if name in errors else None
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
            # The classes' standard errors are averaged too, which is the worst case of their dependence.
            value, lower, upper, error = (
                np.minimum(ratio(cells.total(np.where(weights > 0, values, 0) * weights), cells.total(weights)), 1)
                for values in (own.values, *own.ends(), own.noise.error if own.noise else 0)
            )
            reason = "no class has both rows of its own and other rows"
            block[name] = Estimate(value, np.array([lower, upper]), own.noise and Noise(error), usual_reason=reason)
    return block


def gains_listing(reading: Reading, most: int) -> Listing:
    each = [gains(reading.bins.of(unit), most, reading.score_types) for unit in range(len(reading.bins.shifts))]
    columns = {name: np.concatenate([own.get(name, []) for own in each]) for name in _GAINS}
    columns["threshold"] = reading.settings.oriented(columns["threshold"])
    counts = () if reading.settings.weighted else ("rows", "positives")
    block = {name: Estimate(values, is_count=name in counts) for name, values in columns.items()}
    note = "Rows, positives and rate are the band's own. Share, recall and lift count every row down to it."
    return Listing(
        "gains", "Gains", note, True, offsets_of(np.array([len(own.get("rows", ())) for own in each])), block
    )
