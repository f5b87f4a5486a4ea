# ruff: noqa: F811
"""A table gives what its specification says that it holds: the same as its rows in one Arrow table."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import fastcm
from engines.clusters import require
from fastcm.cli.inspection import inspect_sources
from fastcm.storage import Location
from s3_server import KEY, REGION, SECRET, s3  # noqa: F401
from sources.lakehouse.writers import delta, folder_of_table, iceberg, uploaded
from sources.reading import read, refusal, saved

ROWS = {"n": [0, 1, 2, 3], "label": [0, 1, 1, 0], "score": [0.1, 0.9, 0.25, 0.5]}
TIMES = [datetime(2026, 12, 24, hour, minute) for hour, minute in ((0, 0), (18, 0), (18, 30))] + [None]
TIME_CONDITIONS = ["k=2026-12-24", "k>=2026-12-24 18:00", "k!=2026-12-24T18:30:00"]
PARTITIONS = {
    "text": (["1.1", "1.10", "01", "1"], ["k=1.1", "k!=1.10", "k=1", "k='01'", "k>1"]),
    "words": (["true", "True", "1", None], ["k=true", "k!=1"]),
    "float32": (pa.array([0.1, 0.7, float("nan"), None], "f4"), ["k=0.1", "k>=0.7", "k<=0.1", "k!=0.7", "k>0"]),
    "whole floats": ([1.0, 2.0, float("nan"), None], ["k=1", "k!=1"]),
    "binary": ([b"ab", b"\xff", "é".encode(), None], ["k=ab", "k!=ab", "k=é"]),
    "decimal": ([Decimal(1), Decimal(10), Decimal(10), None], ["k=10.0", "k<2"]),
    "date": ([date(2026, 12, day) for day in (9, 10, 10)] + [None], ["k=2026-12-10 00:00", "k<2026-12-10"]),
    "time": (TIMES, TIME_CONDITIONS),
    "zoned time": ([time and time.replace(tzinfo=UTC) for time in TIMES], TIME_CONDITIONS),
}


def table_of(form, folder, rows):
    if form == "Iceberg":
        return iceberg(folder, rows, {"k": "identity"})
    mapping = {"delta.columnMapping.mode": "name"} if form == "streamed Delta" else None
    return delta(folder, rows, partition_by=["k"], configuration=mapping)


def without_nan(keys):
    """pyiceberg cannot write such a partition."""
    return pa.array(keys).take([0, 1, 3, 3])


def slices(source, by="k"):
    return [(part.by, part.rows["evaluated"], part["tp"]) for part in fastcm.evaluate(source, by=by).slices]


@pytest.mark.parametrize("form", ["Delta", "streamed Delta", "Iceberg"])
@pytest.mark.parametrize("kind", PARTITIONS)
def test_a_partition_has_its_declared_type(tmp_path, capsys, form, kind):
    keys, conditions = PARTITIONS[kind]
    keys = without_nan(keys) if form == "Iceberg" and "float" in kind else keys
    table = table_of(form, tmp_path, plain := pa.table(ROWS | {"k": keys}))
    for condition in conditions:
        assert sorted(read(table, "n", where=[condition])) == read(plain, "n", where=[condition]), condition
    by = "k:0.1:0.7" if kind == "float32" else "k"
    assert slices(table, by) == slices(plain, by)
    inspect_sources([str(folder_of_table(table) if form == "Iceberg" else tmp_path)], {}, as_json=True)
    assert "np." not in str(json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["partitions"])


@pytest.mark.parametrize("form", ["Delta", "Iceberg"])
def test_partitions_of_fractions_and_times(tmp_path, form):
    table = table_of(form, tmp_path / "a", ROWS | {"k": without_nan(PARTITIONS["float32"][0])})
    assert [str(by["k"]) for by, *_ in slices(table)] == ["0.1", "0.7", "None"]
    assert "holds numbers" in refusal(table, "n", where=["k!=high"])
    table = table_of(form, tmp_path / "b", ROWS | {"k": PARTITIONS["zoned time"][0]})
    assert "leave out the time zone" in refusal(table, "n", where=["k!=2026-12-24T19:00+01:00"])


@pytest.mark.parametrize("form", ["Delta", "streamed Delta"])
def test_an_empty_delta_partition_is_null(tmp_path, form):
    table = table_of(form, tmp_path, {"n": [0, 1], "k": ["", "a"]})
    assert sorted(zip(*read(table, "n", "k"), strict=True)) == [(0, None), (1, "a")]


def test_two_spellings_of_a_fraction_in_folders_or_text(tmp_path):
    for number, version in enumerate(["1.1", "1.10", "2.50"]):
        saved(tmp_path / f"out/v={version}/a.parquet", {"n": [number]})
    for source in (tmp_path / "out", saved(tmp_path / "a.csv", "n,v\n0,1.1\n1,1.10\n2,2.50\n")):
        assert "could mean '1.1', '1.10'" in refusal(source, "n", where=["v=1.1"])
        for condition, kept in {"v='1.1'": [0], "v!='1.10'": [0, 2], "v=2.5": [2], "v<=1.1": [0, 1]}.items():
            assert read(source, "n:number", where=[condition]) == kept


def only_file(table):
    [task] = table.scan().plan_files()
    return task.file.file_path.removeprefix("file://")


@pytest.mark.parametrize("reader", ["pyarrow", "pages"])
def test_iceberg_finds_a_column_by_its_id(tmp_path, monkeypatch, reader):
    monkeypatch.setenv("FASTCM_PARQUET_READER", reader)
    table = iceberg(tmp_path, {"a": [1], "b": [2], "c": [3], "s": [{"x": 4, "y": 5}]})
    a, b, c, s = (stored := pq.read_table(only_file(table))).schema
    x, y = s.type
    struct = pa.struct([x.with_name("y"), y.with_name("x")])
    fields = [a.with_name("b"), b.with_name("a"), c.with_metadata({"PARQUET:field_id": "99"}), s.with_type(struct)]
    columns = [*stored.columns[:3], pa.array([{"y": 4, "x": 5}], struct)]
    pq.write_table(pa.table(columns, schema=pa.schema(fields)), only_file(table))
    assert table.scan().to_arrow().to_pylist() == [{"a": 1, "b": 2, "c": None, "s": {"x": 4, "y": 5}}]
    assert read(table, "a", "b", "c", "s.x", "s.y") == [[1], [2], [None], [4], [5]]


def test_a_table_s_times_are_in_utc_whatever_a_file_notes(tmp_path):
    table = iceberg(tmp_path, {"at": [datetime(2026, 12, 24, 18, tzinfo=UTC)]})
    stored = pq.read_table(only_file(table))
    zoned = pa.schema([stored.schema[0].with_type(pa.timestamp("us", "Asia/Tokyo"))])
    pq.write_table(stored.cast(zoned), only_file(table))
    assert read(table, "at:time") == [datetime(2026, 12, 24, 18)]


@pytest.mark.parametrize("ending", [".metadata.json.gz", ".gz.metadata.json"])
def test_compressed_iceberg_metadata(tmp_path, ending):
    folder = folder_of_table(table := iceberg(tmp_path, ROWS))
    plain = Path(table.metadata_location.removeprefix("file://"))
    packed = saved(Path(str(plain).replace(".metadata.json", ending)), gzip.compress(plain.read_bytes()))
    plain.unlink()
    assert read(folder, "n") == read(packed, "n") == ROWS["n"]


def test_a_hint_that_names_other_iceberg_metadata(tmp_path):
    folder = folder_of_table(table := iceberg(tmp_path, {"n": [0]}))
    saved(folder / "metadata/version-hint.text", Path(table.metadata_location).name.partition(".")[0])
    assert read(folder, "n") == [0]
    table.append(pa.table({"n": [1]}))
    assert "ambiguous" in refusal(folder, "n")


def test_delta_structs_gain_fields_and_names_have_no_case(tmp_path):
    [first] = delta(tmp_path, {"n": [0], "s": [{"a": 1}], "l": [[{"a": 1}]]}).file_uris()
    pq.write_table(pq.read_table(first).rename_columns(["N", "s", "l"]), first)
    later = {"a": 2, "b": {"c": 3}}
    table = delta(tmp_path, {"n": [1], "s": [later], "l": [[later]]}, mode="append", schema_mode="merge")
    rows = sorted(zip(*read(table, "n", "s.a", "s.b.c", "l[0].b.c"), strict=True))
    assert rows == [(0, 1, None, None), (1, 2, 3, 3)]
    assert read(table, "n", where=["s.b.c=3"]) == [1]
    assert "no field 'z'" in refusal(table, "s.z")


def overlap(tmp_path, one, other):
    one.save(tmp_path / "one.fcm")
    verdicts = set()
    for states in ([tmp_path / "one.fcm", other], [other, tmp_path / "one.fcm"]):
        try:
            verdicts.add(fastcm.merge(states) is None)
        except fastcm.InputError as error:
            verdicts.add("overlap" in str(error))
    [verdict] = verdicts
    return verdict


def test_a_delta_table_overlaps_itself_until_it_is_overwritten(tmp_path):
    rows, folder = ROWS | {"k": list("aabb")}, tmp_path / "t"
    for _ in range(2):
        table = delta(folder, rows, partition_by=["k"], mode="append")
    whole, part = fastcm.evaluate(folder), fastcm.evaluate(folder, where="k=a")
    table.optimize.compact()
    assert overlap(tmp_path, whole, fastcm.evaluate(folder))
    assert overlap(tmp_path, part, fastcm.evaluate(table))
    assert not overlap(tmp_path, part, fastcm.evaluate(folder, where="k=b"))
    delta(folder, rows, mode="overwrite")
    assert not overlap(tmp_path, whole, fastcm.evaluate(folder))
    # The object still holds the compacted version.
    assert overlap(tmp_path, whole, fastcm.evaluate(table))


def test_an_iceberg_table_overlaps_itself_until_it_is_overwritten(tmp_path):
    table = iceberg(tmp_path, ROWS)
    first = fastcm.evaluate(table)
    table.delete("n = 0")
    assert overlap(tmp_path, first, fastcm.evaluate(table))
    table.overwrite(pa.table(ROWS))
    assert not overlap(tmp_path, first, fastcm.evaluate(table))


def test_the_log_is_read_from_the_endpoint_of_the_environment(tmp_path, s3, monkeypatch):
    delta(tmp_path / "t", ROWS)
    from fastcm.sources.lakehouse.delta_stores import storage_options

    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server := f"http://127.0.0.1:{s3.port}")
    path, store = f"{uploaded(s3, tmp_path)}/t", fs.S3FileSystem(access_key=KEY, secret_key=SECRET, region=REGION)
    options = storage_options(Location(path, path, store))
    assert (options["aws_endpoint_url"], options["aws_allow_http"]) == (server, "true")


def test_the_log_is_read_through_the_store_s_proxy(tmp_path, s3):
    delta(tmp_path / "t", ROWS)
    from fastcm.sources.lakehouse.delta_stores import storage_options

    server = f"http://127.0.0.1:{s3.port}"
    store, path = s3.filesystem(proxy_options=server, connect_timeout=5), f"{uploaded(s3, tmp_path)}/t"
    assert {"proxy_url": server, "connect_timeout": "5000ms"}.items() <= storage_options(
        Location(path, path, store)
    ).items()
    assert read(path, "n", filesystem=store) == ROWS["n"]


def test_an_option_that_the_log_cannot_be_given_is_refused(s3):
    require("deltalake")
    from fastcm.sources.lakehouse.delta_stores import storage_options

    store = fs.GcsFileSystem(anonymous=True, scheme="http", endpoint_override=f"127.0.0.1:{s3.port}")
    with pytest.raises(fastcm.InputError, match="cannot use its endpoint_override"):
        storage_options(Location("bucket/t", "gs://bucket/t", store))
