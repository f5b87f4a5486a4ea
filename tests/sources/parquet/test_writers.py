"""The page reader takes what each writer writes, and gives pyarrow's values."""

import datetime
import decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from fastcm.sources.folders.local_file import PYARROW
from fastcm.sources.parquet.chunks import flat_columns, locate
from sources.parquet.readers import assert_read_alike, opened, page_columns, sample_table, text_table
from sources.parquet.writing import write_table

NULLS = ["required", "none", "all", "last", "rare", "half", "stretches"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


@pytest.mark.parametrize("nulls", NULLS)
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("dictionary", [True, False])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_pyarrow(path, version, dictionary, codec, nulls):
    write_table(
        sample_table(3001, nulls),
        path,
        data_page_version=version,
        use_dictionary=dictionary,
        compression=codec,
        row_group_size=2500,
        max_rows_per_page=333,
        write_batch_size=111,
        # The varied columns outgrow this, and go on as plain values.
        dictionary_pagesize_limit=2000,
        write_page_checksum=dictionary,
    )
    assert_read_alike(path, narrow=codec == "snappy")


@pytest.mark.parametrize("nulls", ["none", "half"])
@pytest.mark.parametrize(
    ("rows", "page_rows", "batch_rows"),
    [(1, 1, 1), (700, 1, 700), (300, 7, 1), (2000, 64, 64), (300_000, 20_000, 131_072), (300_000, 300_000, 9999)],
)
def test_page_and_batch_sizes(path, rows, page_rows, batch_rows, nulls):
    table = sample_table(rows, nulls, types=["bool", "int8", "float64"])
    sizes = {"max_rows_per_page": page_rows, "write_batch_size": page_rows, "data_page_size": 1 << 24}
    write_table(table, path, write_page_checksum=True, **sizes)
    assert_read_alike(path, batch_rows=batch_rows)


def test_pages_that_grow_within_a_batch(path):
    # Nulls take no room, so pages of one size in bytes have ever more rows.
    rows = 400_000
    rng = np.random.default_rng(0)
    values = pa.array(rng.random(rows), mask=rng.random(rows) < np.linspace(-3, 1, rows))
    write_table(pa.table({"x": values}), path, data_page_size=100_000, max_rows_per_page=rows, use_dictionary=False)
    for batch_rows in (50_000, 131_072, 390_000):
        assert_read_alike(path, batch_rows=batch_rows)


@pytest.mark.parametrize("nulls", NULLS[1:])
@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "zstd"])
def test_polars(path, codec, nulls):
    pl.from_arrow(sample_table(5000, nulls)).write_parquet(path, compression=codec, data_page_size=2000)
    assert_read_alike(path, narrow=codec == "snappy")


@pytest.mark.parametrize("nulls", NULLS[1:])
@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "zstd"])
def test_duckdb(path, codec, nulls):
    duckdb.from_arrow(sample_table(5000, nulls)).write_parquet(str(path), compression=codec, row_group_size=2048)
    assert_read_alike(path, narrow=codec == "snappy")


WRITERS = {
    "v1": lambda table, path, codec: write_table(table, path, compression=codec, max_rows_per_page=1024),
    "v2": lambda table, path, codec: write_table(table, path, compression=codec, data_page_version="2.0"),
    "polars": lambda table, path, codec: pl.from_arrow(table).write_parquet(path, compression=codec),
    "duckdb": lambda table, path, codec: duckdb.from_arrow(table).write_parquet(str(path), compression=codec),
}


@pytest.mark.parametrize("codec", ["lz4", "gzip", "brotli"])
@pytest.mark.parametrize("writer", WRITERS)
def test_more_codecs(path, writer, codec):
    WRITERS[writer](sample_table(3000, "rare", types=["bool", "int16", "float64"]), path, codec)
    assert_read_alike(path)


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
def test_repeats_of_every_distance_and_length(path, codec):
    rng = np.random.default_rng(0)
    pieces = (rng.bytes(size) * times for size in [*range(1, 40), 300, 3000] for times in (1, 2, 3, 9, 70))
    values = np.frombuffer(b"".join(pieces) * 8, np.int64)
    write_table(pa.table({"x": values}), path, compression=codec, use_dictionary=False)
    assert_read_alike(path, batch_rows=50_000)


