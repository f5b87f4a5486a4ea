"""The other tools, each doing the same work in its own usual way. Every function returns ROC AUC."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import rapidstats
from sklearn import metrics

BINS = 65_536


def scikit_learn(label, score):
    metrics.average_precision_score(label, score)
    metrics.confusion_matrix(label, score >= 0.5)
    metrics.log_loss(label, score)
    metrics.brier_score_loss(label, score)
    return metrics.roc_auc_score(label, score)


def rapid_stats(label, score):
    rapidstats.metrics.average_precision(label, score)
    rapidstats.metrics.confusion_matrix(label, score >= 0.5)
    return rapidstats.metrics.roc_auc(label, score)


def auc_of_bins(positives, rows):
    positives, negatives = np.asarray(positives, float), np.asarray(rows, float) - positives
    return positives @ (negatives.cumsum() - negatives / 2) / positives.sum() / negatives.sum()


def duckdb_histogram(source, threads):
    """Equal bins, from a Parquet file's path or an Arrow table."""
    with duckdb.connect(config={"threads": threads}) as connection:
        rows = connection.from_arrow(source) if isinstance(source, pa.Table) else connection.read_parquet(str(source))
        query = f"select least(floor(score * {BINS}), {BINS - 1})::int as bin, sum(label)::double, count(*) from rows"
        _, *sums = rows.query("rows", f"{query} group by bin order by bin").fetchnumpy().values()
    return auc_of_bins(*sums)


def polars_histogram(label, score):
    frame = pl.LazyFrame({"label": label, "score": score})
    bins = frame.group_by(bin=(pl.col("score") * BINS).cast(pl.Int32)).agg(pl.col("label").sum(), pl.len())
    found = bins.sort("bin").collect()
    return auc_of_bins(found["label"].to_numpy(), found["len"].to_numpy())


def sorted_auc(label, score):
    """The exact value, for measuring errors."""
    negatives, positives = np.sort(score[label == 0]), np.sort(score[label == 1])
    twice_below = sum(int(np.searchsorted(negatives, positives, side).sum()) for side in ("left", "right"))
    return twice_below / (2 * len(negatives) * len(positives))
