# ruff: noqa: F811
"""Folders as table formats, Spark, Databricks and Hadoop leave them."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import fastcm
from fastcm.cli.inspection import inspect_sources
from fastcm.options.refusals import CODES
from fastcm.sources import open_source
from fastcm.storage import Location
from s3_server import s3  # noqa: F401
from sources.lakehouse import writers
from sources.lakehouse.writers import uploaded
from sources.reading import read, refusal, request, saved

OLD, NEW = (pa.table({"n": [number], "day": ["d1"]}) for number in (0, 1))


def codes(source, filesystem=None, **options):
    """The warnings once all is accepted. Each but that of files that are left out must be a refusal otherwise."""
    found = [code for code, _ in open_source(source, request("n", accept=CODES, **options), filesystem).notes]
    for code in set(found) - {"files_left_out"}:
        others = tuple(set(CODES) - {code})
        assert f"--accept {code}" in refusal(source, "n", filesystem=filesystem, accept=others, **options)
    return found


def delta(folder):
    writers.delta(folder, OLD, partition_by=["day"])
    writers.delta(folder, NEW, partition_by=["day"], mode="overwrite")
    return folder


def iceberg(folder, **properties):
    table = writers.iceberg(folder, OLD, **properties)
    table.overwrite(NEW)
    return writers.folder_of_table(table)


def hudi(folder):
    saved(folder / ".hoodie/hoodie.properties", "hoodie.table.name=t")
    for instant, rows in enumerate((OLD, NEW)):
        saved(folder / f"2026/12/24/f1-0_0-1-1_{instant}.parquet", rows)
    return folder


TABLES = [
    ("Delta", delta),
    ("Iceberg", iceberg),
    ("Iceberg", lambda folder: iceberg(folder, **{"write.object-storage.enabled": "true"})),
    ("Hudi", hudi),
]


@pytest.mark.parametrize(("kind", "write"), TABLES)
def test_a_table_is_recognised_however_it_is_reached(tmp_path, monkeypatch, kind, write):
    table = write(tmp_path / "t")
    files = sorted(table.rglob("*.parquet"))
    (tmp_path / "latest").symlink_to(files[0].parent)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.parquet").symlink_to(files[0])
    monkeypatch.chdir(files[0].parent)
    links = tmp_path / "latest", tmp_path / "links", f"{tmp_path}/links/*"
    for source in (table.parent, ".", "*.parquet", f"{table}/**/*.parquet", *links):
        assert f"{table} is a table in the {kind} format" in refusal(source, "n")
    assert sorted(read(files, "n", accept=CODES)) == [0, 1]
    dataset = ds.dataset(files)
    monkeypatch.chdir((dead := min(files, key=lambda file: read(file, "n", accept=CODES))).parent)
    (tmp_path / "dead.parquet").symlink_to(dead)
    for source in (files, dead.name, tmp_path / "dead.parquet", dataset, dataset.filter(ds.field("n") < 9)):
        assert codes(source) == ["table_files"]
        assert f"{kind} table {table}" in refusal(source, "n")


@pytest.mark.parametrize(("kind", "write"), TABLES)
def test_a_table_on_a_store(tmp_path, s3, kind, write):
    files = write(tmp_path / "t").rglob("*.parquet")
    file = min(files, key=lambda file: read(file, "n", accept=CODES)).relative_to(tmp_path)
    bucket = uploaded(s3, tmp_path)
    for source in (bucket, f"{bucket}/{file.parent}", f"{bucket}/{file.parent}/*.parquet"):
        assert kind in refusal(s3.uri(source), "n")
    assert codes(s3.uri(f"{bucket}/{file}")) == ["table_files"]


def test_deltalake_s_own_dataset_gives_the_live_rows(tmp_path):
    table = delta(tmp_path / "t")
    import deltalake

    dataset = deltalake.DeltaTable(table).to_pyarrow_dataset()
    assert (read(dataset, "n"), codes(dataset)) == ([1], [])


def test_what_only_lies_near_a_table_is_read_in_silence(tmp_path):
    hudi(tmp_path / "t")
    saved(tmp_path / "metadata/model.metadata.json", "{}")
    saved(tmp_path / "done/_temporary/0/a.parquet", OLD)
    saved(tmp_path / "done/_SUCCESS", "")
    near = ["t2/a.parquet", "t/_exports/a.parquet", "data/a.parquet", "done/a.parquet", "x/part-0-tid-7-c000.parquet"]
    for path in [*(saved(tmp_path / name, NEW) for name in near), saved(tmp_path / "t/notes/a.csv", "n,m\n1,2\n")]:
        for source in (path, path.parent):
            assert (read(source, "n:number"), codes(source)) == ([1], [])


def stream(folder):
    """The log names the folder where the stream wrote, and batch 0 has passed its retention."""
    for number, name in enumerate(["expired", "a b", "c", "orphan"]):
        saved(folder / f"k=1/{name}.parquet", {"n": [number]})
    for log, name in {"0": "expired", "9.compact": "a%20b", "10": "c", ".11.tmp": "orphan"}.items():
        line = json.dumps({"path": f"hdfs://old/k=1/{name}.parquet", "action": "add"})
        saved(folder / "_spark_metadata" / log, f"v1\n{line}")
    return [1, 2]


def databricks(folder):
    names = [f"part-{at}-tid-{transaction}-c000.parquet" for at, transaction in enumerate([1, 2, 3, 3, 4])]
    for number, name in enumerate(names):
        saved(folder / "k=1" / name, {"n": [number]})
    for transaction in (2, 3, 4):
        saved(folder / f"k=1/_started_{transaction}", "")
    saved(folder / "k=1/_committed_2", json.dumps({"added": [names[1]], "removed": []}))
    saved(folder / "k=1/_committed_3", json.dumps({"added": [names[2]], "removed": [names[1]]}))
    return [0, 2]


def copying(folder):
    saved(folder / "k=1/a.parquet", NEW)
    saved(folder / "k=1/b.parquet._COPYING_", OLD)
    return [1]


@pytest.mark.parametrize("write", [stream, databricks, copying])
def test_only_committed_files_are_read(tmp_path, s3, write):
    live = write(tmp_path)
    bucket = uploaded(s3, tmp_path)
    for below in ("", "/k=1", "/*/*.parquet*"):
        for source in (f"{tmp_path}{below}", s3.uri(bucket + below)):
            assert (read(source, "n"), codes(source)) == (live, ["files_left_out"])
    files = sorted(tmp_path.glob("k=1/*.parquet*"))
    assert (len(read(files, "n", accept=CODES)), codes(files)) == (len(files), ["uncommitted_files"])


@pytest.mark.parametrize(("write", "log"), [(stream, "_spark_metadata/10"), (databricks, "k=1/_committed_3")])
def test_a_log_that_was_cut_is_refused(tmp_path, write, log):
    write(tmp_path)
    saved(tmp_path / log, (tmp_path / log).read_bytes()[:-9])
    assert log in refusal(tmp_path, "n")


def test_a_job_that_has_not_finished(tmp_path, s3):
    path = saved(tmp_path / "day=1/k=1/a.parquet", NEW)
    saved(tmp_path / "day=1/_temporary/0/k=2/a.parquet", OLD)
    for source in (tmp_path, path.parent, path, f"{tmp_path}/*/*/*.parquet", s3.uri(uploaded(s3, tmp_path))):
        assert (read(source, "n", accept=CODES), codes(source)) == ([1], ["unfinished_job"])
    (tmp_path / "day=2").mkdir()
    shutil.move(tmp_path / "day=1/_temporary", tmp_path / "day=2")
    saved(path, {"n": [1]})
    assert codes(tmp_path) == ["unfinished_job"]
    assert codes(tmp_path, where=["day=1"]) == codes(tmp_path / "day=1") == []


def test_a_job_that_appends_is_not_vouched_for_by_the_one_before(tmp_path):
    saved(tmp_path / "a.parquet", NEW)
    saved(tmp_path / "_temporary/0/b.parquet", OLD)
    written = saved(tmp_path / "_SUCCESS", "").stat().st_mtime
    assert codes(tmp_path) == []
    os.utime(tmp_path / "_SUCCESS", (written, written - 86_400))
    assert codes(tmp_path) == codes(tmp_path / "a.parquet") == ["unfinished_job"]


def test_a_table_s_log_settles_what_is_live(tmp_path):
    table = writers.delta(tmp_path, {"n": [0, 1], "day": ["d1", "d2"]}, partition_by=["day"])
    saved(tmp_path / "_temporary/0/a.parquet", OLD)
    assert codes(files := table.file_uris()) == []
    table.delete("day = 'd2'")
    assert (codes(files), codes(files, where=["day=d1"])) == (["table_files"], [])


def test_what_is_accepted_is_a_warning_and_inspect_is_never_refused(tmp_path, capsys):
    path = saved(tmp_path / "a.parquet._COPYING_", {"label": [0, 1], "score": [0.2, 0.7]})
    saved(tmp_path / "_temporary/0/b.parquet", OLD)
    accept = ["uncommitted_files", "unfinished_job"]
    evaluator = fastcm.Evaluator(accept=accept)
    evaluator.update(path)
    for result in (fastcm.evaluate(path, accept=accept), evaluator.result()):
        assert set(accept) <= {warning["code"] for warning in result.to_dict()["warnings"]}
    inspect_sources([str(path)], {}, as_json=True)
    assert json.loads(capsys.readouterr().out)["rows"] == 2


def test_each_folder_is_looked_at_once(tmp_path, monkeypatch):
    files = [saved(tmp_path / f"k={number % 2}/{number}.parquet", NEW) for number in range(10)]
    asked, entry = [], Location.entry
    monkeypatch.setattr(Location, "entry", lambda location: asked.append(location.path) or entry(location))
    for source in (files, tmp_path):
        asked.clear()
        codes(source)
        assert len(asked) == len(set(asked))


def test_no_warning_is_about_a_partition_that_is_not_read(tmp_path):
    copying(tmp_path)
    saved(tmp_path / "k=2/a.parquet", NEW)
    assert (codes(tmp_path, where=["k=1"]), codes(tmp_path, where=["k=2"])) == (["files_left_out"], [])
