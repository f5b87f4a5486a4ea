"""Folders, globs, partitions, `--where` and damage."""

import gzip
import io
import os
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm.errors import InputError
from fastcm.sources import open_source
from sources.reading import read, refusal, request, saved


def folder_of(root, *names):
    """Write a file for each name, which holds its number."""
    for number, name in enumerate(names):
        saved(root / name, {"n": [number]})
    return root


def test_leftovers_are_skipped_below_the_source(tmp_path):
    root = folder_of(
        tmp_path / "_out", "a.parquet", "x/b.parquet", "_temporary/0/c.parquet", "x/.d.parquet", "x/_SUCCESS"
    )
    assert read(root, "n") == read(f"{root}/", "n") == read(f"{root}/*", "n") == [0, 1]
    assert read(f"{root}/**/*.parquet", "n") == read(f"{root}/**", "n") == [0, 1]
    assert read(f"{root}/_t*/?/[c].parquet", "n") == read(root / "_temporary", "n") == [2]


def test_a_file_named_twice_counts_once(tmp_path, monkeypatch):
    root = folder_of(tmp_path / "out [1]", "a.parquet", "b.parquet")
    (root / "link.parquet").symlink_to("a.parquet")
    (root / "loop").symlink_to(root)
    monkeypatch.chdir(root)
    sources = [root, "a.parquet", f"{root}/*.parquet", "../out [1]/b.parquet", (root / "a.parquet").as_uri(), "."]
    assert read(sources, "n") == [0, 1]
    stamps = [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in (root / "a.parquet", root / "b.parquet")
    ]
    assert list(open_source(sources, request("n")).files) == stamps


def test_hard_links_are_files_of_their_own(tmp_path):
    os.link(folder_of(tmp_path, "a.parquet") / "a.parquet", tmp_path / "b.parquet")
    assert read(tmp_path, "n") == [0, 0]


def test_many_small_files_are_grouped(tmp_path):
    folder_of(tmp_path, *(f"{number:03}.parquet" for number in range(100)))
    assert 4 < len(open_source(tmp_path, request("n")).splits) < 25
    assert read(tmp_path, "n") == list(range(100))


def test_what_is_not_there(tmp_path):
    folder_of(tmp_path, "preds.parquet", "empty/_SUCCESS")
    assert "Did you mean 'preds.parquet'" in refusal(tmp_path / "pred.parquet", "n")
    assert "No file matches" in refusal(f"{tmp_path}/*.csv", "n")
    assert "no data files" in refusal(tmp_path / "empty", "n")
    (tmp_path / "gone.parquet").symlink_to("nowhere")
    assert "gone.parquet" in refusal(tmp_path, "n")
    assert "gone.parquet" in refusal(f"{tmp_path}/*.parquet", "n")


@pytest.mark.parametrize(
    ("log", "reader"), [("_delta_log/0.json", "DeltaTable"), ("metadata/v1.metadata.json", "scan()")]
)
def test_tables_with_dead_files_are_refused(tmp_path, log, reader):
    table = folder_of(tmp_path / "table", "data/k=1/a.parquet", log)
    for source in (tmp_path, table, table / "data/k=1", f"{table}/data/*/*.parquet"):
        assert reader in refusal(source, "n")
    assert read(table / "data/k=1/a.parquet", "n") == [0]


def test_partition_folders_are_text_columns(tmp_path):
    values = "007", "NA", "__HIVE_DEFAULT_PARTITION__", "a%2Fb c%3D"
    root = folder_of(tmp_path / "n=9/day=2026-12-24", *(f"k={value}/a.parquet" for value in values))
    assert read(root, "k", "n", "day:time") == [
        ["007", "NA", None, "a/b c="],
        [0, 1, 2, 3],
        [datetime(2026, 12, 24)] * 4,
    ]
    assert read(root / "k=007", "k:number") == [7]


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


TABLE = pa.table({"n": np.arange(1000), "other": np.arange(1000)})


