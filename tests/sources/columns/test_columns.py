import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcm
from fastcm.errors import InputError
from fastcm.sources.batch import BATCH_ROWS
from fastcm.sources.columns.decoder import BatchDecoder, needed_columns
from fastcm.sources.memory.tables import array_batch
from fastcm.sources.parquet.chunks import SWITCH
from sources.reading import batches, plain, read, refusal, request, saved

SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
_PAIRS = st.lists(st.none() | st.floats(0, 1, width=32), min_size=2, max_size=2)
_WORDS = st.sampled_from(["", "a", "NA", "é" * 20])
TYPES = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float16(): st.floats(0, 1, width=16).map(np.float16),
    pa.float32(): st.floats(0, 1, width=32),
    pa.string(): _WORDS,
    pa.large_string(): _WORDS,
    pa.string_view(): _WORDS,
    pa.dictionary(pa.int8(), pa.string()): _WORDS,
    pa.dictionary(pa.int32(), pa.int64()): st.integers(-3, 3),
    pa.run_end_encoded(pa.int32(), pa.int64()): st.integers(0, 1),
    pa.timestamp("us"): st.datetimes(),
    pa.list_(pa.float32()): _PAIRS,
    pa.large_list(pa.float64()): _PAIRS,
    pa.list_(pa.float32(), 2): _PAIRS,
    pa.list_view(pa.float32()): _PAIRS,
}


def without_null_rows(items):
    return [None if isinstance(item, list) and item == [None, None] else item for item in items]


@pytest.mark.parametrize("kind", TYPES, ids=str)
@given(data=st.data())
def test_sliced_and_chunked_arrays_keep_their_values(kind, data):
    pieces = data.draw(
        st.lists(st.tuples(st.lists(st.none() | TYPES[kind], max_size=20), st.integers(0, 11)), max_size=3)
    )
    column = pa.chunked_array([pa.array(items, kind)[skip:] for items, skip in pieces], kind)
    expected = [item for items, skip in pieces for item in items[skip:]]
    assert without_null_rows(read(pa.table({"x": column}), "x")) == without_null_rows(expected)


# pyarrow 18 lacks them.
NARROW_DECIMALS = [pa.decimal32(9, 8), pa.decimal64(18, 17)] if hasattr(pa, "decimal32") else []


@pytest.mark.parametrize("kind", [*NARROW_DECIMALS, pa.decimal128(9, 8), pa.decimal256(50, 30)])
def test_decimals_round_to_the_nearest_float(kind):
    values = [Decimal(number).scaleb(-3) for number in range(-999, 1000)]
    assert read({"p": pa.array([None, None, *values], kind)[1:]}, "p:number") == [None, *map(float, values)]


def test_long_whole_decimals_stay_distinct():
    for ids in ([2**60, 2**60 + 1], [2**70, 2**70 + 1]):
        assert list(map(int, read({"k": pa.array(map(Decimal, ids), pa.decimal128(38, 0))}, "k"))) == ids


def test_each_part_keeps_its_type(tmp_path):
    saved(tmp_path / "a.parquet", {"p": np.float32([0.7])})
    saved(tmp_path / "b.parquet", {"p": [0.7]})
    assert [batch.columns["p", "number"].values.dtype for batch in batches(tmp_path, "p:number")] == ["f4", "f8"]


@pytest.mark.parametrize("form", ["arrow", "parquet", "objects"])
def test_fields_and_elements(form, tmp_path):
    rows = [{"p": [0.1, 0.9], "k": {"z": "a"}}, None, {"p": None, "k": {"z": "b"}}, {"p": [0.4, 0.6], "k": None}]
    columns = {"out": rows, "out.k": [1, 2, 3, 4]}
    source = {"arrow": pa.table(columns), "parquet": saved(tmp_path / "a.parquet", columns), "objects": columns}[form]
    assert read(source, "out.p[1]:number", "out.k") == [[0.9, None, None, 0.6], [1, 2, 3, 4]]
    assert "Did you mean 'p'" in refusal(source, "out.pp:number")
    assert "counted from 0" in refusal(source, "out.p[2]:number")
    assert "COL." in refusal(source, "out:number")
    assert "not vectors" in refusal(source, "out.k[0]:number")


@pytest.mark.parametrize("form", [dict, pa.table])
def test_an_element_may_be_kept(form):
    table = form({"label": [0, 0], "score": [0.9, 0.8], "p": [[0.5, 0.25], None], "words": [["a", "b"], ["c", "d"]]})
    worst = fastcm.evaluate(table, worst=2, keep=["p[1]", "words[0]"]).worst_rows
    assert [list(row["keep"].values()) for row in worst] == [[0.25, "a"], [None, "c"]]


