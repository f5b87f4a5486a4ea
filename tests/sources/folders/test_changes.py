# ruff: noqa: F811
"""Files that change during a run, and which of several bad files is reported."""

import gzip
import os

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from fastcm.errors import InputError
from fastcm.sources import open_source
from s3_server import s3  # noqa: F401
from sources.reading import plain, read, refusal, request, saved

ROWS = 40_000


def content(form, digit):
    """Files of one size, too large to be read at once."""
    table = pa.table({"n": np.full(ROWS, digit), "other": np.arange(ROWS)})
    sink = pa.BufferOutputStream()
    if form == "parquet":
        pq.write_table(table, sink, compression="none", use_dictionary=False)
    elif form in ("arrow", "arrows"):
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=5_000)
    else:
        text = b'{"n": %d}\n' % digit * ROWS if form == "jsonl" else b"n,other\n" + b"%d,22\n" % digit * ROWS
        return gzip.compress(text, 0) if form == "csv.gz" else text
    return sink.getvalue().to_pybytes()


def replace(path, new):
    """Only the inode tells the two apart."""
    before, other = path.stat(), saved(path.with_name("new"), new)
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.replace(other, path)


def grow(path, new):
    with path.open("ab") as file:
        file.write(new)


CHANGES = {
    "replaced": replace,
    "rewritten": lambda path, new: path.write_bytes(new),
    "cut": lambda path, new: os.truncate(path, len(new) // 2),
    "grown": grow,
}


def numbers(batches):
    return [number for batch in batches for column in batch.columns.values() for number in plain(column)]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", ["parquet", "arrow", "arrows", "csv", "csv.gz", "jsonl"])
def test_a_change_gives_the_old_file_or_an_error(tmp_path, monkeypatch, form, change):
    monkeypatch.setattr("fastcm.sources.text.BLOCK_BYTES", 2**14)
    path = saved(tmp_path / f"a.{form}", content(form, 1))
    os.utime(path, (1e9, 1e9))
    [split] = open_source(path, request("n:number")).splits
    batches = split.batches()
    first = next(batches)
    CHANGES[change](path, content(form, 2))
    if change == "replaced":
        assert numbers([first, *batches]) == [1] * ROWS
    else:
        with pytest.raises(InputError, match="changed while"):
            list(batches)
    with pytest.raises(InputError, match="changed while"):
        next(split.batches())


@pytest.mark.parametrize("change", ["rewritten", "cut", "grown"])
def test_a_change_to_the_file_behind_standard_input(tmp_path, monkeypatch, change):
    monkeypatch.setattr("fastcm.sources.text.BLOCK_BYTES", 2**14)
    path = saved(tmp_path / "a.csv", content("csv", 1))
    os.utime(path, (1e9, 1e9))
    with path.open() as file:
        monkeypatch.setattr("sys.stdin", file)
        splits = open_source("-", request("n:number")).splits
        next(splits)
        CHANGES[change](path, content("csv", 2))
        with pytest.raises(InputError, match="changed while"):
            list(splits)


@pytest.mark.parametrize("wrap", [str, ds.dataset, lambda path: ds.dataset(path).filter(ds.field("n") > 0)])
def test_a_change_between_two_passes(tmp_path, monkeypatch, wrap):
    monkeypatch.setattr("fastcm.sources.files.LARGE_FILE_BYTES", 1)
    path = saved(tmp_path / "a.parquet", content("parquet", 1))
    [split] = open_source(wrap(path), request("n")).splits
    path.chmod(0o600)
    os.link(path, tmp_path / "backup")
    assert numbers(split.batches()) == numbers(split.batches()) == [1] * ROWS
    replace(path, content("parquet", 2))
    with pytest.raises(InputError, match="changed while"):
        list(split.batches())


def test_an_object_that_is_replaced_by_one_of_its_size(s3):
    from datetime import timedelta

    from moto.s3.models import s3_backends

    def put(digit):
        with s3.filesystem().open_output_stream(f"{s3.bucket}/a.parquet") as stream:
            stream.write(content("parquet", digit))

    put(1)
    [account] = s3_backends.values()
    account["aws"].get_object(s3.bucket, "a.parquet").last_modified -= timedelta(hours=1)
    [split] = open_source(s3.uri(s3.bucket), request("n")).splits
    assert numbers(split.batches()) == [1] * ROWS
    batches = split.batches()
    next(batches)
    put(2)
    with pytest.raises(InputError, match="changed while"):
        list(batches)


def test_the_first_bad_file_is_reported_whatever_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("fastcm.sources.files.LARGE_FILE_BYTES", 10_000)
    for number, rows in enumerate([1, 5_000, 1, 5_000]):
        saved(tmp_path / f"{number}.parquet", {"n": [number] * rows, "other": np.arange(rows)})
    assert list(dict.fromkeys(read(tmp_path, "n"))) == [0, 1, 2, 3]
    for number, rows in reversed(list(enumerate([1, 5_000, 1, 5_000]))):
        saved(tmp_path / f"{number}.parquet", {"other": np.arange(rows)})
        assert f"{number}.parquet" in refusal(tmp_path, "n")