def parquet(**options):
    sink = io.BytesIO()
    pq.write_table(TABLE, sink, compression="none", use_dictionary=False, **options)
    return sink.getvalue()


def arrow(opener, table=TABLE):
    sink = io.BytesIO()
    with opener(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=500)
    return sink.getvalue()


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def with_a_short_page():
    # The first 1,000 in the file, as a Thrift field, is the number of values in the first page.
    return parquet(data_page_version="1.0").replace(b"\x15\xd0\x0f", b"\x15\xce\x0f", 1)


def with_wild_offsets():
    content = arrow(pa.ipc.new_file, pa.table({"n": ["abcde", "fg", "h"]}))
    return content.replace(np.int32([0, 5, 7, 8]).tobytes(), np.int32([0, 2**30, 7, 8]).tobytes())


DAMAGED = {
    "empty.parquet": b"",
    "cut.parquet": parquet()[:-100],
    "text.parquet": b"n\n1\n",
    "checksum.parquet": flipped(parquet(write_page_checksum=True), 1000),
    "short.parquet": with_a_short_page(),
    "cut.arrow": arrow(pa.ipc.new_file)[:-20],
    "offsets.arrow": with_wild_offsets(),
    "index.arrow": arrow(pa.ipc.new_file, pa.table({"n": pa.DictionaryArray.from_arrays([0, 7], ["a"], safe=False)})),
    "cut.arrows": arrow(pa.ipc.new_stream)[:-100],
    "unfinished.arrows": arrow(pa.ipc.new_stream)[:-8],
    "joined.arrows": arrow(pa.ipc.new_stream) * 2,
    "cut.csv.gz": gzip.compress(b"n,m\n" + b"1,2\n" * 1000)[:-10],
    "cut.csv.zst": pa.compress(b"n,m\n" + b"1,2\n" * 1000, "zstd", asbytes=True)[:-3],
    "lacking.parquet": {"m": [1]},
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_refused_by_file_name(tmp_path, name):
    saved(folder_of(tmp_path, "a.parquet") / name, DAMAGED[name])
    assert name in refusal(tmp_path, "n")


@pytest.mark.parametrize("form", ["parquet", "file", "stream"])
def test_any_damaged_byte_is_read_or_refused(tmp_path, form):
    """Some damage to a footer aborts the process, unless pyarrow is asked in the right way."""
    table = pa.table({"n": [1, None] * 5, "p": [[0.5, 0.5]] * 10, "k": ["x", "yy"] * 5})
    if form == "parquet":
        content = saved(tmp_path / "part", table, store_schema=False).read_bytes()
    else:
        content = arrow(pa.ipc.new_file if form == "file" else pa.ipc.new_stream, table)
    refused = 0
    for at in range(0, len(content), 1 if form == "parquet" else 3):
        try:
            read(saved(tmp_path / "part", flipped(content, at)), "n", "p:number", "k")
        except InputError as error:
            assert "part" in str(error)
            refused += 1
    assert refused > 20


def test_only_the_columns_in_use_are_decoded(tmp_path):
    nested = {"s": pa.StructArray.from_arrays([np.arange(1000), np.arange(1000)], ["a", "b"])}
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    path = saved(tmp_path / "a.parquet", nested, **options)
    saved(path, flipped(path.read_bytes(), 1000))
    assert read(path, "s.b") == list(range(1000))
    assert "damaged" in refusal(path, "s.a")


def test_a_file_that_changes_after_listing(tmp_path):
    [split] = open_source(saved(tmp_path / "a.csv", "n,m\n1,2\n"), request("n")).splits
    saved(tmp_path / "a.csv", "n,m\n1,2\n3,4\n")
    with pytest.raises(InputError, match="changed while"):
        list(split.batches())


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


def test_token_lists_of_unequal_length_are_told_a_way_out(tmp_path):
    assert "one token a row" in refusal(saved(tmp_path / "a.parquet", {"n": [[1, 2, -100], [1]]}), "n")
