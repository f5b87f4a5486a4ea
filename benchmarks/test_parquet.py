"""A whole evaluation of a Parquet file, against pyarrow's decode alone and against a DuckDB histogram."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
import peers
from fastcm.sources.parquet.chunks import SWITCH
from harness import CORES, MILLION, TINY, best_time, predictions, sized, write_dump

COLUMNS = ["label", "score"]


def evaluate(path):
    return fastcm.evaluate(path, label="label", score="score", threads=CORES).to_dict()


def batches(path, groups=None, memory_map=False, use_threads=False):
    file = pq.ParquetFile(path, pre_buffer=False, memory_map=memory_map, buffer_size=0 if memory_map else 2**18)
    return file.iter_batches(131_072, groups, COLUMNS, use_threads)


def decode_by_row_group(path, memory_map):
    groups = range(pq.read_metadata(path).num_row_groups)
    shares = [groups[thread::CORES] for thread in range(min(CORES, len(groups)))]
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(lambda share: sum(map(len, batches(path, share, memory_map))), shares))


def fastest_decode(path):
    """pyarrow's quickest way to decode the columns and keep nothing. It verifies no checksum, though fastcm does."""
    pa.set_cpu_count(CORES)
    ways = [
        lambda: decode_by_row_group(path, memory_map=False),
        lambda: decode_by_row_group(path, memory_map=True),
        lambda: sum(map(len, batches(path, use_threads=True))),
        lambda: sum(map(len, batches(path, memory_map=True, use_threads=True))),
    ]
    return min(ways, key=lambda way: best_time(way, rounds=3)[0])


def as_spark_writes(label, score):
    # A model's doubles use every bit; widened floats would compress.
    noise = np.random.default_rng(len(score)).random(len(score))
    return {"label": label.astype(np.float64), "score": score * (1 - noise * 2.0**-24)}


def write_like_spark(path, rows):
    """Doubles in v1 pages with checksums. Spark drops a dictionary that does not pay, as the scores' would not."""
    options = {"data_page_version": "1.0", "write_page_checksum": True, "use_dictionary": ["label"]}
    return write_dump(path, rows, as_spark_writes, **options)


def write_one_group(path, rows):
    pq.write_table(pa.table(predictions(rows), COLUMNS), path, row_group_size=rows)
    return path


def race(contest, monkeypatch, path, rows, reader, at_most=None, over_duckdb=None):
    if reader == "pyarrow" or TINY:
        monkeypatch.setenv(SWITCH, reader)
    else:
        monkeypatch.delenv(SWITCH, raising=False)
    result = contest.ours(lambda: evaluate(path), rows, rounds=15)
    assert contest.relative_to("pyarrow's decode", fastest_decode(path), at_most=at_most, rounds=20) == rows
    assert result["rows"]["evaluated"] == rows
    positives = sum(np.count_nonzero(batch["label"]) for batch in batches(path))
    assert result["metrics"]["tp"] + result["metrics"]["fn"] == positives
    if reader == "pages":
        monkeypatch.setenv(SWITCH, "pyarrow")
        other = contest.faster_than("fastcm through pyarrow", lambda: evaluate(path), rounds=10)
        assert other["metrics"] == pytest.approx(result["metrics"], rel=1e-9)
    auc = contest.faster_than("DuckDB", lambda: peers.duckdb_histogram(path, CORES), at_least=over_duckdb)
    assert auc == pytest.approx(result["metrics"]["roc_auc"], abs=1e-4)


@pytest.mark.parametrize(("reader", "at_most"), [("pages", 1.15), ("pyarrow", 2.0)], ids=["pages", "pyarrow"])
def test_parquet(contest, monkeypatch, dump, reader, at_most):
    race(contest, monkeypatch, *dump(50), reader, at_most, over_duckdb=1.8)


@pytest.mark.parametrize(
    "write",
    [write_like_spark, lambda path, rows: write_dump(path, rows, compression="zstd"), write_one_group],
    ids=["spark", "zstd", "one row group"],
)
def test_other_parquet(contest, monkeypatch, scratch, write):
    rows = sized(50 * MILLION)
    race(contest, monkeypatch, write(scratch / "dump.parquet", rows), rows, "pages")
