"""Folders, globs, partitions, `--where` and damage."""

import bz2
import gzip
import io
import lzma

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastcm.errors import InputError
from fastcm.sources import open_source
from sources.reading import folder_of, read, refusal, request, saved


def test_many_small_files_are_grouped(tmp_path):
    folder_of(tmp_path, *(f"{number:03}.parquet" for number in range(100)))
    assert 4 < len(open_source(tmp_path, request("n")).splits) < 25
    assert read(tmp_path, "n") == list(range(100))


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


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress], ids=["gzip", "bz2", "xz"])
def test_every_part_of_a_joined_compressed_file_counts(tmp_path, compress):
    numbers = np.random.default_rng(0).integers(10**9, size=30_000).tolist()
    first, second = compress(b"n,m\n1,2\n"), compress(b"".join(b"%d,2\n" % number for number in numbers))
    padding = bytes(2**17) if compress is lzma.compress else b""
    joined = first + compress(b"") + padding + second + padding
    assert read(saved(tmp_path / "a", joined), "n:number") == [1, *numbers]
    for hurt in (flipped(second, 0), flipped(second, 30), flipped(second, len(second) - 6), second[:3], second[:-6]):
        assert "is damaged" in refusal(saved(tmp_path / "a", first + hurt), "n:number")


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


def test_token_lists_of_unequal_length_are_told_a_way_out(tmp_path):
    assert "pass --flatten" in refusal(saved(tmp_path / "a.parquet", {"n": [[1, 2, -100], [1]]}), "n")