@pytest.mark.parametrize("nulls", ["required", "rare", "stretches"])
@pytest.mark.parametrize("writer", WRITERS)
def test_text_comes_as_codes(path, writer, nulls):
    WRITERS[writer](text_table(6000, nulls), path, "snappy")
    assert_read_alike(path)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_other_types_of_text(path, kind):
    if kind == pa.string_view() and PYARROW < 21:
        pytest.skip("this pyarrow cannot write it")
    write_table(pa.table({"x": pa.array(["b", None, "a", "b"], kind)}), path)
    assert_read_alike(path)


def test_a_chunk_of_many_windows(path):
    values = np.random.default_rng(0).random(1_500_000)
    for page_rows in (30_000, 700_000):
        sizes = {"max_rows_per_page": page_rows, "data_page_size": 1 << 24, "row_group_size": values.size}
        write_table(pa.table({"x": values}), path, use_dictionary=False, **sizes)
        assert_read_alike(path, batch_rows=2**18)


def flat_number_columns(file):
    return [
        field.name
        for field in file.schema_arrow
        if pa.types.is_integer(field.type) or field.type in (pa.bool_(), pa.float32(), pa.float64())
    ]


def test_spark(public_data):
    columns = 0
    for path in sorted((public_data / "spark").rglob("*.parquet")):
        names = flat_number_columns(opened(path))
        for narrow in (False, True):
            assert_read_alike(path, names, narrow=narrow)
        columns += len(names)
    assert columns > 50


def test_parquet_testing(public_data):
    columns = 0
    for path in sorted((public_data / "parquet-testing").glob("*.parquet")):
        # It has repetition levels in a column that cannot repeat.
        if path.name == "rle_boolean_encoding.parquet":
            continue
        # Older pyarrow, which is the oracle here, cannot read these.
        if path.name.startswith(("datapage_v2_empty_datapage", "unknown-logical-type")) and PYARROW < 21:
            continue
        file = opened(path)
        for name, column in flat_columns(file.reader, file.schema_arrow.names).items():
            if all(locate(file.reader, group, {name: column}) for group in range(file.num_row_groups)):
                assert_read_alike(path, [name])
                columns += 1
    assert columns > 60


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.array([1.0, 0.0, -128.0, 127.0]), "i1"),
        (np.array([1, 0, 2]), "i1"),
        (np.array([1, 128]), "i8"),
        (np.array([1, 2**64 - 1], "u8"), "u8"),
        (np.array([1, 0.5], "f4"), "f4"),
        (np.array([1, np.nan]), "f8"),
        (np.array([1, np.inf]), "f8"),
    ],
)
def test_only_small_whole_numbers_are_narrowed(path, values, dtype):
    write_table(pa.table({"x": values}), path)
    (column,) = page_columns(path, "x", narrow=True)
    assert column.values.dtype == dtype
    np.testing.assert_array_equal(column.values, values)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([decimal.Decimal("1.25")], pa.decimal128(5, 2)),
        pa.array([decimal.Decimal("1.25")], pa.decimal128(15, 2)),
        pa.array([datetime.date(2020, 1, 2)]),
        pa.array([1], pa.timestamp("us")),
        pa.array([1], pa.time32("ms")),
        pa.array([1], pa.duration("s")),
        pa.array(np.ones(1, np.float16)),
        pa.array([b"a"]),
        pa.array([None]),
        pa.array([[1.0]]),
        pa.array([{"x": 1.0}]),
    ],
    ids=lambda values: str(values.type),
)
def test_other_types_are_left_to_pyarrow(path, values):
    write_table(pa.table({"x": values}), path, store_decimal_as_integer=True)
    assert not flat_columns(opened(path).reader, ["x"])


@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"},
        {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT"},
    ],
)
def test_other_encodings_are_left_to_pyarrow(path, options):
    write_table(pa.table({"x": [1, 2]}), path, **options)
    reader = opened(path).reader
    assert not locate(reader, 0, flat_columns(reader, ["x"]))
