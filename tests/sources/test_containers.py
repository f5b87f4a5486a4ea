"""The same rows give the same result in every format and container."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import subprocess
import sys
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import fastcm
from fastcm.sources import open_source
from sources.reading import batches, read, refusal, request, saved

_rng = np.random.default_rng(0)
ROWS = {
    "label": _rng.integers(0, 2, 600),
    "score": _rng.random(600).round(3).clip(0.001, 0.999),
    "country": np.sort(_rng.choice(["NA", "US", "Côte d'Ivoire", 'a,"b"'], 600)),
}
TABLE = pa.table(ROWS)
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist()).encode()


def written(write):
    sink = io.BytesIO()
    write(sink)
    return sink.getvalue()


def ipc(opener, **options):
    def write(sink):
        with opener(sink, TABLE.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(TABLE, max_chunksize=250)

    return written(write)


CSV = written(lambda sink: pa.csv.write_csv(TABLE, sink))
PARQUET = written(lambda sink: pq.write_table(TABLE, sink, row_group_size=250))
FILES = {
    "a.parquet": PARQUET,
    "000000_0": PARQUET,
    "a.parquet.gz": gzip.compress(PARQUET),
    "polars.parquet": written(pl.from_arrow(TABLE).write_parquet),
    "a.arrow": ipc(pa.ipc.new_file),
    "a.feather": ipc(pa.ipc.new_file, compression="lz4"),
    "polars.arrow": written(pl.from_arrow(TABLE).write_ipc),
    "a.arrows": ipc(pa.ipc.new_stream),
    "polars.arrows": written(pl.from_arrow(TABLE).write_ipc_stream),
    "a.csv": CSV,
    "a.tsv": TABLE.to_pandas().to_csv(sep="\t").encode(),
    "excel.CSV": TABLE.to_pandas().to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "a.csv.gz": gzip.compress(CSV[:1000]) + gzip.compress(CSV[1000:]),
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "a.csv.lz4": pa.compress(CSV, "lz4", asbytes=True),
    "a.jsonl": JSON_LINES,
    "a.json.gz": gzip.compress(JSON_LINES),
}


class Tensor:
    """The part of a torch tensor that is used. Like one that needs a gradient, it gives no array until detached."""

    def __init__(self, array, device="cpu", attached=True):
        self.array, self.dtype, self.attached = array, array.dtype, attached
        self.device = type("device", (), {"type": device, "__repr__": lambda _: device})()

    def detach(self):
        return Tensor(self.array, attached=False)

    def numpy(self):
        assert not self.attached
        return self.array


class CStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__()


def partitioned(folder):
    ds.write_dataset(TABLE, folder / "parts", format="parquet", partitioning=["country"], partitioning_flavor="hive")
    return folder / "parts"


def coded_chunks(_):
    chunks = [TABLE["country"].chunk(0)[start : start + 100].dictionary_encode() for start in range(0, 600, 100)]
    return TABLE.set_column(2, "country", pa.chunked_array(chunks))


def refilled(_):
    buffers = {name: array[:50].copy() for name, array in ROWS.items()}
    for start in range(0, 600, 50):
        for name, buffer in buffers.items():
            buffer[:] = ROWS[name][start : start + 50]
        yield buffers


CONTAINERS = {name: lambda folder, name=name: saved(folder / name, FILES[name]) for name in FILES} | {
    "partitioned folder": partitioned,
    "glob": lambda folder: f"{partitioned(folder)}/*/*.parquet",
    "dataset": lambda folder: ds.dataset(partitioned(folder), partitioning="hive"),
    "filtered dataset": lambda folder: ds.dataset(partitioned(folder), partitioning="hive").filter(
        ds.field("label") < 2
    ),
    "dataset in memory": lambda _: ds.dataset(TABLE),
    "scanner": lambda _: ds.dataset(TABLE).scanner(),
    "table": lambda _: TABLE,
    "sliced table": lambda _: pa.concat_tables([TABLE, TABLE]).combine_chunks().slice(600),
    "dictionary chunks": coded_chunks,
    "record batch": lambda _: TABLE.to_batches()[0],
    "reader": lambda _: TABLE.to_reader(100),
    "C stream": lambda _: CStream(),
    "list of batches": lambda _: TABLE.to_batches(100),
    "generator of frames": lambda _: (batch.to_pandas() for batch in TABLE.to_batches(100)),
    "generator that refills its arrays": refilled,
    "pandas": lambda _: pd.DataFrame(ROWS),
    "pandas objects": lambda _: pd.DataFrame(ROWS).astype(object),
    "pandas nullable": lambda _: pd.DataFrame(ROWS).convert_dtypes(),
    "pandas categories": lambda _: pd.DataFrame(ROWS).astype("category"),
    "pandas index": lambda _: pd.DataFrame(ROWS).set_index("country"),
    "polars": lambda _: pl.DataFrame(ROWS),
    "polars categories": lambda _: pl.DataFrame(ROWS).cast({"country": pl.Categorical}),
    "polars lazy": lambda _: pl.LazyFrame(ROWS),
    "duckdb": lambda _: duckdb.connect().from_arrow(TABLE),
    "numpy": lambda _: ROWS,
    "numpy records": lambda _: np.rec.fromarrays(list(ROWS.values()), names=list(ROWS)),
    "lists": lambda _: TABLE.to_pydict(),
    "tensors": lambda _: ROWS | {"label": Tensor(ROWS["label"]), "score": Tensor(ROWS["score"])},
}


def assert_is_right(result):
    assert result["rows"]["evaluated"] == 600
    assert len(result["slices"]) == 4
    for part in [result, *result["slices"]]:
        rows = ROWS["country"] == part["by"]["country"] if "by" in part else slice(None)
        label, score = ROWS["label"][rows], ROWS["score"][rows]
        assert part["metrics"]["tp"] == np.sum(label & (score >= 0.5))
        assert part["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(label, score), abs=1e-12)
        assert part["metrics"]["log_loss"] == pytest.approx(log_loss(label, score), abs=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
def test_same_rows_same_result(container, tmp_path):
    assert_is_right(fastcm.evaluate(CONTAINERS[container](tmp_path), by="country").to_dict())


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.arrows", "a.csv", "a.csv.gz", "a.jsonl"])
def test_standard_input(name, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert_is_right(fastcm.evaluate("-", by="country").to_dict())


def test_the_command_reads_a_pipe():
    command = [sys.executable, "-m", "fastcm", "eval", "-", "--by", "country", "--json"]
    assert_is_right(json.loads(subprocess.run(command, input=PARQUET, capture_output=True, check=True).stdout))


def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(CSV,), daemon=True).start()
    source = open_source(pipe, request("score:number"))
    assert not isinstance(source.splits, list)
    assert sum(batch.rows for split in source.splits for batch in split.batches()) == 600


def test_large_data_is_cut_into_splits_and_batches(tmp_path):
    scores = np.random.default_rng(0).random(2_200_000, np.float32)
    for source in ({"p": scores}, saved(tmp_path / "a.parquet", {"p": scores}, row_group_size=500_000)):
        opened = open_source(source, request("p:number"))
        assert (len(opened.splits), opened.rows) == (3, len(scores))
        found = [batch for split in pickle.loads(pickle.dumps(opened.splits)) for batch in split.batches()]
        assert [batch.offset for batch in found] == np.cumsum([0] + [batch.rows for batch in found[:-1]]).tolist()
        assert max(batch.rows for batch in found) <= 2**19
        assert np.array_equal(np.concatenate([batch.columns["p", "number"].values for batch in found]), scores)


def test_wide_vectors_come_in_short_batches(tmp_path):
    wide = pa.FixedSizeListArray.from_arrays(np.zeros(5_000_000, np.float32), 1000)
    for source in ({"p": np.zeros((5000, 1000))}, {"p": wide}, saved(tmp_path / "a.parquet", {"p": wide})):
        assert [batch.rows for batch in batches(source, "p:number")] == [2097, 2097, 806]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (3, "Cannot evaluate"),
        ([], "empty"),
        (np.zeros(3), "label=y"),
        (pd.Series([1]), "one array"),
        (["a.csv", TABLE], "not both"),
        ([(1, 0.5)], "tuple"),
        ([{"label": 1, "score": 0.5}], "one value a row"),
        ({"label": [1, 0], "score": [0.5]}, "label has 2, score has 1"),
        ({"label": [1], "score": Tensor(np.ones(1), "cuda")}, ".cpu()"),
        (pd.DataFrame([[1, 0, 0.5]], columns=["label", "label", "score"]), "2 columns called 'label'"),
        (pl.LazyFrame({"label": [1], "scores": [0.5]}), "Did you mean 'scores'"),
        (pl.LazyFrame({"label": [1], "score": ["x"]}).cast({"score": pl.Float64}), "failed"),
    ],
)
def test_bad_objects_are_refused(source, words):
    assert words in refusal(source, "label", "score:number")


@pytest.mark.parametrize("form", [list, pd.Series, lambda items: pl.Series(items, dtype=pl.Object)])
@pytest.mark.parametrize("values", [[0.49996, 0.9], [None, 0.49996], [[0.9, 0.1], [0.1, 0.9]]])
def test_a_tensor_in_each_row(form, values):
    tensors = [value and Tensor(np.array(value)) for value in values]
    assert read({"score": form(tensors)}, "score:number") == values


def imported_by(code, *arguments):
    start = "import sys, numpy as np\nfrom fastcm.sources import open_source\nfrom fastcm.sources.batch import *\n"
    scan = """
columns = ColumnRequest("label", "value"), ColumnRequest("score", "number"), ColumnRequest("country", "value")
request = Request(columns, ("score>0.1",))
assert sum(batch.rows for split in open_source(source, request).splits for batch in split.batches())
print(*sys.modules)"""
    run = subprocess.run([sys.executable, "-c", start + code + scan, *arguments], capture_output=True, check=True)
    return set(run.stdout.decode().split())


def test_no_library_is_imported_needlessly(tmp_path):
    for name, content in FILES.items():
        saved(tmp_path / name, content)
    assert not imported_by("source = sys.argv[1]", tmp_path) & {"pandas", "polars", "duckdb", "pyarrow.dataset"}
    assert not imported_by("source = {'label': [1], 'score': np.ones(1), 'country': ['a']}") & {"pyarrow", "numba"}
