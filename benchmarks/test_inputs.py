"""Inputs that are not one tidy file: many small files, one huge row group, CSV, and many unused columns."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fastcm
from harness import FASTCM, MILLION, peak_memory, predictions, sized, write_dump


def table_of(rows, seed=0):
    return pa.table(dict(zip(("label", "score"), predictions(rows, seed), strict=True)))


def true_positives(table):
    return int(np.sum((table["label"].to_numpy() == 1) & (table["score"].to_numpy() >= 0.5)))


def record_peak(contest, source):
    peak, output = peak_memory([*FASTCM, "eval", source, "--json"])
    contest.record("peak MiB", peak, at_most=400, better="lower")
    return json.loads(output)


def test_one_huge_row_group(contest, scratch):
    rows = sized(50 * MILLION)
    table = table_of(rows)
    pq.write_table(table, path := scratch / "one.parquet", row_group_size=rows)
    assert pq.read_metadata(path).num_row_groups == 1
    result = contest.ours(lambda: fastcm.evaluate(path).to_dict(), rows, rounds=3)
    assert result["metrics"]["tp"] == record_peak(contest, path)["metrics"]["tp"] == true_positives(table)


@pytest.mark.parametrize("rows_a_file", [500, 5_000])
def test_many_small_files(contest, scratch, rows_a_file):
    files = sized(2_000, tiny=20)
    for number in range(files):
        pq.write_table(table_of(rows_a_file, number), scratch / f"part-{number:05}.parquet")
    result = contest.ours(lambda: fastcm.evaluate(scratch).to_dict(), files * rows_a_file)
    table = contest.relative_to("pyarrow's read", lambda: pq.read_table(scratch), at_most=2)
    assert result["metrics"]["tp"] == record_peak(contest, scratch)["metrics"]["tp"] == true_positives(table)


def test_csv(contest, scratch):
    rows = sized(20 * MILLION)
    table = table_of(rows)
    pa.csv.write_csv(table, path := scratch / "dump.csv")
    result = contest.ours(lambda: fastcm.evaluate(path).to_dict(), rows, rounds=3)
    read = contest.relative_to(
        "pyarrow's streaming read", lambda: sum(map(len, pa.csv.open_csv(path))), at_most=1.5, rounds=3
    )
    assert result["rows"]["evaluated"] == read
    assert result["metrics"]["tp"] == record_peak(contest, path)["metrics"]["tp"] == true_positives(table)


def test_unused_columns(contest, scratch, dump):
    def wide(label, score):
        return {f"unused{at}": label for at in range(100)} | {"label": label, "score": score}

    narrow, rows = dump(10)
    path = write_dump(scratch / "wide.parquet", rows, wide)
    result = contest.ours(lambda: fastcm.evaluate(path).to_dict(), rows, rounds=9)
    plain = contest.relative_to("the two columns alone", lambda: fastcm.evaluate(narrow).to_dict(), 1.2, rounds=9)
    assert result["metrics"] == pytest.approx(plain["metrics"], rel=1e-12)
