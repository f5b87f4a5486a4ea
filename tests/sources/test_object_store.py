# ruff: noqa: F811
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm import storage
from fastcm.errors import InputError
from fastcm.sources import open_source
from fastcm.sources.parquet import read_ahead
from s3_server import KEY, REGION, SECRET, s3  # noqa: F401
from sources.reading import batches, read, refusal, request

ROWS = {"label": [0, 1, 1, 0], "score": [0.1, 0.9, 0.25, 0.5]}


def put(s3, key, content=ROWS, **options):
    with s3.filesystem().open_output_stream(f"{s3.bucket}/{key}", compression=None) as stream:
        stream.write(content) if isinstance(content, bytes) else pq.write_table(pa.table(content), stream, **options)
    return f"{s3.bucket}/{key}"


def put_wide(s3):
    rng = np.random.default_rng(0)
    return put(s3, "wide.parquet", {f"c{at}": rng.random(40_000) for at in range(20)}, use_dictionary=False)


def test_folders_globs_and_filesystems(s3):
    put(s3, "out/k=a%2Fb c/1.parquet")
    put(s3, "out/k=z/2.csv", b"label,score\n1,0.5\n")
    put(s3, "out/_temporary/3.parquet")
    put(s3, "out/_SUCCESS", b"")
    folder, expected = f"{s3.bucket}/out", ["a/b c"] * 4 + ["z"]
    assert read(s3.uri(folder), "k") == read(s3.uri(f"{folder}/*/?.*"), "k") == expected
    assert read(s3.uri(s3.bucket), "k") == expected
    assert read(f"s3://{folder}/", "k", filesystem=s3.filesystem()) == expected
    stamps = open_source(s3.uri(folder), request("k")).files
    assert stamps == open_source(folder, request("k"), s3.filesystem()).files
    assert stamps[1][:2] == (f"s3://{folder}/k=z/2.csv", 18)


def test_a_folder_above_a_delta_table_is_refused(s3):
    put(s3, "lake/table/1.parquet")
    put(s3, "lake/table/_delta_log/0.json", b"{}")
    assert "Delta" in refusal(s3.uri(f"{s3.bucket}/lake"), "label")


def test_only_the_needed_ranges_are_fetched_and_several_at_once(s3):
    path = put_wide(s3)
    [split] = open_source(s3.uri(path), request("c0:number", "c9:number")).splits
    # Each column's request waits for the other's.
    both = threading.Barrier(2, timeout=20)
    s3.fault = lambda request: both.wait() and None if request["REQUEST_METHOD"] == "GET" else None
    assert sum(batch.rows for batch in split.batches()) == 40_000
    assert not both.broken
    assert sum(size for _, size in s3.reads) < 2.5 * 8 * 40_000


