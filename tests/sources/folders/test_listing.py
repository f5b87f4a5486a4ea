import os
from datetime import datetime

import pytest

from engines.clusters import require
from fastcm.sources import open_source
from sources.reading import folder_of, read, refusal, request


def test_leftovers_are_skipped_below_the_source(tmp_path):
    root = folder_of(
        tmp_path / "_out", "a.parquet", "x/b.parquet", "_temporary/0/c.parquet", "x/.d.parquet", "x/_SUCCESS"
    )
    (root / "_SUCCESS").touch()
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


def test_what_is_not_there(tmp_path):
    folder_of(tmp_path, "preds.parquet", "empty/_SUCCESS")
    assert "Did you mean 'preds.parquet'" in refusal(tmp_path / "pred.parquet", "n")
    assert "No file matches" in refusal(f"{tmp_path}/*.csv", "n")
    assert "no data files" in refusal(tmp_path / "empty", "n")
    (tmp_path / "gone.parquet").symlink_to("nowhere")
    assert "gone.parquet" in refusal(tmp_path, "n")
    assert "gone.parquet" in refusal(f"{tmp_path}/*.parquet", "n")


@pytest.mark.parametrize(
    ("log", "library"), [("_delta_log/0.json", "deltalake"), ("metadata/v1.metadata.json", "pyiceberg")]
)
def test_a_table_whose_log_is_damaged_is_refused(tmp_path, log, library):
    require(library)
    table = folder_of(tmp_path / "table", "data/k=1/a.parquet", log)
    assert f"Cannot read the table {table}" in refusal(table, "n")
    for source in (tmp_path, table / "data/k=1", f"{table}/data/*/*.parquet"):
        assert f"Pass the table itself, {table}," in refusal(source, "n")
    assert "could not be checked" in refusal(table / "data/k=1/a.parquet", "n")
    assert read(table / "data/k=1/a.parquet", "n", accept=("table_files",)) == [0]


def test_partition_folders_are_text_columns(tmp_path):
    values = "007", "NA", "__HIVE_DEFAULT_PARTITION__", "a%2Fb c%3D"
    root = folder_of(tmp_path / "n=9/day=2026-12-24", *(f"k={value}/a.parquet" for value in values))
    assert read(root, "k", "n", "day:time") == [
        ["007", "NA", None, "a/b c="],
        [0, 1, 2, 3],
        [datetime(2026, 12, 24)] * 4,
    ]
    assert read(root / "k=007", "k:number") == [7]


def test_a_partition_key_may_start_with_an_underscore(tmp_path):
    folder_of(tmp_path, "_fold=1/a.parquet", "_fold=2/a.parquet", "_logs/a.parquet", ".k=1/a.parquet")
    (tmp_path / "_fold=1_$folder$").touch()
    for source in (tmp_path, f"{tmp_path}/*", f"{tmp_path}/_fold=*", f"{tmp_path}/**", sorted(tmp_path.glob("_f*"))):
        assert read(source, "_fold") == ["1", "2"]


def test_partition_folders_in_a_windows_path(tmp_path, monkeypatch):
    monkeypatch.chdir(folder_of(tmp_path, "out/k=a/j=b/1.parquet"))
    for source in (r"out\k=a\j=b\1.parquet", "out\\k=a\\", r"out\k=*\*\*.parquet"):
        with monkeypatch.context() as patch:
            patch.setattr(os, "sep", "\\")
            assert read(source, "k", "j") == [["a"], ["b"]]
