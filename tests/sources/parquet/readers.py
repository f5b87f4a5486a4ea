"""One column of a Parquet file, from its pages and through pyarrow, in forms that can be compared."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastcm.sources.folders.local_file import PYARROW, open_local
from fastcm.sources.parquet.chunks import _BUFFER_BYTES, OddPage, flat_columns, locate
from fastcm.sources.parquet.pages import ChunkReader

TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64"]


def opened(path):
    return pq.ParquetFile(path, pre_buffer=False, buffer_size=_BUFFER_BYTES, page_checksum_verification=True)


def page_columns(path, name, batch_rows=1000, narrow=False):
    """Yield the page reader's batches. Raises OddPage where any chunk would go to pyarrow."""
    with opened(path) as file, open_local(str(path)) as raw:
        column = flat_columns(file.reader, [name]).get(name)
        for group in range(file.num_row_groups):
            chunk = column and locate(file.reader, group, {name: column}).get(name)
            if not chunk:
                raise OddPage("the chunk is left to pyarrow")
            reader = ChunkReader(raw, [chunk], narrow)
            for done in range(0, chunk.rows, batch_rows):
                yield reader.take(min(batch_rows, chunk.rows - done))


def texts(column):
    missing = np.zeros(column.values.size, bool) if column.missing is None else column.missing
    return [None if null else column.levels[code] for code, null in zip(column.values.tolist(), missing, strict=True)]


def assert_same(columns, expected, narrow=False):
    """The batches hold the Arrow column's type, nulls and very bits."""
    assert sum(column.values.size for column in columns) == len(expected)
    if not pa.types.is_primitive(expected.type):
        assert [text for column in columns for text in texts(column)] == expected.to_pylist()
        return
    dtype = np.dtype(expected.type.to_pandas_dtype())
    nulls = expected.is_null().to_numpy()
    present = expected.drop_null().to_numpy().astype(dtype)
    row = seen = 0
    for column in columns:
        missing = nulls[row : row + column.values.size]
        assert np.array_equal(column.missing, missing) if missing.any() else column.missing is None
        values = column.values[~missing]
        wanted = present[seen : seen + values.size]
        if narrow and values.dtype != dtype:
            assert values.dtype == np.int8
            assert values.tolist() == wanted.tolist()
        else:
            assert values.dtype == dtype
            assert values.tobytes() == wanted.tobytes()
        row, seen = row + missing.size, seen + values.size


def assert_read_alike(path, names=None, narrow=False, **options):
    with opened(path) as file:
        # Older pyarrow fails on a file with no row groups.
        if PYARROW < 21 and not file.num_row_groups:
            return
        table = file.read(names, use_threads=False)
    for name in table.column_names:
        assert_same(list(page_columns(path, name, narrow=narrow, **options)), table[name], narrow)


def null_mask(pattern, rows, rng):
    place = np.arange(rows)
    return {
        "none": place < 0,
        "required": place < 0,
        "all": place >= 0,
        "last": place == rows - 1,
        "rare": rng.random(rows) < 0.01,
        "half": rng.random(rows) < 0.5,
        "stretches": place * 7 // rows % 2 == 0,
    }[pattern]


def sample_table(rows, nulls="none", seed=0, types=TYPES):
    """For each type: a constant, a label, a few classes in runs, and values that cover every bit."""
    rng = np.random.default_rng(seed)
    columns = {}
    for name in types:
        dtype = np.dtype(name)
        varied = rng.random(rows) < 0.5 if name == "bool" else np.frombuffer(rng.bytes(rows * dtype.itemsize), dtype)
        shapes = {
            "constant": np.full(rows, varied[0]),
            "label": (rng.random(rows) < 0.1).astype(dtype),
            "classes": np.repeat(varied[rng.integers(0, min(rows, 9), rows)], rng.geometric(0.2, rows))[:rows],
            "varied": varied,
        }
        for shape, values in shapes.items():
            columns[f"{name}_{shape}"] = pa.array(values, mask=null_mask(nulls, rows, rng))
    fields = [pa.field(name, values.type, nullable=nulls != "required") for name, values in columns.items()]
    return pa.table(columns, pa.schema(fields))


def text_table(rows, nulls="none", seed=0, counts=(1, 2, 3, 7, 12, 30, 50, 100, 256, 257)):
    """A column for each bit width of the indexes, with runs and without."""
    rng = np.random.default_rng(seed)
    columns = {}
    for count in counts:
        words = np.array(["", *(f"é{number}" * (1 + number % 4) for number in range(count - 1))])
        codes = np.repeat(rng.integers(count, size=rows), np.where(rng.random(rows) < 0.02, 20, 1))[:rows]
        codes[: min(count, rows)] = np.arange(count)[:rows]
        columns[f"text_{count}"] = pa.array(words[codes], mask=null_mask(nulls, rows, rng))
    fields = [pa.field(name, pa.string(), nullable=nulls != "required") for name in columns]
    return pa.table(columns, pa.schema(fields))
