"""Damage never gets past the page reader."""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastcm.kernels.crc import WORK_BYTES, crc32
from fastcm.kernels.jit import kernel
from fastcm.sources.folders.local_file import open_local
from fastcm.sources.parquet.chunks import Chunk, FlatColumn, OddPage
from fastcm.sources.parquet.pages import ChunkReader
from sources.parquet.readers import page_columns


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def numbers(*fields):
    return b"".join(b"\x15" + varint(2 * field) for field in fields)


def data_page(rows, body, encoding=0, size=None):
    return numbers(0, size or len(body), len(body)) + b"\x2c" + numbers(rows, encoding, 3, 3) + b"\0\0" + body


def dictionary_page(*entries):
    body = np.array(entries, np.int32).tobytes()
    return numbers(2, len(body), len(body)) + b"\x4c" + numbers(len(entries), 0) + b"\0\0" + body


@pytest.fixture
def read(tmp_path):
    """Read pages made here as a chunk of required int32 values."""

    def first_rows(pages, rows, codec=None):
        path = tmp_path / "pages"
        path.write_bytes(pages)
        chunk = Chunk(FlatColumn(0, "INT32", np.dtype("i4"), np.dtype("i4"), False), 0, len(pages), rows, codec)
        with open_local(str(path)) as raw:
            return ChunkReader(raw, [chunk]).take(min(rows, 100)).values.tolist()

    return first_rows


def test_sound_pages_made_here_are_read(read):
    pages = dictionary_page(7, 8, 9) + data_page(4, b"\x02\x04\x02\x03\x01\x00", 8) + data_page(1, b"\5\0\0\0")
    assert read(pages, 5) == [9, 9, 8, 7, 5]


@pytest.mark.parametrize(
    "body",
    [
        b"\x02\x08\x03",
        b"\x02\x03\xc0\x00",
        b"\x21\x08\0\0\0\0\0",
        b"\x02\x06\x01",
        b"\x02\x03\x00",
        b"\x02\x00\x00",
        b"",
    ],
    ids=["repeated index", "packed index", "bit width", "too few", "cut run", "empty run", "no runs"],
)
def test_bad_indexes(read, body):
    with pytest.raises(OddPage, match="cannot be decoded"):
        read(dictionary_page(7, 8, 9) + data_page(4, body, 8), 4)


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_pages_must_hold_the_rows_of_the_footer(read, rows):
    with pytest.raises(OddPage, match="do not hold"):
        read(data_page(2, bytes(8)) * 2, rows)


@pytest.mark.parametrize("codec", ["snappy", "lz4_raw", "zstd", "gzip", "brotli"])
def test_a_stream_must_give_its_stated_size(read, codec):
    def page(size):
        return data_page(16, pa.compress(bytes(size), codec, asbytes=True), size=64)

    assert read(page(64), 16, codec) == [0] * 16
    for size in (60, 68):
        with pytest.raises(OddPage, match="decompress"):
            read(page(size), 16, codec)


@pytest.mark.parametrize(
    "stream",
    [
        b"\x08\x0cabcd\x01\x05",
        b"\x08\x0cabcd\x01\x00",
        b"\x08\x0cabcd\x05\x04",
        b"\x08\x1cabcd",
        b"\x08\x0cabcd\x0e\x04",
    ],
    ids=["before the start", "no distance", "past the end", "cut literal", "cut copy"],
)
def test_bad_snappy(read, stream):
    assert read(data_page(2, b"\x08\x0cabcd\x0f\x04\0\0\0", size=8), 2, "snappy") == [0x64636261] * 2
    with pytest.raises(OddPage, match="decompress"):
        read(data_page(2, stream, size=8), 2, "snappy")


def test_a_dictionary_comes_first(read):
    with pytest.raises(OddPage, match="not the first"):
        read(dictionary_page(7) + data_page(1, b"\0\2", 8) + dictionary_page(8) + data_page(1, b"\0\2", 8), 2)


@pytest.mark.parametrize("text", [b"a\0b", b"a\xffb"])
def test_odd_texts_are_left_to_pyarrow(tmp_path, text):
    path = tmp_path / "x.parquet"
    pq.write_table(pa.table({"x": pa.array([b"c", text]).view(pa.string())}), path)
    with pytest.raises(OddPage, match="a text"):
        list(page_columns(path, "x"))


@pytest.mark.parametrize(
    ("pages", "rows", "codec"),
    [
        (data_page(1, varint(2**31 - 1), size=2**31 - 1), 1, "snappy"),
        (dictionary_page(7) + data_page(2**27, b"\0" + varint(2**28), 8), 2**27, None),
    ],
    ids=["bytes", "rows"],
)
def test_a_stated_size_is_not_allocated(read, monkeypatch, pages, rows, codec):
    sizes, allocate = [], pa.allocate_buffer
    monkeypatch.setattr(pa, "allocate_buffer", lambda size: sizes.append(size) or allocate(size))
    with pytest.raises(OddPage, match="header cannot be read"):
        read(pages, rows, codec)
    assert max(sizes) < 100_000


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_checksums_are_verified(tmp_path, version, dictionary):
    path, values = tmp_path / "x.parquet", np.random.default_rng(0).random(50_000)
    options = {"data_page_version": version, "use_dictionary": dictionary, "compression": "none"}
    pq.write_table(pa.table({"x": values}), path, write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(values[30_000].tobytes(), bytes(8)))
    with pytest.raises(OddPage, match="checksum"):
        list(page_columns(path, "x"))


@kernel
def checksum(data, work):
    return crc32(data, work)


def test_crc_is_zlibs_with_and_without_shortening():
    data, work = np.random.default_rng(0).integers(0, 256, 200_000, np.uint8), np.empty(WORK_BYTES, np.uint8)
    ends = [*range(3, 700), *range(9590, 9700), *range(10_000, 200_000, 4999)]
    assert [checksum(data[3:end], work) for end in ends] == [zlib.crc32(data[3:end]) for end in ends]


def test_mutated_files_with_bounds_checks_on():
    script = Path(__file__).parents[3] / "scripts" / "fuzz-pages"
    run = subprocess.run([sys.executable, script, "800"], capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    outcomes = json.loads(run.stdout)
    assert sum(outcomes.values()) == 800
    assert min(outcomes["read alike"], outcomes["left to pyarrow"]) > 100
