# ruff: noqa: F811
import json
import shutil
import sys
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from engines.clusters import require
from fastcm.cli.inspection import inspect_sources
from fastcm.sources import open_source
from s3_server import KEY, REGION, SECRET, s3  # noqa: F401
from sources.lakehouse.writers import add_delete_file, add_deletion_vectors, delta, folder_of_table, iceberg, uploaded
from sources.reading import batches, read, refusal, request, saved

ROWS = {
    "n": [0, 1, 2, 3],
    "k": ["a/b c%20'", "x", None, "x"],
    "fold": [9, 10, 10, None],
    "flag": [True, False, True, False],
    "day": [date(2026, 12, day) for day in (23, 24, 24, 25)],
    "at": [datetime(2026, 12, day, 18, tzinfo=UTC) for day in (23, 24, 24, 25)],
    "label": [0, 1, 1, 0],
    "score": [0.1, 0.9, 0.25, 0.5],
}
KEYS = ["k", "fold", "flag", "day", "at"]
CONDITIONS = {
    "k=x": [1, 3],
    "k!=x": [0],
    "fold>9": [1, 2],
    "fold=9,11": [0],
    "flag=true": [0, 2],
    "day<=2026-12-24": [0, 1, 2],
    "at>2026-12-24 18:00": [3],
}
MAPPED, VECTORS = {"delta.columnMapping.mode": "name"}, {"delta.enableDeletionVectors": "true"}


def numbers(source, **options):
    return sorted(read(source, "n", **options))


def is_read_from_files(source, *columns):
    return isinstance(open_source(source, request(*columns)).splits, list)


def notes(source):
    return " ".join(message for _, message in open_source(source, request("n", accept=("table_files",))).notes)


def test_a_delta_table_gives_its_live_rows(tmp_path):
    old = delta(tmp_path / "t", {"n": [0, 1]}, configuration=VECTORS)
    delta(tmp_path / "t", {"n": [2, 3, 4]}, mode="overwrite").delete("n = 3")
    table = delta(tmp_path / "t", {"n": [5], "added": ["a"]}, mode="append", schema_mode="merge")
    for source in (tmp_path / "t", table, f"{tmp_path}/*", [tmp_path / "t", f"{tmp_path}/t/", *table.file_uris()]):
        assert sorted(zip(*read(source, "n", "added"), strict=True)) == [(2, None), (4, None), (5, "a")]
        assert is_read_from_files(source, "n")
    assert numbers(tmp_path / "t", where=["added=a"]) == [5]
    assert numbers(old) == [0, 1]
    assert numbers([tmp_path / "t", saved(tmp_path / "more.parquet", {"n": [9]})]) == [2, 4, 5, 9]
    assert "Did you mean 'added'" in refusal(table, "addded")
    assert notes(table.file_uris()) == ""
    assert "not among its live files" in notes(old.file_uris())


def test_an_iceberg_table_gives_its_live_rows(tmp_path):
    table = iceberg(tmp_path, {"n": [0, 1]})
    old, folder = table.metadata_location, folder_of_table(table)
    table.overwrite(pa.table({"n": [2, 3, 4]}))
    table.delete("n = 3")
    table.update_schema().union_by_name(pa.schema({"added": pa.string()})).commit()
    table.append(pa.table({"n": [5], "added": ["a"]}))
    for source in (folder, table, table.metadata_location, [folder, table.metadata_location]):
        assert sorted(zip(*read(source, "n", "added"), strict=True)) == [(2, None), (4, None), (5, "a")]
        assert is_read_from_files(source, "n", "added")
    assert numbers(old) == [0, 1]
    assert "two versions of one table" in refusal([old, folder], "n")
    assert notes([task.file.file_path for task in table.scan().plan_files()]) == ""
    table.delete()
    assert "has none" in refusal(table, "n")