def test_chunks_are_fetched_in_pieces(s3, monkeypatch):
    monkeypatch.setattr(read_ahead, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(read_ahead, "_AHEAD_BYTES", 200_000)
    columns = {"p": np.random.default_rng(0).random(40_000).tolist(), "k": list("abcd") * 10_000}
    path = put(s3, "a.parquet", columns, row_group_size=15_000)
    assert read(s3.uri(path), "p:number", "k") == list(columns.values())
    assert sorted(size for _, size in s3.reads)[-2] == 50_000


def test_small_objects_come_in_order(s3):
    for number in range(17):
        put(s3, f"{number:02}.parquet", {"n": [number]})
    assert read(s3.uri(s3.bucket), "n") == list(range(17))


@pytest.mark.parametrize("fault", ["deny", "cut"])
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_read_that_fails_half_way_is_an_error(s3, fault, form):
    path = put_wide(s3) if form == "parquet" else put(s3, "a.csv", b"c0,c1\n" + b"1,2\n" * 50_000)
    gets = []
    s3.fault = lambda request: request["REQUEST_METHOD"] == "GET" and (gets.append(1) or len(gets) > 1) and fault
    message = refusal(path, "c0:number", filesystem=s3.filesystem())
    assert message.startswith(f"Cannot read {path}")


def test_no_message_holds_a_credential(s3):
    path = put(s3, "a.parquet")
    messages = [refusal(s3.uri(f"{s3.bucket}/missing"), "label"), refusal(s3.uri(path), "labl")]
    messages.append(refusal(s3.uri(path) + "&unknown=1", "label"))
    s3.fault = lambda request: "deny"
    messages.append(refusal(s3.uri(path), "label"))
    assert "ACCESS_DENIED" in messages[-1]
    for message in messages:
        assert f"s3://{s3.bucket}/" in message
        assert KEY not in message
        assert "secret" not in message


def test_nothing_is_published_on_failure(s3):
    uri = s3.uri(put(s3, "out.gz", b"old"))
    with pytest.raises(RuntimeError), storage.writing(uri) as file:
        file.write(b"partial")
        raise RuntimeError
    s3.fault = lambda request: request["REQUEST_METHOD"] in ("PUT", "POST") and "deny"
    with pytest.raises(InputError, match="Cannot write s3://"), storage.writing(uri) as file:
        file.write(b"denied")
    assert storage.read_bytes(uri) == b"old"


def test_states_go_to_and_from_the_store(s3):
    for day in ("mon", "tue"):
        fastcm.evaluate(s3.uri(put(s3, f"{day}.parquet"))).save(s3.uri(f"{s3.bucket}/states/{day}.fcm"))
    merged = fastcm.merge(storage.expand(s3.uri(f"{s3.bucket}/states/*.fcm")))
    assert (merged["tp"], merged["roc_auc"]) == (2, 0.75)


def test_the_command_uses_the_usual_settings(s3, tmp_path):
    settings = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.port}",
    }
    source, table = (f"s3://{path}?region={REGION}" for path in (put(s3, "a.parquet"), f"{s3.bucket}/table.csv"))
    command = [sys.executable, "-m", "fastcm", "eval", source, "--json", "--table", table]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    assert json.loads(run.stdout)["metrics"]["roc_auc"] == 0.75
    assert batches(s3.uri(f"{s3.bucket}/table.csv"), "metric")[0].rows > 10


def test_an_empty_object_marks_the_folder_of_its_name(s3):
    put(s3, "out/k=a/1.parquet", {"n": [1]})
    for marker in ("out", "out/k=a", "out/k=a_$folder$"):
        put(s3, marker, b"")
    for below in ("", "/out", "/out/", "/out/k=a", "/out/*", "/out/k=*/*", "/*/k=a/*.parquet", "/**"):
        assert read(s3.uri(s3.bucket + below), "n", "k") == [[1], ["a"]]


def test_an_object_and_a_folder_of_one_name(s3):
    path = put(s3, "out.parquet", {"n": [0]})
    put(s3, "out.parquet/1.parquet", {"n": [1]})
    assert read(s3.uri(f"{path}/"), "n") == read(s3.uri(f"{path}/*"), "n") == [1]
    assert sorted(read(s3.uri(f"{s3.bucket}/*"), "n")) == read(s3.uri(s3.bucket), "n") == [0, 1]
    assert "--accept prefix_left_out" in refusal(s3.uri(path), "n")
    accept = ("prefix_left_out",)
    assert read(s3.uri(path), "n", accept=accept) == [0]
    assert [code for code, _ in open_source(s3.uri(path), request("n", accept=accept)).notes] == ["prefix_left_out"]
    put(s3, "other.parquet/_SUCCESS", b"")
    assert read(s3.uri(put(s3, "other.parquet", {"n": [2]})), "n") == [2]


def test_named_objects_are_looked_up_at_once(s3):
    paths = [s3.uri(put(s3, f"{number}.parquet")) for number in range(3)]
    together = threading.Barrier(3, timeout=20)
    s3.fault = lambda request: together.wait() and None if request["PATH_INFO"].endswith(".parquet") else None
    assert len(open_source(paths, request("label")).files) == 3
    assert not together.broken


def test_a_missing_bucket_is_found_before_writing(s3):
    storage.check_writable(s3.uri(f"{s3.bucket}/new/out.fcm"))
    with pytest.raises(InputError, match="no bucket 'absent'"):
        storage.check_writable(s3.uri("absent/out.fcm"))
    s3.fault = lambda request: request["PATH_INFO"].strip("/") == s3.bucket and not request["QUERY_STRING"] and "deny"
    storage.check_writable(s3.uri(f"{s3.bucket}/new/out.fcm"))
