import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

from fastcm.sources import open_source
from sources.reading import read, request


def test_a_stream_is_pulled_only_as_it_is_used():
    pulled = []
    splits = open_source((pulled.append(n) or {"label": [1]} for n in range(100)), request("label")).splits
    next(splits)
    assert pulled == [0]


def test_batches_may_order_their_columns_differently():
    assert read(iter([{"a": [1], "b": [2]}, pd.DataFrame({"b": [3], "a": [4]})]), "a", "b") == [[1, 4], [2, 3]]


@pytest.mark.parametrize("make", [pd.Index, pd.Categorical, pd.array, pd.Series, pl.Series, pa.array])
def test_each_library_s_arrays_as_columns(make):
    assert read({"k": make(["a", None])}, "k") == ["a", None]