@pytest.mark.parametrize("form", ["Delta", "Delta with mapped columns", "Iceberg"])
def test_partitions_are_columns_and_are_pruned(tmp_path, form):
    if form == "Iceberg":
        table = iceberg(tmp_path, ROWS, dict.fromkeys(KEYS, "identity"))
    else:
        table = delta(tmp_path, ROWS, partition_by=KEYS, configuration=MAPPED if "mapped" in form else None)
    by = [*KEYS[:4], "at:day"]
    ours, plain = (fastcm.evaluate(source, by=by).to_dict()["slices"] for source in (table, pa.table(ROWS)))
    assert [(each["by"], each["metrics"]["tp"]) for each in ours] == [
        (each["by"], each["metrics"]["tp"]) for each in plain
    ]
    for condition, kept in CONDITIONS.items():
        assert numbers(table, where=[condition]) == kept
        assert sum(batch.rows for batch in batches(table, "n", where=[condition])) == len(kept)
    assert "leaves no file" in refusal(table, "n", where=["k=y"])


def test_a_condition_may_rule_out_all_of_one_source_among_several(tmp_path):
    require("pyiceberg_core")
    sources = [
        saved(tmp_path / "folder/year=2023/a.parquet", {"n": [0]}).parents[1],
        delta(tmp_path / "delta", {"n": [1], "year": [2024]}, partition_by=["year"]),
        iceberg(tmp_path / "a", {"n": [2], "year": [2025]}, {"year": "identity"}),
        iceberg(tmp_path / "b", {"n": [3], "year": [2026]}, {"year": "truncate[2]"}),
    ]
    paths = [sources[0], tmp_path / "delta", *map(folder_of_table, sources[2:])]
    for number, year in enumerate(range(2023, 2027)):
        assert numbers(paths, where=[f"year={year}"]) == [number]
        assert len(open_source(paths, request("n", where=[f"year={year}"])).files) == 1
    assert "year is '2023', 2024, 2025." in refusal(paths, "n", where=["year=2020"])
    assert "has none that meet --where" in refusal(paths[3], "n", where=["year=2020"])


def test_iceberg_s_hidden_partitions_are_pruned(tmp_path):
    require("pyiceberg_core")
    table = iceberg(tmp_path, ROWS, {"at": "day", "day": "month", "k": "truncate[1]", "fold": "bucket[4]"})
    for condition, kept in (CONDITIONS | {"fold>9.5": [1, 2], "day>2026-12-24 12:00": [3]}).items():
        assert numbers(table, where=[condition]) == kept
    for condition in ("at>=2026-12-25", "k=a/b c%20'", "fold=9"):
        assert len(open_source(table, request("n", where=[condition])).files) == 1


def test_deletion_vectors(tmp_path, capsys):
    rows = {"n": np.arange(8), "k": ["a", "b"] * 4, "label": [0, 0, 1, 1] * 2, "score": np.arange(8) / 8}
    files = delta(tmp_path, rows, partition_by=["k"], configuration=VECTORS).file_uris()
    add_deletion_vectors(tmp_path, [0, 3])
    assert (numbers(tmp_path), numbers(tmp_path, where=["k=b"])) == ([2, 3, 4, 5], [3, 5])
    assert fastcm.evaluate(tmp_path, exact=True)["roc_auc"] == 0
    assert "rows that the table has deleted" in notes(files)
    inspect_sources([str(tmp_path)], {}, as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["formats"], found["rows"], found["partitions"]) == (["Delta"], 4, {"k": ["a", "b"]})
    assert found["command"].endswith("--label label --score score")


def test_delete_files(tmp_path):
    add_delete_file(table := iceberg(tmp_path / "a", ROWS), [0, 2])
    assert numbers(table) == numbers(folder_of_table(table)) == [1, 3]
    assert "rows that the table has deleted" in notes([task.file.file_path for task in table.scan().plan_files()])
    add_delete_file(table := iceberg(tmp_path / "b", ROWS), [0], "EQUALITY_DELETES")
    assert "equality deletes" in refusal(table, "n")


def test_iceberg_columns_go_by_their_numbers(tmp_path):
    table = iceberg(tmp_path, {"a": [1], "b": [2], "c": [3], "d": [4], "my col": [5]})
    for old, new in (("a", "swap"), ("b", "a"), ("swap", "b")):
        table.update_schema().rename_column(old, new).commit()
    table.update_schema().delete_column("c").commit()
    table.update_schema().union_by_name(pa.schema({"c": pa.int64()})).commit()
    assert [read(table, column) for column in ("a", "b", "c", "d", "my col")] == [[2], [1], [None], [4], [5]]
    assert is_read_from_files(table, "d")