def spark(*vectors):
    return {"p": pa.array([vector and dict(zip(SPARK.names, vector, strict=True)) for vector in vectors], SPARK)}


def test_spark_vectors():
    vectors = spark((0, 3, [], []), (1, None, None, [0.2, 0.3, 0.5]), None, (0, 3, [0, 2], [0.4, 0.6]))
    expected = [[0, 0, 0], [0.2, 0.3, 0.5], [None] * 3, [0.4, 0, 0.6]]
    assert read(vectors, "p:number") == expected
    assert read({"p": vectors["p"][1:]}, "p:number") == expected[1:]
    assert read({"p": vectors["p"][1:3]}, "p:number") == expected[1:3]


@pytest.mark.parametrize(
    "bad", [(0, 2, [2], [1]), (0, 2, [1, 1], [1, 1]), (0, 2, [0], []), (0, 3, [], []), (1, None, None, [1])]
)
def test_bad_spark_vectors(bad):
    assert "column 'p', row 2" in refusal(spark((0, 2, [1], [1]), bad), "p:number")


@pytest.mark.parametrize("wrap", [list, pa.array])
def test_ragged_vectors(wrap):
    assert "row 3: the vector's length is 1" in refusal({"p": wrap([[0.1, 0.9], None, [1.0]])}, "p:number")


def test_a_bad_element_is_placed_in_the_row_of_its_list():
    assert "row 3: {} is not a single value" in refusal({"p": [None, [0.1, 0.9], [0.5, {}]]}, "p:number")
    with pytest.raises(InputError, match=r"row 2: \{\} is not a single value"):
        fastcm.evaluate({"label": [["a", "b"], ["b", {}]], "score": np.eye(2)}, classes=["a", "b"])


@pytest.mark.parametrize("reader", ["pyarrow", "pages"])
@pytest.mark.parametrize("name", ["p.x", "p[0].x", "k.x"])
def test_a_plain_column_or_a_partition_has_no_fields(name, reader, tmp_path, monkeypatch):
    monkeypatch.setenv(SWITCH, reader)
    saved(tmp_path / "k=a" / "a.parquet", {"p": [0.5]})
    assert f"column {name!r}: it " in refusal(tmp_path, name)


def test_a_vector_may_not_change_length_between_batches():
    assert "row 2" in refusal([{"p": [[0.1, 0.9]]}, {"p": [[1.0]]}], "p:number")


def test_dictionaries():
    coded = pa.DictionaryArray.from_arrays([0, 1, None, 2], ["a", None, "b"])
    assert read({"k": coded}, "k") == ["a", None, None, "b"]
    assert read({"k": pa.DictionaryArray.from_arrays([1], ["unused", "0.5"])}, "k:number") == [0.5]
    assert "row 2: the dictionary index 5" in refusal(
        {"k": pa.DictionaryArray.from_arrays([0, 5], ["a"], safe=False)}, "k"
    )


