from datetime import datetime

import pyarrow as pa
import pytest

import fastcm
from fastcm.sources import open_source
from sources.reading import folder_of, read, refusal, request, saved


@pytest.mark.parametrize(
    ("where", "kept"),
    [("h=9", [0]), ("h>9", [1]), ("h <= 10.0", [0, 1]), ("h=9,10", [0, 1]), ("h!=9", [1]), ("h<1a", [0, 1])],
)
def test_where_skips_folders_unopened(tmp_path, where, kept):
    folder_of(tmp_path, "h=09/a.parquet", "h=10/a.parquet")
    saved(tmp_path / "h=__HIVE_DEFAULT_PARTITION__/broken.parquet", b"broken")
    assert read(tmp_path, "n", where=[where]) == kept
    assert len(open_source(tmp_path, request("n", where=[where])).files) == len(kept)


def test_where_that_leaves_no_file_lists_the_values(tmp_path):
    assert "k is 'US'" in refusal(folder_of(tmp_path, "k=US/a.parquet"), "n", where=["k=us"])


ROWS = {
    "n": [0, 1, 2, 3],
    "id": [2**53, 2**53 + 1, 9, None],
    "p": pa.array([0.7, 0.1, 0.9, None], pa.float32()),
    "k": ["US", "a,b", "NA", None],
    "flag": [True, False, True, None],
    "at": [datetime(2026, 1, 1), datetime(2026, 1, 2, 12), datetime(2026, 1, 3), None],
}


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["p>=0.7"], [0, 2]),
        (["p=0.7"], [0]),
        (["p!=0.7"], [1, 2]),
        (["id<10"], [2]),
        (["id>8.5", "p<0.8"], [0, 1]),
        ([f"id={2**53 + 1}"], [1]),
        (["k=US,NA"], [0, 2]),
        (["k!=US, NA"], [1]),
        (["k=='a,b'"], [1]),
        (["k<V"], [0, 2]),
        (["flag=TRUE"], [0, 2]),
        (["flag=0"], [1]),
        (["at>=2026-01-02"], [1, 2]),
        (["at<2026-01-02T12:00"], [0]),
    ],
)
def test_where_on_rows(tmp_path, form, where, kept):
    import polars as pl

    frame = pl.from_arrow(pa.table(ROWS))
    {"parquet": frame.write_parquet, "csv": frame.write_csv, "jsonl": frame.write_ndjson}[form](tmp_path / "rows")
    assert read(tmp_path / "rows", "n:number", where=where) == kept


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("k", "not a condition"),
        ("k=", "not a condition"),
        ("p=>1", "not a condition"),
        ("k=US and p>1", "Repeat --where"),
        ("p>1,2", "one value"),
        ("p=high", "holds numbers"),
        ("at=noon", "holds times"),
        ("at>2026-01-01T00:00+09:00", "time zone"),
        ("at=2026-01-01T00:00Z", "time zone"),
        ("k>5", "'US' is not a number"),
        ("flg=1", "Did you mean 'flag'"),
    ],
)
def test_bad_conditions(where, words):
    assert words in refusal(pa.table(ROWS), "n", where=[where])


def test_filtered_rows_are_counted_but_skipped_files_are_not(tmp_path):
    for day in (1, 2):
        saved(tmp_path / f"day={day}/a.parquet", {"label": [0, 1, None], "score": [0.1, 0.9, 0.5], "k": list("aab")})
    rows = fastcm.evaluate(tmp_path, where=["day=2", "k=a"]).to_dict()["rows"]
    assert rows == {"read": 3, "evaluated": 2, "dropped": 0, "filtered": 1}


@pytest.mark.parametrize(
    "form", ["2026-12-{}", "2026-12-{} 00%3A00%3A00.000000000", "2026-12-{}T00:00:00Z", "202612{}", "2026-12-{}-00"]
)
def test_partition_values_that_are_times_compare_as_times(tmp_path, form):
    folder_of(tmp_path, *(f"day={form.format(day)}/a.parquet" for day in (23, 24, 25)))
    for value in ("2026-12-24", "2026-12-24 00:00"):
        kept = [read(tmp_path, "n", where=[f"day{sign}{value}"]) for sign in ("<", "<=", "=", "!=", ">=", ">")]
        assert kept == [[0], [0, 1], [1], [0, 2], [1, 2], [2]]


@pytest.mark.parametrize("form", ["parquet", "csv", "ndjson", "ipc"])
def test_where_uses_a_column_of_the_file_before_its_folder(tmp_path, form):
    import polars as pl

    for folder, rows in {
        "BR": {"n": [0], "k": ["BR"]},
        "US": {"n": [1, 2], "k": ["US", "PR"]},
        "X": {"n": [3]},
    }.items():
        (tmp_path / f"k={folder}").mkdir()
        getattr(pl.DataFrame(rows), f"write_{form}")(tmp_path / f"k={folder}/rows")
    kept = [read(tmp_path, "n:number", where=[where]) for where in ("k=US", "k=PR", "k!=US", "k=X")]
    assert kept == [[1], [2], [0, 2, 3], [3]]


def test_files_that_only_repeat_their_folder_are_still_skipped(tmp_path):
    import polars as pl

    days = [datetime(2026, 12, day).date() for day in (23, 24, 25)]
    pl.DataFrame({"n": [0, 1, 2], "day": days, "k": [7, 8, None]}).write_parquet(tmp_path, partition_by=["day", "k"])
    for where in ("day=2026-12-24", "k=8"):
        assert read(tmp_path, "n", where=[where]) == [1]
        assert len(open_source(tmp_path, request("n", where=[where])).files) == 1
