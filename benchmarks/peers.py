"""The other tools, each doing the same work in its own usual way."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import rapidstats
from sklearn import metrics

from harness import CORES

BINS = 65_536


def scikit_learn(label, score):
    metrics.average_precision_score(label, score)
    metrics.confusion_matrix(label, score >= 0.5)
    metrics.log_loss(label, score)
    metrics.brier_score_loss(label, score)
    return metrics.roc_auc_score(label, score)


def scikit_learn_on(folder):
    table = pq.read_table(folder, columns=["label", "score"])
    return scikit_learn(table["label"].to_numpy(), table["score"].to_numpy())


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


def decode(folder, values, keys=()):
    """pyarrow alone: a row group a task, keys as dictionaries, checksums verified, nothing kept. Return the rows."""

    def rows_of(path, footer, row_group):
        options = {"read_dictionary": list(keys), "page_checksum_verification": True, "pre_buffer": False}
        with pq.ParquetFile(path, metadata=footer, **options) as file:
            return sum(map(len, file.iter_batches(131_072, [row_group], [*values, *keys], use_threads=False)))

    paths = sorted(folder.iterdir())
    with ThreadPoolExecutor(CORES) as pool:
        tasks = [
            pool.submit(rows_of, path, footer, row_group)
            for path, footer in zip(paths, map(pq.read_metadata, paths), strict=True)
            for row_group in range(footer.num_row_groups)
        ]
    return sum(task.result() for task in tasks)


def duckdb_query(folder, keys):
    """Count the rows and the positives in equal bins, which are fewer for slices."""
    bins = ", ".join([*keys, f"(score * {5000 if keys else BINS - 1})::int"])
    return f"select {bins}, sum(label::int) as positives, count(*) as rows from '{folder}/*.parquet' group by all"


def duckdb_group_by(folder, keys):
    with duckdb.connect(config={"threads": CORES}) as connection:
        return connection.execute(duckdb_query(folder, keys)).fetchnumpy()
