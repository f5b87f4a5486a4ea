"""Damages small Parquet files at random, and checks that the page reader gives pyarrow's values or gives up."""

import collections
import faulthandler
import itertools
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from fastcm.sources.parquet.chunks import OddPage
from sources.parquet.readers import assert_same, opened, page_columns, sample_table, text_table
from sources.parquet.writing import write_table

_SECONDS_FOR_A_FILE = 120
_EDGE_BYTES = [0, 1, 2, 3, 8, 0x15, 0x1C, 32, 33, 64, 0x7F, 0x80, 0xFE, 0xFF]
_HUGE_NUMBERS = [
    b"\xfe\xff\xff\xff\x0f",
    b"\xff\xff\xff\xff\x07",
    b"\x80\x80\x80\x08",
    b"\xff" * 8 + b"\x7f",
    b"\xff" * 11,
]


def sound_files(path):
    """Yield the bytes of one-column files. Most are uncompressed and have no checksum, so that damage gets through."""
    rng = np.random.default_rng(0)
    for nulls in ["required", "none", "rare", "half", "stretches"]:
        numbers = sample_table(700, nulls, types=["bool", "int8", "uint16", "float32", "float64"])
        for values in [*numbers.columns, *text_table(700, nulls, counts=[2, 7, 30, 257]).columns]:
            is_text = values.type == pa.string()
            table = pa.table([values], pa.schema([pa.field("x", values.type, nulls != "required")]))
            for version, dictionary in itertools.product(["1.0", "2.0"], [True, False]):
                write_table(
                    table,
                    path,
                    data_page_version=version,
                    use_dictionary=dictionary or is_text,
                    compression=rng.choice(["none"] * 4 + ["snappy", "snappy", "lz4", "zstd", "gzip", "brotli"]),
                    write_page_checksum=rng.random() < 0.1,
                    write_statistics=rng.random() < 0.3,
                    max_rows_per_page=rng.choice([50, 300, 700]),
                    write_batch_size=50,
                    dictionary_pagesize_limit=10_000 if is_text else 1000,
                    store_schema=False,
                )
                yield path.read_bytes()
            # These two keep no dictionary of so many texts for so few rows.
            if nulls in ("none", "half") and not (is_text and len(values.unique()) > 50):
                pl.from_arrow(table).write_parquet(path, compression="uncompressed", data_page_size=500)
                yield path.read_bytes()
                duckdb.from_arrow(table).write_parquet(str(path), compression="uncompressed")
                yield path.read_bytes()


def damaged(sound, rng):
    data = bytearray(sound)
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # Every page header begins with two 32-bit fields.
    headers = [at for at in range(4, footer - 2) if data[at] == data[at + 2] == 0x15]
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        near_header = min(rng.choice(headers) + rng.integers(48), footer - 1)
        at = rng.choice([near_header, rng.integers(4, footer), rng.integers(footer, len(data) - 8)], p=[0.6, 0.3, 0.1])
        elsewhere = rng.integers(4, footer)
        patch = [
            bytes([data[at] ^ 1 << rng.integers(8)]),
            bytes([(data[at] + rng.choice([-2, -1, 1, 2])) % 256]),
            bytes([rng.choice(_EDGE_BYTES)]),
            rng.bytes(rng.integers(1, 9)),
            bytes(rng.integers(1, 40)),
            _HUGE_NUMBERS[rng.integers(len(_HUGE_NUMBERS))],
            data[elsewhere : elsewhere + rng.integers(1, 60)],
        ][rng.integers(7)]
        if rng.random() < 0.1 and at < footer:
            # Insert it, so that what follows shifts.
            data[at:footer] = (patch + data[at:footer])[: footer - at]
        else:
            data[at : at + len(patch)] = patch[: len(data) - at]
    return data


def outcome(path, narrow):
    """Say what became of a file. Raises if the page reader fails, or returns what pyarrow would not."""
    try:
        with opened(path) as file:
            name = file.schema_arrow.names[0]
    except (OSError, ValueError, IndexError, pa.ArrowException):
        return "footer refused"
    columns, finished = [], False
    try:
        for column in page_columns(path, name, 100, narrow):
            columns.append(column)
        finished = True
    except OddPage:
        pass
    if not columns:
        return "left to pyarrow"
    rows = sum(column.values.size for column in columns)
    try:
        with opened(path) as file:
            batches = list(file.iter_batches(4096, columns=[name], use_threads=False))
    except (OSError, pa.ArrowException):
        assert not finished, "the page reader took a file that pyarrow refuses"
        return "left to pyarrow"
    expected = pa.chunked_array([batch[0] for batch in batches], file.schema_arrow.field(0).type)
    if finished or len(expected) >= rows:
        assert_same(columns, expected if finished else expected[:rows], narrow)
    return "read alike" if finished else "left to pyarrow"


def run(files, first_seed=0):
    """Return how many files came to each outcome. A file that hangs ends the process."""
    assert os.environ.get("NUMBA_BOUNDSCHECK") == "1"
    outcomes = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "damaged.parquet"
        sound = list(sound_files(path))
        # This also compiles the kernels, which must not count as a hang.
        for content in sound:
            path.write_bytes(content)
            assert outcome(path, narrow=False) == "read alike"
        for seed in range(first_seed, first_seed + files):
            rng = np.random.default_rng(seed)
            path.write_bytes(damaged(sound[rng.integers(len(sound))], rng))
            faulthandler.dump_traceback_later(_SECONDS_FOR_A_FILE, exit=True, file=sys.__stderr__)
            try:
                outcomes[outcome(path, narrow=seed % 2 == 0)] += 1
            except Exception as error:
                print(f"seed {seed}: {error!r}", file=sys.stderr)
                outcomes["FAILED"] += 1
        faulthandler.cancel_dump_traceback_later()
    return outcomes
