from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from fastcm.sources.kinds import source_kind

TABLE = pa.table({"a": [1]})
SOURCES = {
    "paths": ["-", Path("a"), ["a", Path("b")]],
    "table": [TABLE, {"a": [1]}, pd.DataFrame({"a": [1]}), pl.DataFrame(), np.rec.fromarrays([[1]], names="a")],
    "query": [pl.LazyFrame(), duckdb.connect().from_arrow(TABLE), TABLE.to_reader()],
    "batches": [[TABLE], iter([TABLE])],
    "dataset": [ds.dataset(TABLE), ds.dataset(TABLE).scanner()],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_the_kind_of_a_source(kind):
    assert set(map(source_kind, SOURCES[kind])) == {kind}