def test_an_ambiguous_iceberg_folder_is_refused(tmp_path):
    table = iceberg(tmp_path, {"n": [0]}, **{"write.metadata.previous-versions-max": "1"})
    folder, lost = folder_of_table(table), table.metadata_location.removeprefix("file://")
    shutil.copy(lost, folder / "metadata/00001-0000.metadata.json")
    assert "ambiguous" in refusal(folder, "n")
    for number in (1, 2):
        table.append(pa.table({"n": [number]}))
    assert numbers(folder) == [0, 1, 2]
    table.catalog.drop_table("n.t")
    again = iceberg(tmp_path, {"n": [7]})
    assert "ambiguous" in refusal(folder, "n")
    assert numbers(again.metadata_location) == [7]


@pytest.mark.parametrize("form", ["Delta", "Delta with mapped columns", "Iceberg"])
def test_the_version_is_pinned_and_saved(tmp_path, form):
    if form == "Iceberg":
        table = iceberg(tmp_path, ROWS)
        version, opened = f"snapshot {table.current_snapshot().snapshot_id}", open_source(table, request("n"))
        table.append(pa.table(ROWS))
        latest = f"snapshot {table.current_snapshot().snapshot_id}"
    else:
        table = delta(tmp_path / "t", ROWS, configuration=MAPPED if "mapped" in form else None)
        version, latest, opened = "version 0", "version 1", open_source(table, request("n"))
        table.delete("n = 0")
    assert sum(batch.rows for split in opened.splits for batch in split.batches()) == 4
    assert version in opened.name
    fastcm.evaluate(table).save(tmp_path / "s.fcm")
    assert latest in fastcm.load(tmp_path / "s.fcm")._outcome.main.model.runs[0].source
    with pytest.raises(fastcm.InputError, match="overlap"):
        fastcm.merge([tmp_path / "s.fcm", fastcm.evaluate(table)])


def test_a_vacuumed_version_is_refused(tmp_path):
    old = delta(tmp_path, {"n": [0]})
    delta(tmp_path, {"n": [1]}, mode="overwrite").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "vacuumed" in refusal(old, "n")


@pytest.mark.parametrize(("extra", "library"), [("delta", "deltalake"), ("iceberg", "pyiceberg.catalog.noop")])
def test_without_the_extra(tmp_path, monkeypatch, extra, library):
    folder = tmp_path if extra == "delta" and delta(tmp_path, ROWS) else folder_of_table(iceberg(tmp_path, ROWS))
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"fastcm.sources.lakehouse.{extra}", raising=False)
    assert f"pip install 'fastcm[{extra}]'" in refusal(folder, "n")
    assert "could not be checked" in notes(list(folder.rglob("*.parquet")))


def test_hudi_is_refused(tmp_path):
    saved(tmp_path / ".hoodie/hoodie.properties", "hoodie.table.name=t")
    assert "Hudi format" in refusal(tmp_path, "n")


def test_delta_on_a_store(tmp_path, s3):
    """A table object on a store needs all of the private names in delta_stores.py."""
    delta(tmp_path / "t", ROWS, partition_by=["k"]).delete("n = 1")
    import deltalake

    path, endpoint = f"{uploaded(s3, tmp_path)}/t", f"http://127.0.0.1:{s3.port}"
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "aws_region": REGION}
    options = keys | {"aws_endpoint_url": endpoint, "aws_allow_http": "true"}
    table = deltalake.DeltaTable(f"s3://{path}", storage_options=options)
    assert numbers(s3.uri(path)) == numbers(path, filesystem=s3.filesystem()) == numbers(table) == [0, 2, 3]
    by_address, by_object = (open_source(source, request("n")) for source in (s3.uri(path), table))
    assert [stamp.path for stamp in by_address.files] == [stamp.path for stamp in by_object.files]
    assert by_address.name == by_object.name == f"s3://{path} (Delta version 1)"


def test_iceberg_on_a_store(tmp_path, s3):
    options = {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET, "s3.region": REGION}
    options |= {"s3.endpoint": f"http://127.0.0.1:{s3.port}", "warehouse": f"s3://{s3.bucket}"}
    table = iceberg(tmp_path, ROWS, {"k": "identity"}, options)
    table.delete("n = 1")
    path, file = (address.removeprefix("s3://") for address in (table.location(), table.metadata_location))
    assert numbers(s3.uri(path)) == numbers(file, filesystem=s3.filesystem()) == numbers(table) == [0, 2, 3]