def test_batches_of_one_dictionary_share_their_levels(tmp_path):
    first, second = batches(saved(tmp_path / "a.parquet", {"k": ["a", "b"] * (BATCH_ROWS * 3 // 4)}), "k")
    assert first.columns["k", "value"].levels is second.columns["k", "value"].levels


NOON = datetime(2026, 12, 24, 12)


@pytest.mark.parametrize(
    ("array", "role", "expected"),
    [
        (np.ma.array([1, 2], mask=[0, 1]), "value", [1, None]),
        (np.ma.array(["a", "b"], mask=[0, 1]), "value", ["a", None]),
        (np.array([0.5], ">f4"), "number", [0.5]),
        (np.array([b"a"]), "value", ["a"]),
        (np.array(["a", "b"], np.dtypes.StringDType()), "value", ["a", "b"]),
        (["a", None, float("nan"), pd.NA, "nan"], "value", ["a", None, None, None, "nan"]),
        ([2**53 + 1, None], "value", [2**53 + 1, None]),
        ([True, None], "value", [True, None]),
        ([1, "a"], "value", [1, "a"]),
        ([None, None], "time", [None, None]),
        ([Decimal("0.7"), None], "number", [0.7, None]),
        ([" 0.5", "NA", "1e3"], "number", [0.5, None, 1000]),
        ([np.float32([0.5, 0.25]), None], "number", [[0.5, 0.25], [None, None]]),
        ([[1, None], [0, 1]], "value", [[1, None], [0, 1]]),
        (["[0.1, 0.9]", None, "[0.5 0.5]"], "number", [[0.1, 0.9], [None, None], [0.5, 0.5]]),
        (pd.Series([1, None], dtype="Int8"), "value", [1, None]),
        (pl.Series([2**70, None], dtype=pl.Int128), "value", [2**70, None]),
        (pd.Series(pd.cut([1, 5], [0, 2, 9])), "value", ["(0, 2]", "(2, 9]"]),
        (pd.Series(pd.period_range("2026-01", periods=1, freq="M")), "value", ["2026-01"]),
        (pd.DataFrame({"a": [0.1], "b": [0.9]}), "number", [[0.1, 0.9]]),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "value", [str(uuid.UUID(int=1))]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), "number", [[1, 0], [0, 1]]),
        (np.array([NOON, "NaT"], "M8[s]"), "time", [NOON, None]),
        (["2026/12/24 12:00"], "time", [NOON]),
        ([NOON, pd.NaT], "time", [NOON, None]),
        (pa.array([date(2026, 12, 24)]), "time", [NOON.replace(hour=0)]),
        (pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("s", "Asia/Tokyo")), "time", [NOON.replace(hour=21)]),
        (pd.Series([NOON]).dt.tz_localize("Asia/Tokyo"), "time", [NOON]),
        (pa.array(["2026-12-24T12:00:00.000Z", "2026-12-24 12:00:00+09:00"]), "time", [NOON, NOON]),
        (pa.array(["2026-12-24T12:00:00-05:00", ""]), "time", [NOON, None]),
    ],
)
def test_arrays(array, role, expected):
    [column] = array_batch({"x": array}, request(f"x:{role}")).columns.values()
    assert plain(column) == expected


@pytest.mark.parametrize(
    ("array", "role", "words"),
    [
        (["0.5", "high"], "number", "row 2: 'high' is not a number"),
        (["1_0"], "number", "not a number"),
        (["01/02/2026"], "time", "not a time"),
        (np.array([1_800_000_000]), "time", "numbers, not times"),
        ([NOON], "number", "times, not numbers"),
        (np.array([1j]), "number", "complex"),
        (np.zeros((1, 2, 2)), "number", "shape"),
        ([0.5, [0.5, 0.5]], "number", "row 2"),
        (pa.array([[[1.0]]]), "number", "lists of lists"),
        (np.float64(1), "number", "one value a row"),
    ],
)
def test_bad_arrays(array, role, words):
    with pytest.raises(InputError, match=words):
        array_batch({"x": array}, request(f"x:{role}"))


def test_plain_arrays_are_not_copied_and_must_match():
    columns = {"y": np.zeros(3, np.int8), "p": np.zeros((3, 2))}
    assert array_batch(columns, request("y", "p:number")).columns["p", "number"].values is columns["p"]
    with pytest.raises(InputError, match="y has 2, p has 3"):
        array_batch(columns | {"y": np.zeros(2)}, request("y", "p:number"))


def test_record_batches_for_engines():
    wanted = request("out.p:number", where=["k=a"])
    assert needed_columns(["k", "x", "out"], wanted, "part 3") == ["out", "k"]
    rows = pa.record_batch({"out": [{"p": 0.5}, {"p": 1}], "k": ["a", "b"]})
    [batch] = BatchDecoder(rows.schema.names, wanted, "part 3").stream([rows], 10)
    assert (batch.keep.tolist(), batch.place(1, "k")) == ([True, False], "part 3, column 'k', row 12")


def test_a_part_whose_vectors_are_all_null(tmp_path):
    vectors = pa.list_(pa.float64())
    saved(tmp_path / "a.parquet", {"label": [0], "score": pa.array([None], vectors)})
    saved(tmp_path / "b.parquet", {"label": [0, 2], "score": [[0.6, 0.2, 0.2], [0.1, 0.8, 0.1]]})
    saved(tmp_path / "c.parquet", {"label": [None], "score": [None]})
    result = fastcm.evaluate(tmp_path, drop_missing=True, threads=1).to_dict()
    assert (result["rows"]["dropped"], result["metrics"]["accuracy"]) == (2, 0.5)


def test_every_flat_column_of_other_writers(public_data):
    compared = 0
    for path in sorted((public_data / "parquet-testing").glob("*.parquet")):
        try:
            table = pq.ParquetFile(path).read()
        except OSError:
            # Older pyarrow fails on some of them. The count below shows that they are few.
            continue
        for field in table.schema:
            if pa.types.is_integer(field.type) or field.type in (pa.bool_(), pa.float32(), pa.float64(), pa.string()):
                assert repr(read(path, field.name)) == repr(table[field.name].to_pylist()), (path.name, field.name)
                compared += 1
    assert compared > 200
