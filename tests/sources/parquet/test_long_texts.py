"""Batches are sized in bytes, however the texts are stored."""

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from fastcm.sources.parquet.chunks import SWITCH
from sources.reading import batches, saved

ROWS, LENGTH, BYTES = 3000, 1000, 2**18


@pytest.fixture(autouse=True, params=["pages", "pyarrow"])
def small_batches(request, monkeypatch):
    monkeypatch.setenv(SWITCH, request.param)
    for module in ("batch", "parquet.row_groups"):
        monkeypatch.setattr(f"fastcm.sources.{module}.BATCH_BYTES", BYTES)


def table_of(distinct):
    rng = np.random.default_rng(0)
    texts = [rng.bytes(LENGTH // 2).hex() for _ in range(distinct)] * (ROWS // distinct)
    return pa.table({"label": np.arange(ROWS) % 2, "score": rng.random(ROWS), "text": texts})


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_batch_holds_few_long_texts(tmp_path, in_memory):
    table = table_of(ROWS)
    found = list(batches(table if in_memory else saved(tmp_path / "a.parquet", table), "label", "text"))
    assert sum(batch.rows for batch in found) == ROWS
    assert max(len(batch.columns["text", "value"].levels) for batch in found) * LENGTH < 1.1 * BYTES


@pytest.mark.parametrize("distinct", [3, ROWS])
def test_kept_texts_are_not_spread_over_all_rows(tmp_path, distinct):
    path = saved(tmp_path / "a.parquet", table := table_of(distinct))
    for batch in batches(path, "label", "text:kept"):
        assert batch.columns["text", "kept"].levels.array.nbytes < 1.1 * BYTES
    texts = table["text"].to_pylist()
    result = fastcm.evaluate(path, worst=3, keep="text", where=f"text!={texts[0]}")
    assert result.to_dict()["rows"]["filtered"] == ROWS // distinct
    assert [row["keep"]["text"] for row in result.worst_rows] == [texts[row["row"] - 1] for row in result.worst_rows]
