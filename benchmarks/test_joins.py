"""`--join` against DuckDB's join and histogram, and in little memory. Both are timed as whole commands."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness import CORES, FASTCM, MILLION, TINY, peak_memory, predictions, sized

DUCKDB = f"""
import duckdb
joined = "'scores.parquet' left join 'labels.parquet' using (id)"
query = f"select floor(score * 65536) as bin, count(*), sum(label) from {{joined}} group by bin"
duckdb.sql("set threads = {CORES}; set enable_progress_bar = false")
print(sum(row[2] for row in duckdb.sql(query).fetchall()))
"""


def write_dumps(folder, rows):
    """Scores and labels of the same 64-bit ids, in different orders. Return the command that joins them."""
    label, score = predictions(rows)
    ids, order = np.arange(rows) * 6_364_136_223_846_793_005, np.random.default_rng(0).permutation(rows)
    pq.write_table(pa.table({"id": ids, "score": score}), folder / "scores.parquet")
    pq.write_table(pa.table({"id": ids[order], "label": label[order]}), folder / "labels.parquet")
    return [*FASTCM, "eval", folder / "scores.parquet", "--join", folder / "labels.parquet", "--on", "id", "--json"]


def test_join(contest, scratch):
    def output(*command):
        return json.loads(subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=True).stdout)

    command = write_dumps(scratch, rows := sized(20 * MILLION))
    metrics = contest.ours(lambda: output(*command), rows, rounds=3)["metrics"]
    positives = contest.relative_to("DuckDB", lambda: output(sys.executable, "-c", DUCKDB), at_most=1.3, rounds=3)
    assert metrics["tp"] + metrics["fn"] == positives


def test_join_in_little_memory(contest, scratch):
    command = [*write_dumps(scratch, rows := sized(100 * MILLION)), "--memory", "1MB" if TINY else "500MiB"]
    peak, output = contest.ours(lambda: peak_memory(command), rows, rounds=1, warm=False)
    contest.record("peak MiB", peak, at_most=1000, better="lower")
    assert json.loads(output)["joins"][0]["matched"] == rows
